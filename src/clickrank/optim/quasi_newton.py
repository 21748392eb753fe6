"""What both L-BFGS solvers are made of: curvature pairs, the direction, and the rules of the line search."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from scipy.linalg.blas import daxpy

from clickrank.numerics.arrays import Array

_MEMORY_BYTES = 2**29
_MOST_PAIRS = 12
_SUFFICIENT_DECREASE = 1e-4


def pairs_kept(weights: int) -> int:
    return int(np.clip(_MEMORY_BYTES // (16 * weights), 3, _MOST_PAIRS))


@dataclass(frozen=True)
class Pair:
    """A step, and the change in the gradient along it."""

    step: Array
    change: Array
    bend: float

    @classmethod
    def of(cls, step: Array, change: Array) -> "Pair":
        return cls(step, change, float(np.vdot(step, change)))


def two_loops(gradient: Array, pairs: Iterable[Pair], precondition: Callable[[Array], Array]) -> Array:
    """Returns L-BFGS's direction. `precondition` applies the first guess at the inverse Hessian."""
    direction, amounts = -gradient, []
    pairs = [pair for pair in pairs if pair.bend > 0]
    for pair in reversed(pairs):
        amounts.append(np.vdot(pair.step, direction) / pair.bend)
        daxpy(pair.change.ravel(), direction.ravel(), a=-amounts[-1])
    direction = precondition(direction)
    for pair, amount in zip(pairs, reversed(amounts), strict=True):
        daxpy(pair.step.ravel(), direction.ravel(), a=amount - np.vdot(pair.change, direction) / pair.bend)
    return direction


def add_penalty(pairs: deque[Pair], added: Array) -> None:
    """The penalty's part in each pair is known exactly, so the pairs outlast a change of it."""
    for _ in range(len(pairs)):
        pair = pairs.popleft()
        pairs.append(Pair.of(pair.step, pair.change + added * pair.step))


def falls_enough(rise: float, promised: float) -> bool:
    """`promised` is the change in the objective that the slope predicts for the step."""
    return rise <= _SUFFICIENT_DECREASE * promised


def shortening(rise: float, promised: float) -> float:
    """Returns the share of a failed step to try next: that to the lowest point of a parabola, within bounds."""
    return float(np.clip(-promised / (2 * (rise - promised)), 0.1, 0.5)) if np.isfinite(rise) else 0.1
