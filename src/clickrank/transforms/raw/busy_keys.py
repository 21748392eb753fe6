"""Spreads timed keys over the shards of a shuffle, so that a key with very many rows overloads none."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clickrank.engines.protocol import Engine
from clickrank.io.dataset import scan
from clickrank.io.fragments import Fragment
from clickrank.numerics.arrays import Array, scramble
from clickrank.transforms.raw.keyed_rows import KeyReader

_SAMPLED_FRAGMENTS, _SAMPLE_STEP, _BUSY_SHARE = 4, 7, 0.01


@dataclass(frozen=True)
class Sharding:
    """A key's rows go to one shard, unless it is busy. Its rows are then cut into a period of time for each shard."""

    busy_keys: Array
    first: int
    starts: Array
    """The start of each period but the first."""

    @classmethod
    def over(cls, first: int, end: int, shards: int, busy_keys: Array) -> "Sharding":
        return cls(busy_keys, first, np.linspace(first, end, shards + 1)[1:-1].astype(np.int64))

    def __len__(self) -> int:
        return len(self.starts) + 1

    def periods(self, times: Array) -> Array:
        return np.searchsorted(self.starts, times, "right")

    def places(self, keys: Array, times: Array) -> tuple[Array, Array]:
        """Returns each row's shard, and whether its key is busy."""
        places, is_busy = (scramble(keys) % np.uint64(len(self))).astype(np.int64), np.isin(keys, self.busy_keys)
        places[is_busy] = self.periods(times[is_busy])
        return places, is_busy


def find_busy_keys(engine: Engine, fragments: Sequence[Fragment], reader: KeyReader) -> Array:
    """They are found in a few fragments. Which keys count as busy changes no result."""

    def frequent(fragment: Fragment) -> dict[int, int]:
        keys = reader.read(fragment).keys[::_SAMPLE_STEP]
        distinct, counts = np.unique(keys, return_counts=True)
        return dict.fromkeys(distinct[counts > _BUSY_SHARE * len(keys)].tolist(), 1)

    sampled = fragments[:: -(-len(fragments) // _SAMPLED_FRAGMENTS)]
    return np.array(list(scan(engine, sampled, frequent)), np.uint64)
