"""Finds the events that came before a moment, and ranks rows by them, on arrays of hashed keys and times."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from clickrank.numerics.arrays import Array, KeyIndex, combine, offsets_of, split_by
from clickrank.numerics.groups import SortedGroups
from clickrank.transforms.raw.busy_keys import Sharding
from clickrank.transforms.split.parts import FIRST

ANY_KIND = 0
"""Every event is of this kind. The kinds that have columns of their own are numbered from 1."""
NO_EVENT_RANK = 0
"""The rank of a row without an event, in a request where another row has one."""


class Events(NamedTuple):
    """An entry stands for `counts` events of one key and kind, of which the last was at `times`."""

    keys: Array
    times: Array
    kinds: Array
    counts: Array

    @classmethod
    def joined(cls, parts: Sequence["Events"]) -> "Events":
        none = cls(np.zeros(0, np.uint64), np.zeros(0, np.int64), np.zeros(0, np.int8), np.zeros(0, np.int64))
        return cls(*map(np.concatenate, zip(none, *parts, strict=True)))

    def take(self, rows: Array) -> "Events":
        return Events(*(column[rows] for column in self))

    def in_shards(self, sharding: Sharding) -> Iterator[tuple[int, "Events"]]:
        """Each period of a busy key also gets the totals of its earlier events, which is all that it needs of them."""
        places, is_busy = sharding.places(self.keys, self.times)
        places[is_busy & (self.times < sharding.first)] = -1
        totals, periods = self.take(is_busy)._merged(places[is_busy])
        for shard, rows in enumerate(split_by(places + 1, len(sharding) + 1)[1:]):
            if len((part := Events.joined([self.take(rows), totals.take(periods < shard)])).keys):
                yield shard, part

    def before(self, keys: Array, moments: Array, kinds: Sequence[int]) -> Iterator[tuple[Array, Array]]:
        """Yields for each kind how many events of each key came strictly before its moment, and the last one's time.

        The time is `FIRST` where there is none.
        """
        by_key = SortedGroups(self.keys, self.times)
        events, (begin, end) = self.take(by_key.order), by_key.below(keys, moments)
        for kind in kinds:
            is_wanted = (events.kinds == kind) | (kind == ANY_KIND)
            totals, seen = offsets_of(events.counts * is_wanted), offsets_of(is_wanted)
            counts, times = totals[end] - totals[begin], np.append(FIRST, events.times[is_wanted])
            yield counts, np.where(counts > 0, times[seen[end]], FIRST)

    def _merged(self, periods: Array) -> tuple["Events", Array]:
        """Returns one entry for each key, kind and period, and its period."""
        hashes = combine(combine(self.keys, self.kinds.astype(np.uint64)), periods.astype(np.uint64))
        examples, groups = KeyIndex(hashes).groups()
        times = _by_group(np.maximum, self.times, examples, groups)
        counts = np.bincount(groups, self.counts, len(examples)).astype(np.int64)
        return Events(self.keys[examples], times, self.kinds[examples], counts), periods[examples]


def request_starts(requests: Array, times: Array) -> Array:
    """Returns for each row the earliest time of its request."""
    examples, groups = KeyIndex(requests).groups()
    return _by_group(np.minimum, times, examples, groups)[groups]


def recency_ranks(requests: Array, lasts: Array) -> tuple[Array, Array]:
    """Ranks the rows of each request by their last event, the latest first. Also says whose request has any event.

    Ties share the lower rank. A row whose time is `FIRST` has no event.
    """
    has_event = lasts > FIRST
    latest_first = SortedGroups(requests[has_event], -lasts[has_event])
    begin, end = latest_first.below(requests, -lasts)
    return np.where(has_event, 1 + end - begin, NO_EVENT_RANK), has_event | (end > begin)


def _by_group(choose: np.ufunc, values: Array, examples: Array, groups: Array) -> Array:
    chosen = values[examples]
    choose.at(chosen, groups, values)
    return chosen
