"""Turns the rounds of a clicks-only log into a log of clicks and drawn non-clicks, with the columns of the features."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from clickrank.columns import cells
from clickrank.columns.names import INTERNAL, unique
from clickrank.config.schema import CLICK_SIGNALS
from clickrank.engines.runtime import Runtime
from clickrank.io.dataset import Dataset, Origin
from clickrank.io.fragments import Footer, Fragment
from clickrank.io.staging import write_fragments
from clickrank.numerics.arrays import KeyIndex, shard_rows
from clickrank.ranking.fit_exposure import columns_of_items
from clickrank.ranking.item_counts import count_items, latest_rows
from clickrank.ranking.signal_rounds import SignalRounds
from clickrank.signals.clicks import Clicks
from clickrank.signals.non_clicks import choices_of, drawn_by_score
from clickrank.signals.signals import Signals
from clickrank.storage.location import Location
from clickrank.training.training_data import TrainingData
from clickrank.transforms.profile import profile_log
from clickrank.transforms.rows.reader import RowReader, RowSet
from clickrank.transforms.split.parts import EVERYTHING, INSIDE, GroupSplit, Part, TimeSplit
from clickrank.transforms.split.windows import Windows

LABEL = f"{INTERNAL}clicked"
_NON_CLICKS_PER_CLICK = 4
_VALIDATION_SHARE = 0.2


def sampled_log(data: TrainingData, rounds: SignalRounds, part: Part, runtime: Runtime) -> TrainingData | None:
    """It covers the rounds up to the end of `part`, and is None if they have too few clicks to split."""
    log, latest = data.prepared.preparation.log, rounds.fitted(part)
    pair = str(log.user), str(log.item)
    columns = unique([*pair, *(name for feature in data.features for name in feature.columns)])
    of_items = columns_of_items(data, columns)
    of_users = [name for name in columns if name not in of_items]
    footers: list[Footer] = []
    for start, end in pairwise(rounds.rounds.made):
        signals = replace(start, weights=latest.weights)
        footers += _write_round(data, signals, end.until, of_users, of_items, runtime.folder("sampled"))
    if not footers:
        return None
    sampled = Dataset.of("the sampled clicks", [Origin("the sampled clicks", footers, {}, False)])
    # The hash of a random split chose these clicks, so they are split by another.
    split, engine = GroupSplit((pair[1], pair[0]), _VALIDATION_SHARE, 0.0, EVERYTHING), runtime.engine(sampled.rows)
    reader = RowReader(labels={LABEL: "click"}, split=split, key_rules=data.reader.key_rules)
    profile, reader = profile_log(RowSet(engine, sampled.fragments, reader), [], None, None)
    if not all(0 < profile.clicked_rows[one] < profile.good[one] for one in (Part.TRAIN, Part.VALIDATION)):
        return None
    prepared = replace(data.prepared, data=sampled, time=None, labels=reader.labels)
    return TrainingData(engine, prepared, data.features, Windows(split, EVERYTHING), reader, profile)


def _write_round(
    data: TrainingData, signals: Signals, end: int, of_users: list[str], of_items: list[str], folder: Location
) -> list[Footer]:
    """An item has the columns of its last click before the round, and a user those of their first click in it.

    Clicks and non-clicks get their columns in the same way, so none can give the label away.
    """
    rows, start, shards = data.rows_of(*INSIDE), signals.until, signals.clicks.shards
    reader, timed = rows.reader, signals.clicks.timed
    earlier = rows
    if timed:
        before = replace(reader, split=TimeSplit((data.windows.period.starts[0], start, start, start)))
        timeline = data.windows.timeline
        assert timeline
        fragments = [one for one in rows.fragments if timeline.overlaps(one, signals.clicks.first, start)]
        earlier = RowSet(rows.engine, [replace(one, part_rows=None) for one in fragments], before)
    items = count_items(earlier, of_items, start if timed else None)

    def send(partition: Sequence[Fragment]) -> Iterator[tuple[int, tuple[Clicks, pa.Table]]]:
        for fragment in partition:
            read = reader.read(fragment, [*of_users, of_items[0]], timed=timed)
            clicks = Clicks.of(read, of_users[0], of_items[0], reader.key_rules, timed)
            inside = np.flatnonzero((clicks.times >= start) & (clicks.times < end))
            first = inside[latest_rows(clicks.users[inside], -clicks.times[inside])[0]]
            for shard, taken in shard_rows(clicks.users[first], shards):
                columns = {name: cells.plain(read.table[name].take(first[taken])) for name in of_users}
                yield shard, (clicks.take(first[taken]), pa.table(columns))

    def tables(shard: int, received: list[tuple[Clicks, pa.Table]]) -> Iterator[pa.Table]:
        signals, item_keys, item_table = shared.value
        clicks = Clicks.joined([clicks for clicks, _ in received])
        first = latest_rows(clicks.users, -clicks.times)[0]
        user_table, user_index = (
            cells.stacked([table for _, table in received]).take(first),
            KeyIndex(clicks.users[first]),
        )
        item_rows = KeyIndex(item_keys).find(signals.popularity.keys)
        for users, choices in choices_of(signals, signals.clicks.read(shard), end):
            owners, numbers, clicked = drawn_by_score(signals, users, choices, _NON_CLICKS_PER_CLICK)
            known = item_rows[numbers] >= 0
            sides = user_table.take(user_index.find(users)[owners[known]]), item_table.take(item_rows[numbers[known]])
            columns = {name: side[name] for side in sides for name in side.column_names}
            yield pa.table(columns | {LABEL: clicked[known], CLICK_SIGNALS: np.zeros(known.sum())})

    def finish(shard: int, received: list[tuple[Clicks, pa.Table]]) -> list[Footer]:
        return write_fragments(tables(shard, received), folder / str(shard))

    with rows.engine.broadcast((signals, items.keys, items.table)) as shared, rows.parallelize() as partitions:
        return [footer for footers in partitions.shuffle(send, shards, finish) for footer in footers]
