"""A Bloom filter of hashed keys, with which a reader drops the rows that cannot match before a shuffle."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from clickrank.engines.protocol import Engine
from clickrank.engines.sums import total
from clickrank.io.dataset import parallelize_fragments
from clickrank.io.fragments import Fragment
from clickrank.transforms.raw.keyed_rows import KeyReader
from clickrank.transforms.split.parts import FIRST, LAST

_BYTES_PER_KEY = 8
_MOST_BYTES = 2**24


@dataclass(frozen=True)
class KeyFilter:
    """It passes every key that it was made from, and about 1 in 64 of the others, or more beyond two million keys."""

    bits: NDArray[np.uint8]

    @classmethod
    def of(cls, hashes: NDArray[np.uint64], count: int) -> "KeyFilter":
        """Filters can be added if they have the same `count`, the number of keys in all of them together."""
        bits = np.zeros(min(max(count, 1) * _BYTES_PER_KEY, _MOST_BYTES), np.uint8)
        np.bitwise_or.at(bits, *_bytes_and_masks(hashes, len(bits)))
        return cls(bits)

    def __add__(self, other: "KeyFilter") -> "KeyFilter":
        return KeyFilter(self.bits | other.bits)

    def passes(self, hashes: NDArray[np.uint64]) -> NDArray[np.bool_]:
        places, masks = _bytes_and_masks(hashes, len(self.bits))
        return self.bits[places] & masks != 0


@dataclass(frozen=True)
class RowKeys:
    """The keys and the range of times of a log's rows."""

    filter: KeyFilter
    first: int
    last: int

    @classmethod
    def of(cls, engine: Engine, fragments: Sequence[Fragment], reader: KeyReader) -> "RowKeys":
        count = sum(fragment.rows for fragment in fragments)

        def measure(partition: Sequence[Fragment]) -> Iterator[dict[str, RowKeys]]:
            for rows in map(reader.read, partition):
                times = rows.times[rows.is_inside]
                yield {"keys": cls(KeyFilter.of(rows.keys, count), times.min(initial=LAST), times.max(initial=FIRST))}

        with parallelize_fragments(engine, fragments) as partitions:
            return total(partitions, measure)["keys"]

    def __add__(self, other: "RowKeys") -> "RowKeys":
        return RowKeys(self.filter + other.filter, min(self.first, other.first), max(self.last, other.last))


def _bytes_and_masks(hashes: NDArray[np.uint64], size: int) -> tuple[NDArray[np.intp], NDArray[np.uint8]]:
    return ((hashes >> 3) % size).astype(np.intp), np.uint8(1) << (hashes & 7).astype(np.uint8)
