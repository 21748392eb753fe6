"""How many users have clicked each item lately, and how old the item is."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from clickrank.columns import durations
from clickrank.engines.protocol import Engine
from clickrank.numerics.arrays import Array, KeyIndex, shard_rows
from clickrank.signals.clicks import ClickFiles, Clicks
from clickrank.transforms.split.parts import FIRST, LAST

WINDOWS = ("15m", "1h", "3h", "6h", "24h", "7d", "28d", "91d", "365d")
HOUR = 3600 * 10**6
MAX_ITEMS = 1_000_000
_FEW_CLICKS = 1000
_WINDOW_MICROS = np.array([int(durations.length(window).total_seconds()) * 10**6 for window in WINDOWS])


@dataclass(frozen=True)
class Popularity:
    keys: Array
    users: Array
    """For each window, and last for the whole log, the number of users who clicked each item."""
    first: Array
    """The time of each item's first click."""

    @classmethod
    def of(cls, clicks: Clicks, now: int | None) -> "Popularity":
        """A user counts once for an item, however often they click it. Without `now` there are no windows."""
        latest, windows = clicks.latest_of_each_pair()[0], 1 if now is None else len(WINDOWS) + 1
        index = KeyIndex(clicks.items)
        examples, groups = index.groups()
        shortest = 0 if now is None else np.searchsorted(_WINDOW_MICROS, now - latest.times)
        places = shortest * len(examples) + groups[index.find(latest.items)]
        users = np.bincount(places, minlength=windows * len(examples)).reshape(windows, -1).cumsum(axis=0)
        return cls(clicks.items[examples], users, _earliest(groups, clicks.times, len(examples)))

    @classmethod
    def merged(cls, parts: Sequence["Popularity"]) -> "Popularity":
        keys, first = np.concatenate([part.keys for part in parts]), np.concatenate([part.first for part in parts])
        examples, groups = KeyIndex(keys).groups()
        users = [np.bincount(groups, row, len(examples)) for row in np.hstack([part.users for part in parts])]
        return cls(keys[examples], np.array(users, np.int64), _earliest(groups, first, len(examples)))

    def take(self, rows: Array) -> "Popularity":
        return Popularity(self.keys[rows], self.users[:, rows], self.first[rows])

    def order(self) -> Array:
        """Puts the items first that have a large share of any window, unless that window is nearly empty."""
        shares = self.users / (self.users.sum(axis=1, keepdims=True) + _FEW_CLICKS)
        return np.lexsort((self.keys, -shares.sum(axis=0)))

    def beginning_with(self, keys: Array) -> "Popularity":
        """Numbers these items first, whether or not they have any clicks."""
        given = Popularity(keys, np.zeros((len(self.users), len(keys)), np.int64), np.full(len(keys), LAST))
        return Popularity.merged([given, self])

    def signals(self, now: int | None) -> dict[str, Array]:
        *recent, whole = np.log1p(self.users, dtype=np.float32)
        if now is None:
            return {"clicks": whole}
        age = np.log1p(np.maximum(now - self.first, 0) / HOUR, dtype=np.float32)
        in_windows = {_in_window(window): values for window, values in zip(WINDOWS, recent, strict=True)}
        return {**in_windows, "clicks": whole, "age": age}


def windows_outside(shortest: int, longest: int) -> list[str]:
    """Returns the names of the signals whose windows are not between these lengths."""
    lengths = zip(WINDOWS, _WINDOW_MICROS, strict=True)
    return [_in_window(window) for window, length in lengths if not shortest <= length < longest]


def _in_window(window: str) -> str:
    return f"clicks in {window}"


def count_popularity(engine: Engine, files: ClickFiles, until: int, now: int | None) -> Popularity:
    """Counts the clicks before `until`, in windows that end at `now`. The most popular item comes first."""
    shards = 1 if files.count <= 10 * MAX_ITEMS else files.shards

    def send(partition: Sequence[int]) -> Iterator[tuple[int, Popularity]]:
        for shard in partition:
            counts = Popularity.of(files.read(shard).between(FIRST, until), now)
            yield from ((target, counts.take(rows)) for target, rows in shard_rows(counts.keys, shards))

    def most_popular(parts: list[Popularity], most: int) -> Popularity:
        whole = Popularity.merged([Popularity.of(Clicks.joined([]), now), *parts])
        return whole.take(whole.order()[:most])

    with files.parallelize(engine) as partitions:
        found = partitions.shuffle(send, shards, lambda _, parts: most_popular(parts, 2 * MAX_ITEMS // shards + 1000))
    return most_popular(found, MAX_ITEMS)


def _earliest(groups: Array, times: Array, count: int) -> Array:
    earliest = np.full(count, LAST)
    np.minimum.at(earliest, groups, times)
    return earliest
