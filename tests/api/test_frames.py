"""Frames in place of files. The commands, on the same rows in files, give the results to compare with."""

import gc
import shutil
import subprocess
import sys
from copy import deepcopy
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from chispa import assert_df_equality
from pyspark.ml.linalg import Vectors
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

import clickrank
from clickrank.config import load_config
from clickrank.errors import ConfigError, DataError
from clickrank.scoring.score_rows import GoodRows
from tests.cluster.connect import connect_server
from tests.fixtures.taste_clicks import CLICKS_ONLY, taste_clicks
from tests.support import Project, click_log

LOG = click_log(3000).drop(columns="tags")
ITEMS = pd.DataFrame({"item": range(1, 26), "brand": [f"b{item % 4}" for item in range(25)], "size": range(25)})
ROWS = click_log(60, seed=1).drop(columns=["tags", "click", "time"]).assign(number=range(60), id=2**62 + 1)
USERS = pd.DataFrame({"user": ["u1", "u2", "new"], "price": [10.0, 20.0, 30.0]})
SEEN = pd.DataFrame({"user": ["u1"] * 12, "item": range(1, 13)})
IN_MEMORY = {"pandas": lambda rows: rows, "polars": pl.from_pandas, "arrow": pa.Table.from_pandas}


def settings(folder):
    """`price` is derived from itself, so a model that took it for prepared would be wrong."""
    log = {"time": "time", "label": "click", "user": "user", "item": "item", "derive": {"price": "price / 10"}}
    return {
        "output": folder / "out",
        "log": log | {"join": [{"path": folder / "items.parquet", "on": "item"}]},
        "features": {
            "categorical": ["user", "item"],
            "numeric": ["price"],
            "crosses": [["user", "brand"]],
            "history": ["item"],
        },
        "model": {"l2": 0.001},
    }


@pytest.fixture(scope="module")
def by_commands(tmp_path_factory, spark):
    project = Project(tmp_path_factory.mktemp("frames"))
    project.write("items.parquet", ITEMS)
    project.summary = project.train(LOG, **settings(project.folder))
    project.scored = project.apply("score", ROWS)
    project.ranked = project.apply("rank", ROWS, "--by", "user", "--top", 2)
    inputs = {"users": USERS, "items": ITEMS[["item"]], "exclude": SEEN}
    options = [
        word for name, rows in inputs.items() for word in (f"--{name}", project.write(f"{name}-input.parquet", rows))
    ]
    project.run("rank", *options, "--top", 5, "--output", project.folder / "lists")
    project.lists = pd.read_parquet(project.folder / "lists")
    return project


def assert_same(found, expected, order):
    found = found.toPandas() if hasattr(found, "toPandas") else found.to_pandas()
    found, expected = (rows.sort_values(order, ignore_index=True) for rows in (found, expected))
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-9)


def assert_as_the_commands(model, by_commands, convert, kind):
    results = [
        model.score(convert(ROWS)),
        model.rank(convert(ROWS), by="user", top=2),
        model.top_k(convert(USERS), ITEMS[["item"]], k=5, exclude=convert(SEEN)),
    ]
    assert all(isinstance(result, kind) for result in results)
    assert_same(results[0], by_commands.scored, "number")
    assert_same(results[1], by_commands.ranked, ["user", "rank"])
    assert_same(results[2], by_commands.lists, ["user", "rank"])


@pytest.mark.parametrize("library", IN_MEMORY)
def test_raw_rows_in_memory_give_what_the_commands_give(by_commands, library):
    assert_as_the_commands(by_commands.model, by_commands, IN_MEMORY[library], pa.Table)


def test_a_dataframe_gives_a_dataframe_and_the_driver_scores_no_row(by_commands, spark, monkeypatch):
    monkeypatch.delattr(GoodRows, "read")  # The executors have their own copy of the class.
    assert_as_the_commands(by_commands.model, by_commands, spark.createDataFrame, DataFrame)


@pytest.mark.parametrize("library", ["spark", *IN_MEMORY])
def test_a_frame_and_a_dict_train_the_model_of_the_files(by_commands, spark, tmp_path, library):
    config = settings(by_commands.folder) | {"output": tmp_path}
    given = deepcopy(config)
    frame = IN_MEMORY.get(library, spark.createDataFrame)(LOG)
    run = clickrank.train(config, log=frame, overrides=["rank.k=10"])
    assert config == given
    assert (run.status, run.rows) == ("published", by_commands.summary["rows"])
    assert run.metrics["test"]["log_loss"] == pytest.approx(by_commands.summary["metrics"]["test"]["log_loss"], 1e-6)
    logits = clickrank.load(tmp_path).score(ROWS)["logit"].to_numpy()
    assert logits == pytest.approx(by_commands.scored["logit"], abs=1e-4)


def test_a_frame_takes_the_place_of_the_configs_log(trained):
    for rows, config in ((300, trained.config), (400, load_config(trained.config))):
        run = clickrank.train(config, log=click_log(rows), force=True)
        assert (run.status, run.rows["train"]) == ("published", rows)


def test_overrides_apply_to_a_config_object(trained):
    assert clickrank.train(load_config(trained.config), overrides=["model.l2=0.5"], force=True).fit["l2"] == 0.5


def test_a_result_outlives_its_model_its_run_and_its_own_object(trained, spark):
    rows = spark.createDataFrame(ROWS)
    expected = trained.model.predict_proba(ROWS)[:, 1]
    later = trained.model.score(rows).where("number < 30")
    trained.model.score(rows.limit(3))
    shutil.rmtree(trained.output)
    gc.collect()
    assert later.orderBy("number").toPandas()["probability"].to_numpy() == pytest.approx(expected[:30])


def test_a_dataframes_columns_come_back_as_they_were(trained, spark):
    rows = spark.createDataFrame([("u1", 1, 9.5, Vectors.dense(1, 2))], ["user", "item", "price", "embedding"])
    others = "timestamp'2026-03-01 10:00:00' at, 1.50bd `a.b`, array(1) list, map('a', 1) map, named_struct('x', 1) s"
    rows = rows.selectExpr(
        "*", *others.replace(", 1)", ",1)").split(", "), "timestamp_ntz'2026-03-01' ntz", "null none"
    )
    scored = trained.model.score(rows)
    assert scored.drop("none").dtypes[: len(rows.columns) - 1] == rows.drop("none").dtypes
    assert [tuple(row)[: len(rows.columns)] for row in scored.collect()] == [*map(tuple, rows.collect())]
    empty = trained.model.score(rows.where(F.lit(False)))
    assert_df_equality(empty.drop("none"), scored.drop("none").limit(0), ignore_nullable=True)


def test_polars_text_inside_other_types(trained):
    rows = pl.from_pandas(ROWS).with_columns(
        pl.col("user").cast(pl.Categorical), tags=pl.concat_list("user"), nested=pl.struct("user")
    )
    ranked = trained.model.rank(rows, by="user").sort_by("number")
    assert ranked.select(rows.columns).to_pylist() == rows.to_dicts()


def test_no_rows_give_no_rows(by_commands):
    scored = by_commands.model.score(ROWS[:0])
    assert (len(scored), scored.column_names) == (0, list(by_commands.scored))


def test_rules_and_kept_columns(by_commands):
    model, items = by_commands.model, ITEMS[["item"]]
    lists = model.top_k(USERS, items, k=8, where="size >= 5", max_per={"brand": 1}, keep="brand").to_pandas()
    every = model.top_k(USERS, items, k=25).to_pandas().merge(ITEMS).sort_values(["user", "rank"])
    expected = every[every["size"] >= 5].drop_duplicates(["user", "brand"])
    columns = ["user", "item", "brand"]
    assert lists.sort_values(["user", "rank"])[columns].to_numpy().tolist() == expected[columns].to_numpy().tolist()


def test_excluded_pairs_are_not_ranked(by_commands):
    ranked = by_commands.model.rank(ROWS, exclude=ROWS[:10]).to_pandas()
    left = ROWS.merge(ROWS[:10][["user", "item"]], how="left", indicator=True).query("_merge == 'left_only'")
    assert sorted(ranked["number"]) == left["number"].tolist()


@pytest.mark.filterwarnings("ignore:no_probability")
def test_a_clicks_only_model(project, spark):
    clicks = taste_clicks(2000)
    project.configure(log=CLICKS_ONLY, features={})
    run = clickrank.train(project.config, log=clicks[:1500])
    assert "recall@10" in run._repr_html_()
    users, items = clicks[["user"]].drop_duplicates()[:20], clicks[["item"]].drop_duplicates()
    options = [
        word
        for name, rows in (("users", users), ("items", items))
        for word in (f"--{name}", project.write(f"{name}.parquet", rows))
    ]

    def by_command(log):
        project.write("log.parquet", log)
        project.run("rank", *options, "--output", project.folder / "lists")
        return pd.read_parquet(project.folder / "lists")

    stored = by_command(clicks[:1500])
    assert_same(run.model.top_k(users, items), stored, ["user", "rank"])
    assert_same(project.model.top_k(spark.createDataFrame(users), items), stored, ["user", "rank"])
    pairs = stored[["user", "item"]]
    assert_same(project.model.score(pairs), project.apply("score", pairs), ["user", "item"])
    newer = by_command(clicks)
    assert not newer.equals(stored)
    assert_same(clickrank.load(project.output, config=project.config).top_k(users, items), newer, ["user", "rank"])


@pytest.mark.filterwarnings("ignore:same_list")
def test_prepared_tables_are_ranked_as_they_are(project):
    project.train(LOG, log={"user": "user", "item": "item", "derive": {"price": "price / 10"}}, model={"l2": 0.01})
    raw = project.model.top_k(USERS, ITEMS, k=3)
    prepared = project.model.top_k(USERS.assign(price=USERS["price"] / 10), ITEMS, k=3, prepared=True)
    assert_same(prepared, raw.to_pandas(), ["user", "rank"])


def test_a_bad_row_is_refused_or_announced(trained):
    rows = pd.concat([ROWS] * 5, ignore_index=True)
    rows.loc[0, "price"] = np.inf
    with pytest.warns(UserWarning, match="quarantined: 1 bad rows"):
        assert len(trained.model.score(rows)) == len(rows) - 1
    with pytest.raises(DataError, match="1 of the 10 rows of `rows` are bad"):
        trained.model.score(rows[:10])


@pytest.mark.filterwarnings("ignore:unseen")
def test_a_config_says_where_the_side_tables_lie_today(by_commands, tmp_path):
    ITEMS.assign(brand="none").to_parquet(tmp_path / "items.parquet")
    moved = clickrank.load(by_commands.output, config=settings(tmp_path)).score(ROWS, keep="brand")
    assert set(moved["brand"].to_pylist()) == {"none"}


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda model: model.score("rows.csv"), DataError, "`rows` must be a Spark, pandas or Polars DataFrame"),
        (lambda model: model.score(pl.from_pandas(ROWS).lazy()), DataError, "This LazyFrame"),
        (lambda model: model.score(ROWS.drop(columns="price")), DataError, "`rows` has no column 'price'"),
        (lambda model: model.score(ROWS[["user", "item", "price", "price"]]), DataError, "several columns named"),
        (lambda model: model.rank(ROWS, top=0), ConfigError, "at least 1"),
        (lambda model: model.rank(ROWS, max_per={"item": 0}), ConfigError, "`max_per` takes one column"),
        (lambda model: clickrank.train({"output": "out", "log": {"lable": "x"}}, log=LOG), ConfigError, "log.lable"),
        (lambda model: clickrank.train({}, LOG), ConfigError, "as `log=`"),
        (lambda model: clickrank.train(LOG), ConfigError, "a path, a dict or a Config"),
    ],
)
def test_wrong_arguments(by_commands, call, error, message):
    with pytest.raises(error, match=message):
        call(by_commands.model)


def test_prepared_columns_need_no_pyspark(trained):
    program = f"""
import sys, clickrank
model = clickrank.load({str(trained.output)!r})
lists = model.top_k({{"user": ["u1"], "price": [9.0]}}, {{"item": [1, 2, 3]}}, 2, {{"user": ["u1"], "item": [1]}})
print(sorted(lists["item"].to_pylist()), "pyspark" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[2, 3] False\n"


def test_a_notebook_shows_the_summary_and_keeps_text_as_text(tmp_path):
    name = "<img src=x onerror=alert(1)>"
    config = {"output": tmp_path / name, "log": {"time": "time", "label": "click", "user": name}}
    run = clickrank.train(config | {"features": {"categorical": ["item"]}}, log=LOG.rename(columns={"user": name}))
    tags, texts = set(), []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(run._repr_html_())
    assert "img" not in tags
    assert "table" in tags
    assert sum(name in text for text in texts) >= 2
    assert f"{run.metrics['test']['log_loss']:.4f}" in texts
    assert repr(run).startswith(f"<clickrank run {run.run}: published")


@pytest.mark.slow
def test_spark_connect(by_commands, tmp_path):
    """The client is a process of its own, so that what it leaves on the server at its exit can be seen."""
    with connect_server(tmp_path) as server:
        folder = server.storage
        for name, rows in {"log": LOG, "items": ITEMS, "rows": ROWS, "users": USERS, "seen": SEEN}.items():
            rows.to_parquet(folder / f"{name}.parquet", coerce_timestamps="us")
        config = settings(folder) | {"output": str(tmp_path / "out"), "work": str(folder / "work")}
        config["log"]["join"][0]["path"] = str(folder / "items.parquet")
        program = f"""
import clickrank
from pyspark.sql import SparkSession
spark = SparkSession.builder.remote({server.url!r}).getOrCreate()
read = lambda name: spark.read.parquet(f"{folder}/{{name}}.parquet")
clickrank.train({config!r}, log=read("log"))
model = clickrank.load({config["output"]!r})
scored, lists = model.score(read("rows")), model.top_k(read("users"), {{"item": range(1, 26)}}, 5, read("seen"))
assert type(scored) is type(lists) is type(read("rows"))
scored.toPandas().to_csv("{tmp_path}/scored.csv", index=False)
lists.toPandas().to_csv("{tmp_path}/lists.csv", index=False)
"""
        subprocess.run([sys.executable, "-c", program], check=True, timeout=280, stderr=subprocess.STDOUT)
        assert not list(tmp_path.rglob("clickrank-frames-*"))
    for name, order in (("scored", ["number"]), ("lists", ["user", "rank"])):
        found, expected = pd.read_csv(tmp_path / f"{name}.csv"), getattr(by_commands, name)
        found, expected = (rows.sort_values(order, ignore_index=True) for rows in (found, expected))
        pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-4)
