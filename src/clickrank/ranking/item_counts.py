"""How often each item was shown and clicked lately, and the columns that describe it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clickrank.columns import cells
from clickrank.columns.times import DAY_MICROS
from clickrank.engines.partitioning import row_shards
from clickrank.io.fragments import Fragment
from clickrank.models.exposure import CLICKS, IMPRESSIONS, KEY, Exposure
from clickrank.numerics.arrays import Array, KeyIndex, shard_rows
from clickrank.transforms.history.periods import HistoryPlan, history_columns
from clickrank.transforms.rows.reader import Rows, RowSet

WINDOWS = (7, 28, 91, 182, 365, 730, None)
MAX_ITEMS = 1_000_000
ROWS_PER_ITEM = 10  # A guess, by which the shards are sized.
_AGREEMENT = 0.95
_COMPARED_LISTS = 200


@dataclass(frozen=True)
class ItemCounts:
    keys: Array
    times: Array
    """The time of each item's latest row, which `table` holds."""
    counts: Array
    """The impressions and the clicks, with the shape (2, windows, items)."""
    table: pa.Table

    @classmethod
    def of(cls, rows: Rows, columns: list[str], end: int) -> "ItemCounts":
        counts, latest = cls.counted(rows, cells.key_hashes(rows.table[columns[0]]), end, WINDOWS)
        return replace(counts, table=pa.table({name: cells.plain(rows.table[name].take(latest)) for name in columns}))

    @classmethod
    def counted(cls, rows: Rows, keys: Array, end: int, windows: Sequence[float | None]) -> tuple["ItemCounts", Array]:
        """Returns counts that have no table yet, and each item's latest row. The windows are in days, None last."""
        times = np.zeros(len(rows), np.int64) if rows.times is None else rows.times
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        latest, items = latest_rows(keys, times)
        shortest_window = np.searchsorted(np.round(np.array(windows[:-1]) * DAY_MICROS), end - times)
        places, size = shortest_window * len(latest) + items, len(windows) * len(latest)
        sums = [np.bincount(places, amounts, size) for amounts in (weights, weights * np.minimum(rows.labels[0], 1))]
        counts = np.reshape(sums, (2, len(windows), -1)).cumsum(axis=1)
        return cls(keys[latest], times[latest], counts, pa.table({})), latest

    @classmethod
    def merged(cls, parts: list["ItemCounts"]) -> "ItemCounts":
        keys = np.concatenate([part.keys for part in parts])
        times = np.concatenate([part.times for part in parts])
        counts = np.concatenate([part.counts for part in parts], axis=-1)
        latest, items = latest_rows(keys, times)
        sums = [np.bincount(items, row, len(latest)) for row in counts.reshape(-1, len(keys))]
        table = cells.stacked([part.table for part in parts]).take(latest)
        return cls(keys[latest], times[latest], np.reshape(sums, (*counts.shape[:2], -1)), table)

    def take(self, rows: Array) -> "ItemCounts":
        return ItemCounts(self.keys[rows], self.times[rows], self.counts[..., rows], self.table.take(rows))

    def most_shown(self, most: int) -> "ItemCounts":
        return self.take(np.lexsort((self.keys, -self.counts[0].sum(axis=0)))[:most])

    def impressions(self, window: int | None) -> Array:
        return self.counts[0, WINDOWS.index(window)]

    def exposure(self, weight: float, window: int | None) -> Exposure:
        impressions, clicks = self.counts[:, WINDOWS.index(window)]
        counted = {KEY: self.keys.view(np.int64), IMPRESSIONS: impressions, CLICKS: clicks}
        described = {name: self.table[name] for name in self.table.column_names}
        return Exposure(weight, window, pa.table(counted | described))


def count_items(rows: RowSet, columns: list[str], end: int | None) -> ItemCounts:
    """The item's id is the first of `columns`."""
    reader, shards = rows.reader, row_shards(rows.engine, sum(rows.counts) // ROWS_PER_ITEM)

    def send(partition: Sequence[Fragment]) -> Iterator[tuple[int, ItemCounts]]:
        for fragment in partition:
            counts = ItemCounts.of(reader.read(fragment, columns, timed=True), columns, end or 0)
            yield from ((shard, counts.take(part)) for shard, part in shard_rows(counts.keys, shards))

    def finish(_: int, received: list[ItemCounts]) -> ItemCounts:
        return ItemCounts.merged(received).most_shown(2 * MAX_ITEMS // shards + 1000)

    with rows.parallelize() as partitions:
        return ItemCounts.merged(partitions.shuffle(send, shards, finish)).most_shown(MAX_ITEMS)


def item_columns(rows: pa.Table, item: str, candidates: Sequence[str], history: HistoryPlan) -> list[str]:
    """Returns the columns that describe the item: those on which its rows agree, and the history of those."""
    first = KeyIndex(cells.key_hashes(rows[item])).first
    later = np.flatnonzero(first != np.arange(len(first)))
    others = [name for name in candidates if name != item and len(later)]
    columns = [item, *(name for name in others if _agrees(rows[name], later, first[later]))]
    histories = [name for key in history.keys if set(key) <= set(columns) for name in history_columns(key)]
    return columns + [name for name in histories if name not in columns]


def _agrees(column: pa.ChunkedArray, rows: Array, same_item: Array) -> bool:
    if pa.types.is_struct(column.type) and column.type.get_field_index("values") >= 0:
        column = pc.struct_field(column, "values")
    if pa.types.is_nested(column.type):
        ours, theirs = (column.take(some[:_COMPARED_LISTS]).to_pylist() for some in (rows, same_item))
        return bool(np.mean([one == other for one, other in zip(ours, theirs, strict=True)]) >= _AGREEMENT)
    is_number = pa.types.is_floating(cells.value_type(column.type))  # It may be too large for a key.
    keys = cells.key_hashes(column, 1 if is_number else cells.KEY_RULES)
    agreement = np.mean(keys[rows] == keys[same_item])
    # A column that is nearly constant agrees with anything.
    by_chance = np.mean(keys[rows] == keys[np.roll(same_item, len(same_item) // 2)])
    return bool(agreement >= _AGREEMENT and 1 - agreement < (1 - by_chance) / 4)


def latest_rows(keys: Array, times: Array) -> tuple[Array, Array]:
    """Returns the latest row of each key, and the number of each row's key."""
    examples, groups = KeyIndex(keys).groups()
    order = np.argsort(times, kind="stable")
    examples[groups[order]] = order
    return examples, groups
