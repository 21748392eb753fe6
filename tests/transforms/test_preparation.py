"""Labels, derived columns and joins, against pandas; and scoring follows what training stored."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from clickrank.transforms.plan import views
from tests.support import click_log

LOG = click_log(rows=1500)
ITEMS = pd.DataFrame({"item": range(1, 24), "colour": (["red", "blue", "07"] * 8)[:23], "cost": np.arange(23) / 4})


@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
def test_labels_derived_columns_and_joins(project, read, name):
    log = LOG.assign(rating=np.where(LOG["click"], 10, 9.5))
    project.write(name, log)
    project.write("items.csv", ITEMS.rename(columns={"item": "ITEM"}))
    project.write("hours.parquet", pd.DataFrame({"hour": np.arange(24.0), "shift": np.arange(24) // 8}))
    derive = {"hour": "hour(time)", "margin": "price - cost", "price": "round(price)", "word": "concat('price ', user)"}
    joins = [{"path": "items.csv", "on": "item"}, {"path": "hours.parquet", "on": "hour"}]
    found = read(
        log={"path": name, "label": "rating > 9.7", "timezone": "Asia/Tokyo", "derive": derive, "join": joins},
        split={"validation": 0.1, "test": 0.1},
        features={"categorical": ["colour", "word"], "numeric": ["hour", "margin", "price", "shift"]},
    )
    wanted, hours = log.merge(ITEMS, how="left"), log["time"].dt.tz_convert("Asia/Tokyo").dt.hour
    assert list(found["label"]) == list(log["click"])
    assert list(found["colour"].fillna("none")) == list(wanted["colour"].fillna("none"))
    assert list(found["word"]) == list("price " + log["user"])
    np.testing.assert_allclose(found["margin"], wanted["price"] - wanted["cost"])
    np.testing.assert_allclose(found["price"], np.floor(log["price"] + 0.5))
    np.testing.assert_allclose(found[["hour", "shift"]], np.stack([hours, hours // 8], 1))


@pytest.mark.parametrize("broadcast", [True, False])
def test_a_row_gets_the_latest_version_before_it(project, read, monkeypatch, broadcast):
    if not broadcast:
        monkeypatch.setattr(views, "_BROADCAST_CELLS", 0)
    random = np.random.default_rng(0)
    starts = LOG["time"].sample(100, random_state=0).to_numpy()
    versions = pd.DataFrame({"item": random.integers(1, 26, 100), "since": starts, "stock": np.arange(100.0)})
    project.write("log.parquet", LOG)
    project.write("stock.csv", versions.assign(since=versions["since"].dt.strftime("%d.%m.%Y %H:%M:%S")))
    found = read(log={"join": [{"path": "stock.csv", "on": "item", "time": "since"}]}, features={"numeric": ["stock"]})
    wanted = pd.merge_asof(LOG, versions.sort_values("since"), left_on="time", right_on="since", by="item")
    np.testing.assert_allclose(found["stock"], wanted["stock"])


def test_a_derived_time(project, read):
    log = LOG.assign(day=LOG["time"].dt.strftime("%Y-%m-%d"), clock=LOG["time"].dt.strftime("%H:%M:%S"))
    project.write("log.csv", log.drop(columns="time"))
    derive = {"time": "to_timestamp(concat(day, ' ', clock))", "hour": "hour(time)"}
    found = read(log={"path": "log.csv", "derive": derive}, features={"numeric": ["hour"]})
    assert list(found["time"]) == list(LOG["time"])
    assert list(found["hour"]) == list(LOG["time"].dt.hour)


def test_a_number_that_is_none_is_a_bad_row_in_an_expression_too(project, read):
    log = LOG.assign(rating=np.where(LOG["click"], "5", "1"))
    log.loc[[3, 4], "rating"] = ["five", None]
    project.write("log.csv", log)
    assert read(log={"path": "log.csv", "label": "rating >= 4"}).attrs["quarantined"] == 2


@pytest.mark.parametrize(
    ("expression", "status", "words"),
    [
        ("price +", 2, "price +"),
        ("logg(price)", 2, "logg"),
        ("explode(array(price, 1))", 3, "one value for each row"),
        ("avg(price)", 2, "avg(price)"),
    ],
)
def test_wrong_expressions(project, expression, status, words):
    result = project.train(LOG, log={"derive": {"new": expression}}, features={"numeric": ["new"]}, expect=status)
    assert words in result["error"]


def test_scoring_follows_the_stored_preparation_and_own_columns_win(project):
    project.write("items.csv", ITEMS)
    features = {"categorical": ["user", "colour"], "numeric": ["margin"]}
    log = {"derive": {"margin": "price - cost"}, "join": [{"path": "items.csv", "on": "item"}]}
    trained = project.train(LOG, log=log, features=features, model={"l2": 0.001})
    assert list(trained["unmatched"].values()) == [pytest.approx((LOG["item"] > 23).mean())]
    project.configure(log={"derive": {"margin": "0"}}, features=features)
    candidates = LOG[["user", "item", "price"]][:50]
    joined = candidates.merge(ITEMS, how="left")

    def assert_scored_as(given, meant):
        scored = project.apply("score", project.write("candidates.csv", given))
        assert list(scored) == [*given, "logit", "probability", "prediction"]
        np.testing.assert_allclose(scored["logit"], project.model.decision_function(meant))

    prepared = joined.assign(margin=joined["price"] - joined["cost"])
    assert_scored_as(candidates, prepared)
    assert_scored_as(candidates.assign(cost=1.5), prepared.assign(margin=joined["price"] - 1.5))
    (project.folder / "items.csv").unlink()
    assert_scored_as(prepared[["user", "colour", "margin"]], prepared)


def test_a_scored_file_may_spell_its_times_otherwise(project):
    project.write("log.csv", LOG.assign(time=LOG["time"].dt.strftime("%d/%m/%Y %H:%M")))
    log = {"path": "log.csv", "time_format": "dd/MM/yyyy HH:mm", "derive": {"day": "day(time)"}}
    project.train(log=log, features={"categorical": ["item"], "numeric": ["day"]}, model={"l2": 0.001})
    wanted = project.model.decision_function(LOG.assign(day=LOG["time"].dt.day))
    for rows in (project.folder / "log.csv", LOG, LOG.assign(time=LOG["time"].astype("int64") // 10**9)):
        np.testing.assert_allclose(project.apply("score", rows)["logit"], wanted)


@pytest.mark.parametrize("name", ["log.parquet", "log.csv"])
def test_a_log_that_only_spark_can_read(project, read, spark, name):
    """pyarrow has no driver for this mount of a local folder."""
    project.write(f"mounted/{name}", LOG.astype({"time": "datetime64[us, UTC]"}))
    table = name.replace(".", "")
    spark.sparkContext._jsc.hadoopConfiguration().set(
        f"fs.viewfs.mounttable.{table}.link./data", f"file://{project.folder}/mounted"
    )
    found = read(log={"path": f"viewfs://{table}/data/{name}"})
    assert list(found["time"]) == list(LOG["time"])
    assert list(found["price"]) == list(LOG["price"])
    mount = f"viewfs://{table}/data"
    assert "nothing" in project.train(log={"path": f"{mount}/nothing"}, expect=3)["error"]
    project.write(f"mounted/cut-{name}", (project.folder / "mounted" / name).read_bytes()[:-20])
    assert f"cut-{name}" in project.train(log={"path": f"{mount}/cut-{name}"}, expect=3)["error"]


def test_the_tasks_join_and_derive_as_spark_does(project, read, monkeypatch):
    items = ITEMS.assign(maker=ITEMS["item"] % 3, cost=ITEMS["cost"].astype(str).mask(ITEMS["item"] == 5, "free"))
    project.write("log.parquet", LOG.assign(item=LOG["item"].astype("Int64").mask(LOG.index % 50 == 0)))
    project.write("items.csv", pd.concat([items, items[:1].assign(item=None)]))
    project.write("makers.parquet", pd.DataFrame({"maker": [0.0, 1.0], "land": ["no", None]}))
    project.write("shifts.parquet", pd.DataFrame({"hour": ["0", "7"], "user": LOG["user"][:2], "shift": ["a", "b"]}))
    joins = [("items.csv", "item"), ("makers.parquet", "maker"), ("shifts.parquet", ["hour", "user"])]
    derive = {"hour": "hour(time)", "margin": "price - cost", "root": "sqrt(price + cost)"}
    tables = {
        "log": {"derive": derive, "join": [{"path": path, "on": on} for path, on in joins]},
        "features": {"categorical": ["colour", "land", "shift"], "numeric": ["margin", "root"]},
    }
    in_tasks = read(**tables)
    monkeypatch.setattr(views, "_BROADCAST_CELLS", 0)
    in_spark = read(**tables)
    pd.testing.assert_frame_equal(in_tasks, in_spark)
    assert in_tasks.attrs == in_spark.attrs
    assert in_tasks.attrs["quarantined"] == (LOG["item"][LOG.index % 50 > 0] == 5).sum() > 0
    assert in_tasks["land"].notna().any()


def test_a_window_function_sees_no_row_after_as_of(project):
    end = LOG["time"].sort_values().iloc[len(LOG) * 2 // 3].floor("D")
    tables = {
        "log": {"derive": {"dearer": "price - avg(price) over (partition by item)"}},
        "split": {"validation": 0.2, "test": 0.2},
        "features": {"numeric": ["dearer"]},
        "model": {"l2": 0.01, "warm_start": False},
    }
    whole, cut = (
        project.train(log, "--as-of", end.isoformat(), "--force", **tables) for log in (LOG, LOG[LOG["time"] < end])
    )
    assert whole["metrics"]["test"]["log_loss"] == pytest.approx(cut["metrics"]["test"]["log_loss"], rel=1e-9)
    later = (LOG["time"] >= end).sum()
    assert whole["rows"] == cut["rows"] | {"read": len(LOG), "outside": cut["rows"]["outside"] + later}


def test_parquet_that_stores_string_views_is_joined_scored_and_ranked(project):
    def with_views(frame, file):
        table = pa.Table.from_pandas(frame)
        kinds = {one.name: pa.string_view() if one.type == pa.string() else one.type for one in table.schema}
        pq.write_table(table.cast(pa.schema(kinds)), project.folder / file)
        return project.folder / file

    with_views(ITEMS, "items.parquet")
    log = {"user": "user", "item": "item", "join": [{"path": "items.parquet", "on": "item"}]}
    project.train(LOG, log=log, features={"categorical": ["user", "item", "colour"]})
    for command in ("score", "rank"):
        plain = project.apply(command, LOG)
        pd.testing.assert_frame_equal(project.apply(command, with_views(LOG, "views.parquet")), plain)
