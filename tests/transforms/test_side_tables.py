"""Derived keys find their rows, and scoring finds its side tables where today's config says."""

import shutil
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from clickrank.config.schema import Join
from clickrank.pipelines import fit_for_gate
from clickrank.scoring.stored_transforms import relocated
from clickrank.training.fit_model import fit_model
from tests.support import Project, click_log

LOG = click_log(rows=900)
ITEMS = pd.DataFrame({"item": range(1, 26), "brand": [f"b{number % 3}" for number in range(25)], "cost": range(25)})
FEATURES = {"categorical": ["brand"], "numeric": ["margin"]}


def test_derived_keys_match_in_any_type(project, read):
    hours = LOG["time"].dt.tz_convert("Asia/Tokyo").dt.floor("h")
    local = hours.dt.tz_localize(None)
    tables = {
        "half.parquet": ("cast((item - 1) / 2 as decimal(20, 10))", LOG["item"].map(lambda n: Decimal(n - 1) / 2)),
        "small.parquet": ("item / 1e6", LOG["item"] / 1e6),
        "instant.parquet": ("date_trunc('hour', time)", hours),
        "wall.parquet": ("date_trunc('hour', time)", local),
        "written.csv": ("date_trunc('hour', time)", local),
    }
    derive, joins, wanted = {}, [], {}
    for file, (sql, keys) in tables.items():
        name = file.partition(".")[0]
        wanted[f"of_{name}"], values = pd.factorize(keys)
        project.write(file, pd.DataFrame({name: values, f"of_{name}": range(len(values))}))
        derive[name] = sql
        joins.append({"path": file, "on": name})
    project.write("log.parquet", LOG)
    log = {"derive": derive, "join": joins, "timezone": "Asia/Tokyo"}
    found = read(log=log, split={"validation": 0.1, "test": 0.1}, features={"numeric": list(wanted)})
    pd.testing.assert_frame_equal(found[list(wanted)], pd.DataFrame(wanted, dtype=float))


@pytest.mark.parametrize(
    ("today", "found"),
    [
        (["/b/stock", "/b/items"], ["/b/items", "/b/stock"]),
        (["/a/stock", "/b/renamed"], ["/b/renamed", "/a/stock"]),
        (["/b/stock"], ["/a/items", "/b/stock"]),
        (["/a/new", "/a/stock", "/a/items"], ["/a/items", "/a/stock"]),
        (["/b/one", "/b/two"], ["/b/one", "/b/two"]),
        ([], ["/a/items", "/a/stock"]),
    ],
)
def test_joins_are_matched_by_key_and_name(today, found):
    stored = [Join(path=path, on="item") for path in ("/a/items", "/a/stock")]
    joins = [Join(path="/a/users", on="user"), *(Join(path=path, on="item") for path in today)]
    assert [join.path[0] for join in relocated(stored, joins)] == found


def configure(project, path, features=FEATURES, **join):
    log = {"derive": {"margin": "price - coalesce(cost, 0)"}, "join": [{"path": path, "on": "item", **join}]}
    return project.configure(log=log, features=features, model={"l2": 0.001})


@pytest.fixture
def trained(project):
    project.write("items.csv", ITEMS)
    configure(project, "items.csv").train(LOG, "--force")
    return project


def assert_scores(project):
    joined = LOG.merge(ITEMS, how="left")
    wanted = project.model.decision_function(joined.assign(margin=joined["price"] - joined["cost"]))
    np.testing.assert_allclose(project.apply("score", LOG)["logit"], wanted)


def score(project, rows=LOG, expect=0):
    path = project.write("input.parquet", rows)
    return project.run("score", "--input", path, "--output", project.folder / "written", expect=expect)


def test_todays_config_says_where_a_table_lies(trained, tmp_path_factory):
    trained.write("stock.csv", pd.DataFrame({"item": range(1, 26), "stock": 1}))
    assert_scores(configure(trained, "stock.csv", {"numeric": ["stock"]}))
    copy = Project(shutil.copytree(trained.folder, tmp_path_factory.mktemp("copy") / "project"))
    (trained.folder / "items.csv").unlink()
    copy.write("moved.txt", ITEMS.to_csv(index=False, header=False, sep=";"))
    assert_scores(configure(copy, "moved.txt", format="csv", columns=list(ITEMS)))
    assert "not_compared" not in copy.train(click_log(rows=1200, days=8), "--force").findings


def test_a_missing_column_is_refused_and_a_null_one_is_reported(trained):
    assert "empty_column" not in score(trained).findings
    assert "'price' is null in all 900 rows" in str(score(trained, LOG.assign(price=np.nan)).summary["findings"])
    trained.write("null.csv", ITEMS.assign(cost="NA"))
    assert "'cost' is null in all 25 rows" in score(configure(trained, "null.csv")).findings["empty_column"]
    trained.write("narrow.csv", ITEMS.drop(columns="brand"))
    assert "narrow.csv" in score(configure(trained, "narrow.csv"), expect=3)["error"]
    trained.write("parts/0.csv", ITEMS[:9])
    trained.write("parts/1.csv", ITEMS[9:].drop(columns="cost"))
    assert "1.csv lacks 'cost'" in score(configure(trained, "parts"), expect=3)["error"]
    assert "1.csv lacks 'cost'" in trained.train(expect=3)["error"]


@pytest.mark.parametrize("name", ["items.csv", "items.parquet"])
def test_the_champion_sees_the_new_models_side_table_or_the_job_fails(project, monkeypatch, name):
    project.write(name, ITEMS)
    configure(project, name).train(LOG, "--force")
    champion = project.model

    def fit_and_change_table(*arguments):
        trained = fit_model(*arguments)
        project.write(name, ITEMS.assign(brand="other", cost=500))
        return trained

    monkeypatch.setattr(fit_for_gate, "fit_model", fit_and_change_table)
    log = click_log(rows=1200, days=8)
    split = ["--set", "split.test=1d", "--set", "split.validation=1d", "--set", "log.item=item"]
    result = project.train(log, "--force", *split, expect=None)
    if name.endswith(".parquet"):  # It is read in place, and a CSV file is copied when it is opened.
        assert (result["status"], "changed" in result.findings) == ("refused", True)
    else:
        test = log[-150:].merge(ITEMS, how="left")
        logits = champion.decision_function(test.assign(margin=test["price"] - test["cost"]))
        assert result["gate"]["current"]["log_loss"] == pytest.approx(
            log_loss(test["click"], 1 / (1 + np.exp(-logits)))
        )
