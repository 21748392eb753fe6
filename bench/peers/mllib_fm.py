"""MLlib's factorization machine on a CSV log that fits in memory."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from pyspark.ml.classification import FMClassifier
from pyspark.ml.linalg import SparseVector
from pyspark.sql import DataFrame

from bench.peers import Report
from bench.peers.mllib import log_loss
from bench.peers.scikit_learn import one_hot, read_split
from bench.peers.spark import start_session
from bench.task import Task


def train(scratch: Path, task: Task, candidates: Sequence[Mapping[str, float]]) -> Report:
    """Chooses among settings on validation. The time is that of the chosen fit alone, on cached vectors.

    As for clickrank, a task without an `l2` is fitted again with the validation rows before the test.
    """
    spark, ready_at = start_session()
    log, is_training, is_test = read_split(task)
    matrix, labels = one_hot(log, task).sorted_indices(), log.eval(task.label).to_numpy(float)

    def frame(is_chosen: np.ndarray) -> DataFrame:
        rows = matrix[is_chosen]
        vectors = [
            SparseVector(rows.shape[1], at, np.ones(len(at))) for at in np.split(rows.indices, rows.indptr[1:-1])
        ]
        cached = spark.createDataFrame(zip(vectors, labels[is_chosen].tolist(), strict=True), ["features", "label"])
        cached.cache().count()
        # If a DataFrame is not itself cached, MLlib caches its rows as objects, which are quicker to go through.
        return cached.select("label", "features")

    training, validation, tried = frame(is_training), frame(~is_training & ~is_test), []
    for settings in candidates:
        started = time.perf_counter()
        model = FMClassifier(seed=0, tol=0.0, **settings).fit(training)
        seconds = time.perf_counter() - started
        tried.append((log_loss(model.transform(validation)), seconds, settings, model))
    _, seconds, settings, model = min(tried, key=lambda one: one[0])
    if task.l2 is None:
        model = FMClassifier(seed=0, tol=0.0, **settings).fit(frame(~is_test))
    chosen = ", ".join(f"{name}={value}" for name, value in settings.items())
    return Report({"test log loss": log_loss(model.transform(frame(is_test))), "settings": chosen}, ready_at, seconds)
