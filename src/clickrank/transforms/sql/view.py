"""Reads the columns of a fragment that Spark SQL needs, in types that Spark has. No others cross into the JVM."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clickrank.columns import cells
from clickrank.columns.names import BAD_INPUT, FRAGMENT, INTERNAL, ROW, unique
from clickrank.columns.times import NO_TIME, TimeColumn
from clickrank.columns.types import ARROW_TYPES, Kind, as_kind, as_type
from clickrank.io.fragments import Fragment
from clickrank.transforms.plan.context import event_type
from clickrank.transforms.rows.reader import Problems

TIME_TEXT = f"{INTERNAL}time_text"
INSTANT = pa.timestamp("us", "UTC")
_NEAREST_TYPES = {
    "timestamp": INSTANT,
    "duration": pa.duration("us"),
    "date64": pa.date32(),
    "halffloat": pa.float32(),
    "large_binary": pa.binary(),
    "fixed_size_binary": pa.binary(),
}


def key_name(column: str) -> str:
    return f"{INTERNAL}key_{column.casefold()}"


def carried_name(column: str) -> str:
    return f"{INTERNAL}carried_{column.casefold()}"


@dataclass(frozen=True)
class View:
    types: dict[str, pa.DataType]
    """The dataset's type of each column."""
    timezone: str
    inputs: dict[str, Kind] = field(default_factory=dict)
    """The columns that expressions use, which keep their names."""
    keys: tuple[str, ...] = ()
    """The columns that joins use, which are read as canonical keys."""
    carried: tuple[str, ...] = ()
    """The columns of a side table that are added to the log unchanged."""
    time: TimeColumn | None = None
    key_rules: int = cells.KEY_RULES
    untyped: frozenset[str] = frozenset()
    """The columns of text files, in which the spaces around a cell mean nothing."""
    events: dict[str, str] = field(default_factory=dict)
    """The columns of events that were looked up, by the names that the steps know them by."""

    @property
    def schema(self) -> pa.Schema:
        fields = {FRAGMENT: pa.int32(), ROW: pa.int32(), BAD_INPUT: pa.string()}
        for name, kind in self.inputs.items():
            fields[name] = _for_spark(self.types[name]) if kind == "native" else ARROW_TYPES[kind]
        fields |= {key_name(name): pa.string() for name in self.keys}
        fields |= {carried_name(name): _for_spark(self.types[name]) for name in self.carried}
        fields |= {own: event_type(name) for own, name in self.events.items()}
        if self.time:
            fields[self.time.name] = INSTANT
            if self.time.pattern:
                fields[TIME_TEXT] = pa.string()
        return pa.schema(fields)

    def read(self, fragment: Fragment) -> pa.Table:
        names = [*self.inputs, *self.keys, *self.carried, *self.events.values(), BAD_INPUT]
        table = fragment.read(unique([*names, *(self.time.columns if self.time else ())]))
        problems = Problems.none(fragment.rows)
        problems.add_given(table[BAD_INPUT])
        columns = {key_name(name): cells.key_texts(table[name], self.key_rules) for name in self.keys}
        columns |= {carried_name(name): self._native(table, name) for name in self.carried}
        columns |= {own: table[name] for own, name in self.events.items()}
        for name, kind in self.inputs.items():
            if kind == "native":
                columns[name] = self._native(table, name)
            else:
                columns[name], bad = as_kind(table[name], kind)
                problems.add(bad, f"{name!r} is not a finite number")
                if kind == "text" and self.key_rules > 1:
                    columns[name] = (cells.tidied if name in self.untyped else cells.composed)(columns[name])
        if self.time:
            micros = self.time.micros(table)
            columns[self.time.name] = pa.array(micros, INSTANT, mask=micros == NO_TIME)
            if self.time.pattern:
                columns[TIME_TEXT] = cells.texts(table[self.time.name])
        columns |= row_addresses(fragment, fragment.rows)
        columns[BAD_INPUT] = pa.array(problems.reasons, pa.string()).take(problems.codes)
        return pa.table([columns[name] for name in self.schema.names], schema=self.schema)

    def _native(self, table: pa.Table, name: str) -> pa.Array:
        column = as_type(table[name], self.types[name])
        if pa.types.is_timestamp(column.type) and column.type.tz is None:
            column = pc.assume_timezone(column, self.timezone, ambiguous="earliest", nonexistent="latest")
        return column.cast(_for_spark(column.type), safe=False)


def row_addresses(fragment: Fragment, rows: int) -> dict[str, pa.Array]:
    return {FRAGMENT: pa.array(np.full(rows, fragment.number, np.int32)), ROW: pa.array(np.arange(rows), pa.int32())}


def _for_spark(kind: pa.DataType) -> pa.DataType:
    """Returns the nearest type that Spark has."""
    kind = cells.value_type(kind)
    if cells.is_text(kind) or pa.types.is_null(kind) or pa.types.is_time(kind):
        return pa.string()
    if cells.is_list(kind):
        return pa.list_(_for_spark(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct({one.name: _for_spark(one.type) for one in kind})
    if pa.types.is_unsigned_integer(kind):
        return pa.decimal128(20, 0) if kind == pa.uint64() else pa.int64()
    return _NEAREST_TYPES.get(str(kind).partition("[")[0], kind)
