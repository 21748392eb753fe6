"""A generated log in other forms."""

import gzip
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from bench.click_log import ROW_GROUP_ROWS
from bench.logs.cache import cached
from bench.logs.generated import GeneratedLog
from bench.task import Join, Task, log_bucket


def gzipped_csv(log: GeneratedLog) -> Task:
    """A file a day, with a header and ISO 8601 times."""

    def build(out: Path) -> None:
        for source in log.task.path.iterdir():
            table = pq.read_table(source)
            times = pc.strftime(table[log.task.time].cast(pa.timestamp("s")), "%Y-%m-%dT%H:%M:%SZ")
            with gzip.open(out / f"{source.stem}.csv.gz", "wb", compresslevel=1) as file:
                unquoted = pyarrow.csv.WriteOptions(quoting_style="none")
                pyarrow.csv.write_csv(_with_column(table, log.task.time, times), file, unquoted)

    return replace(log.task, path=cached(log.folder / "csv", build), format="csv")


def with_side_table(log: GeneratedLog) -> Task:
    """Two more features, from a table with a row for each value of the last column."""
    key = log.task.categorical[-1]
    digits = {"brand": 3, "category": 1}

    def build(out: Path) -> None:
        keys = pc.unique(pq.read_table(log.task.path, columns=[key])[key]).drop_null()
        features = {name: pc.utf8_slice_codeunits(keys, 0, length) for name, length in digits.items()}
        pq.write_table(pa.table({key: keys, **features}), out / "items.parquet")

    join = Join(cached(log.folder / "side", build) / "items.parquet", on=key)
    return replace(log.task, join=join, categorical=[*log.task.categorical, *digits])


def all_categorical(log: GeneratedLog) -> Task:
    """The counts already in buckets, which leaves no contender a choice of features."""

    def build(out: Path) -> None:
        for source in log.task.path.iterdir():
            table = pq.read_table(source)
            for name in log.task.counts:
                buckets = pa.array(log_bucket(table[name].to_numpy()), from_pandas=True)
                table = _with_column(table, name, buckets.cast(pa.int32()))
            pq.write_table(table, out / source.name, row_group_size=ROW_GROUP_ROWS)

    path = cached(log.folder / "bucketed", build)
    return replace(log.task, path=path, counts=[], categorical=[*log.task.counts, *log.task.categorical])


def _with_column(table: pa.Table, name: str, values: pa.Array) -> pa.Table:
    return table.set_column(table.column_names.index(name), name, values)
