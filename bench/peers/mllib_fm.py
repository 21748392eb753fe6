"""MLlib's factorization machine."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from pyspark.ml.classification import FMClassifier
from pyspark.ml.feature import CountVectorizer
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from bench.peers import Report
from bench.peers.mllib import log_loss, with_buckets
from bench.peers.spark import read_log, start_session
from bench.task import Task


def train(scratch: Path, task: Task, candidates: Sequence[Mapping[str, float]]) -> Report:
    """Chooses among settings on validation. The time is that of the chosen fit alone, on cached vectors.

    As for clickrank, a task without an `l2` is fitted again with the validation rows before the test.
    """
    spark, ready_at = start_session()
    log, columns = with_buckets(read_log(spark, task), task)
    tokens = [F.array(*(F.concat_ws("=", F.lit(name), name) for name in columns))]
    for name, separator in task.multi.items():
        tokens.append(F.split(F.coalesce(name, F.lit("")), F.lit(rf"\Q{separator}\E")))
    log, is_before = log.withColumn("tokens", F.concat(*tokens)), _boundaries(task)

    def encoded(is_fitted: Column, is_scored: Column) -> list[DataFrame]:
        encoder = CountVectorizer(inputCol="tokens", outputCol="features", binary=True).fit(log.where(is_fitted))
        parts = [encoder.transform(log.where(rows)).select("label", "features") for rows in (is_fitted, is_scored)]
        parts[0] = parts[0].repartition(spark.sparkContext.defaultParallelism).cache()
        parts[0].count()
        return parts

    training, validation = encoded(is_before["validation"], ~is_before["validation"] & is_before["test"])
    tried = []
    for settings in candidates:
        started = time.perf_counter()
        model = FMClassifier(seed=0, tol=0.0, **settings).fit(training)
        seconds = time.perf_counter() - started
        tried.append((log_loss(model.transform(validation)), seconds, settings, model))
    _, seconds, settings, model = min(tried, key=lambda one: one[0])
    training, test = encoded(is_before["validation" if task.l2 else "test"], ~is_before["test"])
    if not task.l2:
        model = FMClassifier(seed=0, tol=0.0, **settings).fit(training)
    chosen = ", ".join(f"{name}={value}" for name, value in settings.items())
    return Report({"test log loss": log_loss(model.transform(test)), "settings": chosen}, ready_at, seconds)


def _boundaries(task: Task) -> dict[str, Column]:
    moment = F.timestamp_seconds(F.col("time").cast("long")) if task.time_is_epoch else F.col("time")
    return {"validation": moment < task.validation_start, "test": moment < task.test_start}
