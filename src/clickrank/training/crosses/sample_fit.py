"""Fits further terms on top of a model's logits, on the sampled training rows, and judges them on the others."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from clickrank.glm.losses import log_loss
from clickrank.numerics.arrays import Array
from clickrank.numerics.compiled import compiled
from clickrank.training.crosses.columns import Column
from clickrank.training.crosses.residuals import Residuals
from clickrank.training.crosses.sample import Sample

_PENALTIES = 3.0 ** np.arange(5, -4, -1)
_LONGEST_STEP = 1.5
_LEAST_PENALTY = 1e-3
_STEPS_AT_A_FIXED_PENALTY = 4
_STILL_FALLING = 1.01


@dataclass
class Term:
    column: Column
    weights: Array
    penalty: float
    pull: Array | float = 0.0
    """For a feature that the model has, the errors that its penalty already balances. The weights add to its own."""


@dataclass(frozen=True)
class Trial:
    term: Term
    gain: float
    """The fall in the mean loss of the validation rows."""
    evidence: float
    """By how many standard errors the validation rows' errors follow the term."""


class SampleFit:
    def __init__(self, sample: Sample, output: int, l2: float | None) -> None:
        """`l2` is given if the config fixes it."""
        self.logits, self.fitted = sample.logits[output].copy(), sample.fitted
        self._clicks, self._weights = sample.clicks[output], sample.weights
        self._at_first = self._training_residuals(self.logits)
        self.held_out_weight = float(sample.weights[self.fitted :].sum())
        self._total = float(sample.weights[: self.fitted].sum())
        squares = np.square(self._at_first.errors, dtype=float) + 1e-300
        self._information = float(squares @ sample.chances[: self.fitted] / squares.sum())
        """The share of the training rows' information that the sample holds."""
        self._l2 = l2
        self.recenter()

    def residuals(self) -> Residuals:
        return Residuals.of(self.logits, self._clicks, self._weights)

    def loss(self, logits: Array | None = None, judges: Array | None = None) -> float:
        """Returns the mean loss of the validation rows, or of those that `judges` marks."""
        logits = self.logits if logits is None else logits
        weights = self._weights[self.fitted :] * (1 if judges is None else judges)
        losses = weights * log_loss(logits[self.fitted :], self._clicks[self.fitted :])
        return float(losses.sum(dtype=float) / max(weights.sum(dtype=float), 1e-300))

    def recenter(self) -> None:
        """Sets the level of the validation rows, so that no term gains from a change in the click rate."""
        held_out = slice(self.fitted, None)
        for _ in range(2):
            left = Residuals.of(self.logits[held_out], self._clicks[held_out], self._weights[held_out])
            self.logits[held_out] += np.clip(left.errors.sum() / (left.curvatures.sum() + 1e-12), -1, 1)

    def present_term(self, column: Column, l2: float) -> Term:
        """Returns the term with which a feature of the model can follow the new ones."""
        return Term(column, np.zeros(column.size), self._penalty(l2), self._sums(column, self._at_first)[0])

    def l2_of(self, term: Term) -> float:
        """Returns the `l2` that stands for the same prior as the term's penalty, in a fit to all the training rows."""
        return term.penalty * self._information / self._total

    def trial(self, column: Column, judges: Array | None = None, free: bool = False) -> Trial:
        """Fits a new term alone, under ever weaker penalties, for as long as the validation loss falls.

        A penalty that the config fixes holds for the term too, unless it is `free`.
        """
        penalties = _PENALTIES * self._at_first.dispersion
        if self._l2 is not None and not free:
            penalties = np.full(_STEPS_AT_A_FIXED_PENALTY, self._penalty(self._l2 / self._information))
        term, logits, before = Term(column, np.zeros(column.size), 0.0), self.logits.copy(), self.loss(None, judges)
        best, gain = term, -np.inf
        for term.penalty in penalties:
            self._step(term, logits)
            last, now = gain, before - self.loss(logits, judges)
            if now > gain or term.penalty == best.penalty:
                best, gain = replace(term), now
            if now <= max(last * _STILL_FALLING, 0):
                break
        return Trial(best, gain, self.evidence(best))

    def add(self, term: Term, sign: int = 1) -> None:
        self.logits += sign * term.column.times(term.weights, len(self.logits))

    def refit(self, terms: Iterable[Term]) -> None:
        """Takes a Newton step on each term in turn."""
        for term in terms:
            self._step(term, self.logits)

    def _step(self, term: Term, logits: Array) -> None:
        column, residuals = term.column, self._training_residuals(logits)
        errors, curvatures = self._sums(column, residuals)
        slope = errors - term.pull - term.penalty * term.weights
        step = np.clip(slope / (curvatures + term.penalty), -_LONGEST_STEP, _LONGEST_STEP)
        step[0] = 0
        change = column.times(step, len(logits))
        if column.rows is not None:  # The values of one row step at once, and together they overshoot.
            bend = residuals.curvatures @ change[: self.fitted] ** 2 + term.penalty * (step @ step)
            length = min(slope @ step / (bend + 1e-300), 1.0)
            step, change = step * length, change * length
        term.weights = term.weights + step
        logits += change

    def evidence(self, term: Term) -> float:
        """Runs the score test for a term that the logits lack.

        With few clicks the errors may hide their variance, so the model's variance is its floor.
        """
        held_out = slice(self.fitted, None)
        left = Residuals.of(self.logits[held_out], self._clicks[held_out], self._weights[held_out])
        change = term.column.times(term.weights, len(self.logits))[held_out].astype(float)
        change -= left.curvatures @ change / (left.curvatures.sum() + 1e-12)
        variance = max(np.square(left.errors * change).sum(), left.dispersion * (left.curvatures @ change**2))
        return float(left.errors @ change / np.sqrt(variance + 1e-300))

    def _training_residuals(self, logits: Array) -> Residuals:
        return Residuals.of(logits[: self.fitted], self._clicks[: self.fitted], self._weights[: self.fitted])

    def _sums(self, column: Column, residuals: Residuals) -> Array:
        return _cell_sums(*column.derivatives(residuals.errors, residuals.curvatures, self.fitted), column.size).T

    def _penalty(self, l2: float) -> float:
        return max(l2 * self._total, _LEAST_PENALTY)


@compiled
def _cell_sums(cells: Array, errors: Array, curvatures: Array, size: int) -> Array:
    sums = np.zeros((size, 2))
    for entry in range(len(cells)):
        cell = np.uint32(cells[entry])
        sums[cell, 0] += errors[entry]
        sums[cell, 1] += curvatures[entry]
    return sums
