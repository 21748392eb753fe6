"""Runs a query on a draft's tables, in a time zone that no log is likely to have, which shows if it depends on one."""

import uuid
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

import duckdb
import numpy as np
from pyspark.errors import PySparkException

from clickrank.engines.runtime import Runtime
from clickrank.engines.spark.query_settings import sql_settings
from clickrank.export.inputs import stored_dataset
from clickrank.io.dataframes import frame_of
from clickrank.numerics.arrays import Array
from clickrank.storage.location import Location
from clickrank.transforms.sql.steps import column
from clickrank.transforms.sql.view import View, carried_name

QUERY_ERRORS = (duckdb.Error, PySparkException)
NUMBER = "clickrank_sample_row"
"""The column that numbers the candidates."""
_ZONE = "Pacific/Chatham"


def run_in_duckdb(query: str, tables: Mapping[str, Path], scratch: Path) -> Array:
    """Returns each row's number, logit and probability. Candidates may have those names too, so they go by place."""
    with duckdb.connect(config={"temp_directory": str(scratch / "spilled")}) as database:
        database.execute(f"SET TimeZone = '{_ZONE}'")
        for name, file in tables.items():
            database.read_parquet(str(file), hive_partitioning=False).create_view(name)
        columns = database.sql(query).to_arrow_table().columns
    return np.array([column.to_numpy() for column in columns[-3:]], float)


def run_in_spark(query: str, tables: Mapping[str, Path], timezone: str, runtime: Runtime) -> Array:
    """The tables become temporary views with names of their own, so that they hide none of the session's."""
    spark, views = runtime.spark, {name: f"clickrank_{uuid.uuid4().hex}" for name in tables}
    with sql_settings(spark, _ZONE), ExitStack() as cleanup:
        for name, file in tables.items():
            data = stored_dataset(runtime.upload(Location.of(file)))
            view = View(data.columns, timezone, carried=tuple(data.columns))
            frame = frame_of(runtime, data.fragments, view.schema, view.read)
            frame.select(*(column(carried_name(own)).alias(own) for own in data.columns)).createTempView(views[name])
            cleanup.callback(spark.catalog.dropTempView, views[name])
        named = ", ".join(f"{name} AS (SELECT * FROM {view})" for name, view in views.items())
        rows = spark.sql(f"WITH {named} SELECT * FROM (\n{query}\n)").collect()
    return np.array([row[-3:] for row in rows], float).reshape(-1, 3).T
