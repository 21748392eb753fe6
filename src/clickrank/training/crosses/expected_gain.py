"""How much loss some new weights would save, judged from the residuals of the model without them.

Rows in one cell have alike residuals only if the cell has an effect that the model lacks. So the evidence is the
sum of the products of *different* rows' residuals within each cell. Noise leaves that at zero however many cells
there are, whereas the gain of fitting each cell grows with their number.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc, rel_entr

from clickrank.numerics.arrays import Array
from clickrank.training.crosses.columns import Column
from clickrank.training.crosses.residuals import Residuals

_SWEEPS = 3
_TINY = 1e-300


@dataclass(frozen=True)
class Gain:
    loss: float = 0.0
    """The fall in mean log loss to expect."""
    by_chance: float = 1.0
    """How often noise alone would give as much evidence."""


@dataclass(frozen=True)
class Totals:
    weight: float
    """The weight of the rows that have the residuals."""
    rate: float
    training_weight: float


def gain_of(new: Column, present: Sequence[Column], residuals: Residuals, totals: Totals) -> Gain:
    """What the `present` columns could explain on their own, such as a user's changed mood, does not count."""
    present = sorted(present, key=lambda column: (column.rows is None, column.size))
    unexplained = _unexplained(residuals, present)
    errors = new.per_entry(unexplained) * new.amounts
    curvatures = new.per_entry(residuals.curvatures) * new.amounts**2
    squares = errors**2
    error, noise, curvature = new.sums(errors), new.sums(squares), new.sums(curvatures)
    paired_curvature = curvature**2 - new.sums(curvatures**2)
    cell_weights = 1 / (curvature + 4 * curvatures.mean() + _TINY)
    evidence = cell_weights @ (
        error**2 - noise + _lost_to_centering(new, present[-1], unexplained, residuals.curvatures)
    )
    if evidence <= 1e-9 * (cell_weights @ noise) or cell_weights @ paired_curvature <= 0:
        return Gain()

    # Under noise the evidence is a shifted chi-square, whose freedom follows from how many cells carry it.
    variances = (cell_weights * np.sqrt(np.maximum(noise**2 - new.sums(squares**2), 0))) ** 2
    freedom = variances.sum() ** 3 / max((variances**1.5).sum() ** 2, _TINY)
    by_chance = chdtrc(freedom, freedom + evidence * np.sqrt(freedom / max(variances.sum(), _TINY)))

    # The cells' effects have this variance, and training recovers a share of each that grows with its rows.
    spread = evidence / (cell_weights @ paired_curvature)
    in_training = spread * paired_curvature / (curvature + _TINY) * totals.training_weight / totals.weight
    saved = spread / 2 * (curvature @ (in_training / (1 + in_training))) / totals.weight
    effects = spread * error / (1 + spread * curvature)
    if new.rows is not None:
        saved *= _for_overlap(new, effects, curvature, present, residuals)
    return Gain(float(saved * _newton_correction(effects, curvature, totals.rate)), float(by_chance))


def _unexplained(residuals: Residuals, columns: Sequence[Column]) -> Array:
    """Returns the errors after Newton steps on each column's weights. They sum to zero in the last column's cells."""
    errors, curvatures, rows = residuals.errors, residuals.curvatures, len(residuals.errors)
    errors = errors - curvatures * errors.sum() / (curvatures.sum() + _TINY)
    # The values of one row step at once, so each takes only its share of the way.
    stiffness = [
        one.sums(one.per_entry(curvatures * one.per_row(one.amounts**2, rows)) * (one.amounts != 0)) + _TINY
        for one in columns
    ]
    for _ in range(_SWEEPS):
        for column, scale in zip(columns, stiffness, strict=True):
            steps = column.sums(column.per_entry(errors) * column.amounts) / scale
            errors = errors - curvatures * column.per_row(steps[column.cells] * column.amounts, rows)
    return errors


def _lost_to_centering(new: Column, finest: Column, errors: Array, curvatures: Array) -> Array | float:
    """Errors that were made to sum to zero within each user, say, are slightly opposed. By cell, this undoes it."""
    if finest.is_number or finest.rows is not None:
        return 0.0
    curvatures = curvatures * finest.amounts
    paired = finest.sums(curvatures) ** 2 - finest.sums(curvatures**2)
    opposition = np.divide(finest.sums(errors**2 * finest.amounts), paired, np.zeros(finest.size), where=paired > 1e-12)
    shares = new.per_entry(curvatures * np.sqrt(opposition)[finest.cells]) * new.amounts
    return new.sums(shares) ** 2 - new.sums(shares**2)


def _for_overlap(
    new: Column, effects: Array, curvature: Array, present: Sequence[Column], residuals: Residuals
) -> float:
    """Cells that share rows do not act alone: the loss's curvature along all of their effects is not the sum."""
    logits = new.per_row(effects[new.cells] * new.amounts, len(residuals.errors))
    together = logits @ _unexplained(replace(residuals, errors=residuals.curvatures * logits), present)
    return float(min(curvature @ effects**2 / max(together, _TINY), 3.0))


def _newton_correction(effects: Array, curvature: Array, rate: float) -> float:
    """Returns the true fall in log loss over the fall that a Newton step predicts. Rare clicks make it small."""
    variance = rate * (1 - rate)
    moved = np.clip(rate + effects * variance, 0, 1)
    true = rel_entr(moved, rate) + rel_entr(1 - moved, 1 - rate)
    return float(curvature @ true / (curvature @ (effects**2 * variance / 2) + _TINY))
