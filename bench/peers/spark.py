"""Spark for the peers: a session, and a task's log as a DataFrame."""

import os
import time
from pathlib import Path

import psutil
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from bench.peers import Report
from bench.task import Task

HEAP_SHARE = 0.7


def session_settings() -> dict[str, object]:
    """Most of the free memory is heap, so that cached rows stay in it.

    The throughput collector suits a batch job, and one shuffle partition a core spares it 200 tiny tasks.
    """
    return {
        "spark.master": "local[*]",
        "spark.driver.memory": f"{int(HEAP_SHARE * psutil.virtual_memory().available) >> 20}m",
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
        "spark.driver.maxResultSize": "0",
        "spark.sql.shuffle.partitions": os.cpu_count(),
        "spark.sql.session.timeZone": "UTC",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }


def start_session() -> tuple[SparkSession, float]:
    """The session, and when it was ready. With SPARK_REMOTE, it is on a server that has the settings already."""
    if "SPARK_REMOTE" in os.environ:
        spark = SparkSession.builder.getOrCreate()
        spark.catalog.clearCache()  # The server would still hold the rows of an earlier run.
    else:
        spark = SparkSession.builder.config(map=session_settings()).getOrCreate()
    return spark, time.time()


def count_rows(scratch: Path, task: Task) -> Report:
    """The least that any Spark job on this log could do."""
    spark, ready_at = start_session()
    spark.read.parquet(str(task.path)).count()
    return Report(spark_ready_at=ready_at)


def read_log(spark: SparkSession, task: Task) -> DataFrame:
    """The log, its side table broadcast and joined, with its derived columns, a `label` of doubles and a `time`."""
    log = _read(spark, task.path, task)
    if task.join:
        log = log.join(F.broadcast(_read(spark, task.join.path, task)), task.join.on, "left")
    derived = {name: F.expr(expression) for name, expression in task.derive.items()}
    return log.withColumns({**derived, "label": F.expr(task.label).cast("double"), "time": F.col(task.time)})


def _read(spark: SparkSession, path: Path, task: Task) -> DataFrame:
    if task.format == "table":
        return spark.table(path.name)
    if task.format == "parquet":
        return spark.read.parquet(str(path))
    # Inferring the types would cost a scan of its own.
    types = {task.time: "timestamp", task.label: "double", **dict.fromkeys(task.counts, "long")}
    reader = spark.read.options(header=True, escape='"')
    schema = ", ".join(f"`{name}` {types.get(name, 'string')}" for name in reader.csv(str(path)).columns)
    return reader.schema(schema).csv(str(path))
