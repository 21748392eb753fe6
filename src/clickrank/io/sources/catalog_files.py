"""Finds the snapshot and the files of a catalog's table, and whether pyarrow would read Spark's rows from them."""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from urllib.parse import unquote

import pyarrow as pa
from pyspark.errors import AnalysisException, PySparkTypeError
from pyspark.sql import DataFrame, SparkSession

from clickrank.columns.names import ByName
from clickrank.engines.runtime import Runtime
from clickrank.errors import ClickrankError
from clickrank.io.catalog import Description
from clickrank.io.dataframes import arrow_schema
from clickrank.io.sources.files import LogFile
from clickrank.io.sources.hive_partitions import folder_values
from clickrank.io.sources.listing import Listing
from clickrank.io.sources.snapshot import Snapshot, recorded_location
from clickrank.io.sources.table_formats import READERS
from clickrank.io.table_names import TableName
from clickrank.storage.location import Location
from clickrank.storage.reserved_names import is_hidden

# Spark pads a CHAR, fills in defaults, can match columns by id, and decodes variants and user-defined types.
_READ_OTHERWISE = re.compile(r'\bchar\(|Column Default Values|EXISTS_DEFAULT|parquet\.field\.id|"(variant|udt)"')


@dataclass(frozen=True)
class Pinned:
    listing: Listing | None = None
    """None if nothing tells when the rows change, as for a view."""
    is_plain: bool = False
    """Whether the listed files, read as they are, give the table's rows."""
    by_time_travel: bool = False
    """Whether Spark can be asked for the snapshot. Otherwise it reads the current one."""
    partitions: list[dict[str, str | None]] = field(default_factory=list)

    @property
    def snapshot(self) -> Snapshot | None:
        return self.listing.snapshots[0] if self.listing and self.listing.snapshots else None


def pin(runtime: Runtime, table: TableName, description: Description, frame: DataFrame) -> Pinned:
    # A name such as delta.`/clicks@v3`, or the session's Iceberg branch, means another version than the current one.
    if not description.location or description.hides_rows or "@" in table.parts[-1]:
        return Pinned()
    with suppress(AnalysisException):  # It has no history or partitions to show, as a tag of an Iceberg table has not.
        if description.format == "delta":
            return _pin_delta(runtime, table, description.location)
        if description.format == "iceberg":
            return Pinned() if runtime.spark.conf.get("spark.wap.branch", None) else _pin_iceberg(runtime, table, frame)
        return _pin_files(runtime, table, description, frame)
    return Pinned()


def iceberg_version(spark: SparkSession, table: TableName) -> tuple[str, int | None, bool]:
    """The catalog's current metadata file and snapshot, and whether the last commit made that snapshot current."""
    entries = spark.table(f"{table.sql}.metadata_log_entries").select("file", "latest_snapshot_id").collect()
    file, snapshot = entries[-1]
    return file, snapshot, len(entries) == 1 or entries[-2][1] != snapshot


def _pin_delta(runtime: Runtime, table: TableName, location: str) -> Pinned:
    snapshot = runtime.on_server(_snapshot, "delta", location)
    if snapshot.needs_spark:  # The catalog may know of commits that the folder does not show yet.
        snapshot = replace(
            snapshot, id=runtime.spark.sql(f"DESCRIBE HISTORY {table.sql} LIMIT 1").collect()[0]["version"]
        )
    return _pinned_at(snapshot, by_time_travel=True)


def _pin_iceberg(runtime: Runtime, table: TableName, frame: DataFrame) -> Pinned:
    file, id, is_last_commit = iceberg_version(runtime.spark, table)
    # Time travel gives the columns of that snapshot, and a later commit may have changed them.
    is_alike = id is not None and runtime.spark.read.option("versionAsOf", id).table(table.sql).schema == frame.schema
    snapshot = runtime.on_server(_snapshot, "iceberg", file)
    return _pinned_at(replace(snapshot, id=snapshot.id or id), is_alike and is_last_commit)


def _snapshot(format: str, uri: str) -> Snapshot:
    try:
        return READERS[format](Location.of(uri))
    except (ClickrankError, OSError):
        return Snapshot(format, uri, None, needs_spark="pyarrow cannot reach it")


def _pinned_at(snapshot: Snapshot, by_time_travel: bool) -> Pinned:
    return Pinned(
        Listing(snapshot.files, [snapshot]), bool(snapshot.files) and not snapshot.needs_spark, by_time_travel
    )


def _pin_files(runtime: Runtime, table: TableName, description: Description, frame: DataFrame) -> Pinned:
    shown = runtime.spark.sql(f"SHOW PARTITIONS {table.sql}").collect() if description.partition_columns else []
    partitions, uris = [folder_values(f"{row[0]}/") for row in shown], sorted(frame.inputFiles())
    files, is_named = runtime.on_server(_files, str(description.location), uris, bool(description.partition_columns))
    if not files:
        return Pinned(partitions=partitions)
    # A catalog can put a partition in any folder. Only if each has its own do the folders' names give the values.
    keys = [tuple((name, value.as_py()) for name, value in file.partition.items()) for file in files]
    if set(keys) != {tuple(one.items()) for one in partitions or [{}]}:
        return Pinned(Listing([replace(file, partition={}) for file in files]), partitions=partitions)
    if description.is_parquet and is_named and not _READ_OTHERWISE.search(f"{description.rows}{frame.schema.json()}"):
        with suppress(PySparkTypeError, pa.ArrowException):
            schema = arrow_schema(frame)
            typed = {key: _typed(dict(key), schema) for key in set(keys)}
            files = [replace(file, partition=typed[key], schema=schema) for file, key in zip(files, keys, strict=True)]
            return Pinned(Listing(files), is_plain=True, partitions=partitions)
    return Pinned(Listing(files), partitions=partitions)


def _files(location: str, uris: list[str], is_partitioned: bool) -> tuple[list[LogFile], bool]:
    """The files that Spark reads, if all lie in the table's folder, and whether Spark named them one by one."""
    try:
        folder = Location.of(location)
        listed, read = dict(folder.files()), [recorded_location(folder, unquote(uri), location) for uri in uris]
    except (ClickrankError, OSError):
        return [], False
    is_named = read != [folder]  # For a table that Hive's own code reads, Spark names only the folder.
    if not is_named and not is_partitioned:
        read = [file for file in listed if not is_hidden(file.path.removeprefix(folder.path))]
    files = []
    for file in read if all(file in listed for file in read) else []:
        texts = folder_values(file.path.removeprefix(folder.path))
        partition = {name: pa.scalar(text, pa.string()) for name, text in texts.items()}
        files.append(LogFile(file, "parquet", listed[file].size, listed[file].mtime_ns or 0, partition))
    return [file for file in files if file.size], is_named


def _typed(texts: dict[str, str | None], schema: pa.Schema) -> dict[str, pa.Scalar]:
    """It fails for an instant, which Spark reads in the session's time zone."""
    fields = ByName((one.name, one) for one in schema)
    return {fields[name].name: pa.scalar(text, pa.string()).cast(fields[name].type) for name, text in texts.items()}
