"""Finds impressions that were logged more than once, without bringing them to the driver."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from clickrank.columns import cells
from clickrank.columns.names import unique
from clickrank.engines.partitioning import row_shards
from clickrank.engines.protocol import Engine, Result
from clickrank.engines.sums import add_up
from clickrank.io.dataset import parallelize_fragments
from clickrank.io.fragments import Fragment, locate, sidecar_file
from clickrank.messages.findings import Findings
from clickrank.numerics.arrays import Array, KeyIndex, combine, shard_rows
from clickrank.storage.location import Location
from clickrank.transforms.rows.reader import REPEATED, RowReader, RowSet
from clickrank.transforms.split.parts import Part


def without_cross_split_duplicates(rows: RowSet, key: list[str], folder: Location, findings: Findings) -> RowSet:
    """Marks each copy of an impression that an earlier split already has, so that it counts as outside."""
    engine, fragments = rows.engine, rows.fragments
    found = add_up(_shuffle(engine, fragments, partial(_keys_and_parts, rows.reader, key), partial(_compare, folder)))
    shards = found.get("shards", {})
    if marked := [fragment for fragment in fragments if fragment.number in shards]:
        with parallelize_fragments(engine, marked) as partitions:
            partitions.map(partial(_mark, folder, shards))
    if found.get("copies"):
        findings.add(
            "duplicates",
            f"{found['copies']:,} impressions are duplicates: they repeat the {key[0]!r} and {key[1]!r} of another. "
            f"{found['left_out']:,} of them fell in a later split than their first copy, and count as outside. "
            "Remove the copies where the log is written.",
        )
    fragments = [one.with_sidecar(folder, [REPEATED]) if one.number in shards else one for one in fragments]
    return RowSet(engine, fragments, rows.reader)


def _keys_and_parts(reader: RowReader, key: list[str], fragment: Fragment) -> list[Array]:
    rows, problems, parts = reader.inspect(fragment, key)
    keep = _has_whole_key(rows.table, key) & (problems.codes == 0) & (parts != Part.OUTSIDE)
    rows = rows.where(keep)
    return [cells.joint_hashes(rows.table, key), parts[keep], fragment.row_ids(rows.positions)]


def _compare(folder: Location, shard: int, received: list[Array]) -> dict[str, Any]:
    keys, parts, row_ids = received
    examples, groups = KeyIndex(keys).groups()
    earliest = np.full(len(examples), Part.OUTSIDE, np.int8)
    np.minimum.at(earliest, groups, parts)
    later = row_ids[parts > earliest[groups]]
    if len(later):
        _shard_file(folder, shard).write_table(pa.table({"place": later}))
    numbers, _ = locate(later)
    shards = {number: [shard] for number in np.unique(numbers).tolist()}
    return {"copies": len(keys) - len(examples), "left_out": len(later), "shards": shards}


def _mark(folder: Location, shards: dict[int, list[int]], partition: Sequence[Fragment]) -> None:
    for fragment in partition:
        repeated = np.zeros(fragment.rows, bool)
        for shard in shards[fragment.number]:
            numbers, positions = locate(_shard_file(folder, shard).read_table()["place"].to_numpy())
            repeated[positions[numbers == fragment.number]] = True
        sidecar_file(folder, fragment.number).write_table(pa.table({REPEATED: repeated}))


def _shard_file(folder: Location, shard: int) -> Location:
    return folder / f"shard-{shard}.parquet"


def copy_shares(log: RowSet, columns: list[str]) -> dict[int, float]:
    """Returns, for each day, the share of its rows that equal another in their time, labels and `columns`."""
    reader = log.reader
    columns = unique([*columns, *log.reader.required])  # A clicks-only log may have no columns but its ids.

    def keys_and_days(fragment: Fragment) -> list[Array]:
        rows = reader.read(fragment, columns, timed=True)
        hashes = cells.joint_hashes(rows.table, [*columns, *reader.labels], rules=1)  # Later rules refuse large floats.
        return [combine(hashes, np.asarray(rows.times).view(np.uint64)), reader.days(rows)]

    def count(_: int, received: list[Array]) -> dict[int, Array]:
        keys, days = received
        is_copy = KeyIndex(keys).first != np.arange(len(keys))
        distinct, places = np.unique(days, return_inverse=True)
        copies_and_rows = np.stack([np.bincount(places, is_copy), np.bincount(places)], 1)
        return dict(zip(distinct.tolist(), copies_and_rows, strict=True))

    by_day = add_up(_shuffle(log.engine, log.fragments, keys_and_days, count))
    return {day: copies / rows for day, (copies, rows) in by_day.items()}


def first_repeated(
    engine: Engine, fragments: Sequence[Fragment], key: list[str], rules: int = cells.KEY_RULES
) -> tuple[dict[str, Any], int] | None:
    """Returns a key that several rows have, and their number. A null matches nothing, so it is never a repeat."""

    def whole_keys(fragment: Fragment) -> list[Array]:
        table = fragment.read(key)
        known = np.flatnonzero(_has_whole_key(table, key))
        return [cells.joint_hashes(table, key, rules)[known], fragment.row_ids(known)]

    def commonest(_: int, received: list[Array]) -> tuple[int, int, int]:
        keys, row_ids = received
        counts = np.bincount(KeyIndex(keys).first)
        number, position = locate(row_ids[counts.argmax()])
        return int(counts.max()), int(number), int(position)

    count, number, position = max(_shuffle(engine, fragments, whole_keys, commonest), default=(0, 0, 0))
    if count < 2:
        return None
    fragment = next(fragment for fragment in fragments if fragment.number == number)
    return fragment.read(key).slice(position, 1).to_pylist()[0], count


def _shuffle(
    engine: Engine,
    fragments: Sequence[Fragment],
    columns_of: Callable[[Fragment], list[Array]],
    finish: Callable[[int, list[Array]], Result],
) -> list[Result]:
    """Brings rows together by the hashes in their first column. `finish` gets a shard's number and its columns."""
    shards = row_shards(engine, sum(fragment.rows for fragment in fragments))

    def send(partition: Sequence[Fragment]) -> Iterator[tuple[int, list[Array]]]:
        for fragment in partition:
            columns = columns_of(fragment)
            for shard, taken in shard_rows(columns[0], shards):
                yield shard, [column[taken] for column in columns]

    def receive(shard: int, parts: list[list[Array]]) -> Result:
        return finish(shard, [np.concatenate(column) for column in zip(*parts, strict=True)])

    with parallelize_fragments(engine, fragments) as partitions:
        return partitions.shuffle(send, shards, receive)


def _has_whole_key(table: pa.Table, key: list[str]) -> Array:
    return np.all([~cells.is_empty(table[name]) for name in key], axis=0)
