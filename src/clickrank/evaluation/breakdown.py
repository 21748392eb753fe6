"""Shows where a model does badly: in which slices of the rows, and through which features."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from clickrank.features.feature import Feature, KeyedFeature
from clickrank.features.keyed import Bins, Category
from clickrank.glm.losses import log_loss
from clickrank.models.scorer import ScoredBatch
from clickrank.numerics.arrays import Array
from clickrank.numerics.compiled import compiled

DETAILED_OUTPUTS = 8
"""The first so many labels or classes are broken down by day and by slice."""
SLICE_VALUES = 250
"""A feature's most frequent values are a slice each, and its rarer values are one slice together."""
_SLICED_FEATURES = 100
_HARM_CELLS = 30_000


@dataclass(frozen=True)
class GroupSums:
    """One output's sums for each group of rows, such as a day or a slice. All but `rows` are weighted."""

    rows: Array
    weight: Array
    squared_weight: Array
    clicks: Array
    predicted: Array
    loss: Array

    @classmethod
    def of(cls, sums: Array, output: int) -> "GroupSums":
        """The last axis of `sums` has the columns of `row_amounts`."""
        return cls(*sums.T[:3], *sums.T[3 + 3 * output : 6 + 3 * output])


def row_amounts(weights: Array, clicks: Array, probabilities: Array, losses: Array) -> Array:
    """Returns what each row adds to its groups, with the shape (rows, amounts). The last three are by output."""
    by_output = (weights * amount for output in zip(clicks, probabilities, losses, strict=False) for amount in output)
    return np.stack([np.ones(len(weights)), weights, weights**2, *by_output], axis=1)


def slice_sums(features: Sequence[Feature], batch: ScoredBatch, amounts: Array) -> dict[int, Array]:
    """Sums `amounts` by the codes of each categorical or binned feature, under the feature's number."""
    sliced = (category for category in batch.categories() if _has_readable_values(features[category[0]]))
    sums = {}
    for number, codes, known in islice(sliced, _SLICED_FEATURES):
        sums[number] = np.zeros((min(known, SLICE_VALUES + 1) + 1, amounts.shape[1]))
        _add_by_code(codes, amounts, sums[number])
    return sums


def _has_readable_values(feature: Feature) -> bool:
    factors = feature.factors if isinstance(feature, KeyedFeature) else ()
    return len(factors) == 1 and isinstance(factors[0], Category | Bins)


@compiled
def _add_by_code(codes: Array, amounts: Array, sums: Array) -> None:
    for row in range(len(codes)):
        group = codes[row] if codes[row] < len(sums) else len(sums) - 1
        for amount in range(amounts.shape[1]):
            sums[group, amount] += amounts[row, amount]


def harm_sums(features: int, batch: ScoredBatch, logits: Array, clicks: Array, weights: Array) -> Array:
    """Estimates the loss that each feature adds to the first output, from evenly spaced rows."""
    taken = np.linspace(0, len(logits) - 1, min(len(logits), _HARM_CELLS // features + 1)).astype(np.int64)
    added = log_loss(logits[taken], clicks[taken]) - log_loss(logits[taken] - batch.shares(0, taken), clicks[taken])
    return added @ weights[taken] * len(logits) / len(taken)
