"""Gives each click to the latest impression of its key at or before it, on arrays of hashed keys and times."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from clickrank.numerics.arrays import Array, KeyIndex, split_by
from clickrank.transforms.raw.busy_keys import Sharding

_DELAY_QUANTILES = {"delay_p50": 0.5, "delay_p90": 0.9, "delay_p99": 0.99}
_DELAY_DIGITS = 3
_CLICK = np.iinfo(np.int64).max


class Stream(NamedTuple):
    """Impressions and clicks. Of impressions with one key and time, the greatest `ties` and then `ids` is the last."""

    keys: Array
    times: Array
    ties: Array
    ids: Array
    """The row id of an impression, or `_CLICK`."""

    @classmethod
    def of_clicks(cls, keys: Array, times: Array) -> "Stream":
        return cls(keys, times, np.full(len(keys), _CLICK), np.full(len(keys), _CLICK))

    @classmethod
    def joined(cls, parts: Sequence["Stream"]) -> "Stream":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: Array) -> "Stream":
        return Stream(*(column[rows] for column in self))

    def in_order(self) -> "Stream":
        """Sorts by key and time. A click comes after the impressions of its own time."""
        return self.take(np.lexsort((self.ids, self.ties, self.times, self.keys)))


def in_shards(stream: Stream, sharding: Sharding) -> Iterator[tuple[int, Stream]]:
    """Sends each click to a shard that also gets its impression.

    Each period of a busy key also gets a copy of the last impression before it.
    """
    shards, (places, is_busy) = len(sharding), sharding.places(stream.keys, stream.times)
    yield from ((shard, stream.take(rows)) for shard, rows in enumerate(split_by(places, shards)) if len(rows))
    shown = stream.take(is_busy & (stream.ids != _CLICK)).in_order()
    if len(shown.keys):
        periods = sharding.periods(shown.times)
        # An impression is its key's last one until the period of the next.
        until = np.append(np.where(shown.keys[1:] == shown.keys[:-1], periods[1:], shards - 1), shards - 1)
        shown, periods, until = shown.take(periods < until), periods[periods < until], until[periods < until]
        for shard in range(1, shards):
            if (is_last := (periods < shard) & (shard <= until)).any():
                yield shard, shown.take(is_last)


def match_clicks(stream: Stream) -> tuple[Array, Array]:
    """Returns, for each click that follows an impression of its key, that impression's id and the click's delay."""
    has_click = KeyIndex(stream.keys[stream.ids == _CLICK]).find(stream.keys) >= 0
    keys, times, _, ids = stream.take(has_click).in_order()
    latest = np.maximum.accumulate(np.where(ids == _CLICK, -1, np.arange(len(ids))))
    clicks = np.flatnonzero((ids == _CLICK) & (latest >= 0) & (keys[latest] == keys))
    return ids[latest[clicks]], times[clicks] - times[latest[clicks]]


def clicked_impressions(ids: Array, delays: Array, window: int) -> tuple[Array, dict[str, Any]]:
    """Returns the sorted ids of those with a click within `window`, its end included, and sums for `statistics`."""
    impressions, own = np.unique(ids, return_inverse=True)
    first = np.full(len(impressions), np.iinfo(np.int64).max)
    np.minimum.at(first, own, delays)
    clicked, late = impressions[first <= window], int(np.count_nonzero(delays > window))
    # Rounding bounds the number of distinct delays, so that their counts can be added up on the driver.
    unit = 10 ** np.maximum(np.floor(np.log10(np.maximum(first, 1))).astype(np.int64) + 1 - _DELAY_DIGITS, 0)
    rounded, counts = np.unique((first + unit // 2) // unit * unit, return_counts=True)
    sums = {"attributed": len(clicked), "repeated": len(delays) - late - len(clicked), "late": late}
    return clicked, sums | {"delays": dict(zip(rounded.tolist(), counts.tolist(), strict=True))}


def statistics(sums: Mapping[str, Any], clicks: int) -> dict[str, Any]:
    """Each of the `clicks` is one of the `attributed`, `repeated`, `late` or `orphans`.

    `lost_share` is the share of the impressions with a click whose first click came too late. The percentiles are of
    the seconds until the first click. They include late clicks, so that they show how long the window should be.
    """
    counts = {name: sums[name] for name in ("attributed", "repeated", "late")}
    found = {"clicks": clicks, **counts, "orphans": clicks - sum(counts.values())}
    if not (delays := sorted(sums["delays"])):
        return found | dict.fromkeys(["lost_share", *_DELAY_QUANTILES])
    through = np.cumsum([sums["delays"][delay] for delay in delays])
    places = np.searchsorted(through, through[-1] * np.array(list(_DELAY_QUANTILES.values())))
    seconds = {name: delays[place] / 1e6 for name, place in zip(_DELAY_QUANTILES, places, strict=True)}
    return found | {"lost_share": 1 - counts["attributed"] / int(through[-1]), **seconds}
