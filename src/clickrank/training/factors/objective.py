"""The passes of a fit with factors. Each partition sums its rows, and these sums are added up in order."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any, TypeAlias

import numpy as np

from clickrank.engines.block_cache import Encoded
from clickrank.engines.protocol import Broadcast
from clickrank.glm.blocks import Block
from clickrank.glm.factors import Factors, Interactions, logits_with
from clickrank.glm.losses import Logistic, Terms, log_loss
from clickrank.numerics.arrays import Array
from clickrank.numerics.means import Mean
from clickrank.optim.stepwise_lbfgs import Derivatives
from clickrank.training.objective import shard_bounds

SHARES = (0.25, 0.5, 0.75, 1.0)
"""The shares that the model with factors may have in a blend with the linear model."""

_Shapes: TypeAlias = list[tuple[int, ...]]


@dataclass(frozen=True)
class Parameters:
    """The solver sees them as one flat array: the weights, and then the vectors."""

    weights: Array
    """It has the shape (1, feature indices)."""
    factors: Factors

    def flat(self) -> Array:
        return np.concatenate([self.weights[0], self.factors.vectors.ravel()])

    def at(self, flat: Array) -> "Parameters":
        vectors = flat[self.weights.size :].reshape(self.factors.vectors.shape)
        return Parameters(flat[None, : self.weights.size], replace(self.factors, vectors=vectors))


@dataclass(frozen=True)
class VectorSums:
    """For each vector, derivatives of the mean loss."""

    gradients: Array
    traces: Array
    """Roughly the trace of each vector's Hessian."""
    curvatures: Array
    """The curvature of the rows that have the value."""

    @classmethod
    def of(cls, factors: Factors, products: Array, totals: Array, weight: float) -> "VectorSums":
        gradients = (products - totals[:, :1] * factors.vectors) / weight
        return cls(gradients, np.maximum(totals[:, 1], 0) / weight, totals[:, 2] / weight)


def derivatives(data: Encoded, parameters: Parameters) -> Derivatives:
    """Returns the mean loss and its gradient. The curvature is the weights' diagonal, and then the vectors' traces."""
    shapes = [(2,), (2, parameters.weights.size), *_vector_shapes(parameters.factors)]
    (loss, weight), linear, products, totals = _summed(data, _add_derivatives, parameters, shapes)
    sums, linear = VectorSums.of(parameters.factors, products, totals, weight), linear / weight
    gradient = np.concatenate([linear[0], sums.gradients.ravel()])
    return Derivatives(float(loss / weight), gradient, np.concatenate([linear[1], sums.traces]))


def held_out_sums(data: Encoded, parameters: Parameters, linear: Array) -> tuple[VectorSums, float, list[Mean]]:
    """Also returns the loss of the `linear` weights alone, and what a blend with each of `SHARES` saves of it."""
    shapes = [(2,), (len(SHARES), 5), *_vector_shapes(parameters.factors)]
    (loss, weight), gains, products, totals = _summed(data, _add_held_out, (parameters, linear), shapes)
    return VectorSums.of(parameters.factors, products, totals, weight), float(loss / weight), [*map(Mean, gains)]


def probe_sums(data: Encoded, parameters: Parameters, probe: Factors) -> VectorSums:
    """Takes the derivatives for further vectors, which are no part of the logits. They are linear in `probe`."""
    (weight,), products, totals = _summed(data, _add_probe, (parameters, probe), [(1,), *_vector_shapes(probe)])
    return VectorSums.of(probe, products, totals, weight)


def _vector_shapes(factors: Factors) -> _Shapes:
    return [factors.vectors.shape, (len(factors.vectors), 3)]


def _add_vectors(block: Block, parameters: Parameters, products: Array, totals: Array) -> tuple[Array, Terms]:
    interactions = Interactions(parameters.factors, block.matrices, len(block))
    logits = block.logits(parameters.weights) + interactions.logits
    terms = Logistic().terms(logits, block.labels, block.row_weights)
    interactions.add_derivatives(terms.residuals[0], terms.curvature, products, totals)
    return logits[0], terms


def _add_derivatives(block: Block, parameters: Parameters, sums: list[Array]) -> None:
    loss_and_weight, linear, products, totals = sums
    _, terms = _add_vectors(block, parameters, products, totals)
    loss_and_weight += terms.loss, block.weight
    block.add_transposed(terms.residuals[0], linear[0])
    block.squared().add_transposed(terms.curvature, linear[1])


def _add_held_out(block: Block, models: tuple[Parameters, Array], sums: list[Array]) -> None:
    loss_and_weight, gains, products, totals = sums
    logits, linear = _add_vectors(block, models[0], products, totals)[0], block.logits(models[1])[0]
    losses = log_loss(linear, block.labels[0])
    loss_and_weight += block.weighted(losses).sum(), block.weight
    for share, gain in zip(SHARES, gains, strict=True):
        gain += Mean.of(losses - log_loss(linear + share * (logits - linear), block.labels[0]), block.row_weights).sums


def _add_probe(block: Block, models: tuple[Parameters, Factors], sums: list[Array]) -> None:
    (parameters, probe), (weight, products, totals) = models, sums
    logits = logits_with(parameters.factors, block.matrices, parameters.weights, len(block))
    terms = Logistic().terms(logits, block.labels, block.row_weights)
    weight += block.weight
    Interactions(probe, block.matrices, len(block)).add_derivatives(
        terms.residuals[0], terms.curvature, products, totals
    )


def _summed(data: Encoded, add: Callable[[Block, Any, list[Array]], None], value: Any, shapes: _Shapes) -> list[Array]:
    """Calls `add` with each block, the broadcast `value` and arrays of these shapes. Returns the arrays' totals."""
    size = sum(map(prod, shapes))
    bounds = shard_bounds(8 * size, size, len(data.partitions))
    with data.engine.broadcast(value) as shared:
        task = partial(_sum_partition, data.blocks, add, shared, shapes, bounds)
        return _views(np.concatenate(data.partitions.shuffle(task, len(bounds) - 1, _add_shard)), shapes)


def _sum_partition(
    blocks: Callable[[Any], Iterable[Block]],
    add: Callable[[Block, Any, list[Array]], None],
    shared: Broadcast[Any],
    shapes: _Shapes,
    bounds: Array,
    items: Any,
) -> Iterator[tuple[int, Array]]:
    sums = np.zeros(bounds[-1])
    views = _views(sums, shapes)
    for block in blocks(items):
        add(block, shared.value, views)
    return enumerate(np.split(sums, bounds[1:-1]))


def _add_shard(_: int, parts: list[Array]) -> Array:
    """Parts arrive in the order of their partitions, so a retried task changes no bit of the sum."""
    return sum(parts[1:], parts[0])


def _views(flat: Array, shapes: _Shapes) -> list[Array]:
    parts = np.split(flat, np.cumsum([prod(shape) for shape in shapes[:-1]]))
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
