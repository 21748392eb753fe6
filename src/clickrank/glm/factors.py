"""Low-rank interactions, as in a factorization machine.

A value may have a vector, and each two values of a row add the dot product of their vectors to its logit. Over all
pairs that is (|Σv|² − Σ|v|²) / 2, which takes one step for each value. In a list of n known values, each vector is
divided by √n, so that a long list does not drown the other features.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clickrank.glm.matrices import Matrix, OneHot, Sparse, logits_of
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

    def __reduce__(self) -> tuple[type["Factors"], tuple[Array, Array, Array]]:
        return Factors, (self.starts, self.indices, self.vectors)  # The rest is quicker to work out than to send.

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
    def spans(self) -> list[slice]:
        """The positions of the vectors of each of `features`."""
        bounds = self.indices.searchsorted(self.starts)
        return [slice(bounds[number], bounds[number + 1]) for number in self.features]

    @cached_property
    def places(self) -> Array:
        """For each feature index, the position of its vector, or -1."""
        places = np.full(self.starts[-1], -1, np.int32)
        places[self.indices] = np.arange(len(self.indices))
        return places

    @cached_property
    def squares(self) -> Array:
        return np.einsum("ij,ij->i", self.vectors, self.vectors)

    def at_indices(self, indices: Array) -> "Factors":
        """Returns vectors for exactly these feature indices. Those that had none get zeros."""
        places = self.places[indices]
        vectors = np.zeros((len(indices), self.rank))
        vectors[places >= 0] = self.vectors[places[places >= 0]]
        return Factors(self.starts, indices, vectors)

    def of_feature(self, feature: int) -> Array:
        """Returns a vector for each of a feature's codes. That of code 0, and of a value that has none, is zero."""
        return self.at_indices(np.arange(*self.starts[feature : feature + 2])).vectors


class Interactions:
    """The interactions among the values of some matrices, row by row."""

    def __init__(self, factors: Factors, matrices: Iterable[Matrix], rows: int) -> None:
        self._factors = factors
        self._lookups = [lookup for matrix in matrices if (lookup := _lookup(factors, matrix))]
        self.sums = np.zeros((rows, factors.rank))
        """Each row's summed vector."""
        self._squares = np.zeros(rows)
        for lookup in self._lookups:
            _gather(*lookup, factors.vectors, factors.squares, self.sums, self._squares)
        self.logits = (row_dots(self.sums, self.sums) - self._squares) / 2
        """What the pairs add to each row's logit."""

    def add_derivatives(self, residuals: Array, curvatures: Array, products: Array, totals: Array) -> None:
        """Adds to the sums of each vector v: `products` has a row of `rank` for each, and `totals` a row of three.

        The gradient is `products` − `totals[:, 0]` · v, since a value does not interact with itself. `totals[:, 1]`
        is the trace of v's Hessian, if the other vectors of a row are at right angles to each other. `totals[:, 2]`
        is the curvature of the value's rows.
        """
        for lookup in self._lookups:
            _scatter(*lookup, self._factors.squares, self.sums, self._squares, residuals, curvatures, products, totals)


def logits_with(factors: Factors | None, matrices: Sequence[Matrix], weights: Array, rows: int) -> Array:
    """Returns logits of shape (outputs, rows): the linear terms, and the interactions if there are factors."""
    logits = logits_of(matrices, weights, rows)
    return logits + Interactions(factors, matrices, rows).logits if factors else logits


def _lookup(factors: Factors, matrix: Matrix) -> tuple[Array, Array, Array] | None:
    """Returns the positions of each row's vectors as a ragged array, and what the row multiplies them by."""
    if isinstance(matrix, OneHot):
        if len(columns := np.flatnonzero(np.isin(matrix.starts, factors.starts[list(factors.features)]))):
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
    squares: Array,
    sums: Array,
    square_sums: Array,
    residuals: Array,
    curvatures: Array,
    products: Array,
    totals: Array,
) -> None:
    for row in range(len(sums)):
        squared_scale, amount = scales[row] ** 2, scales[row] * residuals[row]
        residual, curvature = squared_scale * residuals[row], squared_scale * curvatures[row]
        for entry in range(offsets[row], offsets[row + 1]):
            place = places[np.uint64(entry)]
            totals[place, 0] += residual
            totals[place, 1] += curvature * (square_sums[row] - squared_scale * squares[place])
            totals[place, 2] += curvature
            for k in range(sums.shape[1]):
                products[place, k] += amount * sums[row, k]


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
