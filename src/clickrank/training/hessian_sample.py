"""A bounded sample of the encoded rows, with which the driver multiplies by the Hessian.

It shows which of the rarer values go together, and so gives better directions. It has no part in any gradient.
"""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from clickrank.engines.threads import DriverEngine
from clickrank.glm.blocks import BLOCK_ROWS, Block, joined
from clickrank.glm.losses import Loss
from clickrank.numerics.arrays import Array
from clickrank.optim.problem import SampledHessian

SHARE = 1 / 25
_MOST_BYTES = 2**26
_MOST_GROWTH = 10.0
_DOUBT = 1.5  # An index that the sample has in this many rows is half explained by it.


def draw(blocks: Iterable[Block], rows: int, indices: Array, width: int, seed: int) -> Iterator[Block]:
    """Samples one partition of the `rows`. Its blocks keep only `indices`, and number them anew from 0."""
    random = np.random.default_rng(seed)
    places = np.full(width, -1, np.int32)
    places[indices] = np.arange(len(indices))

    def sample(block: Block) -> Block:
        share = min(SHARE, _MOST_BYTES / rows * len(block) / max(block.nbytes, 1))
        return block.take(np.sort(random.choice(len(block), random.binomial(len(block), share), replace=False)))

    return (block.renumbered(places) for block in joined(map(sample, blocks), BLOCK_ROWS))


class HessianSample:
    def __init__(self, blocks: Iterable[Block], indices: Array, loss: Loss) -> None:
        self._blocks = list(joined(blocks, BLOCK_ROWS // 2))
        self._indices = indices
        self._loss = loss
        self.rows_read = 0
        counts = np.zeros(len(indices))
        for block in self._blocks:
            block.pattern().add_transposed(np.ones(len(block)), counts)
        self._explained = counts / (counts + _DOUBT)
        self._measured: tuple[Array, Array] | None = None

    def at(self, weights: Array, diagonal: Array | None) -> SampledHessian:
        """`diagonal` is that of all rows at these weights. Without it, the last one changes as the sample's does."""
        kept = np.ascontiguousarray(weights[:, self._indices])
        curvatures = [block.terms(self._loss, kept).curvature for block in self._blocks]
        own = np.zeros(len(self._indices))
        for block, curvature in zip(self._blocks, curvatures, strict=True):
            block.squared().add_transposed(curvature, own)
            self.rows_read += len(block)
        own += 1e-100
        if diagonal is not None:
            self._measured = diagonal[self._indices], own
        assert self._measured
        whole = self._measured[0] * np.minimum(own / self._measured[1], _MOST_GROWTH)
        # Scaling each index to its known diagonal removes the luck of how often it was drawn.
        scale = np.sqrt(self._explained * whole / own)
        return SampledHessian(self._indices, partial(self._times, curvatures, scale), (1 - self._explained) * whole)

    def _times(self, curvatures: list[Array], scale: Array, vector: Array) -> Array:
        scaled = (scale * vector)[None]

        def product(numbers: list[int]) -> Array:
            sums = np.zeros(len(vector))
            for number in numbers:
                block = self._blocks[number]
                block.add_transposed(curvatures[number] * block.logits(scaled)[0], sums)
            return sums

        sizes = [*map(len, self._blocks)]
        self.rows_read += sum(sizes)
        with DriverEngine().parallelize(range(len(sizes)), sizes) as partitions:
            return scale * sum(partitions.map(product))
