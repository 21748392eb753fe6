"""L-BFGS for a loss that is not convex. The caller takes each step, with a fresh preconditioner."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from clickrank.numerics.arrays import Array
from clickrank.optim.quasi_newton import Pair, add_penalty, falls_enough, pairs_kept, shortening, two_loops

_MOST_PAIRS = 10
_TRIES = 6
_SCALES = (0.05, 2.0)


@dataclass(frozen=True)
class Derivatives:
    loss: float
    gradient: Array
    curvature: Array
    """What the caller makes its preconditioner from."""


class StepwiseLbfgs:
    def __init__(self, loss: Callable[[Array], Derivatives], start: Array, l2: Array) -> None:
        """`l2` is each parameter's penalty. It may change between steps."""
        self._loss, self._l2 = loss, l2
        self._pairs: deque[Pair] = deque(maxlen=min(pairs_kept(start.size), _MOST_PAIRS))
        self.parameters, self.derivatives = start, loss(start)

    def penalize(self, l2: Array) -> None:
        add_penalty(self._pairs, l2 - self._l2)
        self._l2 = l2

    def step(self, precondition: Callable[[Array], Array]) -> bool:
        """Returns False if no step lowers the objective."""
        here, objective = self.derivatives, self._objective(self.parameters, self.derivatives)
        gradient = here.gradient + self._l2 * self.parameters
        step = self._direction(gradient, precondition)
        slope = float(gradient @ step)
        for _ in range(_TRIES if slope < 0 else 0):
            moved = self.parameters + step
            there = self._loss(moved)
            rise = self._objective(moved, there) - objective
            if falls_enough(rise, slope):
                self._pairs.append(Pair.of(step, there.gradient - here.gradient + self._l2 * step))
                self.parameters, self.derivatives = moved, there
                return True
            share = shortening(rise, slope)
            step, slope = step * share, slope * share
        return False

    def _direction(self, gradient: Array, precondition: Callable[[Array], Array]) -> Array:
        scale = 1.0
        # Parameters that share rows each correct the same error. The last step tells by how much they overshoot.
        if latest := next((pair for pair in reversed(self._pairs) if pair.bend > 0), None):
            scale = float(np.clip(latest.bend / (latest.change @ precondition(latest.change)), *_SCALES))
        return two_loops(gradient, self._pairs, lambda direction: scale * precondition(direction))

    def _objective(self, parameters: Array, derivatives: Derivatives) -> float:
        return derivatives.loss + float(np.einsum("i,i,i->", self._l2, parameters, parameters)) / 2
