"""The size of the batches that Spark sends to our tasks."""

import pytest

from clickrank.io.dataframes import in_each_partition

ROWS, BYTES = (f"spark.sql.execution.arrow.max{unit}PerBatch" for unit in ("Records", "Bytes"))


def batch_sizes(frame):
    return in_each_partition(frame, lambda batches: [len(batch) for batch in batches])[0]


@pytest.fixture
def conf(spark):
    rows = spark.conf.get(ROWS)
    yield spark.conf
    spark.conf.set(ROWS, rows)
    spark.conf.unset(BYTES)


@pytest.mark.parametrize(("given", "largest"), [("65536", 10_000), ("0", 10_000), ("3000", 3000)])
def test_flat_rows_are_limited_by_their_number_and_the_settings_are_restored(spark, conf, given, largest):
    conf.set(ROWS, given)
    assert max(batch_sizes(spark.range(25_000, numPartitions=1))) == largest
    assert (conf.get(ROWS), conf.get(BYTES, None)) == (given, None)


def test_arrays_and_a_limit_of_the_users_keep_sparks_own_batches(spark, conf):
    rows = spark.range(25_000, numPartitions=1)
    assert batch_sizes(rows.selectExpr("array(id)")) == [25_000]
    conf.set(BYTES, "10000000")
    assert batch_sizes(rows) == [25_000]
