"""The part of a model that turns prepared columns into predictions. It is what is broadcast to the executors.

Only `models` and `training` use its `encoder`, `weights` and `factors`. Every other stage calls its methods, so a
new kind of term in the logit changes nothing there.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa

from clickrank.errors import ConfigError
from clickrank.features.batches import batches
from clickrank.features.encoder import Encoder
from clickrank.features.feature import Feature
from clickrank.glm.factors import Factors, Interactions, logits_with, row_dots
from clickrank.glm.losses import log_softmax, sigmoid
from clickrank.glm.matrices import Matrix, OneHot
from clickrank.io.originals import free_name
from clickrank.models.calibration import Calibration
from clickrank.numerics.arrays import Array

Kind: TypeAlias = Literal["binary", "multinomial", "multilabel"]
NO_PROBABILITY = (
    "This model was trained on a clicks-only log, so it has no click probability. Its scores only order the items of "
    "one user."
)
_RANK_PER_OUTPUT = 4  # A row's summed vector of this length takes as much memory as an output does.


@dataclass(frozen=True)
class Scorer:
    encoder: Encoder
    weights: Array
    """The weights for standardized numbers, with the shape (outputs, feature indices)."""
    kind: Kind
    outputs: tuple[str, ...]
    """The label, the labels or the classes."""
    rates: tuple[float, ...]
    """Each output's rate in training, which is what the constant model predicts."""
    thresholds: tuple[float, ...]
    calibration: Calibration | None = None
    factors: Factors | None = None
    """The low-rank interactions. Only a binary model has them."""
    has_probabilities: bool = True
    """A model of a clicks-only log has none. Its logit only orders a user's items."""

    @property
    def rank(self) -> int:
        return self.factors.rank if self.factors else 0

    @property
    def factored_features(self) -> tuple[int, ...]:
        return self.factors.features if self.factors else ()

    @property
    def threshold(self) -> float | list[float]:
        return self.thresholds[0] if self.kind == "binary" else list(self.thresholds)

    @property
    def features(self) -> tuple[Feature, ...]:
        return self.encoder.features

    @property
    def input_columns(self) -> list[str]:
        return self.encoder.columns

    @property
    def key_rules(self) -> int:
        return self.encoder.key_rules

    def batches(self, table: pa.Table) -> Iterator[tuple[slice, pa.Table]]:
        return batches(table, self.features, len(self.weights) + self.rank // _RANK_PER_OUTPUT)

    def logits(self, table: pa.Table) -> Array:
        """Returns an array of shape (outputs, rows)."""
        return np.hstack([self._logits(batch) for _, batch in self.batches(table)])

    def interactions(self, features: Iterable[int], table: pa.Table) -> tuple[Array, Array]:
        """Returns each row's summed vector (rows, rank) over some features, and the interactions within them (rows,).

        The interactions between two sets of features are the dot product of their summed vectors.
        """
        if not self.factors:
            return np.zeros((len(table), 0)), np.zeros(len(table))
        matrices = [self.encoder.encode_feature(one, table) for one in features if one in self.factors.features]
        found = Interactions(self.factors, matrices, len(table))
        return found.sums, found.logits

    def explain(self, table: pa.Table, output: int) -> dict[str, Array]:
        """Splits each logit by feature. A number counts from its training mean, so `bias` is an average row's logit."""
        shares = np.hstack([ScoredBatch(self, batch).shares(output) for _, batch in self.batches(table)])
        names = [feature.name for feature in self.features]
        names = [free_name(name, [*names, "bias"], "{}_input") if name == "bias" else name for name in names]
        return {"bias": np.full(len(table), self.weights[output, 0]), **dict(zip(names, shares, strict=True))}

    def feature_values(self, feature: int, table: pa.Table) -> Matrix:
        return self.encoder.encode_feature(feature, table)

    def count_unseen(self, table: pa.Table, features: Iterable[int]) -> Array:
        """Counts as `ScoredBatch.unseen` does, for a table that has the columns of only some features."""
        unseen = np.zeros((len(self.features), 2), np.int64)
        for number in features:
            self.encoder.encode_feature(number, table, unseen[number])
        return unseen

    def original_units(self) -> tuple[Array, Array]:
        """Returns the biases, and the weights (outputs, coefficients), per unit of the original columns."""
        scale, center = self.encoder.units()
        weights = self.weights / scale
        return weights[:, 0] - weights @ center, weights[:, self.encoder.coefficient_indices()]

    def calibrated(self, logits: Array) -> Array:
        return self.calibration(logits) if self.calibration else logits

    def probabilities(self, logits: Array) -> Array:
        if not self.has_probabilities:
            raise ConfigError(NO_PROBABILITY, "no_probability")
        return np.exp(log_softmax(logits)) if self.kind == "multinomial" else sigmoid(self.calibrated(logits))

    def ordering(self, logits: Array, output: int) -> Array:
        """Returns the log odds of one output, by which a list is ranked."""
        if self.kind != "multinomial":
            return logits[output]
        return logits[output] - np.logaddexp.reduce(np.delete(logits, output, axis=0), axis=0)

    def output_columns(self, logits: Array) -> dict[str, Array | pa.Array]:
        """Returns the columns that `score` adds to its input."""
        if not self.has_probabilities:
            return {"logit": logits[0]}
        probabilities = self.probabilities(logits)
        passes = (probabilities >= np.array(self.thresholds)[:, None]).astype(np.int32)
        if self.kind == "binary":
            return {"logit": logits[0], "probability": probabilities[0], "prediction": passes[0]}
        columns = self._by_output("logit", logits) | self._by_output("probability", probabilities)
        if self.kind == "multilabel":
            return columns | self._by_output("prediction", passes)
        return columns | {"prediction": pa.array(self.outputs).take(logits.argmax(axis=0))}

    def _logits(self, batch: pa.Table) -> Array:
        return logits_with(self.factors, self.encoder.encode(batch), self.weights, len(batch))

    def _by_output(self, name: str, values: Array) -> dict[str, Array | pa.Array]:
        return {f"{name}_{output}": column for output, column in zip(self.outputs, values, strict=True)}


class ScoredBatch:
    """All that a model can say about one batch of rows, which is encoded only once."""

    def __init__(self, scorer: Scorer, table: pa.Table) -> None:
        self.unseen = np.zeros((len(scorer.features), 2), np.int64)
        """For each feature, the number of values that have no weight, and the number of all values."""
        self._scorer, self._rows = scorer, len(table)
        self._matrices = scorer.encoder.encode(table, self.unseen)

    @cached_property
    def logits(self) -> Array:
        return logits_with(self._scorer.factors, self._matrices, self._scorer.weights, self._rows)

    def shares(self, output: int, rows: Array | None = None, alone: bool = False) -> Array:
        """Returns what each feature adds to the logit of all rows or of some, with the shape (features, rows).

        The interaction of two features' vectors is split evenly between them, or is left out if each counts `alone`.
        """
        count = self._rows if rows is None else len(rows)
        matrices = self._matrices if rows is None else [matrix.take(rows) for matrix in self._matrices]
        shares = np.zeros((len(matrices), count))
        for matrix, share in zip(matrices, shares, strict=True):
            matrix.add_product(self._scorer.weights[output], share)
        if (factors := self._scorer.factors) and not alone:
            whole = Interactions(factors, matrices, count).sums
            for number in factors.features:
                own = Interactions(factors, [matrices[number]], count)
                shares[number] += own.logits + row_dots(own.sums, whole - own.sums) / 2
        return shares

    def categories(self) -> Iterator[tuple[int, Array, int]]:
        """Yields each one-hot feature's number, its rows' codes (0 if unseen), and its number of known values."""
        for number, vocabulary in self._scorer.encoder.vocabularies.items():
            if isinstance(matrix := self._matrices[number], OneHot):
                yield number, matrix.codes[0], len(vocabulary.keys)
