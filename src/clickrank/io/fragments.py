"""A fragment is a few row groups of a Parquet file: the unit that a task reads, whole, with pyarrow.

So a retried task sees exactly the rows of its first try, and new columns can lie in files of their own.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from clickrank.columns import cells
from clickrank.columns.names import ORIGIN, ByName, Names
from clickrank.io.column_cache import read_through
from clickrank.io.file_versions import Version, open_version
from clickrank.io.formats.instants import parquet_schema
from clickrank.io.sources.files import reading
from clickrank.io.sources.hive_partitions import folder_values
from clickrank.numerics.arrays import Array, uniform
from clickrank.storage.location import Location
from clickrank.storage.remote import beside

FRAGMENT_ROWS = 262_144
FRAGMENT_LIST_VALUES = 2**24
_LARGEST_ROW_GROUP = 2**20  # As pyarrow writes them by default.
_LARGEST_ROW_GROUP_BYTES = 2**28
_LARGEST_ROW_GROUP_LIST_VALUES = 2**25
_POSITION_BITS = 32


@dataclass(frozen=True)
class RowGroup:
    rows: int
    bytes: int
    list_values: int
    """The elements of its arrays and maps, which can take far more room in memory than in the file."""
    times: tuple[datetime, datetime] | None
    """The range of the time column, if the footer has it and no time is null."""


@dataclass(frozen=True)
class Footer:
    file: Location
    schema: pa.Schema
    row_groups: list[RowGroup]
    version: Version

    @property
    def is_readable_in_place(self) -> bool:
        """Whether each row group fits a worker's memory."""
        return all(
            one.rows <= _LARGEST_ROW_GROUP
            and one.bytes <= _LARGEST_ROW_GROUP_BYTES
            and one.list_values <= _LARGEST_ROW_GROUP_LIST_VALUES
            for one in self.row_groups
        )


def read_footer(file: Location, time: str | None = None) -> Footer:
    with reading(str(file)), open_version(file) as (source, version):
        metadata = pq.read_metadata(source)
        schema = parquet_schema(source, metadata)
    columns = [metadata.schema.column(leaf) for leaf in range(metadata.num_columns)]
    leaves = ByName((column.path, leaf) for leaf, column in enumerate(columns))
    repeated = [leaf for leaf, column in enumerate(columns) if column.max_repetition_level]
    groups = []
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        statistics = group.column(leaves[time]).statistics if time and leaves.has(time) else None
        list_values = sum(group.column(leaf).num_values for leaf in repeated)
        groups.append(RowGroup(group.num_rows, group.total_byte_size, list_values, _time_range(statistics)))
    return Footer(file, schema, groups, version)


def _time_range(statistics: pq.Statistics | None) -> tuple[datetime, datetime] | None:
    if statistics and statistics.has_min_max and statistics.null_count == 0 and isinstance(statistics.min, datetime):
        return statistics.min, statistics.max
    return None


@dataclass(frozen=True)
class Sidecar:
    """Columns that were computed for a fragment, row for row. They hide stored columns of the same name."""

    file: Location
    columns: tuple[str, ...]


@dataclass(frozen=True)
class Fragment:
    number: int
    file: Location
    row_groups: tuple[int, ...]
    rows: int
    origin: str
    """The user's file, of which `file` may be a copy. If many small files were merged, it is the first."""
    constants: Mapping[str, pa.Scalar | str | None] = field(default_factory=dict)
    times: tuple[datetime, datetime] | None = None
    version: Version | None = None
    """The version of `file` when the job opened it. Every read checks it."""
    sidecars: tuple[Sidecar, ...] = ()
    text_partitions: tuple[str, ...] = ()
    """Partition columns that are given as their folders spell them."""
    fixed: dict[str, str] = field(default_factory=dict)
    """Columns that are given one value, whatever the file holds: the time of ranking, and the top position."""
    part_rows: tuple[int, ...] | None = None
    """The number of its good rows in each part of the split, once it has been profiled."""
    column_cache: Path | None = None
    """A folder of this machine that keeps the columns of `file` once they are decoded."""

    def hides(self, name: str) -> bool:
        """Whether a column that was computed, or fixed, replaces the stored one."""
        return Names([*self.fixed, *(one for sidecar in self.sidecars for one in sidecar.columns)]).has(name)

    def row_ids(self, positions: Array) -> Array:
        """A number for each row that no row of another fragment has. `locate` takes it apart."""
        return positions + (self.number << _POSITION_BITS)

    def random_draws(self, positions: Array) -> Array:
        """A number in [0, 1) for each row, for sampling that a retry or a rerun repeats."""
        return uniform(self.row_ids(positions))

    def with_sidecar(self, folder: Location, columns: Sequence[str]) -> "Fragment":
        return replace(self, sidecars=(*self.sidecars, Sidecar(sidecar_file(folder, self.number), tuple(columns))))

    def with_column_of(self, other: "Fragment", name: str) -> "Fragment":
        """Takes over a column that was computed for the same rows, if it was."""
        holding = [replace(one, columns=(name,)) for one in other.sidecars if name in one.columns]
        return replace(self, sidecars=(*self.sidecars, *holding[-1:]))

    def cached_in(self, folder: Path) -> "Fragment":
        return replace(self, column_cache=folder)

    def read(self, names: Sequence[str], sidecars: bool = True) -> pa.Table:
        """The named columns, with text as dictionaries. One that this file lacks is all null."""
        return beside(self.file, self._read, names, sidecars)

    def _read(self, names: Sequence[str], sidecars: bool) -> pa.Table:
        found = self._repeated(self.fixed if sidecars else {}, names)
        for sidecar in reversed(self.sidecars if sidecars else ()):
            held = Names(sidecar.columns)
            if wanted := [name for name in names if name not in found and held.has(name)]:
                found |= _read_columns(sidecar.file, None, None, wanted)
        if wanted := [name for name in names if name not in found and Names(self.text_partitions).has(name)]:
            files = self.origins()
            folders = [ByName(folder_values(file)) for file in files.dictionary.to_pylist()]
            for name in wanted:
                found[name] = pa.array([one[name] for one in folders], pa.string()).take(files.indices)
        if self.rows and (wanted := [name for name in names if name not in found]):
            with reading(self.origin):
                found |= self._stored_columns(wanted)
        found = self._repeated(self.constants, names) | found
        columns = {name: found[name] if name in found else pa.nulls(self.rows) for name in names}
        return pa.table(columns or {"": pa.nulls(self.rows)})

    def _stored_columns(self, names: list[str]) -> dict[str, pa.Array]:
        read = partial(_read_columns, self.file, self.version, self.row_groups)
        if self.column_cache is None:
            return read(names)
        return read_through(self.column_cache, f"{self.file} {self.version} {self.row_groups}", names, read)

    def origins(self) -> pa.Array:
        """The user's file of each row, as a dictionary. It is `origin`, unless many small files were merged."""
        return cells.whole(replace(self, constants={ORIGIN: self.origin}).read([ORIGIN], sidecars=False)[ORIGIN])

    def recorded_nulls(self, names: Sequence[str]) -> dict[str, int]:
        """The number of empty cells in those columns for which the footer is sure of it."""
        with reading(self.origin), open_version(self.file, self.version) as (source, _):
            metadata = pq.read_metadata(source)
        leaves = {metadata.schema.column(leaf).path: leaf for leaf in range(metadata.num_columns)}
        counts = {}
        for name in (name for name in names if name in leaves and not self.hides(name)):
            chunks = [metadata.row_group(group).column(leaves[name]).statistics for group in self.row_groups]
            # NaN and "" are empty too, and are not counted there.
            if all(one and one.has_null_count and one.has_min_max and _cannot_be_empty(one.min) for one in chunks):
                counts[name] = sum(one.null_count for one in chunks)
        return counts

    def _repeated(self, values: Mapping[str, pa.Scalar | str | None], names: Sequence[str]) -> dict[str, pa.Array]:
        known = ByName(values)
        ones = {name: pa.repeat(known[name], 1) for name in names if known.has(name) and known[name] is not None}
        return {
            name: pa.DictionaryArray.from_arrays(np.zeros(self.rows, np.int32), one)
            if cells.is_text(one.type) and not one.null_count
            else pa.repeat(one[0], self.rows)
            for name, one in ones.items()
        }


def locate(row_ids: Array) -> tuple[Array, Array]:
    """The number of each row's fragment, and its position there."""
    return row_ids >> _POSITION_BITS, row_ids & (2**_POSITION_BITS - 1)


def _cannot_be_empty(smallest: object) -> bool:
    return isinstance(smallest, int) or (isinstance(smallest, str) and smallest != "")


def sidecar_file(folder: Location, fragment: int) -> Location:
    return folder / f"{fragment}.parquet"


def nested_fields(fields: Sequence[pa.Field], prefix: str = "") -> Iterator[tuple[str, pa.DataType]]:
    """Each field, and each field of a struct under its dotted name."""
    for one in fields:
        yield prefix + one.name, one.type
        if pa.types.is_struct(one.type):
            yield from nested_fields(list(one.type), f"{prefix}{one.name}.")


def _read_columns(
    file: Location, version: Version | None, row_groups: Sequence[int] | None, names: list[str]
) -> dict[str, pa.Array]:
    with open_version(file, version) as (source, _):
        metadata = pq.read_metadata(source)
        types = ByName(nested_fields(parquet_schema(source, metadata)))
        paths = {name: path for name in names if (path := types.resolve(name)) is not None}
        parquet = pq.ParquetFile(
            source,
            metadata=metadata,
            read_dictionary=[path for path in paths.values() if cells.is_text(types[path])],
            pre_buffer=not file.is_local,
            coerce_int96_timestamp_unit="us",
        )
        groups = range(parquet.num_row_groups) if row_groups is None else row_groups
        table = parquet.read_row_groups(groups, list(set(paths.values())), use_threads=False)
    return {
        name: column.cast(types[paths[name]]) if re.search("timestamp|_view", str(column.type)) else column
        for name, column in find_columns(table, paths).items()
    }


def find_columns(table: pa.Table, paths: dict[str, str]) -> dict[str, pa.Array]:
    """Each name's column, which may be a nested field. All must be there."""
    columns: dict[str, pa.Array] = {}
    while len(columns) < len(paths):
        places = {name: place for place, name in enumerate(table.column_names)}
        columns |= {name: cells.whole(table.column(places[path])) for name, path in paths.items() if path in places}
        table = table.flatten()
    return columns
