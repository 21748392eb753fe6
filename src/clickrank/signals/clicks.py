"""Clicks as hashes and times, and the files that hold them, with each user's clicks in one file."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from clickrank.columns import cells
from clickrank.engines.partitioning import row_shards
from clickrank.engines.protocol import Engine, Partitions
from clickrank.io.dataset import Dataset, Origin
from clickrank.io.fragments import Fragment, read_footer
from clickrank.numerics.arrays import Array, KeyIndex, scramble, shard_rows
from clickrank.storage.location import Location
from clickrank.storage.remote import beside
from clickrank.transforms.rows.reader import RowReader, Rows
from clickrank.transforms.split.parts import LAST, group_draws

_DRAW_STEPS = 2**53


class Clicks(NamedTuple):
    """Clicks that are split at random get times that put them in the order of the split."""

    users: Array
    items: Array
    times: Array

    @classmethod
    def of(cls, rows: Rows, user: str, item: str, key_rules: int, timed: bool) -> "Clicks":
        rows = rows.where((rows.labels[0] > 0) & ~cells.is_empty(rows.table[user]) & ~cells.is_empty(rows.table[item]))
        users, items = (cells.key_hashes(rows.table[name], key_rules) for name in (user, item))
        if timed and rows.times is not None:
            return cls(users, items, rows.times)
        return cls(users, items, -(group_draws(users, items) * _DRAW_STEPS).astype(np.int64))

    @classmethod
    def read(cls, fragment: Fragment) -> "Clicks":
        users, items, times = (column.to_numpy() for column in fragment.read(cls._fields).columns)
        return cls(users.view(np.uint64), items.view(np.uint64), times)

    @classmethod
    def joined(cls, parts: Sequence["Clicks"]) -> "Clicks":
        nothing = cls(np.zeros(0, np.uint64), np.zeros(0, np.uint64), np.zeros(0, np.int64))
        return cls(*map(np.concatenate, zip(nothing, *parts, strict=True)))

    @classmethod
    def read_records(cls, fragment: Fragment) -> Array:
        """Returns the clicks as a `RecordSource` gives them."""
        return cls.read(fragment).records()

    def records(self) -> Array:
        return np.stack([values.view(np.uint64) for values in self])

    def take(self, rows: Array) -> "Clicks":
        return Clicks(*(values[rows] for values in self))

    def between(self, start: int, end: int) -> "Clicks":
        return self.take((self.times >= start) & (self.times < end))

    def in_order(self) -> "Clicks":
        """Puts each user's clicks together, newest first, and drops exact copies."""
        ordered = self.take(np.lexsort((self.items, -self.times, self.users)))
        is_new = np.ones(len(ordered.users), bool)
        is_new[1:] = np.any([values[1:] != values[:-1] for values in ordered], axis=0)
        return ordered.take(is_new)

    def latest_of_each_pair(self) -> tuple["Clicks", Array]:
        """Returns a user's latest click on each item, and how many there were. The clicks must be in order."""
        latest, pairs = KeyIndex(scramble(self.users) ^ self.items).groups()
        return self.take(latest), np.bincount(pairs)


def start_of_share(share: float) -> int:
    """Returns the time from which a random split holds out this share of the clicks."""
    return 1 - int(np.ceil(share * _DRAW_STEPS))


ClickSource: TypeAlias = tuple[Fragment, Callable[[Fragment], Clicks]]


@dataclass(frozen=True)
class ClickReader:
    """Reads the clicks among the rows of a log."""

    reader: RowReader
    user: str
    item: str
    timed: bool

    def __call__(self, fragment: Fragment) -> Clicks:
        rows = self.reader.read(fragment, [self.user, self.item], timed=self.timed)
        return Clicks.of(rows, self.user, self.item, self.reader.key_rules, self.timed)


@dataclass(frozen=True)
class ClickFiles:
    folder: Location
    shards: int
    rows: dict[int, int]
    """The number of clicks in each shard that has any."""
    first: int
    """The time of the first click."""
    timed: bool

    @classmethod
    def write(cls, engine: Engine, sources: Sequence[ClickSource], timed: bool, folder: Location) -> "ClickFiles":
        rows = [fragment.rows for fragment, _ in sources]
        shards = row_shards(engine, sum(rows))

        def send(partition: Sequence[ClickSource]) -> Iterator[tuple[int, Clicks]]:
            for fragment, read in partition:
                clicks = read(fragment)
                yield from ((shard, clicks.take(taken)) for shard, taken in shard_rows(clicks.users, shards))

        def finish(shard: int, received: list[Clicks]) -> tuple[int, int, int]:
            clicks = Clicks.joined(received).in_order()
            table = pa.table([values.view(np.int64) for values in clicks], Clicks._fields)
            (folder / f"{shard}.parquet").write_table(table, write_statistics=False, use_dictionary=["users", "items"])
            return shard, len(table), int(clicks.times.min())

        with engine.parallelize(sources, rows) as partitions:
            written = partitions.shuffle(send, shards, finish)
        first = min((first for _, _, first in written), default=LAST)
        return cls(folder, shards, {shard: count for shard, count, _ in written}, first, timed)

    @property
    def count(self) -> int:
        return sum(self.rows.values())

    def file(self, shard: int) -> Location:
        return self.folder / f"{shard}.parquet"

    def fragments(self, shards: Sequence[int] | None = None) -> list[Fragment]:
        files = [self.file(shard) for shard in (self.rows if shards is None else shards)]
        footers = beside(self.folder, lambda: [*map(read_footer, files)])
        return Dataset.of("the clicks", [Origin(str(self.folder), footers, {}, False)]).fragments

    def read(self, shard: int) -> Clicks:
        """Returns the clicks of a shard, in order."""
        return Clicks.joined([*map(Clicks.read, self.fragments([shard] if shard in self.rows else []))])

    def of_users(self, keys: Array) -> Clicks:
        parts, wanted = [], KeyIndex(keys)
        for shard, _ in shard_rows(keys, self.shards):
            clicks = self.read(shard)
            parts.append(clicks.take(wanted.find(clicks.users) >= 0))
        return Clicks.joined(parts)

    def parallelize(self, engine: Engine) -> AbstractContextManager[Partitions]:
        """The items of the partitions are the numbers of the shards."""
        return engine.parallelize(list(self.rows), list(self.rows.values()))

    def moved(self, folder: Location) -> "ClickFiles":
        return replace(self, folder=folder)
