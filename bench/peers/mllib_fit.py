"""MLlib's fit alone."""

import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml.linalg import VectorUDT
from pyspark.sql.types import DoubleType, StructType

from bench.fit.optimum import Optimum
from bench.fit.problem import TARGET_GAP, Problem
from bench.fit.search import Attempt, remembered
from bench.logs.cache import cached
from bench.peers import Report
from bench.peers.mllib import estimator
from bench.peers.spark import start_session

ROWS_PER_FILE = 200_000
ITERATION_LIMITS = (60, 300)


def fit(scratch: Path, folder: Path) -> Report:
    """The vectors are encoded and cached before the clock starts. Its passes are L-BFGS iterations."""
    spark, ready_at = start_session()
    problem, optimum = Problem.load(folder), Optimum.load(folder).free_bias
    vectors = cached(folder / "vectors", lambda out: _write_vectors(problem, out))
    schema = StructType().add("label", DoubleType()).add("features", VectorUDT())
    rows = spark.read.schema(schema).parquet(str(vectors)).cache()
    rows.count()

    def attempt(iterations: int) -> tuple[float, list[float]]:
        """The seconds taken, and the gap at the start and after each iteration."""
        started = time.perf_counter()
        model = estimator(problem.l2, iterations).fit(rows)
        seconds = time.perf_counter() - started
        return seconds, [value / optimum - 1 for value in model.summary.objectiveHistory]

    def first_to_reach_gap() -> int:
        for limit in ITERATION_LIMITS:
            for iteration, gap in enumerate(attempt(limit)[1]):
                if gap <= TARGET_GAP:
                    return iteration
        return limit

    iterations = remembered(folder / "mllib.json", first_to_reach_gap)
    seconds, gaps = attempt(iterations)
    return Attempt(seconds, gaps[-1], len(gaps) - 1).report(problem, f"maxIter={iterations}", ready_at)


def _write_vectors(problem: Problem, out: Path) -> None:
    """In the layout of MLlib's vector type, so that Spark reads them with no Python in the way."""
    for start in range(0, problem.rows, ROWS_PER_FILE):
        stop = start + ROWS_PER_FILE
        matrix = problem.matrix(np.float64, start, stop)
        rows = matrix.shape[0]
        vectors = {
            "type": np.zeros(rows, np.int8),  # sparse
            "size": np.full(rows, problem.features, np.int32),
            "indices": pa.ListArray.from_arrays(matrix.indptr, matrix.indices),
            "values": pa.ListArray.from_arrays(matrix.indptr, matrix.data),
        }
        features = pa.StructArray.from_arrays(list(vectors.values()), list(vectors))
        table = pa.table({"label": problem.labels[start:stop].astype(np.float64), "features": features})
        pq.write_table(table, out / f"{start}.parquet")
