"""The distributed objective: each partition sums its loss and gradient, and these sums are added up in order."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from clickrank.engines.block_cache import Encoded
from clickrank.engines.partitioning import DIRECT_PARTITIONS
from clickrank.engines.protocol import Broadcast
from clickrank.glm import gradient_sums
from clickrank.glm.blocks import Block
from clickrank.glm.hessian import HessianSums, hessian_sums
from clickrank.glm.losses import Loss
from clickrank.numerics.arrays import Array
from clickrank.optim.problem import Curvature, Point

_DIRECT_BYTES = 2**27
_SHARD_BYTES = 2**23
_HESSIAN_PARTITIONS = 4
_HESSIAN_ROWS_PER_INDEX = 25
_HESSIAN_PRODUCTS = 2e7
_HESSIAN_PRODUCTS_PER_PARTITION = 2e8
_BLOCK_SCALE = 4.5
_SMALLEST_BLOCK, _LARGEST_BLOCK = 600, 4000
_WHOLE_BLOCK = 1000  # A model this small gets exact Newton steps.


@dataclass(frozen=True)
class _Part:
    """The sums over one range of feature indices, from one partition or from all."""

    loss: float
    weight: float
    sums: Array
    touched: Array | None = None
    """A partition that touched few of the indices lists them, and sends only their sums."""
    hessian: HessianSums | None = None
    """Only the total over the first range has it."""


@dataclass(frozen=True)
class _Sample:
    """Which rows the Hessian's block is taken from."""

    indices: Array
    stride: int
    partitions: frozenset[int]


class Objective:
    def __init__(self, data: Encoded, loss: Loss, counts: Array, complete: tuple[slice, ...] = ()) -> None:
        """`counts` says how many rows have each index. The bias, which all have, comes first."""
        self._data = data
        self._loss = loss
        self._counts = counts
        self._complete = complete
        self.passes = 0
        per_row = counts.sum() / counts[0]
        # The block's cost grows with the cube of its size, and a pass's with the number of entries.
        size = int(np.clip(_BLOCK_SCALE * np.cbrt(per_row * data.rows), _SMALLEST_BLOCK, _LARGEST_BLOCK))
        self._indices = _most_frequent(counts, size if np.count_nonzero(counts) > _WHOLE_BLOCK else _WHOLE_BLOCK)
        self._sample_rows = max(_HESSIAN_ROWS_PER_INDEX * len(self._indices), _HESSIAN_PRODUCTS / per_row**2)
        self._sample_products = self._sample_rows * per_row**2

    def at(self, weights: Array, curvature: bool = False) -> Point:
        return self._sweep(weights, self._sample() if curvature else None)

    def exact_hessian(self, weights: Array, indices: Array) -> Array:
        """Returns the lower triangle of the Hessian over every row, for a few indices."""
        every_row = _Sample(indices, stride=1, partitions=frozenset(range(len(self._data.partitions))))
        curvature = self._sweep(weights, every_row).curvature
        assert curvature
        return curvature.block

    def _sample(self) -> _Sample:
        count = len(self._data.partitions)
        # Each partition that takes part returns a whole block, so more do only for their rows or to share much work.
        for_rows = 4 * count * self._sample_rows / self._data.rows
        for_work = self._sample_products / _HESSIAN_PRODUCTS_PER_PARTITION
        wanted = int(np.clip(max(for_rows, for_work), 1, min(count, _HESSIAN_PARTITIONS)))
        chosen = frozenset(np.linspace(0, count - 1, wanted).astype(int).tolist())
        # An odd stride does not fall in step with indices or labels that alternate.
        stride = int(self._data.rows * len(chosen) / count / self._sample_rows) | 1
        return _Sample(self._indices, stride, chosen)

    def _sweep(self, weights: Array, sample: _Sample | None) -> Point:
        self.passes += 1
        bounds = shard_bounds(weights.nbytes, weights.shape[1], len(self._data.partitions))
        with self._data.engine.broadcast((weights, sample)) as shared:
            task = partial(_sum_partition, self._data.blocks, self._loss, bounds, shared)
            shards = self._data.partitions.shuffle(task, len(bounds) - 1, partial(_add_shard, bounds))
        first = shards[0]
        means = np.hstack([shard.sums for shard in shards]) / first.weight
        loss = first.loss / first.weight
        if sample is None:
            return Point(weights, loss, means)
        assert first.hessian is not None
        return Point(weights, loss, means[:-1], self._curvature(means[-1], first.hessian, sample.indices, first.weight))

    def _curvature(self, diagonal: Array, hessian: HessianSums, indices: Array, total_weight: float) -> Curvature:
        left_out = max(total_weight / hessian.weight - 1, 0.0) if hessian.weight else self._data.rows
        squares, squared_totals = hessian.outside
        crowding = squared_totals / squares if squares else 0.0
        noise = left_out * diagonal[indices] / np.maximum(self._counts[indices], 1)
        return Curvature(diagonal, hessian.mean(len(indices)), indices, crowding, noise, self._complete)


def mean_loss(data: Encoded, loss: Loss, weights: Array) -> float:
    blocks = data.blocks
    with data.engine.broadcast(weights) as shared:
        found = data.partitions.map(lambda items: gradient_sums.total_loss(blocks(items), loss, shared.value))
    total, weight = np.sum(found, axis=0)
    return float(total / weight)


def _most_frequent(counts: Array, size: int) -> Array:
    used = np.flatnonzero(counts[1:]) + 1
    if len(used) >= size:
        used = np.sort(used[np.argpartition(-counts[used], size - 1)[: size - 1]])
    return np.concatenate([[0], used])


def shard_bounds(size: int, width: int, partitions: int) -> Array:
    """With many partitions or weights, executors add up ranges of indices, and the driver gets one vector."""
    direct = partitions <= DIRECT_PARTITIONS and size * partitions <= _DIRECT_BYTES
    shards = 1 if direct else max(2, -(-size // _SHARD_BYTES), int(partitions**0.5))
    return np.linspace(0, width, min(shards, width) + 1).astype(int)


def _sum_partition(
    blocks: Callable[[Sequence[Any]], Iterable[Block]],
    loss: Loss,
    bounds: Array,
    shared: Broadcast[tuple[Array, _Sample | None]],
    items: Any,
) -> Iterator[tuple[int, Any]]:
    weights, sample = shared.value
    found = gradient_sums.sweep(blocks(items), loss, weights, diagonal=sample is not None)
    for shard, sums in enumerate(np.split(found.gradient, bounds[1:-1], axis=1)):
        touched = None
        if np.count_nonzero(sums[0]) < sums.shape[1] // 3:
            touched = np.flatnonzero(sums.any(axis=0)).astype(np.int32)
        yield shard, _Part(found.loss, found.weight, sums if touched is None else sums[:, touched], touched)
    if sample and items.number in sample.partitions:
        yield 0, hessian_sums(blocks(items), loss, weights, sample.indices, sample.stride)


def _add_shard(bounds: Array, shard: int, received: list[Any]) -> _Part:
    """Parts arrive in the order of their partitions, so a retried task changes no bit of the sum."""
    parts = [part for part in received if isinstance(part, _Part)]
    total = np.zeros((len(parts[0].sums), bounds[shard + 1] - bounds[shard]))
    for part in parts:
        total[:, slice(None) if part.touched is None else part.touched] += part.sums
    hessians = [part for part in received if not isinstance(part, _Part)]
    hessian = sum(hessians[1:], hessians[0]) if hessians else None
    return _Part(sum(part.loss for part in parts), sum(part.weight for part in parts), total, hessian=hessian)
