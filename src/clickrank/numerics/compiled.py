"""Compiles loops. This is the only module that uses private names of numba, whose version pyproject.toml bounds.

With `cache=True`, numba takes 0.5 s to load the first loop in each process, against 0.1 s here.
"""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Loop = TypeVar("Loop", bound=Callable[..., object])
_cached: list[Any] = []


class _Cache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba would first import its whole compiler, but a compiled loop needs only the runtime."""
        rtsys.initialize(context)
        return self._load_overload(signature, context)

    def signatures(self, context: Any) -> list[Any]:
        """Those that were compiled from this source, for this processor."""
        return [key[0] for key in self._cache_file._load_index() if key == self._index_key(key[0], context.codegen())]

    def save_overload(self, signature: Any, result: Any) -> None:
        """numba would fail the call when the disk is full, although the loop is compiled by then."""
        try:
            super().save_overload(signature, result)
        except OSError:
            # The index is written first, and would point at the code of an older version of the loop.
            with suppress(OSError):
                Path(self._cache_file._index_path).unlink()


def compiled(loop: Loop) -> Loop:
    dispatcher: Any = numba.njit(nogil=True, error_model="numpy")(loop)
    with suppress(RuntimeError):  # A read-only installation with no home folder has nowhere to cache.
        dispatcher._cache = _Cache(loop)
        _cached.append(dispatcher)
    return dispatcher


def load_cached_loops() -> None:
    """Loads the loops of the modules imported so far, for a process that is waiting anyway. It compiles none."""
    for dispatcher in _cached.copy():
        for signature in dispatcher._cache.signatures(dispatcher.targetctx):
            dispatcher.compile(signature)
