"""What a fit with factors works on: the encoded rows, the linear model beneath, and the values that may get vectors."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from clickrank.engines.block_cache import Encoded
from clickrank.features.encoder import Encoder
from clickrank.features.feature import Feature, KeyedFeature
from clickrank.glm.factors import Factors
from clickrank.models.model import Model
from clickrank.numerics.arrays import Array, combine, hash_text, uniform

USUAL_PENALTY = (2.0, 0.07)
_FEWEST_ROWS = 2
_FEWEST_NUMBERS, _MOST_NUMBERS = 2**22, 2**26
_CROSS_PRECISION = 30.0
_SPARSE_ROWS = 10
_WEAKEST_PRECISION = 0.01


@dataclass
class Problem:
    training: Encoded
    validation: Encoded | None
    linear: Model
    l2: Array
    """The linear model's penalty for each index."""
    keeps_zeros: bool
    """Whether the weights that L1 has set to zero must stay there."""
    row_size: float
    """The number of impressions that an average row stands for."""
    passes: int = 0
    """The passes over the training rows so far."""

    @property
    def encoder(self) -> Encoder:
        return self.linear.scorer.encoder

    @property
    def size(self) -> float:
        """The mean loss times this is a log likelihood."""
        return self.encoder.rows * self.row_size

    @property
    def validation_size(self) -> float:
        return self.validation.rows * self.row_size if self.validation else 0.0

    @cached_property
    def counts(self) -> Array:
        counts = np.zeros(self.encoder.width)
        counts[self.encoder.coefficient_indices()] = self.linear.coefficients["count"].to_numpy()
        return counts

    @cached_property
    def frequencies(self) -> Array:
        return self.counts / self.encoder.rows

    @cached_property
    def curvatures(self) -> Array:
        """The curvature of each index's rows under the constant model."""
        rate = self.linear.scorer.rates[0]
        return self.frequencies * rate * (1 - rate)

    def weights_l2(self, factors: Factors) -> Array:
        """A sparse cross fits its training rows almost exactly, which leaves nothing for factors to learn from.

        So a cross of columns that have vectors gets a penalty under which only combinations with many rows count.
        """
        factored = {self.encoder.features[number].columns[0] for number in factors.features}
        return self._l2_against([factored.issuperset(one.columns) for one in self.encoder.features])

    def start(self, factors: Factors) -> Array:
        return self._shrunk(self.weights_l2(factors))

    def without_sparse_crosses(self) -> Array:
        """Returns weights whose residuals show again what the sparse crosses have learned by heart."""
        return self._shrunk(self._l2_against(np.diff(self.encoder.starts) * _SPARSE_ROWS > self.encoder.rows))

    def _l2_against(self, is_chosen: Iterable[bool]) -> Array:
        """Gives a strong penalty to the crosses among the chosen features."""
        features = zip(self.encoder.features, is_chosen, strict=True)
        floors = [_CROSS_PRECISION if chosen and _is_cross(one) else _WEAKEST_PRECISION for one, chosen in features]
        return np.maximum(self.l2, self.encoder.per_index(np.array(floors)) / self.size)

    def _shrunk(self, l2: Array) -> Array:
        """Returns the linear weights, shrunk by about as much as this stronger penalty would shrink them."""
        before, after = self.curvatures + self.l2, self.curvatures + l2
        return self.linear.scorer.weights * np.divide(before, after, np.ones(len(after)), where=after > 0)

    def vectors_l2(self, factors: Factors, penalties: Array) -> Array:
        """Returns two parts of each vector's penalty: one that is the same for all, and one that grows with its rows.

        Without the second, the noise in rare values would inflate the vectors of the frequent values that they meet.
        """
        units = np.stack([np.full(len(factors.indices), 1 / self.size), self.curvatures[factors.indices]])
        return penalties[factors.owners].T * units

    @property
    def usual_penalties(self) -> Array:
        return np.tile(USUAL_PENALTY, (len(self.encoder.features), 1))

    def penalties_above_noise(self, factors: Factors) -> Array:
        """Scales the usual penalties so that noise alone would leave the vectors at zero. It needs no validation rows.

        Vectors grow if the matrix of residuals, divided by their penalties, has an eigenvalue above 1. For a random
        matrix, the largest is twice the root of the variance that a row has in all.
        """
        l2, count = self.vectors_l2(factors, self.usual_penalties).sum(axis=0), len(factors.features)
        variance = self.frequencies[factors.indices] @ (self.curvatures[factors.indices] / l2**2) / self.size
        return self.usual_penalties * 2 * np.sqrt(variance * max(count - 1, 1) / count)

    def indices(self, features: Collection[int], rank: int) -> Array:
        """Returns the most frequent values of some features: as many as keep the vectors small beside the log."""
        is_wanted = self.encoder.per_index(np.isin(range(len(self.encoder.features)), list(features))) > 0
        indices = np.flatnonzero(is_wanted & (self.counts >= _FEWEST_ROWS))
        most = int(np.clip(self.encoder.rows, _FEWEST_NUMBERS, _MOST_NUMBERS)) // rank
        if len(indices) <= most:
            return indices
        counts = self.counts[indices]
        return indices[counts > np.partition(counts, -most - 1)[-most - 1]]

    def random_vectors(self, indices: Array, dimensions: range) -> Array:
        """A value's numbers come from its hash, so they do not depend on where it stands among the others."""
        keys = np.zeros(self.encoder.width, np.uint64)
        for number, vocabulary in self.encoder.vocabularies.items():
            name = hash_text(pa.array([self.encoder.features[number].name]))
            keys[self.encoder.starts[number] + 1 : self.encoder.starts[number + 1]] = combine(name, vocabulary.keys)
        return uniform(combine(keys[indices, None], np.array(dimensions, np.uint64))) - 0.5


def features_for_vectors(features: Collection[Feature]) -> list[int]:
    """Returns the numbers of the categories, bins, lists and sparse vectors, if a row can have two of their values."""
    found = {
        number: one
        for number, one in enumerate(features)
        if isinstance(one, KeyedFeature) and len(one.columns) == 1 and not one.is_text
    }
    return list(found) if len(found) > 1 or not all(one.is_one_hot for one in found.values()) else []


def _is_cross(feature: Feature) -> bool:
    return isinstance(feature, KeyedFeature) and len(feature.factors) > 1 and not feature.numbers
