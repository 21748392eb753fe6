"""A block is the unit of a pass: as many encoded rows as keep their logits in the processor's cache."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clickrank.glm.losses import Loss, Terms
from clickrank.glm.matrices import Matrix, logits_of, packed
from clickrank.numerics.arrays import Array

BLOCK_ROWS = 32_768


@dataclass(frozen=True)
class Block:
    matrices: list[Matrix]
    labels: Array  # (labels, rows): shares of clicks, or one row of class numbers
    row_weights: Array | None

    def __len__(self) -> int:
        return self.labels.shape[1]

    @property
    def weight(self) -> float:
        return len(self) if self.row_weights is None else self.row_weights.sum()

    @property
    def nbytes(self) -> int:
        arrays = [self.labels, self.row_weights, *(part for matrix in self.matrices for part in vars(matrix).values())]
        return sum(array.nbytes for array in arrays if array is not None)

    def weighted(self, amounts: Array) -> Array:
        return amounts if self.row_weights is None else amounts * self.row_weights

    def logits(self, weights: Array) -> Array:
        return logits_of(self.matrices, weights, len(self))

    def terms(self, loss: Loss, weights: Array) -> Terms:
        return loss.terms(self.logits(weights), self.labels, self.row_weights)

    def add_transposed(self, amounts: Array, sums: Array) -> None:
        """Adds each row's amount, times its values, to the sums of its indices and to that of the bias."""
        sums[0] += amounts.sum()
        for matrix in self.matrices:
            matrix.add_transposed(amounts, sums)

    def squared(self) -> "Block":
        return replace(self, matrices=[matrix.squared() for matrix in self.matrices])

    def pattern(self) -> "Block":
        """Has a 1 in place of each value."""
        return replace(self, matrices=[matrix.pattern() for matrix in self.matrices])

    def renumbered(self, places: Array) -> "Block":
        """Moves each index to its place, or drops it if that is -1. A one-hot column is dropped with its code 0.

        The places must be in the order of the indices.
        """
        return replace(self, matrices=[matrix.renumbered(places) for matrix in self.matrices])

    def take(self, rows: Array | slice) -> "Block":
        return Block(
            packed([matrix.take(rows) for matrix in self.matrices]),
            self.labels[:, rows].copy(),
            None if self.row_weights is None else self.row_weights[rows],
        )

    def cut(self) -> list["Block"]:
        return [self.take(slice(start, start + BLOCK_ROWS)) for start in range(0, len(self), BLOCK_ROWS)]


def joined(blocks: Iterable[Block], rows: int) -> Iterator[Block]:
    """Joins small blocks of the same features until they have `rows` rows."""
    waiting: list[Block] = []
    count = 0
    for block in filter(len, blocks):
        waiting.append(block)
        count += len(block)
        if count >= rows:
            yield _concatenated(waiting)
            waiting, count = [], 0
    if waiting:
        yield _concatenated(waiting)


def _concatenated(blocks: list[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    alike: Iterable[Any] = zip(*(block.matrices for block in blocks), strict=True)
    row_weights = [block.row_weights for block in blocks if block.row_weights is not None]
    return Block(
        [first.joined(others) for first, *others in alike],
        np.hstack([block.labels for block in blocks]),
        np.concatenate(row_weights) if row_weights else None,
    )
