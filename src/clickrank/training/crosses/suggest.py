"""The search's first step, for a model without `auto_crosses`: which candidates the validation residuals point to.

It has no training rows and fits nothing, so it estimates each gain and does not measure it.
"""

from dataclasses import dataclass

import numpy as np

from clickrank.evaluation.pointwise import Sample, yes_or_no
from clickrank.glm.losses import log_loss
from clickrank.models.model import Model
from clickrank.models.scorer import Scorer
from clickrank.numerics.arrays import uniform
from clickrank.training.crosses.candidates import Candidate, Candidates, crossable_features
from clickrank.training.crosses.columns import Column
from clickrank.training.crosses.expected_gain import Totals, gain_of
from clickrank.training.crosses.residuals import Residuals
from clickrank.training.crosses.screen import screen

# The first four bound the time that the search takes.
_MOST_COLUMNS = 48
_MOST_PAIRS = 20
_MOST_CELLS = 200_000
_ROWS = (8_000, 30_000)
_FEWEST_ROWS = 100
_BINS = 12
_BY_CHANCE = 1e-4
_WORTHWHILE = 0.003


@dataclass(frozen=True)
class Suggestion:
    columns: Candidate
    gain: float
    share: float
    """The gain as a share of the loss."""


def suggestions(model: Model, scorer: Scorer, sample: Sample, training_weight: float) -> list[Suggestion]:
    """Returns them for the first output, the best first. `scorer` is the model's, with its calibration."""
    features = crossable_features(model, _MOST_COLUMNS)
    if not features or np.count_nonzero(sample.weights) < _FEWEST_ROWS:
        return []
    logits, clicks = (each[0] for each in yes_or_no(scorer, scorer.calibrated(sample.logits), sample.labels))
    is_click = (clicks > 0).astype(int)
    chances = np.minimum(np.clip(_MOST_CELLS // len(features), *_ROWS) / 2 / np.bincount(is_click)[is_click], 1.0)
    # The offset gives fresh random draws, as those of the low row numbers already chose the sample.
    draws = uniform(np.arange(len(clicks)) + 2**62) / chances
    kept = np.argsort(draws)[: np.count_nonzero(draws < 1)]
    logits, clicks, weights = logits[kept], clicks[kept], (sample.weights / chances)[kept]
    totals = Totals(weights.sum(), weights @ clicks / weights.sum(), training_weight)
    if not 0 < totals.rate < 1:
        return []

    table, starts = sample.table.take(kept), scorer.encoder.starts.tolist()
    columns = {name: Column.of(scorer.feature_values(at, table), *starts[at : at + 2]) for name, at in features.items()}
    candidates = Candidates.of(model, columns, len(kept), _BINS)
    residuals, loss = Residuals.of(logits, clicks, weights), weights @ log_loss(logits, clicks) / totals.weight
    curves, pairs, found = candidates.curves(), candidates.pairs(), []
    for candidate in [*curves, *_promising(candidates, pairs, [*features], residuals)]:
        parts = [candidates.columns[name] for name in candidate]
        gain = gain_of(candidates.column(candidate), parts, residuals, totals)
        if gain.by_chance * len(pairs if len(parts) > 1 else curves) < _BY_CHANCE and gain.loss > _WORTHWHILE * loss:
            found.append(Suggestion(candidate, min(gain.loss, loss), min(gain.loss / loss, 1.0)))
    return sorted(found, key=lambda one: -one.gain)


def _promising(
    candidates: Candidates, pairs: list[Candidate], by_importance: list[str], residuals: Residuals
) -> list[Candidate]:
    """Returns the pairs of the most important columns, and those that score best in the screen."""
    if len(pairs) <= _MOST_PAIRS:
        return pairs
    pairs = sorted(pairs, key=lambda pair: max(map(by_importance.index, pair)))
    important, rest = pairs[: _MOST_PAIRS // 2], pairs[_MOST_PAIRS // 2 :]
    single = Residuals(residuals.errors.astype(np.float32), residuals.curvatures.astype(np.float32))
    scores = np.array(screen(candidates, rest, single, candidates.rows // 2))
    return important + [rest[at] for at in np.argsort(-scores, kind="stable")[: _MOST_PAIRS // 2] if scores[at]]
