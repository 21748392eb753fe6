"""Finds the kinds of event that get columns of their own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from clickrank.columns import cells
from clickrank.engines.partitioning import row_shards
from clickrank.engines.runtime import Runtime
from clickrank.engines.sums import add_up
from clickrank.io.dataset import Dataset
from clickrank.io.fragments import Fragment
from clickrank.numerics.arrays import KeyIndex, shard_rows
from clickrank.transforms.raw.keyed_rows import EventTable, KeyReader

MAX_KINDS = 16
_MOST_COUNTED_KINDS = 1000  # in each shard, so that a column of ids does not reach the driver


def commonest_kinds(table: EventTable, by: str, rows: Dataset, row_reader: KeyReader, runtime: Runtime) -> list[str]:
    """Counts only the events before the reader's end that have the key of one of its rows."""
    event_reader = replace(table.reader, end=min(table.reader.end, row_reader.end))
    items = [*((one, False) for one in rows.fragments), *((one, True) for one in table.data.fragments)]
    engine = runtime.engine(count := rows.rows + table.data.rows)
    shards = row_shards(engine, count)

    def send(partition: Sequence[tuple[Fragment, bool]]) -> Iterator[tuple[int, pa.Table]]:
        for fragment, are_events in partition:
            found = event_reader.read(fragment, [by]) if are_events else row_reader.read(fragment)
            kinds = cells.key_texts(found.table[by] if are_events else pa.nulls(fragment.rows), row_reader.key_rules)
            is_kept = found.is_inside & found.has_key & (np.asarray(kinds.is_valid()) == are_events)
            pairs = pa.table({"key": found.keys, "kind": kinds}).filter(is_kept)
            counts = pairs.group_by(["key", "kind"], use_threads=False).aggregate([([], "count_all")])
            yield from ((shard, counts.take(some)) for shard, some in shard_rows(counts["key"].to_numpy(), shards))

    def count_kinds(_: int, received: list[pa.Table]) -> dict[str, int]:
        """The rows of the log are those without a kind."""
        counts = pa.concat_tables(received)
        keys, is_row = counts["key"].to_numpy(), np.asarray(counts["kind"].is_null())
        matching = counts.filter(~is_row & (KeyIndex(keys[is_row]).find(keys) >= 0))
        totals = matching.group_by("kind", use_threads=False).aggregate([("count_all", "sum")])
        commonest = totals.sort_by([("count_all_sum", "descending"), ("kind", "ascending")])[:_MOST_COUNTED_KINDS]
        return dict(zip(commonest["kind"].to_pylist(), commonest["count_all_sum"].to_pylist(), strict=True))

    with engine.parallelize(items, [fragment.rows for fragment, _ in items]) as partitions:
        totals = add_up(partitions.shuffle(send, shards, count_kinds))
    return sorted(totals, key=lambda kind: (-totals[kind], kind))[:MAX_KINDS]
