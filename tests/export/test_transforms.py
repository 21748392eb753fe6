"""Joins, expressions and history in an export, against `clickrank score`."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.export.engines import DATABASES, assert_scores, export, numbered, serve
from tests.support import Project, click_log

FIRST_ID = 2**63 - 100
START = pd.Timestamp("2026-10-21", tz="UTC")  # The clocks of Paris go back on the 25th.


def impressions(rows, days, seed):
    log = click_log(rows, days, seed, users=8 + seed, items=10 + seed)
    log["time"] += START - pd.Timestamp("2026-03-01", tz="UTC")
    log["item"] = (log["item"] + FIRST_ID).astype("Int64").mask(log.index % 37 == 0)
    log["user"] = log["user"].replace({"u1": "Zoë", "u2": "O'Hara", "u3": None})
    log["geo"] = [{"city": "ab"[row % 2]} for row in range(rows)]
    return log.drop(columns="tags").assign(position=log.index % 3 + 1)


@pytest.fixture(scope="module")
def trained(tmp_path_factory, spark):
    project = Project(tmp_path_factory.mktemp("transforms"))
    items = np.arange(1, 10) + FIRST_ID
    brands = ["acme", "ÉCLAIR", "x'); --"] * 3
    catalogue = {"item": items, "brand": brands, "genres": ["a|b", "b", ""] * 3, "cost": [0, 1, 2] * 3, "price": 1}
    project.write("items.csv", pd.DataFrame(catalogue))
    since = [START + pd.Timedelta(hours=hours) for hours in (5, 50, 96.5) for _ in range(3)]
    project.write("stock.parquet", pd.DataFrame({"brand": brands, "since": since, "stock": np.arange(9.0)}))
    log = {
        "timezone": "Europe/Paris",
        "position": "position",
        "join": [{"path": "items.csv", "on": "item"}, {"path": "stock.parquet", "on": "brand", "time": "since"}],
        "derive": {"hour": "hour(time)", "margin": "price / cost", "dear": "margin > 10", "unused": "sha2(user, 256)"},
    }
    features = {
        "categorical": ["user", "brand", "hour", "dear"],
        "numeric": ["margin", "stock"],
        "multi": {"genres": "|"},
        "crosses": [["user", "genres"]],
        "history": ["item", ["user", "brand"]],
        "history_window": "2d",
        "history_lag": "6h",
    }
    model = {"l2": 0.001, "factors": 2}
    project.train(impressions(1500, 6, 0).drop(columns="geo"), log=log, features=features, model=model)
    assert project.model.scorer.rank == 2
    return project


def scored(project, candidates, *arguments):
    found = project.apply("score", project.write("candidates.parquet", candidates), "--keep", "row", *arguments)
    return found.sort_values("row")


def candidates(*dropped):
    """They run from before the log until after it."""
    rows = impressions(400, 9, 1).drop(columns=["click", "geo", *dropped], errors="ignore")
    if "time" in rows:
        rows["time"] -= pd.Timedelta(days=1)
    return numbered(pa.Table.from_pandas(rows).replace_schema_metadata())


@pytest.fixture(scope="module")
def with_and_without_times(trained):
    return [(rows, scored(trained, rows)) for rows in (candidates(), candidates("time", "position"))]


@pytest.mark.parametrize("dialect", DATABASES)
def test_a_query_joins_derives_and_looks_up_history(trained, with_and_without_times, engines, dialect):
    result, folder = export(trained, dialect)
    assert set(result["inputs"]) == {"price", "time", "user", "position", "item"}
    for rows, expected in with_and_without_times:
        assert_scores(engines.score(dialect, folder, rows), expected)


def test_a_query_takes_the_time_of_rows_that_have_none(trained, engines):
    rows, as_of = candidates("time"), ("--as-of", "2026-10-24T07:00")
    folder = export(trained, "duckdb", *as_of)[1]
    assert_scores(engines.score("duckdb", folder, rows), scored(trained, rows, *as_of))


def test_the_tables_of_a_graph_give_its_inputs(trained):
    result, folder = export(trained, "onnx")
    tables = {name: pd.read_parquet(folder / "tables" / f"{name}.parquet") for name in result["tables"]}
    rows = candidates("time")
    served = pd.DataFrame(rows.to_pydict(), dtype=object)
    served["item"] = served["item"].map(lambda item: item and str(item))
    stock = tables["side_stock"].sort_values("since").drop_duplicates("brand", keep="last")
    served = served.merge(tables["side_items"], how="left").merge(stock, how="left")
    served = served.merge(tables["history_item"], how="left").merge(tables["history_user_brand"], how="left")
    margin = served["price"].astype(float) / served["cost"].replace(0, np.nan)
    served = served.assign(hour=1, margin=margin, dear=(margin > 10).astype(object).mask(margin.isna()))
    served = served.astype(object).where(served.notna(), None)
    assert_scores(serve(folder, served), scored(trained, rows, "--as-of", "2026-10-27T01:00"))


def test_history_whose_keys_the_log_has_lost_is_refused(trained):
    trained.write("short.parquet", impressions(5, 6, 0))
    result, folder = export(trained, "bigquery", "--set", "log.path=" + str(trained.folder / "short.parquet"), expect=3)
    assert "The history of 'item'" in result.findings["history_keys"]
    assert not folder.exists()


def test_a_dialect_that_would_misread_times_is_refused(trained):
    assert "`log.timezone`" in export(trained, "mysql", expect=2)[0].findings["not_exportable"]


def test_nested_fields_windows_and_epoch_times(project, engines):
    log = impressions(300, 3, 0)
    log["time"] = log["time"].astype("int64") // 10**6
    derive = {"nth": "row_number() over (partition by user order by time)", "town": "upper(geo.city)"}
    features = {"categorical": ["geo.city", "town"], "numeric": ["nth"]}
    project.train(log, log={"derive": derive}, split={"by": "none"}, features=features, model={"l2": 0.001})
    rows = numbered(pa.Table.from_pandas(log[["time", "user", "geo"]]))
    assert_scores(engines.score("duckdb", export(project, "duckdb")[1], rows), scored(project, rows))
