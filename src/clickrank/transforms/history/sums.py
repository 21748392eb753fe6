"""Sums of clicks and impressions by key and period, and the part of them that a row may see."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from clickrank.numerics.arrays import Array, KeyIndex, combine
from clickrank.numerics.compiled import compiled
from clickrank.numerics.groups import SortedGroups


class KeyPeriods(NamedTuple):
    """The distinct pairs of a key and a period. Only they are shuffled, so a busy key is no burden."""

    keys: Array
    periods: Array
    of_rows: Array

    @classmethod
    def of(cls, keys: Array, periods: Array) -> "KeyPeriods":
        examples, of_rows = KeyIndex(combine(keys, periods.astype(np.uint64))).groups()
        return cls(keys[examples], periods[examples], of_rows)


class Sums(NamedTuple):
    keys: Array
    periods: Array
    clicks: Array
    impressions: Array

    @classmethod
    def joined(cls, parts: Sequence["Sums"]) -> "Sums":
        none = cls(np.zeros(0, np.uint64), np.zeros(0, np.int64), np.zeros(0), np.zeros(0))
        return cls(*map(np.concatenate, zip(none, *parts, strict=True)))

    def take(self, rows: Array) -> "Sums":
        return Sums(*(column[rows] for column in self))

    def merged(self) -> "Sums":
        """Adds up the entries that have the same key and period, and leaves out those with no impressions."""
        pairs = KeyPeriods.of(self.keys, self.periods)
        clicks, impressions = (np.bincount(pairs.of_rows, amounts) for amounts in (self.clicks, self.impressions))
        return Sums(pairs.keys, pairs.periods, clicks, impressions).take(impressions > 0)

    def earlier(self, keys: Array, periods: Array, lag: int, window: int | None) -> Array:
        """Returns each key's clicks and impressions over the `window` periods that end `lag` before its period."""
        by_key, last = SortedGroups(self.keys, self.periods), periods - lag
        totals = np.stack([self.clicks[by_key.order], self.impressions[by_key.order]], dtype=float)
        _accumulate(by_key.offsets, totals)
        totals = np.pad(totals, ((0, 0), (1, 0)))

        def before(limits: Array) -> Array:
            """A key with no earlier period takes the column of zeros."""
            begin, end = by_key.below(keys, limits)
            return totals.take(np.where(end > begin, end, 0), axis=1)

        return before(last + 1) if window is None else before(last + 1) - before(last - window + 1)


@compiled
def _accumulate(offsets: Array, amounts: Array) -> None:
    """Makes running totals in place. They restart with each key, so that no key is rounded by another."""
    for row in amounts:
        for group in range(len(offsets) - 1):
            for entry in range(offsets[group] + 1, offsets[group + 1]):
                row[entry] += row[entry - 1]
