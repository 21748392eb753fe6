"""Low-rank interactions, as in a factorization machine.

A value may have a vector, and each two values of a row add the dot product of their vectors to its logit. Over all
pairs that is (|Σv|² − Σ|v|²) / 2, which takes one step for each value. In a list of n known values, each vector is
divided by √n, so that a long list does not drown the other features.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clickrank.glm.matrices import Matrix, OneHot, Sparse
from clickrank.numerics.arrays import Array, offsets_of
from clickrank.numerics.compiled import compiled


@dataclass(frozen=True)
class Factors:
    starts: Array
    """Each feature's first index, then the width, as in the encoder."""
    indices: Array
    """The feature indices that have a vector, in ascending order."""
    vectors: Array
    """It has the shape (len(indices), rank)."""

    @property
    def rank(self) -> int:
        return self.vectors.shape[1]

    @cached_property
    def owners(self) -> Array:
        """The number of each vector's feature."""
        return self.starts.searchsorted(self.indices, "right") - 1

    @cached_property
    def features(self) -> tuple[int, ...]:
        """The numbers of the features of which some values have a vector."""
        return tuple(np.flatnonzero(np.diff(self.indices.searchsorted(self.starts))).tolist())

    @cached_property
    def places(self) -> Array:
        """For each feature index, the position of its vector, or -1."""
        places = np.full(self.starts[-1], -1, np.int32)
        places[self.indices] = np.arange(len(self.indices))
        return places

    @cached_property
    def squares(self) -> Array:
        return np.einsum("ij,ij->i", self.vectors, self.vectors)

    def of_feature(self, feature: int) -> Array:
        """Returns a vector for each of a feature's codes. That of code 0, and of a value that has none, is zero."""
        places = self.places[self.starts[feature] : self.starts[feature + 1]]
        return np.where(places[:, None] >= 0, self.vectors[places], 0.0)


class Interactions:
    """The interactions among the values of some matrices, row by row."""

    def __init__(self, factors: Factors, matrices: Iterable[Matrix], rows: int) -> None:
        self._vectors = factors.vectors
        self._lookups = [lookup for matrix in matrices if (lookup := _lookup(factors, matrix))]
        self.sums = np.zeros((rows, factors.rank))
        """Each row's summed vector."""
        squares = np.zeros(rows)
        for lookup in self._lookups:
            _gather(*lookup, factors.vectors, factors.squares, self.sums, squares)
        self.logits = (row_dots(self.sums, self.sums) - squares) / 2
        """What the pairs add to each row's logit."""

    def add_derivatives(self, residuals: Array, curvatures: Array, derivatives: Array) -> None:
        """Adds each vector's gradient, and beside it the diagonal of its Hessian, to a row of `derivatives`."""
        for lookup in self._lookups:
            _scatter(*lookup, self._vectors, self.sums, residuals, curvatures, derivatives)


def _lookup(factors: Factors, matrix: Matrix) -> tuple[Array, Array, Array] | None:
    """Returns the positions of each row's vectors as a ragged array, and what the row multiplies them by."""
    if isinstance(matrix, OneHot):
        columns = np.flatnonzero(np.isin(matrix.starts, factors.starts[list(factors.features)]))
        if len(columns):
            return *_by_row(matrix.codes, matrix.starts, columns, factors.places), np.ones(matrix.codes.shape[1])
    elif isinstance(matrix, Sparse):
        places = factors.places[matrix.indices]
        if (found := places >= 0).any():
            scales = np.maximum(np.diff(matrix.offsets), 1) ** -0.5
            return offsets_of(found)[matrix.offsets], places[found].astype(np.uint32), scales
    return None


@compiled
def _by_row(codes: Array, starts: Array, columns: Array, places: Array) -> tuple[Array, Array]:
    offsets, found = np.zeros(codes.shape[1] + 1, np.int64), np.empty(len(columns) * codes.shape[1], np.uint32)
    count = 0
    for row in range(codes.shape[1]):
        for column in columns:
            place = places[np.uint64(starts[column] + codes[column, row])]
            found[np.uint64(count)] = place
            count += place >= 0
        offsets[row + 1] = count
    return offsets, found


@compiled
def _gather(
    offsets: Array, places: Array, scales: Array, vectors: Array, squares: Array, sums: Array, square_sums: Array
) -> None:
    for row in range(len(sums)):
        scale, total = scales[row], 0.0
        for entry in range(offsets[row], offsets[row + 1]):
            place = places[np.uint64(entry)]
            total += squares[place]
            for k in range(sums.shape[1]):
                sums[row, k] += scale * vectors[place, k]
        square_sums[row] += scale * scale * total


@compiled
def _scatter(
    offsets: Array,
    places: Array,
    scales: Array,
    vectors: Array,
    sums: Array,
    residuals: Array,
    curvatures: Array,
    derivatives: Array,
) -> None:
    for row in range(len(sums)):
        scale = scales[row]
        residual, curvature = scale * residuals[row], scale * scale * curvatures[row]
        for entry in range(offsets[row], offsets[row + 1]):
            place = places[np.uint64(entry)]
            for k in range(sums.shape[1]):
                others = sums[row, k] - scale * vectors[place, k]
                derivatives[place, 0, k] += residual * others
                derivatives[place, 1, k] += curvature * others * others


@compiled
def row_dots(left: Array, right: Array) -> Array:
    """BLAS is avoided, because its rounding depends on a row's position, and equal rows must tie exactly."""
    dots = np.zeros(len(left))
    for row in range(len(left)):
        total = 0.0
        for k in range(left.shape[1]):
            total += left[row, k] * right[row, k]
        dots[row] = total
    return dots
