"""An expression means what it means to Spark, in the caller's session."""

import numpy as np
import pytest
from pyspark.sql import functions as F

from clickrank.engines.spark.query_settings import sql_settings
from clickrank.transforms.plan.expressions import names_in
from tests.support import click_log

LOG = click_log(rows=600).astype({"time": "datetime64[us, UTC]"})


@pytest.mark.parametrize(
    ("expression", "names"),
    [
        ("cast(time - interval 1 day as date)", ["time"]),
        ("timestampdiff(hour, start, end)", ["start", "end"]),
        ("filter(prices, day -> day > floor) -- date", ["prices", "floor"]),
        ("trunc(date, unit)", ["date", "unit"]),
        ("show > interval", ["show", "interval"]),
        ("order + 1", ["order"]),
        ("values[0] + list[0]", ["values", "list"]),
        ("`a b`.c + items[0].price", ["a b.c", "a b", "items"]),
    ],
)
def test_only_columns_are_named(expression, names):
    assert names_in(expression) == names


def test_expressions_give_what_spark_gives(project, read, spark):
    row = np.arange(len(LOG))
    log = LOG.assign(row=row, date="x", day=row % 3, end=row % 4, hour=row % 5, order=row % 6, interval=row % 7)
    log["geo"] = [{"city": number % 9, "day": 1} for number in row]
    log["offers"] = [[{"cost": number}, {"cost": 2}] for number in row]
    expressions = [
        "day(cast(time - interval 1 day as date)) + day",
        "case when end > 1 then end else DAY end",
        "extract(hour from time) + hour + timestampdiff(hour, time, timestamp '2026-04-01')",
        "order + 1 + hour(cast(time as date))",
        "interval * 2",
        "aggregate(transform(offers, day -> day.cost + end), 0L, (hour, x) -> hour + x)",
        "geo.city + `geo`.`day` + offers.cost[0] + offers[1].cost",
        r"length(r'day\' || date || 'it\'s end') /* day's */ + day -- the end's",
        "sum(row) OVER /* all */ (partition by day order by price, row rows between 1 preceding and current row)",
    ]
    derive = {f"new{number}": sql for number, sql in enumerate(expressions)}
    for part in range(2):
        project.write(f"log/{part}.parquet", log[300 * part : 300 * part + 300])
    found = read(log={"path": "log", "derive": derive}, features={"numeric": list(derive)})
    with sql_settings(spark, "UTC"):
        frame = spark.read.parquet(str(project.folder / "log"))
        wanted = frame.select("row", *map(F.expr, expressions)).orderBy("row").collect()
    np.testing.assert_array_equal(found[list(derive)], np.array(wanted)[:, 1:])


def test_the_callers_functions_and_views_are_used_and_its_settings_kept(project, read, spark):
    spark.udf.register("thrice", lambda number: 3 * number, "long")
    spark.range(5).selectExpr("id as item", "id * 10 as price").createOrReplaceTempView("offered")
    derive = {
        "price": "round(price)",
        "tripled": "thrice(item)",
        "listed": "item in (select item from offered where price > 10)",
        "hour": "hour(time)",
    }
    project.write("log.parquet", LOG)
    with sql_settings(spark, "America/Lima"):
        spark.conf.set("spark.sql.ansi.enabled", "true")
        spark.conf.unset("spark.sql.caseSensitive")
        before = sorted(spark.sql("set").collect())
        found = read(log={"derive": derive}, features={"numeric": list(derive)})
        project.train(log={"derive": {"new": "nothing(item)"}}, features={"numeric": ["new"]}, expect=2)
        assert sorted(spark.sql("set").collect()) == before
    assert list(found["tripled"]) == list(3 * LOG["item"])
    assert list(found["listed"]) == list(LOG["item"].isin([2, 3, 4]))
    assert list(found["hour"]) == list(LOG["time"].dt.hour)


def test_text_that_looks_the_same_is_equal_in_an_expression(project, read):
    project.write("log.csv", LOG.assign(city=np.where(LOG["click"], " Zu\u0308rich ", "Bern")))
    assert list(read(log={"path": "log.csv", "label": "city = 'Z\u00fcrich'"})["label"]) == list(LOG["click"])


def test_a_temporary_sql_function_may_hold_a_subquery(project, read, spark):
    if spark.version < "4":
        pytest.skip("SQL functions came with Spark 4")
    spark.range(20).selectExpr("id", "id * 10 as cost").createOrReplaceTempView("costs")
    spark.sql("create temporary function cost_of(n long) return (select max(cost) from costs where id = n)")
    project.write("log.parquet", LOG)
    found = read(log={"derive": {"cost": "cost_of(item)"}}, features={"numeric": ["cost"]})
    np.testing.assert_array_equal(found["cost"], 10 * LOG["item"].where(LOG["item"] < 20))
