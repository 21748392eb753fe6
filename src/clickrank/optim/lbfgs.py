"""Preconditioned L-BFGS. With an L1 term it moves within one orthant a step, and leaves exact zeros."""

from collections import deque

import numpy as np

from clickrank.arrays import Array
from clickrank.optim.preconditioner import Preconditioner
from clickrank.optim.problem import MeanLoss, Penalty, Point, Solution, Stop, Watcher

_MEMORY_BYTES = 2**29
_MOST_PAIRS = 12
_SUFFICIENT_DECREASE = 1e-4
_STALE_DECREASE = 0.02
_STALE_STEPS = 10
_GAP_CAUTION = 2.0
_ROUNDING = 1e-15


def pairs_kept(weights: int) -> int:
    return int(np.clip(_MEMORY_BYTES // (16 * weights), 3, _MOST_PAIRS))


class Lbfgs:
    def __init__(self, loss: MeanLoss, start: Array, max_passes: int) -> None:
        self._loss, self._max_passes = loss, max_passes
        # Steps and the changes in the loss's gradient alone, which stay true under any penalty.
        self._pairs: deque[tuple[Array, Array]] = deque(maxlen=pairs_kept(start.size))
        self._move_to(loss.at(start, curvature=True))

    def minimize(self, penalty: Penalty, tolerance: float, watch: Watcher) -> Solution:
        last_pass = self._loss.passes + self._max_passes - 1
        self._preconditioners.clear()
        while True:
            objective, gradient = penalty.objective(self.point), penalty.gradient(self.point)
            direction = self._direction(penalty, gradient)
            promised = -float(np.vdot(gradient, direction)) / 2
            gap = _GAP_CAUTION * promised / max(objective, 1e-6)
            watch(self.point.weights, objective, gap)
            stop: Stop
            if gap <= tolerance:
                stop = "converged"
            elif self._loss.passes >= last_pass:
                stop = "max_passes"
            elif self._search(penalty, objective, gradient, direction, last_pass):
                continue
            elif self._steps_since_curvature or self._pairs:
                self._pairs.clear()
                self._move_to(self._loss.at(self.point.weights, curvature=True))
                continue
            else:
                stop = "converged" if gap < 1e-9 else "stalled"
            runaways = self._runaways(penalty) if penalty.is_none and stop != "max_passes" else ()
            return Solution(self.point.weights, objective, "separation" if runaways else stop, gap, runaways)

    def _move_to(self, point: Point) -> None:
        self.point = point
        if point.curvature:
            self.curvature, self._loss_at_curvature, self._steps_since_curvature = (
                point.curvature,
                point.loss,
                0,
            )
            self._preconditioners: dict[int, tuple[Array | None, Preconditioner]] = {}
        else:
            self._steps_since_curvature += 1

    def _precondition(self, penalty: Penalty, vector: Array, free: Array | None) -> Array:
        solved = []
        for output, row in enumerate(vector):
            own, key = (None, 0) if free is None else (free[output], output)
            if key not in self._preconditioners or not np.array_equal(self._preconditioners[key][0], own):  # type: ignore[arg-type]
                self._preconditioners[key] = own, Preconditioner(self.curvature, penalty.l2, own)
            solved.append(self._preconditioners[key][1].solve(row))
        return np.stack(solved)

    def _direction(self, penalty: Penalty, gradient: Array) -> Array:
        if not penalty.l1:
            return self._two_loops(penalty, gradient, None)
        # A weight at zero is let go only if the direction takes it the way that lowers the objective.
        at_zero = self.point.weights == 0
        at_zero[:, 0] = False
        free = ~at_zero | (gradient != 0)
        for _ in range(3):
            direction = self._two_loops(penalty, gradient * free, free)
            wrong_way = at_zero & (direction * gradient > 0)
            if not wrong_way.any():
                break
            free = free & ~wrong_way
        return direction * free

    def _two_loops(self, penalty: Penalty, gradient: Array, free: Array | None) -> Array:
        direction, used = -gradient, []
        for step, loss_change in reversed(self._pairs):
            change = loss_change + penalty.l2 * step
            if free is not None:
                step, change = step * free, change * free
            if (bend := np.vdot(step, change)) > 0:
                amount = np.vdot(step, direction) / bend
                direction -= amount * change
                used.append((step, change, bend, amount))
        direction = self._precondition(penalty, direction, free)
        for step, change, bend, amount in reversed(used):
            direction += (amount - np.vdot(change, direction) / bend) * step
        return direction

    def _search(self, penalty: Penalty, objective: float, gradient: Array, direction: Array, last_pass: int) -> bool:
        """Step back along the direction until the objective falls enough. False if it never does."""
        here, slope, length = self.point, float(np.vdot(gradient, direction)), 1.0
        moved = abs(self._loss_at_curvature - here.loss) > _STALE_DECREASE * here.loss
        stale = moved or self._steps_since_curvature >= _STALE_STEPS
        while self._loss.passes < last_pass and -slope * length > _ROUNDING * objective:
            weights = here.weights + length * direction
            if penalty.l1:
                weights[:, 1:][weights[:, 1:] * here.weights[:, 1:] < 0] = 0
            trial = self._loss.at(weights, curvature=stale)
            rise = penalty.objective(trial) - objective
            if rise <= _SUFFICIENT_DECREASE * length * slope:
                self._pairs.append((weights - here.weights, trial.gradient - here.gradient))
                self._move_to(trial)
                return True
            lowest_of_parabola = -slope * length / (2 * (rise - slope * length)) if np.isfinite(rise) else 0
            length *= float(np.clip(lowest_of_parabola, 0.1, 0.5))
        return False

    def _runaways(self, penalty: Penalty) -> tuple[int, ...]:
        """Under separation the loss stops falling, while Newton's step still makes some weights grow."""
        self._move_to(self._loss.at(self.point.weights, curvature=True))
        weights = self.point.weights
        step = -self._precondition(penalty, self.point.gradient, None)
        growing = (np.abs(step) > np.maximum(0.1, 0.01 * np.abs(weights))) & (step * weights > 0)
        speed = np.abs(weights if self.point.loss < 1e-6 else step * growing).max(axis=0)[1:]
        return tuple(int(slot) + 1 for slot in np.argsort(-speed)[:5] if speed[slot] > speed.max() / 4)
