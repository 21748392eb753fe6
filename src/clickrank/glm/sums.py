"""One sweep over blocks: the sums of the loss, its gradient and its curvature."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from clickrank.arrays import Array
from clickrank.glm import kernels
from clickrank.glm.blocks import Block
from clickrank.glm.losses import Loss


@dataclass(frozen=True)
class Sums:
    loss: float
    weight: float
    slots: Array
    """(outputs, slots) of gradient, and below it a row for the Hessian's diagonal if that was asked for."""


def sweep(blocks: Iterable[Block], loss: Loss, weights: Array, diagonal: bool = False) -> Sums:
    total = weight = 0.0
    slots = np.zeros((len(weights) + diagonal, weights.shape[1]))
    for block in blocks:
        logits = block.logits(weights)
        total += _weighted(loss.losses(logits, block.labels), block).sum()
        weight += weight_of(block)
        for residuals, gradient in zip(loss.residuals(logits, block.labels), slots, strict=False):
            amounts = _weighted(residuals, block)
            gradient[0] += amounts.sum()
            for matrix in block.matrices:
                matrix.add_transposed(amounts, gradient)
        if diagonal:
            amounts = _weighted(loss.curvature(logits), block)
            slots[-1, 0] += amounts.sum()
            for matrix in block.matrices:
                matrix.squared().add_transposed(amounts, slots[-1])
    return Sums(total, weight, slots)


def total_loss(blocks: Iterable[Block], loss: Loss, weights: Array) -> Array:
    """The sum of the losses, and of the row weights."""
    sums = np.zeros(2)
    for block in blocks:
        sums += _weighted(loss.losses(block.logits(weights), block.labels), block).sum(), weight_of(block)
    return sums


@dataclass(frozen=True)
class HessianSums:
    half: Array
    """With its transpose added, the Hessian's block."""
    weight: float
    outside: Array
    """Of the entries that are not in the block: the sum of their squares, and of each row's total, squared."""

    def __add__(self, other: "HessianSums") -> "HessianSums":
        return HessianSums(self.half + other.half, self.weight + other.weight, self.outside + other.outside)


def hessian_sums(blocks: Iterable[Block], loss: Loss, weights: Array, slots: Array, stride: int) -> HessianSums:
    """Over every `stride`th row, for some slots, of which the bias is the first."""
    places = np.full(weights.shape[1], -1, np.int32)
    places[slots] = np.arange(len(slots))
    half, weight, outside = np.zeros((len(slots), len(slots))), 0.0, np.zeros(2)
    for whole in blocks:
        block = whole.take(np.arange(0, len(whole), stride)) if stride > 1 else whole
        bias = np.arange(len(block)), np.zeros(len(block), np.int64), np.ones(len(block))
        entries = [bias, *(matrix.entries() for matrix in block.matrices)]
        rows, columns, values = map(np.concatenate, zip(*entries, strict=True))
        own = places[columns]
        kernels.add_half_gram(rows, own, values, _weighted(loss.curvature(block.logits(weights)), block), half)
        rare = np.abs(values) * (own < 0)
        outside += rare @ rare, np.sum(np.bincount(rows, rare) ** 2)
        weight += weight_of(block)
    return HessianSums(half, weight, outside)


def weight_of(block: Block) -> float:
    return len(block) if block.row_weights is None else block.row_weights.sum()


def _weighted(amounts: Array, block: Block) -> Array:
    return amounts if block.row_weights is None else amounts * block.row_weights
