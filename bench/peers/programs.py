"""clickrank in a Python program that has started Spark itself."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from pyspark.sql import functions as F

import clickrank
from bench.ours import config_of
from bench.peers import Report
from bench.peers.mllib import log_loss
from bench.peers.spark import read_log, start_session
from bench.task import Task
from clickrank.ml import ClickClassifier


def on_path(scratch: Path, task: Task) -> Report:
    spark, ready_at = start_session()
    outcome = clickrank.train(_config(scratch, task), spark)
    return Report({"test log loss": outcome.metrics["test"]["log_loss"]}, ready_at)


def on_frame(scratch: Path, task: Task) -> Report:
    spark, ready_at = start_session()
    outcome = clickrank.train(_config(scratch, task), log=spark.read.parquet(str(task.path)))
    return Report({"test log loss": outcome.metrics["test"]["log_loss"]}, ready_at)


def estimator(scratch: Path, task: Task) -> Report:
    """It takes the place of MLlib's encoder and estimator in that peer's job."""
    spark, ready_at = start_session()
    log = read_log(spark, task)
    classifier = ClickClassifier(categoricalCols=task.categorical, binnedCols=task.counts, l2=task.l2)
    model = classifier.fit(log.where(F.col("time") < task.validation_start))
    model.write().save(str(scratch / "model"))
    return Report({"test log loss": log_loss(model.transform(log.where(F.col("time") >= task.test_start)))}, ready_at)


def _config(scratch: Path, task: Task) -> dict[str, Any]:
    tables: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, value in config_of(task).items():
        if value is not None:
            table, name = key.split(".")
            tables[table][name] = str(value) if isinstance(value, Path) else value
    return {"output": str(scratch / "output"), **tables}
