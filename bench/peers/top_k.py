"""The best items for each user from clickrank's stored weights, the ways that people write it today."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from threadpoolctl import threadpool_limits

from bench.logs.catalogue import GENRES, SIZE, Catalogue
from bench.peers import Report

USERS_PER_PRODUCT = 32
SQL_USERS = 1000
"""The cross join's time is in proportion to its users, and all of them would take it over an hour."""


def numpy_top(scratch: Path, catalogue: Catalogue, top: int) -> Report:
    """Float32, a thread for each core, and products small enough to stay in the cache."""
    users, items = (factors.astype(np.float32) for factors in _factors(catalogue))
    items = np.ascontiguousarray(items.T)

    def rank(part: np.ndarray) -> None:
        chosen, logits = [], []
        for some in np.array_split(part, len(part) // USERS_PER_PRODUCT):
            scores = users[some] @ items
            best = np.argpartition(scores, -top, axis=1)[:, -top:]
            best = np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, axis=1), axis=1), axis=1)
            chosen.append(best.ravel())
            logits.append(np.take_along_axis(scores, best, axis=1).ravel())
        logit = np.concatenate(logits).astype(float)
        columns = {
            "user": np.repeat(part, top),
            "item": np.concatenate(chosen),
            "rank": np.tile(np.arange(top) + 1, len(part)),
        }
        columns |= {"score": logit, "logit": logit, "probability": 1 / (1 + np.exp(-logit))}
        pq.write_table(pa.table(columns), scratch / f"{part[0]}.parquet", use_dictionary=["user", "item", "rank"])

    with threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as threads:
        list(threads.map(rank, np.array_split(np.arange(SIZE), 50)))
    return Report({"pairs": SIZE**2})


def sql_top(scratch: Path, catalogue: Catalogue, top: int) -> Report:
    """A broadcast cross join, a dot product in generated code, and a window that Spark limits before its shuffle."""
    from pyspark.sql import Window
    from pyspark.sql import functions as F

    from bench.peers.spark import start_session

    spark, ready_at = start_session()
    frames = {}
    for side, factors in zip(("user", "item"), _factors(catalogue), strict=True):
        factors = factors[:SQL_USERS] if side == "user" else factors
        columns = {side: np.arange(len(factors))} | {f"{side}{j}": own for j, own in enumerate(factors.T)}
        pq.write_table(pa.table(columns), scratch / f"{side}.parquet")
        frames[side] = spark.read.parquet(str(scratch / f"{side}.parquet"))
    logit = sum(F.col(f"user{j}") * F.col(f"item{j}") for j in range(factors.shape[1]))
    pairs = frames["user"].repartition(os.cpu_count(), "user").crossJoin(F.broadcast(frames["item"]))
    rank = F.row_number().over(Window.partitionBy("user").orderBy(F.desc("logit"), "item"))
    ranked = pairs.select("user", "item", logit.alias("logit")).withColumn("rank", rank).where(F.col("rank") <= top)
    ranked.write.parquet(str(scratch / "result"))
    return Report({"pairs": SQL_USERS * SIZE}, ready_at)


def _factors(catalogue: Catalogue) -> tuple[np.ndarray, np.ndarray]:
    """Users × items.T is the logit, less the bias: tastes for genres, for price, then the two sides' own parts."""
    (file,) = sorted(catalogue.models.glob("runs/*/model/weights.parquet"))[-1:]
    weights = dict(
        list(pd.read_parquet(file, columns=["feature", "value", "weight"], dtype_backend="pyarrow").groupby("feature"))
    )
    described = pd.read_parquet(catalogue.file("items"))
    users, items = np.zeros((SIZE, GENRES + 3)), np.zeros((SIZE, GENRES + 3))
    genres = described.genres.str.split("|").explode().str[1:].astype(int)
    items[genres.index, genres], items[:, -3], items[:, -2], users[:, -1] = 1, described.price, 1, 1
    pairs = weights["user × genres"].value.str.split(" × g", expand=True).astype(int)
    users[pairs[0], pairs[1]] = weights["user × genres"].weight
    for name, factors, column in (("user × price", users, -3), ("user", users, -2), ("item", items, -1)):
        if name in weights:
            factors[weights[name].value.astype(int), column] = weights[name].weight
    return users, items
