"""Spark MLlib, from a log to a saved model, and from that to scores."""

import os
from pathlib import Path

from pyspark.ml import PipelineModel
from pyspark.ml.classification import LogisticRegression, LogisticRegressionModel
from pyspark.ml.feature import CountVectorizer, FeatureHasher
from pyspark.ml.functions import vector_to_array
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from bench.peers import Report
from bench.peers.spark import read_log, start_session
from bench.task import BUCKETS_PER_LOG, Task

HASHED_FEATURES = 2**18
VOCABULARY_SIZE = 1_000_000  # as many as clickrank keeps by default
ITERATIONS = 30  # the test loss is still falling fast at 20


def train(scratch: Path, task: Task, hashed: bool, model: Path | None = None) -> Report:
    """Encode, fit, save, and evaluate on the test day. The fit reads its rows twice, so they are cached.

    FeatureHasher is MLlib's quickest encoder: HashingTF takes twice as long.
    """
    spark, ready_at = start_session()
    log, columns = _with_buckets(read_log(spark, task), task)
    if not hashed:
        log = log.withColumn("tokens", F.array(*(F.concat_ws("=", F.lit(name), name) for name in columns)))
    training = log.where(F.col("time") < task.validation_start)
    if hashed:
        encoder = FeatureHasher(
            numFeatures=HASHED_FEATURES, inputCols=columns, categoricalCols=columns, outputCol="features"
        )
    else:
        encoder = CountVectorizer(vocabSize=VOCABULARY_SIZE, inputCol="tokens", outputCol="features").fit(training)
    fitted = estimator(task.l2, ITERATIONS).fit(encoder.transform(training).select("label", "features").cache())
    pipeline = PipelineModel([encoder, with_dense_weights(fitted)])
    pipeline.write().overwrite().save(str(model or scratch / "model"))
    loss = log_loss(pipeline.transform(log.where(F.col("time") >= task.test_start)))
    figures = {
        "test log loss": loss,
        "passes": fitted.summary.totalIterations,
        "features": fitted.numFeatures,
    }
    return Report(figures, ready_at)


def score(scratch: Path, task: Task, model: Path, keep: list[str]) -> Report:
    """Write the columns that clickrank writes, with a hashed model.

    Only the raw prediction is taken from the model: the other two follow from it more cheaply in SQL.
    """
    spark, ready_at = start_session()
    log = spark.read.parquet(str(task.path))
    scored = PipelineModel.load(str(model)).transform(_with_buckets(log, task)[0])
    (
        scored.select(*(keep or log.columns), _logit().alias("logit"))
        .withColumn("probability", 1 / (1 + F.exp(-F.col("logit"))))
        .withColumn("prediction", (F.col("probability") >= 0.5).cast("int"))
        .write.parquet(str(scratch / "result"))
    )
    return Report(spark_ready_at=ready_at)


def estimator(l2: float, iterations: int) -> LogisticRegression:
    """Without standardization the penalty is on the plain weights, as it is for everybody else."""
    return LogisticRegression(regParam=l2, standardization=False, maxIter=iterations, tol=0.0)


def with_dense_weights(model: LogisticRegressionModel) -> LogisticRegressionModel:
    """MLlib keeps weights sparse if a third are zero, and then walks through them all for each row that it scores."""
    if "SPARK_REMOTE" in os.environ:  # A client of Spark Connect cannot build a model.
        return model
    own, jvm = model._java_obj, SparkSession.active()._jvm
    java_class = jvm.org.apache.spark.ml.classification.LogisticRegressionModel
    return LogisticRegressionModel(java_class(own.uid(), own.coefficients().toDense(), own.intercept()))


def _with_buckets(log: DataFrame, task: Task) -> tuple[DataFrame, list[str]]:
    """The log with a bucket beside each count, and the names of the columns to encode."""
    buckets = {f"{name}_bucket": F.floor(BUCKETS_PER_LOG * F.log1p(name)) for name in task.counts}
    return log.withColumns(buckets), [*buckets, *task.categorical]


def _logit() -> Column:
    return vector_to_array("rawPrediction")[1]


def log_loss(scored: DataFrame) -> float:
    margin = (2 * F.col("label") - 1) * _logit()
    return scored.select(F.mean(F.log1p(F.exp(-margin)))).first()[0]
