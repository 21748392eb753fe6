"""Sets up a session for one of our queries, and then restores its settings."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from clickrank.engines.connect.session import setting

_SQL_SETTINGS = {"spark.sql.ansi.enabled": "false", "spark.sql.legacy.timeParserPolicy": "CORRECTED"}
# Databricks' serverless refuses these, so they are set only in a session that has changed them.
_SQL_DEFAULTS = {
    "spark.sql.caseSensitive": "false",
    "spark.sql.parser.escapedStringLiterals": "false",
    "spark.sql.parser.quotedRegexColumnNames": "false",
    "spark.sql.timestampType": "TIMESTAMP_LTZ",
}
_SQL_SETTINGS_LOCK = threading.RLock()
_BATCH_ROWS, _BATCH_BYTES = (f"spark.sql.execution.arrow.max{unit}PerBatch" for unit in ("Records", "Bytes"))
_MOST_BATCH_ROWS = 10_000
_BULKY_TYPES = ("array", "map", "struct", "binary", "vector", "variant")


@contextmanager
def sql_settings(spark: SparkSession, timezone: str) -> Iterator[None]:
    """Makes queries mean the same on any machine and in any Spark version, and then restores the session's settings.

    A new session would not have the caller's functions and temporary views, and Spark Connect cannot make one.
    """
    wanted = _SQL_SETTINGS | {"spark.sql.session.timeZone": timezone}
    with _SQL_SETTINGS_LOCK, ExitStack() as restore:
        for name, value in (wanted | _SQL_DEFAULTS).items():
            if name not in _SQL_DEFAULTS or setting(spark, name) is not None:
                _change(spark, name, value, restore)
        yield


@contextmanager
def batches_by_rows(frame: DataFrame) -> Iterator[None]:
    """Spark 4 adds up a batch's bytes anew after each row that it sends to Python, which doubles the time.

    A limit on rows is enough where they hold no arrays or blobs, unless the user has set one on bytes.
    """
    spark, is_flat = frame.sparkSession, not any(kind.startswith(_BULKY_TYPES) for _, kind in frame.dtypes)
    with _SQL_SETTINGS_LOCK, ExitStack() as restore:
        if is_flat and setting(spark, _BATCH_BYTES) is None:
            with suppress(PySparkException):  # Databricks' serverless refuses both.
                if not 0 < int(setting(spark, _BATCH_ROWS) or 0) <= _MOST_BATCH_ROWS:
                    _change(spark, _BATCH_ROWS, str(_MOST_BATCH_ROWS), restore)
                _change(spark, _BATCH_BYTES, str(2**31 - 1), restore)
        yield


def _change(spark: SparkSession, name: str, value: str, restore: ExitStack) -> None:
    if (before := setting(spark, name)) != value:
        spark.conf.set(name, value)
        restore.callback(partial(spark.conf.unset, name) if before is None else partial(spark.conf.set, name, before))
