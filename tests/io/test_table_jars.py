"""Delta, Iceberg and Avro as Spark's own libraries write and read them. The tests skip where the jars are absent."""

import json
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack

import pytest
from pyspark.sql import SparkSession

from clickrank.engines.spark.session import open_session
from tests.cluster.connect import connect_server
from tests.io.opening import assert_reads_as_spark, rows_of, source_of
from tests.jars import table_settings
from tests.support import Project, click_log

LOG = click_log(24 * 30, days=30).astype({"time": "datetime64[us, UTC]"})
QUICK = {"model": {"l2": 0.01}, "split": {"train": "3d"}}
_SESSION = ExitStack()


def start_session(settings):
    _SESSION.enter_context(open_session({"spark.master": "local[2]", "spark.sql.shuffle.partitions": 1, **settings}))


def stop_session():
    _SESSION.close()


def in_session(case, folder, *arguments):
    spark, project = SparkSession.active(), Project(folder)
    spark.read.parquet(str(project.write("log.parquet", LOG))).createOrReplaceTempView("logged")
    try:
        case(project, spark, *arguments)
    except Exception as error:  # Py4J's errors cannot be pickled.
        raise AssertionError(str(error)[:3000]) from error


@pytest.fixture(scope="module")
def jvm(tmp_path_factory):
    """A process of its own, since a running JVM cannot be given jars."""
    settings = table_settings(tmp_path_factory.mktemp("warehouse"))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        process.submit(start_session, settings).result()
        yield process
        process.submit(stop_session).result()


def folder_of(spark, table):
    return spark.sql(f"DESCRIBE EXTENDED {table}").where("col_name = 'Location'").first()[1]


def recorded_snapshot(project):
    inputs = json.loads((project.current / "manifest.json").read_text())["inputs"]
    return next(one["snapshot"] for one in inputs if "snapshot" in one)


def deletes_and_renames(project, spark, table, options):
    spark.sql(f"CREATE TABLE {table} {options} AS SELECT * FROM logged")
    changes = {
        "SELECT 1": False,
        f"DELETE FROM {table} WHERE item = 3": True,
        f"ALTER TABLE {table} SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name')": None,
        f"ALTER TABLE {table} RENAME COLUMN tags TO labels": True,
    }
    for statement, copied in changes.items():
        spark.sql(statement)
        if copied is not None:
            assert_reads_as_spark(project, spark.table(table), copied, table=table)
    assert_reads_as_spark(project, spark.table(table), True, path=folder_of(spark, table))

    project.train(None, "--force", log={"path": None, "table": table}, **QUICK)
    rows, snapshot = project.train(None, "--force", "--as-of", "2026-03-21")["rows"], recorded_snapshot(project)
    window = LOG[(LOG.item != 3) & LOG.time.between("2026-03-16", "2026-03-21", "left")]
    assert rows["read"] - rows["outside"] == len(window)
    assert rows["read"] <= 8 * 24
    assert project.train(None, "--as-of", "2026-03-21")["status"] == "unchanged"

    spark.sql(f"DELETE FROM {table} WHERE item = 4")
    count = spark.table(table).count()
    with source_of(project, table=table) as source:
        spark.sql(f"DELETE FROM {table} WHERE item = 5")
        assert len(rows_of(source)[0]) == count
        assert next(one["snapshot"] for one in source.identity if "snapshot" in one) != snapshot


def output_tables(project, spark, table, history):
    project.train(None, "--force", **QUICK)
    for rows, keep in ((LOG, "user"), (LOG[:50], "user"), (LOG[:20], "user,item")):
        project.run("score", "--input", project.write("rows.parquet", rows), "--output-table", table, "--keep", keep)
        assert spark.table(table).count() == len(rows)
    assert spark.table(table).columns[:2] == ["user", "item"]
    assert spark.sql(history.format(table)).count() == 3
    refused = project.run("score", "--input", folder_of(spark, table), "--output-table", table, expect=2)
    assert "would replace" in " ".join(refused.stderr.split())


def avro_files(project, spark):
    spark.sql("SELECT user, price FROM logged").write.format("avro").save(str(project.folder / "a [log]/hh=1"))
    spark.sql("SELECT user, price, tags FROM logged").write.format("avro").save(str(project.folder / "a [log]/hh=2"))
    both = spark.sql(
        "SELECT user, price, 1 AS hh, null AS tags FROM logged UNION ALL SELECT user, price, 2, tags FROM logged"
    )
    assert_reads_as_spark(project, both, True, path="a [log]")
    file = next((project.folder / "a [log]/hh=2").glob("*.avro"))
    file.write_bytes(file.read_bytes()[:-100])
    assert "cut short" in " ".join(project.run("check", expect=3).stderr.split())


def through_connect(url, folder, storage):
    os.environ["SPARK_REMOTE"] = url
    spark, project = SparkSession.builder.getOrCreate(), Project(folder)
    log = Project(storage).write("log.parquet", LOG)
    tables = {
        "plain": "USING parquet PARTITIONED BY (day)",
        "clicks": "USING delta",
        "lake.shop.clicks": "USING iceberg TBLPROPERTIES ('write.delete.mode' = 'merge-on-read')",
    }
    for table, options in tables.items():
        spark.sql(f"CREATE TABLE {table} {options} AS SELECT *, date(time) AS day FROM parquet.`{log}`")
        if "iceberg" in options:
            spark.sql(f"DELETE FROM {table} WHERE item = 3 AND day < '2026-03-10'")
        project.configure(output=storage / "out", log={"path": None, "table": table}, **QUICK)
        assert project.run("check", "--as-of", "2026-03-21")["rows"]["train"] == 3 * 24
    project.train(None, "--force")
    for _ in range(2):
        project.run("score", "--input", log, "--output-table", "lake.shop.scored")
    assert spark.table("lake.shop.scored").count() == len(LOG)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "options"),
    [
        ("clicks", "USING delta TBLPROPERTIES ('delta.enableDeletionVectors' = true)"),
        ("lake.shop.clicks", "USING iceberg TBLPROPERTIES ('write.delete.mode' = 'merge-on-read')"),
    ],
    ids=["delta", "iceberg"],
)
def test_a_table_gives_the_rows_of_spark_at_one_snapshot(jvm, tmp_path, table, options):
    jvm.submit(in_session, deletes_and_renames, tmp_path, table, options).result()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "history"),
    [("scored", "DESCRIBE HISTORY {}"), ("lake.shop.scored", "SELECT * FROM {}.snapshots")],
    ids=["delta", "iceberg"],
)
def test_an_output_table_takes_one_commit_a_run(jvm, tmp_path, table, history):
    jvm.submit(in_session, output_tables, tmp_path, table, history).result()


@pytest.mark.slow
def test_avro_files_keep_the_columns_of_every_schema(jvm, tmp_path):
    jvm.submit(in_session, avro_files, tmp_path).result()


@pytest.mark.slow
def test_tables_are_read_and_written_through_spark_connect(tmp_path):
    with (
        connect_server(tmp_path, table_settings(tmp_path / "storage")) as server,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as client,
    ):
        client.submit(through_connect, server.url, tmp_path / "client", server.storage).result()
