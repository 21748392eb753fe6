"""Counts each item's recent impressions, and chooses their weight and window on validation rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clickrank import cells
from clickrank.arrays import Array, KeyIndex, shard_rows
from clickrank.engine import Engine, row_shards
from clickrank.evaluation.pointwise import Sample
from clickrank.features.plan import history_columns
from clickrank.log.history import HistoryPlan
from clickrank.log.pieces import Piece
from clickrank.log.reader import Reader
from clickrank.log.splits import Part
from clickrank.log.times import DAY_MICROS
from clickrank.model.catalogue import Catalogue, Ranker
from clickrank.model.exposure import CLICKS, IMPRESSIONS, KEY, Exposure

WINDOWS = (7, 28, 91, 182, 365, 730, None)
MAX_ITEMS = 1_000_000
DEFAULT_WEIGHT = 1.0
_WEIGHTS = (0.25, 0.5, 1.0, 2.0, 4.0)
_TUNING_USERS = 1000
_TUNING_ITEMS = 100_000
_TUNING_DEPTH = 100


@dataclass(frozen=True)
class ItemCounts:
    """The most shown items, with the columns that describe them as of their latest row."""

    keys: Array
    times: Array
    counts: Array
    """(impressions and clicks, windows, items)."""
    table: pa.Table

    def take(self, rows: Array) -> "ItemCounts":
        return ItemCounts(self.keys[rows], self.times[rows], self.counts[..., rows], self.table.take(rows))

    def most_shown(self, most: int) -> "ItemCounts":
        return self.take(np.lexsort((self.keys, -self.counts[0].sum(axis=0)))[:most])

    def exposure(self, weight: float, window: int | None) -> Exposure:
        impressions, clicks = self.counts[:, WINDOWS.index(window)]
        columns = {KEY: self.keys.view(np.int64), IMPRESSIONS: impressions, CLICKS: clicks}
        return Exposure(
            weight,
            window,
            pa.table(columns | dict(zip(self.table.column_names, self.table.columns, strict=True))),
        )


def item_columns(rows: pa.Table, item: str, candidates: Sequence[str], history: HistoryPlan) -> list[str]:
    """The columns that describe the item: those on which its rows agree."""
    first = KeyIndex(cells.key_hashes(rows[item])).first
    later = np.flatnonzero(first != np.arange(len(first)))
    own = [item]
    for name in candidates if len(later) else []:
        column = pc.struct_field(rows[name], "values") if pa.types.is_struct(rows[name].type) else rows[name]
        values = np.diff(cells.lists(column)[0]) if cells.is_list(column.type) else cells.key_hashes(column)
        agree = values[later] == values[first[later]]
        # A column that is nearly constant agrees with anything, and a vector's length always does.
        if name != item and agree.mean() >= 0.95 and _lists_agree(column, later[:200], first[later[:200]]):
            by_chance = (values[later] == values[np.roll(first[later], len(later) // 2)]).mean()
            own += [name] if cells.is_list(column.type) or 1 - agree.mean() < (1 - by_chance) / 4 else []
    return own + [
        name for key in history.keys if set(key) <= set(own) for name in history_columns(key) if name not in own
    ]


def count_items(
    engine: Engine,
    pieces: Sequence[Piece],
    reader: Reader,
    parts: Sequence[Part],
    columns: list[str],
    end: int | None,
) -> ItemCounts:
    """The item's id is the first of `columns`."""
    shards = row_shards(engine, sum(piece.rows for piece in pieces) // 10)

    def send(hand: Sequence[Piece]) -> Iterator[tuple[int, ItemCounts]]:
        for piece in hand:
            rows = reader.read(piece, columns, parts, timed=True)
            keys, times = (
                cells.key_hashes(rows.table[columns[0]]),
                np.zeros(len(rows), np.int64) if rows.times is None else rows.times,
            )
            ages = np.searchsorted(np.array(WINDOWS[:-1]) * DAY_MICROS, (end or 0) - times)
            weights = np.ones(len(rows)) if rows.weights is None else rows.weights
            latest, groups = _latest(keys, times)
            cells_of = ages * len(latest) + groups
            sums = [
                np.bincount(cells_of, own, len(WINDOWS) * len(latest))
                for own in (weights, weights * np.minimum(rows.labels[0], 1))
            ]
            table = pa.table({name: cells.plain(rows.table[name].take(latest)) for name in columns})
            found = ItemCounts(
                keys[latest], times[latest], np.reshape(sums, (2, len(WINDOWS), -1)).cumsum(axis=1), table
            )
            yield from ((shard, found.take(own)) for shard, own in shard_rows(found.keys, shards))

    with engine.deal(pieces, [piece.rows for piece in pieces]) as partitions:
        found = partitions.exchange(
            send, shards, lambda _, counts: _merged(counts).most_shown(2 * MAX_ITEMS // shards + 1000)
        )
    return _merged(found).most_shown(MAX_ITEMS)


def choose_exposure(
    ranker: Ranker, items: ItemCounts, sample: Sample, user: str, weight: float | None
) -> tuple[float, int | None]:
    """The weight, unless it is given, and the window under which validation's clicks rank highest."""
    items, clicked = items.most_shown(_TUNING_ITEMS), sample.table.filter(sample.labels[0] > 0)
    item = items.table.column_names[0]
    examples, users = KeyIndex(cells.key_hashes(clicked[user])).groups()
    found = KeyIndex(items.keys).find(cells.key_hashes(clicked[item]))
    wanted = np.unique((users.astype(np.int64) * len(items.keys) + found)[(found >= 0) & (users < _TUNING_USERS)])
    if not len(wanted):
        return DEFAULT_WEIGHT if weight is None else weight, None
    # The few features that need both sides at once are left out, which keeps the search quick.
    catalogue = Catalogue(
        replace(ranker, is_split=True), items.table, cells.whole(items.table[item]), np.zeros(len(items.keys))
    )
    audience, depth = clicked.take(examples[:_TUNING_USERS]), min(_TUNING_DEPTH, len(items.keys))
    worth = 1 / np.sqrt(np.maximum(np.bincount(wanted // len(items.keys), minlength=len(audience)), 1))

    def gain(choice: tuple[float, int | None]) -> float:
        picks = catalogue.with_bonus(choice[0] * np.log1p(items.counts[0, WINDOWS.index(choice[1])])).top(
            audience, depth
        )
        hits = np.isin(picks.users * len(items.keys) + picks.items, wanted).reshape(len(audience), depth)
        return float(worth @ hits @ (1 / np.log2(np.arange(depth) + 2)))

    totals = items.counts[0].sum(axis=1)
    windows = [
        window for window, total, longer in zip(WINDOWS, totals, [*totals[1:], np.inf], strict=True) if total < longer
    ]
    choices = [(one, window) for one in (_WEIGHTS if weight is None else [weight]) for window in reversed(windows)]
    return max([(0.0, None)] * (weight is None) + choices, key=gain)


def _lists_agree(column: pa.ChunkedArray, rows: Array, others: Array) -> bool:
    if not cells.is_list(column.type):
        return True
    return bool(
        np.mean(
            [
                one == other
                for one, other in zip(column.take(rows).to_pylist(), column.take(others).to_pylist(), strict=True)
            ]
        )
        >= 0.95
    )


def _latest(keys: Array, times: Array) -> tuple[Array, Array]:
    """The last row of each key, and each row's key's number."""
    examples, groups = KeyIndex(keys).groups()
    order = np.argsort(times, kind="stable")
    examples[groups[order]] = order
    return examples, groups


def _merged(parts: list[ItemCounts]) -> ItemCounts:
    keys, times, counts = (
        np.concatenate([getattr(part, name) for part in parts], axis=-1) for name in ("keys", "times", "counts")
    )
    latest, groups = _latest(keys, times)
    sums = [np.bincount(groups, own, len(latest)) for own in counts.reshape(-1, len(keys))]
    return ItemCounts(
        keys[latest],
        times[latest],
        np.reshape(sums, (2, len(WINDOWS), -1)),
        cells.stacked([part.table for part in parts]).take(latest),
    )
