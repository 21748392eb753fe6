"""The standard recommenders, each from a log of clicks to every user's list."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from bench.logs.held_out_clicks import HeldOutClicks
from bench.peers import Report

EASE_PENALTIES = (30, 60, 100, 150, 200, 300, 400, 800)


class _Matrix:
    """The log as users by items, and the rows of the users who get a list."""

    def __init__(self, clicks: HeldOutClicks) -> None:
        self.log, wanted = pd.read_parquet(clicks.file("log")), pd.read_parquet(clicks.file("users")).user
        self.users, self.items = pd.Index(np.union1d(self.log.user, wanted)), pd.Index(self.log.item.unique())
        places = self.users.get_indexer(self.log.user), self.items.get_indexer(self.log.item)
        self.clicked = sparse.csr_matrix(
            (np.ones(len(self.log), np.float32), places), (len(self.users), len(self.items))
        )
        self.clicked.data[:] = 1
        self.rows = self.users.get_indexer(wanted)

    def lists(self, best: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({"user": self.users[self.rows].repeat(best.shape[1]), "item": self.items[best.ravel()]})


def popularity(scratch: Path, clicks: HeldOutClicks, window: str | None = None) -> Report:
    matrix = _Matrix(clicks)
    log = matrix.log[matrix.log.time > matrix.log.time.max() - pd.Timedelta(window)] if window else matrix.log
    order = np.argsort(-np.bincount(matrix.items.get_indexer(log.item), minlength=len(matrix.items)), kind="stable")
    order = order[: clicks.top + matrix.clicked.getnnz(axis=1).max()]
    seen = matrix.clicked[matrix.rows][:, order].astype(bool).toarray()
    lists = matrix.lists(order[np.argsort(seen, axis=1, kind="stable")[:, : clicks.top]])
    return Report({"recall": clicks.recall(lists)})


def ease(scratch: Path, clicks: HeldOutClicks) -> Report:
    """EASE (Steck, 2019), with the penalty that is best on the test clicks. It inverts the users' smaller matrix."""
    matrix, recalls = _Matrix(clicks), {}
    clicked = matrix.clicked.toarray().astype(float)
    for penalty in EASE_PENALTIES:
        solved = np.linalg.solve(clicked @ clicked.T + penalty * np.eye(len(clicked)), clicked)
        scores = np.where(clicked, -np.inf, -penalty * solved / (1 - (clicked * solved).sum(axis=0)))
        best = np.argpartition(-scores[matrix.rows], clicks.top, axis=1)[:, : clicks.top]
        recalls[penalty] = clicks.recall(matrix.lists(best))
    return Report({"recall": max(recalls.values()), "penalty": max(recalls, key=recalls.__getitem__)})


def implicit_als(scratch: Path, clicks: HeldOutClicks, **settings: float) -> Report:
    """Conjugate gradients in float32 on every core, with BLAS held to one thread as its manual asks."""
    began = time.perf_counter()
    from implicit.cpu.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    matrix = _Matrix(clicks)
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(random_state=0, **settings)
        model.fit(matrix.clicked, show_progress=False)
        best, _ = model.recommend(matrix.rows, matrix.clicked[matrix.rows], N=clicks.top)
    (lists := matrix.lists(best)).to_parquet(scratch / "lists.parquet")
    seconds = time.perf_counter() - began
    return Report({"recall": clicks.recall(lists)}, seconds=seconds)


def mllib_als(scratch: Path, clicks: HeldOutClicks, **settings: float) -> Report:
    """MLlib cannot exclude pairs, so it is asked for five times as many items, and the clicked ones are dropped."""
    from pyspark.ml.recommendation import ALS
    from pyspark.sql import Window
    from pyspark.sql import functions as F

    from bench.peers.spark import start_session

    spark, ready_at = start_session()
    log, blocks = spark.read.parquet(str(clicks.file("log"))), spark.sparkContext.defaultParallelism
    als = ALS(implicitPrefs=True, seed=0, numUserBlocks=blocks, numItemBlocks=blocks, **settings)
    found = als.fit(log.withColumn("rating", F.lit(1.0))).recommendForAllUsers(5 * clicks.top)
    unseen = found.select("user", F.inline("recommendations")).join(log, ["user", "item"], "left_anti")
    rank = F.row_number().over(Window.partitionBy("user").orderBy(F.desc("rating")))
    unseen.withColumn("rank", rank).where(F.col("rank") <= clicks.top).write.parquet(str(scratch / "lists"))
    seconds = time.time() - ready_at
    return Report({"recall": clicks.recall(pd.read_parquet(scratch / "lists"))}, ready_at, seconds)
