"""Encoded rows, in the three shapes that features take.

Each matrix addresses one vector of weights by *index*. Index 0 is the bias.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np

from clickrank.glm import kernels
from clickrank.numerics.arrays import Array, offsets_of, owners, take_rows

Entries: TypeAlias = tuple[Array, Array, Array]
"""The row, index and value of each cell that is stored."""


@dataclass(frozen=True)
class OneHot:
    """Columns with one value a row. Code 0 is a value without a weight: its index always holds zero."""

    codes: Array  # (columns, rows), in the narrowest unsigned type
    starts: Array  # (columns,): the index of each column's code 0

    def add_product(self, weights: Array, logits: Array) -> None:
        kernels.gather_one_hot(self.codes, self.starts, weights, logits)

    def add_transposed(self, amounts: Array, sums: Array) -> None:
        kernels.scatter_one_hot(self.codes, self.starts, amounts, sums)
        sums[self.starts] = 0

    def squared(self) -> Self:
        return self

    def take(self, rows: Array | slice) -> Self:
        return replace(self, codes=np.ascontiguousarray(self.codes[:, rows]))

    def pattern(self) -> Self:
        return self

    def renumbered(self, places: Array) -> "OneHot":
        kept = places[self.starts] >= 0
        codes, starts = self.codes[kept], self.starts[kept]
        for column, start in zip(codes, starts, strict=True):
            column[:] = np.maximum(places[start:].take(column) - places[start], 0)
        return OneHot(codes, places[starts].astype(starts.dtype))

    def joined(self, others: Sequence[Self]) -> Self:
        return replace(self, codes=np.hstack([matrix.codes for matrix in (self, *others)]))

    def entries(self) -> Entries:
        columns, rows = self.codes.shape
        indices = self.codes + self.starts[:, None]
        return np.tile(np.arange(rows), columns), indices.ravel(), (self.codes > 0).ravel().astype(float)


@dataclass(frozen=True)
class Dense:
    values: Array  # (columns, rows)
    indices: Array  # (columns,)

    def add_product(self, weights: Array, logits: Array) -> None:
        kernels.gather_dense(np.ascontiguousarray(self.values), weights[self.indices], logits)

    def add_transposed(self, amounts: Array, sums: Array) -> None:
        sums[self.indices] += self.values @ amounts

    def squared(self) -> Self:
        return replace(self, values=self.values**2)

    def take(self, rows: Array | slice) -> Self:
        return replace(self, values=np.ascontiguousarray(self.values[:, rows]))

    def pattern(self) -> Self:
        return replace(self, values=(self.values != 0).astype(float))

    def renumbered(self, places: Array) -> "Dense":
        kept = places[self.indices] >= 0
        return Dense(self.values[kept], places[self.indices[kept]])

    def joined(self, others: Sequence[Self]) -> Self:
        return replace(self, values=np.hstack([matrix.values for matrix in (self, *others)]))

    def entries(self) -> Entries:
        columns, rows = np.nonzero(self.values)
        return rows, self.indices[columns], self.values[columns, rows]


@dataclass(frozen=True)
class Sparse:
    offsets: Array  # (rows + 1,)
    indices: Array  # uint32, one an entry
    values: Array  # one an entry, or empty when all are 1

    def add_product(self, weights: Array, logits: Array) -> None:
        kernels.gather_sparse(self.offsets, self.indices, self.values, weights, logits)

    def add_transposed(self, amounts: Array, sums: Array) -> None:
        kernels.scatter_sparse(self.offsets, self.indices, self.values, amounts, sums)

    def squared(self) -> Self:
        return replace(self, values=self.values**2)

    def take(self, rows: Array | slice) -> "Sparse":
        if isinstance(rows, slice):
            offsets = self.offsets[rows.start : rows.stop + 1]
            span = slice(offsets[0], offsets[-1])
            return Sparse(offsets - offsets[0], self.indices[span], self.values[span])
        offsets, taken = take_rows(self.offsets, rows)
        return Sparse(offsets, self.indices[taken], self.values[taken] if len(self.values) else self.values)

    def pattern(self) -> Self:
        return replace(self, values=np.zeros(0))

    def renumbered(self, places: Array) -> "Sparse":
        indices = places[self.indices]
        kept = indices >= 0
        values = self.values[kept] if len(self.values) else self.values
        return Sparse(offsets_of(kept)[self.offsets], indices[kept].astype(np.uint32), values)

    def joined(self, others: Sequence[Self]) -> "Sparse":
        parts = [self, *others]
        is_valued = any(len(part.values) for part in parts)
        return Sparse(
            offsets_of(np.concatenate([np.diff(part.offsets) for part in parts])),
            np.concatenate([part.indices for part in parts]),
            np.concatenate([part._every_value() for part in parts]) if is_valued else self.values,
        )

    def entries(self) -> Entries:
        return owners(self.offsets), self.indices.astype(np.int64), self._every_value()

    def _every_value(self) -> Array:
        return self.values if len(self.values) else np.ones(len(self.indices))


Matrix: TypeAlias = OneHot | Dense | Sparse


def packed(matrices: Sequence[Matrix]) -> list[Matrix]:
    """Returns the same columns in as few matrices as their types allow."""
    one_hots = defaultdict(list)
    for matrix in matrices:
        if isinstance(matrix, OneHot):
            one_hots[matrix.codes.dtype].append(matrix)
    result: list[Matrix] = [
        OneHot(np.concatenate([m.codes for m in alike]), np.concatenate([m.starts for m in alike]))
        for alike in one_hots.values()
    ]
    dense = [matrix for matrix in matrices if isinstance(matrix, Dense)]
    if len(dense) > 1:
        dense = [Dense(np.concatenate([m.values for m in dense]), np.concatenate([m.indices for m in dense]))]
    return [*result, *dense, *(matrix for matrix in matrices if isinstance(matrix, Sparse))]


def logits_of(matrices: Sequence[Matrix], weights: Array, rows: int) -> Array:
    """Returns logits of shape (outputs, rows), from weights of shape (outputs, indices)."""
    logits = np.repeat(weights[:, :1], rows, axis=1)
    for matrix in matrices:
        for output, logit in zip(weights, logits, strict=True):
            matrix.add_product(output, logit)
    return logits
