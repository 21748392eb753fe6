"""Turns fragments into DataFrames and back. pyarrow reads and writes the files, so Spark needs no storage driver."""

import pickle
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from inspect import signature
from typing import Any

import pyarrow as pa
from pyspark import TaskContext
from pyspark.errors import PythonException
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from clickrank.engines.connect.server import Server
from clickrank.engines.connect.session import is_remote
from clickrank.engines.partitioning import balanced
from clickrank.engines.runtime import Runtime
from clickrank.engines.spark.query_settings import batches_by_rows
from clickrank.errors import DataError
from clickrank.io.fragments import Footer, Fragment
from clickrank.io.staging import write_fragments
from clickrank.storage.location import Location
from clickrank.storage.remote import dumps_on_server


def frame_of(
    runtime: Runtime, fragments: Sequence[Fragment], schema: pa.Schema, view: Callable[[Fragment], pa.Table]
) -> DataFrame:
    partitions = balanced(fragments, [fragment.rows for fragment in fragments], runtime.parallelism)

    def read(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for number in batch["id"].to_pylist():
                for fragment in partitions[number]:
                    yield from view(fragment).combine_chunks().to_batches()

    numbers = runtime.spark.range(len(partitions), numPartitions=len(partitions))
    return numbers.mapInArrow(read, from_arrow_schema(schema))


def arrow_schema(frame: DataFrame) -> pa.Schema:
    """PySpark 4.3 has to be told the zone of instants. 4.1 and 3.5 take UTC."""
    zone: dict[str, Any] = {"timezone": "UTC"} if "timezone" in signature(to_arrow_schema).parameters else {}
    return to_arrow_schema(frame.schema, **zone)


def copy_to_parquet(frame: DataFrame, folder: Location) -> list[Footer]:
    def write(batches: Iterable[pa.RecordBatch]) -> list[Footer]:
        task = TaskContext.get()
        assert task
        # Each attempt has its own folder, because a retry may be given other rows.
        attempt = folder / f"{task.partitionId():05}-{task.taskAttemptId()}"
        return write_fragments((pa.Table.from_batches([batch]) for batch in batches), attempt)

    return [footer for footers in in_each_partition(frame, write) for footer in footers]


def in_each_partition(frame: DataFrame, task: Callable[[Iterable[pa.RecordBatch]], Any]) -> list[Any]:
    dumps: Callable[[Any], bytes] = pickle.dumps
    loads: Callable[[bytes], Any] = pickle.loads
    if is_remote(frame.sparkSession):
        dumps, loads = dumps_on_server, Server.of(frame.sparkSession).loads

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        yield pa.record_batch({"result": [dumps(task(batches))]})

    names = frame.columns
    # `mapInArrow` looks columns up by name, and would take a dot in one for a nested field.
    plain = frame.toDF(*(f"_{place}" for place in range(len(names))))
    results = plain.mapInArrow(lambda batches: run(batch.rename_columns(names) for batch in batches), "result binary")
    with refusals_from_workers(), batches_by_rows(plain):
        return [loads(row.result) for row in results.collect()]


@contextmanager
def refusals_from_workers() -> Iterator[None]:
    try:
        yield
    except PythonException as error:
        if ours := re.search(r"clickrank\.errors\.\w+: (.+)", str(error)):
            raise DataError(ours[1], "prepare") from None
        raise
