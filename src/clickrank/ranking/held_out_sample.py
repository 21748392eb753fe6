"""Takes from a log what `rank` would have been given at the start of a held-out part, for a sample of its users."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from clickrank.columns import cells
from clickrank.columns.names import INTERNAL, Names, unique
from clickrank.engines.partitioning import row_shards
from clickrank.engines.sums import add_up
from clickrank.io.dataset import Dataset, Origin
from clickrank.io.fragments import Footer, Fragment
from clickrank.io.staging import write_fragments
from clickrank.io.user_records import RecordSource, received_records
from clickrank.models.model import Model
from clickrank.numerics.arrays import Array, KeyIndex, scramble, shard_rows
from clickrank.ranking.item_counts import ROWS_PER_ITEM, ItemCounts, item_columns, latest_rows
from clickrank.storage.location import Location
from clickrank.training.training_data import TrainingData
from clickrank.transforms.history.periods import HistoryPlan
from clickrank.transforms.rows.reader import RowReader, Rows, RowSet
from clickrank.transforms.split.parts import INSIDE, Part

USERS = 2000
POPULARITY_WINDOWS = {
    **{f"{hours}h": hours / 24 for hours in (1, 3, 6, 12)},
    **{f"{days}d": days for days in (1, 3, 7, 28, 91, 182, 365, 730)},
    "all": None,
}
_POPULAR_ITEMS = 10_000
"""A popular list is cut here, which matters only to a user who has clicked nearly all of these."""
_LOOKED_AT_ROWS = 50_000
_KEY, _PRIORITY = f"{INTERNAL}key", f"{INTERNAL}priority"
_LATER = -(2**61)
"""Less its time, this is the priority of a held-out row: the first is taken, and only for a user who has no other."""


@dataclass(frozen=True)
class HeldOutSample:
    users: Dataset
    """Each user's raw columns, from their last earlier row, or else from their first held-out one."""
    items: Dataset
    """Every item of the earlier rows, with the raw columns of its last one."""
    seen: RecordSource
    """The users' earlier clicks."""
    clicks: RecordSource
    popular: dict[str, Array]
    """For each window, the hashes of the most clicked items in order. Longer windows settle ties."""


def draw_sample(data: TrainingData, part: Part, models: Sequence[Model], folder: Location) -> HeldOutSample | None:
    """The sample has the columns that any of the models needs. It is None if nobody clicks in the held-out rows."""
    (user, item), earlier, held_out = models[0].identities(), data.rows_of(*INSIDE[:part]), data.rows_of(part)
    if not held_out.fragments or not len(sampled := _clicking_users(held_out, user)):
        return None
    log, end = data.prepared.data, data.windows.end_of(INSIDE[part - 1])
    of_users, of_items = _raw_columns(log, earlier, models)
    logged_ids = [name for name in (user, item) if log.fields.has(name)]
    windows = tuple(POPULARITY_WINDOWS.values()) if end is not None else (None,)
    sampling = _Sampling(earlier.reader, held_out.reader, of_users, of_items, logged_ids, sampled, end, windows, folder)
    sources = [(True, one) for one in earlier.fragments] + [(False, one) for one in held_out.fragments]
    shards = row_shards(data.engine, sum(earlier.counts) // ROWS_PER_ITEM)
    with data.engine.parallelize(sources, [*earlier.counts, *held_out.counts]) as partitions:
        found = add_up(partitions.shuffle(lambda some: sampling.send(some, shards), shards, sampling.finish))
    if not found.get("items"):
        return None

    def dataset(name: str) -> Dataset:
        table = Dataset.of(f"the log's {name}", [Origin(log.name, found.get(name, []), {}, False)])
        return replace(table, untyped=table.untyped | {one for one in table.columns if Names(log.untyped).has(one)})

    popular = ItemCounts.merged(found["popular"])
    orders = [popular.keys[order] for order in _most_clicked(popular)]
    return HeldOutSample(
        users=dataset("users"),
        items=dataset("items"),
        seen=RecordSource(dataset("seen").fragments, _stored_hashes),
        clicks=RecordSource(dataset("clicks").fragments, _stored_hashes),
        popular=dict(zip(list(POPULARITY_WINDOWS)[-len(windows) :], orders, strict=True)),
    )


@dataclass(frozen=True)
class _Sampling:
    earlier: RowReader
    held_out: RowReader
    of_users: list[str]
    """The id, and then the other raw columns."""
    of_items: list[str]
    logged_ids: list[str]
    """An id that the log does not have is taken as it was joined or derived."""
    sampled: Array
    end: int | None
    windows: tuple[float | None, ...]
    folder: Location

    def send(self, partition: Sequence[tuple[bool, Fragment]], shards: int) -> Iterator[tuple[int, Any]]:
        """The items and the clicks are spread over the shards. The few users go to the first."""
        user, item, sampled = self.of_users[0], self.of_items[0], KeyIndex(self.sampled)
        for is_earlier, fragment in partition:
            rows = (self.earlier if is_earlier else self.held_out).read(fragment, [user, item], timed=True)
            pairs = np.stack([cells.key_hashes(rows.table[name]) for name in (user, item)])
            if is_earlier and (has_item := pairs[1] != 0).any():
                known = rows.where(has_item)
                counts, latest = ItemCounts.counted(known, pairs[1, has_item], self.end or 0, self.windows)
                counts = replace(counts, table=self._raw(fragment, known, latest, self.of_items))
                yield from ((shard, counts.take(some)) for shard, some in shard_rows(counts.keys, shards))
            if not (is_sampled := sampled.find(pairs[0]) >= 0).any():
                continue
            rows, pairs = rows.where(is_sampled), pairs[:, is_sampled]
            times = np.zeros(len(rows), np.int64) if rows.times is None else rows.times
            priorities = times if is_earlier else _LATER - times
            chosen = latest_rows(pairs[0], priorities)[0]
            users = self._raw(fragment, rows, chosen, self.of_users)
            yield 0, users.append_column(_KEY, [pairs[0, chosen]]).append_column(_PRIORITY, [priorities[chosen]])
            clicks = pairs[:, (rows.labels[0] > 0) & (pairs[1] != 0)]
            for shard, some in shard_rows(clicks[0], shards):
                yield shard, ("seen" if is_earlier else "clicks", clicks[:, some])

    def finish(self, shard: int, received: list[Any]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name in ("seen", "clicks"):
            users, items = received_records((part for part in received if isinstance(part, tuple)), name)
            found |= self._written(name, shard, pa.table({"user": users, "item": items}))
        if tables := [part for part in received if isinstance(part, pa.Table)]:
            table = cells.stacked(tables)
            keys, priorities = table[_KEY].to_numpy(), table[_PRIORITY].to_numpy()
            chosen = latest_rows(keys, priorities)[0]
            chosen = chosen[np.argsort(_draws(keys[chosen]))]
            found |= self._written("users", shard, table.select(self.of_users).take(chosen))
        if counts := [part for part in received if isinstance(part, ItemCounts)]:
            every = ItemCounts.merged(counts)
            popular = every.take(np.unique(_most_clicked(every)))
            found |= self._written("items", shard, every.table)
            found["popular"] = [replace(popular, table=pa.table({_KEY: popular.keys}))]
        return found

    def _raw(self, fragment: Fragment, rows: Rows, chosen: Array, columns: list[str]) -> pa.Table:
        name, *others = columns
        logged = [name, *others] if name in self.logged_ids and fragment.hides(name) else others
        table = fragment.read(logged, sidecars=False).take(rows.positions[chosen])
        found = {name: rows.table[name].take(chosen)} | {one: table[one] for one in logged}
        return pa.table({one: cells.plain(found[one]) for one in columns})

    def _written(self, name: str, number: int, table: pa.Table) -> dict[str, list[Footer]]:
        return {name: write_fragments(filter(len, [table]), self.folder / name / str(number))}


def _clicking_users(rows: RowSet, user: str) -> Array:
    """Returns the hashes of a sample of the users who click, which does not depend on how the rows lie in files."""
    reader, size = rows.reader, USERS

    def first(keys: Sequence[Array]) -> Array:
        distinct = np.setdiff1d(np.concatenate(keys), np.zeros(1, np.uint64))
        return distinct[np.argsort(_draws(distinct))[:size]]

    def of_fragment(fragment: Fragment) -> Array:
        some = reader.read(fragment, [user])
        return first([cells.key_hashes(some.table[user].filter(some.labels[0] > 0))])

    with rows.parallelize() as partitions:
        return first(partitions.map(lambda partition: first([of_fragment(one) for one in partition])))


def _draws(keys: Array) -> Array:
    """They are unrelated to the draws of a split by user, and to the users' shards."""
    return scramble(~keys)


def _raw_columns(log: Dataset, earlier: RowSet, models: Sequence[Model]) -> tuple[list[str], list[str]]:
    """A column is the item's if the item's rows agree on it. Any other is the user's. Each list starts with its id."""
    (user, item), named = models[0].identities(), []
    for model in models:
        preparation = model.preparation
        keys: list[Iterable[str]] = [*preparation.history.keys, *(join.on for join in preparation.log.join)]
        keys += [events.table.on for events in preparation.context.events]
        fixed = Names(unique([user, item, preparation.log.time, preparation.log.position]))
        inputs = [*model.columns, *preparation.types, *(name for key in keys for name in key)]
        named += [log.fields.resolve(name) for name in inputs if not fixed.has(name)]
    if not (candidates := unique(named)):
        return [user], [item]
    fragment = earlier.fragments[int(np.argmax(earlier.counts))]
    rows = earlier.reader.read(fragment, [item])
    raw = fragment.read(candidates, sidecars=False).take(rows.positions[:_LOOKED_AT_ROWS])
    of_items = item_columns(raw.append_column(item, rows.table[item][: len(raw)]), item, candidates, HistoryPlan())
    return [user, *(name for name in candidates if name not in of_items)], of_items


def _most_clicked(items: ItemCounts) -> list[Array]:
    """Returns the rows of the most clicked items in each window, in order."""
    order, orders = np.argsort(items.keys), list[Array]()
    for clicks in items.counts[1, ::-1]:
        order = order[np.argsort(-clicks[order], kind="stable")]
        orders.insert(0, order[:_POPULAR_ITEMS])
    return orders


def _stored_hashes(fragment: Fragment) -> Array:
    return np.stack([column.to_numpy() for column in fragment.read(["user", "item"]).columns])
