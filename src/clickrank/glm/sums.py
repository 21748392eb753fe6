"""One sweep over blocks: the sums of the loss, its gradient and its curvature."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from clickrank.arrays import Array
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
        total += block.weighted(loss.losses(logits, block.labels)).sum()
        weight += block.weight
        for residuals, gradient in zip(loss.residuals(logits, block.labels), slots, strict=False):
            amounts = block.weighted(residuals)
            gradient[0] += amounts.sum()
            for matrix in block.matrices:
                matrix.add_transposed(amounts, gradient)
        if diagonal:
            amounts = block.weighted(loss.curvature(logits))
            slots[-1, 0] += amounts.sum()
            for matrix in block.matrices:
                matrix.squared().add_transposed(amounts, slots[-1])
    return Sums(total, weight, slots)


def total_loss(blocks: Iterable[Block], loss: Loss, weights: Array) -> Array:
    """The sum of the losses, and of the row weights."""
    sums = np.zeros(2)
    for block in blocks:
        sums += block.weighted(loss.losses(block.logits(weights), block.labels)).sum(), block.weight
    return sums
