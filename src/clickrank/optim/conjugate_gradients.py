"""Solves a positive definite system roughly. SciPy's `cg` would stop on the residual, which says little of the gain."""

from collections.abc import Callable

import numpy as np

from clickrank.numerics.arrays import Array

_MOST_STEPS = 12
_WORTHWHILE_GAIN = 0.04  # as a share of the gain so far


def conjugate_gradients(times: Callable[[Array], Array], precondition: Callable[[Array], Array], right: Array) -> Array:
    """Returns an x for which `times(x)` is near `right`."""
    solution, direction, residual = np.zeros_like(right), np.zeros_like(right), right.copy()
    last_size, gain = np.inf, 0.0
    for _ in range(_MOST_STEPS):
        guess = precondition(residual)
        size = float(residual @ guess)
        direction = guess + size / last_size * direction
        change = times(direction)
        if not (bend := float(direction @ change)) > 0 or not size > 0:
            return solution if gain else guess
        length, last_size = size / bend, size
        solution += length * direction
        residual -= length * change
        gain += length * size
        if length * size < _WORTHWHILE_GAIN * gain:
            break
    return solution
