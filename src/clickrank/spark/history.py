"""The DataFrame steps of history features."""

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F


def period_sums(rows: DataFrame, key: str) -> DataFrame:
    """Clicks and impressions by key and period."""
    totals = (F.sum(name).alias(name) for name in ("clicks", "impressions"))
    return rows.where("impressions > 0").groupBy(F.col(key).alias("key"), "period").agg(*totals)


def with_history(
    rows: DataFrame, key: str, sums: DataFrame, lag: int, window: int | None, names: tuple[str, str]
) -> DataFrame:
    """Adds, under `names`, the key's sums over the `window` periods that end `lag` before the row's own.

    The window runs over one row for each key and period, so a key that holds half the log is no burden.
    """
    asked = rows.select(F.col(key).alias("key"), "period").distinct().withColumn("asked", F.lit(True))
    first = Window.unboundedPreceding if window is None else -lag - window + 1
    earlier = Window.partitionBy("key").orderBy("period").rangeBetween(first, -lag)
    totals = [
        F.coalesce(F.sum(source).over(earlier), F.lit(0.0)).alias(name)
        for source, name in zip(("clicks", "impressions"), names, strict=True)
    ]
    answers = asked.unionByName(sums, allowMissingColumns=True).select(
        F.col("key").alias(key), "period", "asked", *totals
    )
    return rows.join(answers.where("asked").drop("asked"), [key, "period"], "left")
