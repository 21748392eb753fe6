"""A dense block of the loss's Hessian."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from clickrank.glm import kernels
from clickrank.glm.blocks import Block, joined
from clickrank.glm.losses import Loss
from clickrank.glm.matrices import Dense
from clickrank.numerics.arrays import Array

_ROWS_AT_ONCE = 2048


@dataclass(frozen=True)
class HessianSums:
    half: Array
    """A lower triangle, packed line by line. With its transpose added, it is the block."""
    weight: float
    outside: Array
    """Two sums over the entries outside the block: of their squares, and of the square of each row's total."""

    def __add__(self, other: "HessianSums") -> "HessianSums":
        return HessianSums(self.half + other.half, self.weight + other.weight, self.outside + other.outside)

    def mean(self, size: int) -> Array:
        """Returns the block's lower triangle, with zeros above it."""
        lower = np.zeros((size, size))
        for line, start in enumerate(_line_starts(np.arange(size)).tolist()):
            np.divide(self.half[start : start + line + 1], max(self.weight, 1e-300), lower[line, : line + 1])
        lower[np.diag_indices(size)] *= 2
        return lower


def hessian_sums(blocks: Iterable[Block], loss: Loss, weights: Array, indices: Array, stride: int) -> HessianSums:
    """Sums over every `stride`th row, for some indices, of which the bias is the first."""
    places = np.full(weights.shape[1], -1, np.int32)
    places[indices] = np.arange(len(indices))
    half = np.zeros(len(indices) * (len(indices) + 1) // 2)
    weight = 0.0
    outside = np.zeros(2)
    if stride > 1:
        blocks = joined((whole.take(np.arange(0, len(whole), stride)) for whole in blocks), _ROWS_AT_ONCE)
    for block in blocks:
        outside += _add_block(block, block.terms(loss, weights).curvature, places, len(indices), half)
        weight += block.weight
    return HessianSums(half, weight, outside)


def _add_block(block: Block, curvature: Array, places: Array, size: int, half: Array) -> tuple[float, float]:
    bias = np.arange(len(block)), np.zeros(len(block), np.int64), np.ones(len(block))
    entries = [bias, *(matrix.entries() for matrix in block.matrices if not isinstance(matrix, Dense))]
    rows, indices, values = map(np.concatenate, zip(*entries, strict=True))
    in_block = places[indices]
    is_inside = in_block >= 0
    left_out = np.abs(values[~is_inside])
    squares, totals = left_out @ left_out, np.bincount(rows[~is_inside], left_out, len(block))
    rows, in_block, values = rows[is_inside], in_block[is_inside], values[is_inside]
    kernels.add_half_gram(rows, in_block, values, curvature, size, half)
    for dense in (matrix for matrix in block.matrices if isinstance(matrix, Dense)):  # A block has at most one.
        inside = places[dense.indices] >= 0
        columns, kept = places[dense.indices[inside]], dense.values[inside]
        scaled = np.ascontiguousarray((kept * curvature).T)
        crossed = np.zeros((size, len(columns)))
        kernels.add_scaled_rows(rows, in_block, values, scaled, crossed)
        crossed[columns] += kept @ scaled / 2
        lines = np.arange(size)[:, None]
        packed = _line_starts(np.maximum(lines, columns)) + np.minimum(lines, columns)
        np.add.at(half, packed.ravel(), crossed.ravel())
        squares = squares + np.sum(dense.values[~inside] ** 2)
        totals = totals + np.abs(dense.values[~inside]).sum(axis=0)
    return float(squares), float(totals @ totals)


def _line_starts(lines: Array) -> Array:
    return lines * (lines + 1) // 2
