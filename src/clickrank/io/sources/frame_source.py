"""Rows that a Python program gives as a Spark DataFrame or an Arrow table. They are copied to the work folder."""

from dataclasses import dataclass, field

import pyarrow as pa
from pyspark.sql import DataFrame

from clickrank.config.schema import Files
from clickrank.engines.runtime import Runtime
from clickrank.io.dataframes import arrow_schema
from clickrank.io.dataset import Dataset, Origin
from clickrank.io.formats.text_options import TextOptions
from clickrank.io.fragments import read_footer
from clickrank.io.sources.listing import Identity
from clickrank.io.sources.source import Source
from clickrank.io.sources.spark_source import SparkSource
from clickrank.io.staging import BATCH_ROWS, write_fragments


@dataclass(frozen=True)
class Frame:
    name: str
    """What messages call it."""
    rows: DataFrame | pa.Table

    def source(self, runtime: Runtime) -> Source:
        settings = Files(table=self.name)
        if isinstance(self.rows, pa.Table):
            return ArrowSource(settings, runtime, self.rows)
        return DataFrameSource(settings, runtime, rows=self.rows)


@dataclass(frozen=True)
class ArrowSource(Source):
    rows: pa.Table

    @property
    def identity(self) -> Identity | None:
        return None

    def _read(self, options: TextOptions, time: str | None) -> Dataset:
        batches = (self.rows[start : start + BATCH_ROWS] for start in range(0, len(self.rows), BATCH_ROWS))
        if footers := write_fragments(batches, self.runtime.folder("copy")):
            return Dataset.of(self.name, [Origin(self.name, footers, {}, False)])
        return _without_rows(self, self.rows.schema)


@dataclass(frozen=True)
class DataFrameSource(SparkSource):
    rows: DataFrame = field(kw_only=True)

    def _load(self) -> DataFrame:
        return self.rows

    def _partition_columns(self, frame: DataFrame) -> list[str]:
        """The query may have changed a column since it was a folder's name, so only the time column filters rows."""
        return []

    def _read(self, options: TextOptions, time: str | None) -> Dataset:
        data = super()._read(options, time)
        return data if data.columns else _without_rows(self, arrow_schema(self.rows))


def _without_rows(source: Source, schema: pa.Schema) -> Dataset:
    file = source.runtime.folder("copy") / "empty.parquet"
    file.write_table(schema.empty_table())
    return Dataset.of(source.name, [Origin(source.name, [read_footer(file)], {}, False)])
