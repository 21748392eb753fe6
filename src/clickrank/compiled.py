"""The one way in which loops are compiled."""

from collections.abc import Callable
from typing import TypeVar

import numba

Loop = TypeVar("Loop", bound=Callable[..., object])


def compiled(loop: Loop) -> Loop:
    try:
        return numba.njit(nogil=True, error_model="numpy", cache=True)(loop)
    except RuntimeError:  # A read-only installation with no home folder has nowhere to cache.
        return numba.njit(nogil=True, error_model="numpy")(loop)
