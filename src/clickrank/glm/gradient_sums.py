"""Sums the loss, its gradient and its curvature over the blocks of one partition."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from clickrank.glm.blocks import Block
from clickrank.glm.losses import Loss
from clickrank.numerics.arrays import Array


@dataclass(frozen=True)
class Sums:
    loss: float
    weight: float
    gradient: Array
    """It has a row for each output, and then one for the Hessian's diagonal if that was asked for."""


def sweep(blocks: Iterable[Block], loss: Loss, weights: Array, diagonal: bool = False) -> Sums:
    total = weight = 0.0
    sums = np.zeros((len(weights) + diagonal, weights.shape[1]))
    for block in blocks:
        terms = block.terms(loss, weights)
        total += terms.loss
        weight += block.weight
        for residuals, gradient in zip(terms.residuals, sums, strict=False):
            block.add_transposed(residuals, gradient)
        if diagonal:
            block.squared().add_transposed(terms.curvature, sums[-1])
    return Sums(total, weight, sums)


def total_loss(blocks: Iterable[Block], loss: Loss, weights: Array) -> Array:
    """Returns the sum of the losses, and the sum of the row weights."""
    sums = np.zeros(2)
    for block in blocks:
        sums += block.terms(loss, weights).loss, block.weight
    return sums
