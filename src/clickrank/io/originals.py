"""Writes input rows back, with our columns beside theirs, to an output or to the quarantine."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from clickrank.columns import cells
from clickrank.columns.names import Names
from clickrank.columns.types import Kind, as_kind, as_type
from clickrank.storage.location import Location


@dataclass(frozen=True)
class Originals:
    types: dict[str, pa.DataType]
    """The columns to give, each in one type for all fragments."""
    kinds: dict[str, Kind] = field(default_factory=dict)
    """The kind to give each column that came as text."""

    def of(self, table: pa.Table) -> pa.Table:
        """Takes the columns from a table that a fragment has read."""
        return pa.table({name: self._typed(name, cells.whole(table[name])) for name in self.types})

    def _typed(self, name: str, column: pa.Array) -> pa.Array:
        if self.kinds.get(name, "text") != "text":
            return as_kind(column, self.kinds[name])[0]
        # Text that is already a dictionary is several times quicker to write as one.
        return column if cells.value_type(column.type) == self.types[name] else as_type(column, self.types[name])


def with_columns(table: pa.Table, ours: Mapping[str, Any]) -> pa.Table:
    """Appends our columns. An input column that has the name of one of them gets the suffix `_input`."""
    names, added = table.column_names, Names(ours)
    for place, name in enumerate(names):
        if added.has(name):
            names[place] = free_name(name, [*names, *ours], "{}_input")
    return pa.table([*table.columns, *ours.values()], [*names, *ours])


def write_part(folder: Location, number: int, table: pa.Table, batch: int = 0, **options: Any) -> dict[str, Any]:
    """Returns the sums that report the part to the driver, which publishes no other. `options` go to pyarrow."""
    name = f"part-{number:06}-{batch:04}.parquet"
    repeating = [field.name for field in table.schema if not pa.types.is_floating(field.type)]
    # With no Arrow schema stored, a dictionary reads back as plain text. Spark cannot read nanoseconds.
    options = {"use_dictionary": repeating, "coerce_timestamps": "us", "allow_truncated_timestamps": True} | options
    (folder / name).write_table(table, store_schema=False, **options)
    return {"parts": {name: len(table)}}


def free_name(name: str, taken: Iterable[str], pattern: str) -> str:
    names = Names(taken)
    while names.has(name):
        name = pattern.format(name)
    return name
