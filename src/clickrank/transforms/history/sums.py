"""Sums of clicks and impressions by key and period, and the part of them that a row may see."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from clickrank.numerics.arrays import Array, KeyIndex, combine, offsets_of
from clickrank.numerics.compiled import compiled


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
        index = KeyIndex(self.keys)
        offsets = offsets_of(np.bincount(index.first, minlength=len(self.keys)))
        order = _grouped(np.argsort(self.periods), index.first, offsets)
        amounts = np.stack([self.clicks[order], self.impressions[order]], axis=1, dtype=float)
        last = periods - lag
        first = np.full_like(last, np.iinfo(np.int64).min) if window is None else last - window + 1
        return _range_sums(offsets, self.periods[order], amounts, index.find(keys), first, last)


@compiled
def _grouped(order: Array, groups: Array, offsets: Array) -> Array:
    """Sorts `order` by group, and keeps it as it is within each group."""
    grouped, free = np.empty_like(order), offsets.copy()
    for entry in order:
        grouped[free[groups[entry]]] = entry
        free[groups[entry]] += 1
    return grouped


@compiled
def _range_sums(offsets: Array, periods: Array, amounts: Array, groups: Array, first: Array, last: Array) -> Array:
    """Overwrites `amounts` with running totals. They restart with each key, so that no key is rounded by another."""
    for group in range(len(offsets) - 1):
        for entry in range(offsets[group] + 1, offsets[group + 1]):
            for amount in range(2):
                amounts[entry, amount] += amounts[entry - 1, amount]
    sums = np.zeros((2, len(groups)))
    for lookup, group in enumerate(groups):
        if group < 0:
            continue
        start = offsets[group]
        own = periods[start : offsets[group + 1]]
        before, through = np.searchsorted(own, first[lookup]), np.searchsorted(own, last[lookup], side="right")
        if through > before:
            for amount in range(2):
                too_early = amounts[start + before - 1, amount] if before else 0.0
                sums[amount, lookup] = amounts[start + through - 1, amount] - too_early
    return sums
