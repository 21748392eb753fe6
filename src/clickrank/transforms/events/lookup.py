"""Looks up each row's earlier events, and stores what it finds beside the row's fragment.

It runs on the engine and not in Spark SQL, whose windows over the same rows take ten times as long.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clickrank.columns import cells, durations
from clickrank.engines.partitioning import row_shards
from clickrank.engines.runtime import Runtime
from clickrank.io.fragments import Fragment, locate, sidecar_file
from clickrank.numerics.arrays import Array, scramble, shard_rows, split_by
from clickrank.storage.location import Location
from clickrank.transforms.events.earlier import ANY_KIND, Events, recency_ranks, request_starts
from clickrank.transforms.events.key_filter import KeyFilter, RowKeys
from clickrank.transforms.plan.context import EventPlan, event_type
from clickrank.transforms.raw.busy_keys import Sharding, find_busy_keys
from clickrank.transforms.raw.keyed_rows import EventTable, KeyReader
from clickrank.transforms.sidecars import SCRATCH, send_to_fragments
from clickrank.transforms.split.parts import FIRST, LAST

_SECOND = 1e6
_KINDS_PER_ROW = 3
"""The answers for this many kinds take about the memory that a shuffle allows for a row."""


@dataclass(frozen=True)
class _Logged:
    """Reads a fragment as the `id`, `key` and `time` of its rows that can have an event, or that have a `request`."""

    fragment: Fragment
    reader: KeyReader
    request: str | None = None

    @property
    def rows(self) -> int:
        return self.fragment.rows

    def read(self) -> pa.Table:
        rows, ids = self.reader.read(self.fragment, [self.request]), self.fragment.row_ids(np.arange(self.rows))
        may_match = rows.has_key & rows.is_inside
        # The others get a key of their own, so that they match nothing, and do not all go to one task.
        keys, times = np.where(may_match, rows.keys, scramble(ids)), np.where(rows.is_inside, rows.times, FIRST)
        table = pa.table({"id": ids, "key": keys, "time": times})
        if self.request is None:
            return table.filter(may_match)
        requests = cells.key_hashes(rows.table[self.request], self.reader.key_rules)
        return table.append_column("request", [requests]).filter(requests != 0)


@dataclass(frozen=True)
class _Written:
    """What one shard of a shuffle has left for the next."""

    file: Location
    rows: int

    @classmethod
    def of(cls, table: pa.Table, folder: Location, shard: int) -> "_Written":
        (file := folder / f"{shard}.parquet").write_table(table, **SCRATCH)
        return cls(file, len(table))

    def read(self) -> pa.Table:
        return self.file.read_table()


_Rows: TypeAlias = _Logged | _Written


class EventLookup:
    """`rows` are the log's fragments, with the columns that `reader` needs."""

    def __init__(
        self, rows: Sequence[Fragment], reader: KeyReader, plan: EventPlan, table: EventTable, runtime: Runtime
    ) -> None:
        self._rows, self._reader, self._plan, self._table, self._runtime = rows, reader, plan, table, runtime
        self._names = [plan.name, *plan.kinds]
        count = sum(fragment.rows for fragment in rows)
        self._engine = engine = runtime.engine(count + table.data.rows)
        self._keys = RowKeys.of(engine, rows, reader)
        self._width = -(-len(self._names) // _KINDS_PER_ROW)
        shards = row_shards(engine, count * self._width + table.data.rows)
        busy = [find_busy_keys(engine, rows, reader), find_busy_keys(engine, table.data.fragments, table.reader)]
        self._lag = durations.length(plan.table.lag) // durations.MICROSECOND
        first, last = self._keys.first - self._lag, self._keys.last - self._lag
        self._sharding = Sharding.over(min(first, last), last, shards, np.concatenate(busy))

    def add_counts_and_ages(self, fragments: Sequence[Fragment]) -> tuple[list[Fragment], int]:
        """Also returns the number of rows that have an earlier event."""
        names = self._names

        def answers(asked: pa.Table, found: Iterator[tuple[Array, Array]]) -> pa.Table:
            columns, times = {"id": asked["id"]}, asked["time"].to_numpy()
            for name, (counts, lasts) in zip(names, found, strict=True):
                ages = pa.array((times - np.where(counts > 0, lasts, times)) / _SECOND, mask=counts == 0)
                columns |= {f"{name}_count": counts, f"{name}_age": ages}
            return pa.table(columns).filter(columns[f"{names[ANY_KIND]}_count"] > 0)

        rows = [_Logged(one, self._reader) for one in self._rows]
        found = self._looked_up(rows, range(len(names)), answers)
        columns = [name for name in self._plan.columns if not name.endswith("_rank")]
        return self._stored(found, columns, fragments), sum(one.rows for one in found)

    def add_ranks(self, fragments: Sequence[Fragment], request: str, wanted: Sequence[str]) -> list[Fragment]:
        """Ranks are taken as of a request's first row, because its later rows may have seen the click on that one."""
        kinds = [[f"{name}_rank" for name in self._names].index(name) for name in wanted]

        def as_of_start(rows: pa.Table) -> pa.Table:
            times = rows["time"].to_numpy()
            starts = request_starts(rows["request"].to_numpy(), np.where(times > FIRST, times, LAST))
            return rows.drop_columns("time").append_column("time", [np.where(times > FIRST, starts, FIRST)])

        def lasts(asked: pa.Table, found: Iterator[tuple[Array, Array]]) -> pa.Table:
            times = {name: times for name, (_, times) in zip(wanted, found, strict=True)}
            return pa.table({"id": asked["id"], "request": asked["request"], **times})

        def ranked(rows: pa.Table) -> pa.Table:
            found = {name: recency_ranks(rows["request"].to_numpy(), rows[name].to_numpy()) for name in wanted}
            ranks = {name: pa.array(ranks, mask=~is_known) for name, (ranks, is_known) in found.items()}
            return pa.table({"id": rows["id"], **ranks})

        rows = [_Logged(one, self._reader, request) for one in self._rows]
        found = self._looked_up(self._by_request(rows, as_of_start), kinds, lasts)
        return self._stored(self._by_request(found, ranked), wanted, fragments)

    def _looked_up(
        self,
        rows: Sequence[_Rows],
        kinds: Sequence[int],
        answers: Callable[[pa.Table, Iterator[tuple[Array, Array]]], pa.Table],
    ) -> list[_Written]:
        """One shuffle brings each row together with the events of its key."""
        sharding, lag, folder = self._sharding, self._lag, self._runtime.folder("events")
        reader, plan = self._table.reader, self._plan
        reader = replace(reader, end=min(reader.end, self._keys.last - lag))

        def send(partition: Sequence[_Rows | Fragment]) -> Iterator[tuple[int, pa.Table | Events]]:
            for item in partition:
                if isinstance(item, Fragment):
                    yield from _events(item, reader, plan, keys.value).in_shards(sharding)
                    continue
                asked = item.read()
                places = sharding.places(asked["key"].to_numpy(), asked["time"].to_numpy() - lag)[0]
                yield from enumerate(map(asked.take, split_by(places, len(sharding))))

        def answer(shard: int, received: list[pa.Table | Events]) -> list[_Written]:
            if not (asked := [part for part in received if isinstance(part, pa.Table)]):
                return []
            table = pa.concat_tables(asked)
            events = Events.joined([part for part in received if isinstance(part, Events)])
            found = events.before(table["key"].to_numpy(), table["time"].to_numpy() - lag, kinds)
            return [_Written.of(answers(table, found), folder, shard)]

        items: list[_Rows | Fragment] = [*rows, *self._table.data.fragments]
        with (
            self._engine.broadcast(self._keys.filter) as keys,
            self._engine.parallelize(items, [item.rows for item in items]) as partitions,
        ):
            return [piece for pieces in partitions.shuffle(send, len(sharding), answer) for piece in pieces]

    def _by_request(self, rows: Sequence[_Rows], change: Callable[[pa.Table], pa.Table]) -> list[_Written]:
        """Calls `change` on tables that hold whole requests."""
        shards, folder = len(self._sharding), self._runtime.folder("requests")

        def send(partition: Sequence[_Rows]) -> Iterator[tuple[int, pa.Table]]:
            for table in (piece.read() for piece in partition):
                yield from ((at, table.take(some)) for at, some in shard_rows(table["request"].to_numpy(), shards))

        def finish(shard: int, received: list[pa.Table]) -> _Written:
            return _Written.of(change(pa.concat_tables(received)), folder, shard)

        with self._engine.parallelize(rows, [piece.rows for piece in rows]) as partitions:
            return partitions.shuffle(send, shards, finish)

    def _stored(self, found: Sequence[_Written], names: Sequence[str], fragments: Sequence[Fragment]) -> list[Fragment]:
        """A row for which nothing was found gets counts of 0, and otherwise nulls."""
        folder = self._runtime.folder("columns")
        schema = pa.schema({"id": pa.int64(), **{name: event_type(name) for name in names}})

        def write(own: list[Fragment], received: pa.Table) -> None:
            received = received.cast(schema).combine_chunks()
            numbers, positions = locate(received["id"].to_numpy())
            for fragment in own:
                places, rows = np.full(fragment.rows, -1), np.flatnonzero(numbers == fragment.number)
                places[positions[rows]] = rows
                table = received.select(names).take(pa.array(places, mask=places < 0))
                columns = [table[name].fill_null(0) if name.endswith("_count") else table[name] for name in names]
                sidecar_file(folder, fragment.number).write_table(pa.table(columns, names), **SCRATCH)

        send_to_fragments(self._engine, [one.file for one in found], schema, fragments, write, self._width)
        return [fragment.with_sidecar(folder, names) for fragment in fragments]


def _events(fragment: Fragment, reader: KeyReader, plan: EventPlan, keys: KeyFilter) -> Events:
    """Leaves out most of the events that match no row."""
    by = plan.table.by if plan.kinds else None
    rows, named = reader.read(fragment, [by]), pa.array(list(plan.kinds.values()), pa.string())

    def kind_numbers(values: pa.Array) -> Array:
        return pc.index_in(cells.key_text(values, reader.key_rules), named).fill_null(-1).to_numpy() + 1

    kinds = cells.by_distinct(rows.table[by], kind_numbers) if by else np.full(fragment.rows, ANY_KIND)
    events = Events(rows.keys, rows.times, kinds.astype(np.int8), np.ones(fragment.rows, np.int64))
    return events.take(rows.has_key & rows.is_inside & keys.passes(rows.keys))
