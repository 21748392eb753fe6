"""A block is the unit of a pass: as many encoded rows as keep their logits in the processor's cache."""

from dataclasses import dataclass, replace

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

    def take(self, rows: Array | slice) -> "Block":
        return Block(
            packed([matrix.take(rows) for matrix in self.matrices]),
            self.labels[:, rows].copy(),
            None if self.row_weights is None else self.row_weights[rows],
        )

    def cut(self) -> list["Block"]:
        return [self.take(slice(start, start + BLOCK_ROWS)) for start in range(0, len(self), BLOCK_ROWS)]
