"""Chooses the penalty on validation rows."""

from dataclasses import dataclass

import numpy as np

from clickrank.engines.block_cache import Encoded
from clickrank.messages.progress import report
from clickrank.numerics.arrays import Array
from clickrank.optim.lbfgs import Lbfgs
from clickrank.optim.problem import Curvature
from clickrank.training.fitter import Fit, Fitter, Regularization
from clickrank.training.objective import mean_loss

# Penalties lie on one grid, so that a warm start and a cold one choose alike.
_STEPS_PER_DECADE = 2
_FIRST_PRIOR_PRECISION = 100.0
_WEAKEST_PRIOR_PRECISION = 1e-4
_STRONGEST_L2 = 10.0
CONSTANT_L2 = 1e9
_WORTHWHILE_GAIN = 1e-4
_GAP_PER_GAIN = 0.12
_MOST_LOOSENING = 200.0  # times the final tolerance, so that only a costly search is loosened
_MOST_TIGHTENING = 1.5
_COLUMN_ROUNDS = 4
_COLUMN_GAIN = 5e-4
_COLUMN_DAMPING = 0.7
_COLUMN_STEP = 5.0


@dataclass(frozen=True)
class Trial:
    fit: Fit
    loss: float
    """The loss on the validation rows."""
    next_tolerance: float
    """The gap at which the trials that follow from this one may stop."""


class Selection:
    def __init__(self, fitter: Fitter, rows: int, validation: Encoded) -> None:
        self._fitter, self._rows, self._validation = fitter, rows, validation
        self.path: list[dict[str, float | bool]] = []

    def among(self, candidates: list[float]) -> Fit:
        trials = (self._try(Regularization(l2)) for l2 in sorted(candidates, reverse=True))
        return min(trials, key=lambda trial: trial.loss).fit

    def auto(self, constant: Array, near: float | None) -> Fit:
        """Walks the grid from a strong penalty, or from `near`, for as long as the validation loss falls."""
        constant_loss = mean_loss(self._validation, self._fitter.loss, constant)
        first = _step_of(near if near and near < _STRONGEST_L2 else _FIRST_PRIOR_PRECISION / self._rows)
        weaker = range(first - 1, _step_of(_WEAKEST_PRIOR_PRECISION / self._rows), -1)
        stronger = range(first + 1, _step_of(_STRONGEST_L2))
        best = start = self._try(_on_grid(first))
        if start.loss < constant_loss:
            best = self._walk(start, weaker, constant_loss)
        if best is start:
            self._fitter.solver.point = start.fit.point
            best = self._walk(start, stronger, constant_loss)
        if best.loss > constant_loss:
            self._fitter.solver.point = self._fitter.objective.at(constant)
            return self._try(Regularization(CONSTANT_L2)).fit
        return (self._by_column(best) if self._fitter.settings.per_column else best).fit

    def _walk(self, best: Trial, steps: range, constant_loss: float) -> Trial:
        for step in steps:
            trial = self._try(_on_grid(step), best)
            # Under a very strong penalty any gain is small, so it is weighed against the gain so far.
            enough = _WORTHWHILE_GAIN * min(best.loss, 100 * abs(constant_loss - best.loss))
            gain = best.loss - trial.loss
            # Stopping short acts as a penalty, so a loose fit may owe a gain below its gap to that alone.
            if best.next_tolerance > self._fitter.rough_tolerance and gain < best.next_tolerance * best.loss:
                break
            best = min(best, trial, key=lambda one: one.loss)
            if gain < enough:
                break
        return best

    def _by_column(self, shared: Trial) -> Trial:
        """Gives each feature a penalty by damped empirical Bayes. A search would overfit the validation rows."""
        best = shared
        solver, features = self._fitter.solver, self._fitter.layout.features
        if not isinstance(solver, Lbfgs) or features.max() < 1 or self._fitter.settings.l1:
            return shared
        for _ in range(_COLUMN_ROUNDS):
            solver.point = best.fit.point
            trial = self._try(_evidence_update(best.fit, features, solver.curvature, self._rows), best)
            if trial.loss > best.loss * (1 - _COLUMN_GAIN):
                return trial if best is not shared and trial.loss < best.loss else best
            best = trial
        return best

    def _try(self, regularization: Regularization, best: Trial | None = None) -> Trial:
        """While the trials differ by much, looser fits tell them apart."""
        rough = self._fitter.rough_tolerance
        tolerance = best.next_tolerance if best else rough
        fit = self._fitter.fit(regularization, tolerance)
        loss = mean_loss(self._validation, self._fitter.loss, fit.solution.weights)
        self.path.append(
            {"l2": regularization.l2, "per_column": bool(regularization.by_feature), "validation_loss": loss}
        )
        manner = " by column" if regularization.by_feature else ""
        report(f"l2 {regularization.l2:.3g}{manner}: validation loss {loss:.6f}")
        gain = 1 - loss / best.loss if best and loss < best.loss else 0.0
        loose = min(max(_GAP_PER_GAIN * gain, tolerance / _MOST_TIGHTENING), _MOST_LOOSENING * self._fitter.tolerance)
        return Trial(fit, loss, max(loose, rough))


def _step_of(l2: float) -> int:
    return round(_STEPS_PER_DECADE * np.log10(l2))


def _on_grid(step: int) -> Regularization:
    return Regularization(float(f"{10 ** (step / _STEPS_PER_DECADE):.3g}"))


def _evidence_update(fit: Fit, features: Array, curvature: Curvature, rows: int) -> Regularization:
    """MacKay's update: a feature's precision is its number of well-determined weights over their squares."""
    regularization = fit.regularization
    outputs = len(fit.solution.weights)
    old = np.array([regularization.by_feature.get(feature, regularization.l2) for feature in range(features.max() + 1)])
    numbers, diagonal = features[1:], curvature.diagonal[1:]
    # Crosses of one column share their rows, and each is determined by its share of them.
    sharing = curvature.nesting.siblings.max() if curvature.nesting and curvature.crowding else 1
    determined = np.bincount(numbers, diagonal / (sharing * diagonal + old[numbers])) * max(outputs - 1, 1)
    squares = np.bincount(numbers, (fit.solution.weights[:, 1:] ** 2).sum(axis=0))
    wanted = np.maximum(determined, 1e-12) / np.maximum(rows * squares, 1e-300)
    new = old * np.clip((wanted / old) ** _COLUMN_DAMPING, 1 / _COLUMN_STEP, _COLUMN_STEP)
    return Regularization(regularization.l2, {feature: float(f"{l2:.3g}") for feature, l2 in enumerate(new)})
