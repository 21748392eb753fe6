"""Preconditioned L-BFGS. With an L1 penalty it moves within one orthant a step, and leaves exact zeros."""

from collections import deque
from functools import partial

import numpy as np

from clickrank.numerics.arrays import Array
from clickrank.numerics.blas import blas_threads
from clickrank.optim.preconditioner import Preconditioner
from clickrank.optim.problem import MeanLoss, Penalty, Point, Solution, Stop, Watcher
from clickrank.optim.quasi_newton import Pair, add_penalty, falls_enough, pairs_kept, shortening, two_loops

_STALE_DECREASE = 0.25
_STALE_PAIRS = 0.15  # a change in the loss under one penalty
_STALE_STEPS = 30
_STALE_NEWTON_STEPS = 3
_STALE_OVERSHOOTS = 2  # L-BFGS learns enough from the first.
_LEAST_CAUTION, _MOST_CAUTION = 2.0, 10.0
_ORTHANT_TRIES = 2
_ROUNDING = 1e-15


class Lbfgs:
    def __init__(self, loss: MeanLoss, start: Array, max_passes: int) -> None:
        self._loss, self._max_passes = loss, max_passes
        self._pairs: deque[Pair] = deque(maxlen=pairs_kept(start.size))
        self._penalty = Penalty(np.zeros(start.shape[1]))
        self._preconditioners: dict[int, tuple[bytes, Preconditioner]] = {}
        self._move_to(loss.at(start, curvature=True))
        self._loss_at_penalty = self.point.loss

    @blas_threads(several=False)
    def minimize(self, penalty: Penalty, tolerance: float, watch: Watcher) -> Solution:
        self._adopt(penalty)
        last_pass, promises = self._loss.passes + self._max_passes - 1, []
        stop: Stop | None = None
        while stop is None:
            objective, gradient = penalty.objective(self.point), penalty.gradient(self.point)
            direction = self._direction(gradient)
            promises.append(-float(np.vdot(gradient, direction)) / 2)
            gap = _remaining(promises) / max(objective, 1e-6)
            watch(self.point.weights, objective, gap)
            if gap <= tolerance:
                stop = "converged"
            elif self._loss.passes >= last_pass:
                stop = "max_passes"
            elif not self._search(objective, gradient, direction, last_pass) and self._loss.passes < last_pass:
                if self._steps_since_curvature or self._pairs:
                    self._start_afresh()
                else:
                    stop = "converged" if gap < 1e-9 else "stalled"
        separating = self._separating() if penalty.is_none and stop != "max_passes" else ()
        return Solution(self.point.weights, objective, "separation" if separating else stop, gap, separating)

    def _adopt(self, penalty: Penalty) -> None:
        """What was learned of the loss is kept while it holds."""
        added = penalty.l2 - self._penalty.l2
        self._penalty = penalty
        if added.any():
            self._preconditioners.clear()
            if abs(self.point.loss - self._loss_at_penalty) > _STALE_PAIRS * self._loss_at_penalty:
                self._pairs.clear()
            self._loss_at_penalty = self.point.loss
            add_penalty(self._pairs, added)

    def _move_to(self, point: Point) -> None:
        self.point = point
        if point.curvature:
            self.curvature, self._loss_at_curvature = point.curvature, point.loss
            self._steps_since_curvature = self._overshoots = 0
            self._preconditioners.clear()
        else:
            self._steps_since_curvature += 1

    def _start_afresh(self) -> None:
        self._pairs.clear()
        self._move_to(self._loss.at(self.point.weights, curvature=True))

    def _precondition(self, vector: Array, free: Array | None) -> Array:
        solved = np.empty_like(vector)
        for output, row in enumerate(vector):
            movable, key = (None, 0) if free is None else (free[output], output)
            block = b"" if movable is None else movable[self.curvature.indices].tobytes()
            if key not in self._preconditioners or self._preconditioners[key][0] != block:
                # L1 slopes where the loss is flat, as between columns that sum alike. A ridge keeps that step short.
                ridge = self._penalty.l2 + self._penalty.l1
                gradient = self._penalty.gradient(self.point)
                self._preconditioners[key] = block, Preconditioner(self.curvature, ridge, gradient, movable)
            solved[output] = self._preconditioners[key][1].solve(row, self._loss.sampled_hessian())
        return solved

    def _direction(self, gradient: Array) -> Array:
        if not self._penalty.l1:
            return two_loops(gradient, self._pairs, partial(self._precondition, free=None))
        # A weight at zero is let go only if the direction takes it the way that lowers the objective.
        at_zero = self.point.weights == 0
        at_zero[:, 0] = False
        free = ~at_zero | (gradient != 0)
        for _ in range(_ORTHANT_TRIES):
            pairs = [Pair.of(pair.step * free, pair.change * free) for pair in self._pairs]
            direction = two_loops(gradient * free, pairs, partial(self._precondition, free=free))
            if not (wrong_way := free & at_zero & (direction * gradient > 0)).any():
                break
            free = free & ~wrong_way
        return direction * free

    def _search(self, objective: float, gradient: Array, direction: Array, last_pass: int) -> bool:
        """Steps back along the direction until the objective falls enough. Returns False if it never does."""
        here, penalty, slope, length = self.point, self._penalty, float(np.vdot(gradient, direction)), 1.0
        while self._loss.passes < last_pass and -slope * length > _ROUNDING * objective:
            weights = here.weights + length * direction
            if penalty.l1:
                weights[:, 1:][weights[:, 1:] * here.weights[:, 1:] < 0] = 0
            trial = self._loss.at(weights, curvature=self._is_stale())
            rise = penalty.objective(trial) - objective
            if falls_enough(rise, slope * length):
                step = weights - here.weights
                self._pairs.append(Pair.of(step, trial.gradient - here.gradient + penalty.l2 * step))
                self._move_to(trial)
                return True
            self._overshoots += 1
            length *= shortening(rise, slope * length)
        return False

    def _is_stale(self) -> bool:
        """Taking the curvature costs several passes' time, so it waits for a sign that it is needed."""
        is_whole = not self.curvature.crowding  # Then the step is Newton's, and the block is small.
        misleads = self._overshoots >= _STALE_OVERSHOOTS and not self._penalty.l1
        steps = _STALE_NEWTON_STEPS if is_whole or misleads else _STALE_STEPS
        moved = abs(self._loss_at_curvature - self.point.loss) > _STALE_DECREASE * self._loss_at_curvature
        return moved or self._steps_since_curvature >= steps

    def _separating(self) -> tuple[int, ...]:
        """Under separation the loss stops falling, while Newton's step still makes some weights grow."""
        self._start_afresh()
        weights, step = self.point.weights, -self._precondition(self.point.gradient, None)
        gain = max(-float(np.vdot(self.point.gradient, step)), 1e-12)
        # A step that would cost much if its weight moved alone, and costs nothing with the others, may be short.
        moves_with_others = step**2 * self.curvature.diagonal > 1e3 * gain
        shortest = np.where(moves_with_others, 1e-4 * np.abs(weights), np.maximum(0.1, 0.01 * np.abs(weights)))
        growing = (np.abs(step) > shortest) & (step * weights > 0)
        speed = np.abs(weights if self.point.loss < 1e-6 else step * growing).max(axis=0)[1:]
        return tuple(int(index) + 1 for index in np.argsort(-speed)[:5] if speed[index] > speed.max() / 4)


def _remaining(promises: list[float]) -> float:
    """Estimates what all further steps will gain, if the gain that each promises keeps falling as it lately has."""
    recent = promises[-4:]
    ratio = (recent[-1] / recent[0]) ** (1 / (len(recent) - 1)) if len(recent) > 1 and min(recent) > 0 else 0.6
    return abs(promises[-1]) * float(np.clip(1.5 / max(1 - ratio, 1e-9), _LEAST_CAUTION, _MOST_CAUTION))
