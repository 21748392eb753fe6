"""The distributed objective: each partition sums its loss and gradient, and these sums are added up in order."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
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
from clickrank.optim.problem import Curvature, Nesting, Point, SampledHessian
from clickrank.training import hessian_sample

_DIRECT_BYTES = 2**27
_SHARD_BYTES = 2**23
_HESSIAN_PARTITIONS = 4
_HESSIAN_ROWS_PER_INDEX = 25
_HESSIAN_PRODUCTS = 2e7
_HESSIAN_PRODUCTS_PER_PARTITION = 2e8
_BLOCK_SCALE = 4.5
_SMALLEST_BLOCK, _LARGEST_BLOCK = 600, 4000
_WHOLE_BLOCK = 1000  # A model this small gets exact Newton steps.
_REPEATABLE_PRODUCTS = 2e8
_SAMPLED_ROWS = 500_000  # With fewer rows, a sample is too small to show more than the block does.
_SAMPLED_CROWDING = 1.5  # With fewer rare values in a row, the diagonal is good enough.
_SAMPLED_BLOCK_SHARE = 0.55
_SAMPLED_INDICES = 2**18
_STALE_SAMPLE = 0.02  # The sample's Hessian is taken again when the loss has changed by this share.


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
    drawn: Sequence[Block] = ()


@dataclass(frozen=True)
class _Sample:
    """Which rows the Hessian's block is taken from."""

    indices: Array
    stride: int
    partitions: frozenset[int]
    draw: Callable[..., Iterator[Block]] | None = None
    """Draws a partition's rows for the driver's sample, in the one pass that does so."""


class Objective:
    def __init__(
        self,
        data: Encoded,
        loss: Loss,
        counts: Array,
        complete: tuple[slice, ...] = (),
        nesting: Nesting | None = None,
        may_sample: bool = False,
        is_repeatable: bool = False,
    ) -> None:
        """`counts` says how many rows have each index. The bias, which all have, comes first.

        If it `may_sample`, the driver keeps a sample of a large log for `sampled_hessian`. If it `is_repeatable`, all
        curvature of a small log comes from every row, so that no step depends on the partitioning.
        """
        self._data = data
        self._loss = loss
        self._counts = counts
        self._complete = complete
        self._nesting = nesting
        self.passes = 0
        """The number of passes over all rows."""
        self._sampled_passes = 0.0
        self._kept: hessian_sample.HessianSample | None = None
        self._latest: Point | None = None
        self._sampled: tuple[float, SampledHessian] | None = None
        per_row = counts.sum() / counts[0]
        self._takes_every_row = is_repeatable and data.rows * per_row**2 <= _REPEATABLE_PRODUCTS
        may_sample = may_sample and not self._takes_every_row
        # The block's cost grows with the cube of its size, and a pass's with the number of entries.
        size = int(np.clip(_BLOCK_SCALE * np.cbrt(per_row * data.rows), _SMALLEST_BLOCK, _LARGEST_BLOCK))
        self._indices = _most_frequent(counts, size if np.count_nonzero(counts) > _WHOLE_BLOCK else _WHOLE_BLOCK)
        self._kept_indices = None
        rare_per_row = per_row - counts[self._indices].sum() / counts[0]
        if may_sample and data.rows >= _SAMPLED_ROWS and rare_per_row >= _SAMPLED_CROWDING:
            self._indices = _most_frequent(counts, int(_SAMPLED_BLOCK_SHARE * size))
            self._kept_indices = _worth_sampling(counts, self._indices)
        self._sample_rows = max(_HESSIAN_ROWS_PER_INDEX * len(self._indices), _HESSIAN_PRODUCTS / per_row**2)
        self._sample_products = self._sample_rows * per_row**2

    def at(self, weights: Array, curvature: bool = False) -> Point:
        point = self._sweep(weights, self._sample() if curvature else None)
        if self._kept and point.curvature:
            self._sampled = point.loss, self._kept.at(weights, point.curvature.diagonal)
        self._latest = point
        return point

    def sampled_hessian(self) -> SampledHessian | None:
        if not (self._kept and self._sampled and self._latest):
            return None
        if abs(self._latest.loss - self._sampled[0]) > _STALE_SAMPLE * self._sampled[0]:
            self._sampled = self._latest.loss, self._kept.at(self._latest.weights, None)
        return self._sampled[1]

    @property
    def work(self) -> float:
        """The passes over all rows, and those over samples by their share of the rows."""
        return self.passes + self._sampled_passes + (self._kept.rows_read / self._data.rows if self._kept else 0)

    def exact_hessian(self, weights: Array, indices: Array) -> Array:
        """Returns the lower triangle of the Hessian over every row, for a few indices."""
        curvature = self._sweep(weights, self._every_row(indices)).curvature
        assert curvature
        return curvature.block

    def _every_row(self, indices: Array) -> _Sample:
        return _Sample(indices, stride=1, partitions=frozenset(range(len(self._data.partitions))))

    def _sample(self) -> _Sample:
        count = len(self._data.partitions)
        if self._takes_every_row:
            return self._every_row(self._indices)
        # Each partition that takes part returns a whole block, so more do only for their rows or to share much work.
        for_rows = 4 * count * self._sample_rows / self._data.rows
        for_work = self._sample_products / _HESSIAN_PRODUCTS_PER_PARTITION
        wanted = int(np.clip(max(for_rows, for_work), 1, min(count, _HESSIAN_PARTITIONS)))
        chosen = frozenset(np.linspace(0, count - 1, wanted).astype(int).tolist())
        # An odd stride does not fall in step with indices or labels that alternate.
        stride = int(self._data.rows * len(chosen) / count / self._sample_rows) | 1
        if (share := len(chosen) / count / stride) < 1:  # A block from every row is part of its pass.
            self._sampled_passes += share
        sample = _Sample(self._indices, stride, chosen)
        if self._kept or self._kept_indices is None:
            return sample
        draw = partial(hessian_sample.draw, rows=self._data.rows, indices=self._kept_indices, width=len(self._counts))
        return replace(sample, draw=draw)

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
        if first.drawn and self._kept_indices is not None:
            self._kept = hessian_sample.HessianSample(first.drawn, self._kept_indices, self._loss)
        return Point(weights, loss, means[:-1], self._curvature(means[-1], first.hessian, sample.indices, first.weight))

    def _curvature(self, diagonal: Array, hessian: HessianSums, indices: Array, total_weight: float) -> Curvature:
        left_out = max(total_weight / hessian.weight - 1, 0.0) if hessian.weight else self._data.rows
        squares, squared_totals = hessian.outside
        crowding = squared_totals / squares if squares else 0.0
        noise = left_out * diagonal[indices] / np.maximum(self._counts[indices], 1)
        block = hessian.mean(len(indices))
        # Where most rows are predicted with certainty, the sample may miss the few that have any curvature.
        missed = np.maximum(diagonal[indices] - block.diagonal(), 0)
        noise += missed * (missed / np.maximum(diagonal[indices], 1e-300))
        return Curvature(diagonal, block, indices, crowding, noise, self._complete, self._nesting)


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


def _worth_sampling(counts: Array, in_block: Array) -> Array:
    """Returns the block's indices and those that a sample is likely to have."""
    is_kept = np.zeros(len(counts), bool)
    is_kept[in_block] = is_kept[_most_frequent(counts * (counts * hessian_sample.SHARE >= 1), _SAMPLED_INDICES)] = True
    is_kept[:-1] |= is_kept[1:] & (counts[:-1] == 0)  # A one-hot column's code 0 comes before its commonest value.
    return np.flatnonzero(is_kept)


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
    if sample and sample.draw:
        yield from ((0, block) for block in sample.draw(blocks(items), seed=items.number))


def _add_shard(bounds: Array, shard: int, received: list[Any]) -> _Part:
    """Parts arrive in the order of their partitions, so a retried task changes no bit of the sum."""
    parts = [part for part in received if isinstance(part, _Part)]
    total = np.zeros((len(parts[0].sums), bounds[shard + 1] - bounds[shard]))
    for part in parts:
        total[:, slice(None) if part.touched is None else part.touched] += part.sums
    hessians = [part for part in received if isinstance(part, HessianSums)]
    hessian = sum(hessians[1:], hessians[0]) if hessians else None
    drawn = [part for part in received if isinstance(part, Block)]
    return _Part(sum(part.loss for part in parts), sum(part.weight for part in parts), total, None, hessian, drawn)
