"""From a log of clicks alone to lists, and `refit = "all"`."""

import shutil

import numpy as np
import pandas as pd
import pytest

from clickrank.errors import ConfigError
from tests.fixtures.taste_clicks import CLICKS_ONLY, GROUPS, ITEMS, START, taste_clicks
from tests.support import Project, click_log

LOG = taste_clicks()
END = START + pd.Timedelta(days=8)
USERS, CATALOGUE = pd.DataFrame({"user": [*range(30), 777]}), pd.DataFrame({"item": range(ITEMS + 2)})


def trained_on(project, clicks, *arguments, log=None, features=None, **tables):
    project.write("log/0.parquet", clicks)
    log = CLICKS_ONLY | {"path": "log"} | (log or {})
    return project.train(None, *arguments, log=log, features=features or {}, **tables)


def lists_of(project, *arguments, users=USERS, items=CATALOGUE):
    files = ["--users", project.write("users.parquet", users), "--items", project.write("items.parquet", items)]
    project.run("rank", *files, "--top", 5, "--output", project.folder / "lists", *arguments)
    return pd.read_parquet(project.folder / "lists").sort_values(["user", "rank"], ignore_index=True)


def recalls(summary):
    return [summary["metrics"]["test"]["catalogue"][name]["recall"]["value"] for name in ("model", "popularity")]


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("clicks"))
    return project, trained_on(project, LOG)


@pytest.fixture
def clicks(first_run, tmp_path):
    return Project(shutil.copytree(first_run[0].folder, tmp_path / "copy"))


def test_lists_follow_each_users_taste_and_beat_popularity(first_run):
    project, summary = first_run
    model, popularity = recalls(summary)
    assert model > 2 * popularity
    assert summary["fit"]["refit"] == "all"
    assert "log_loss" not in summary["metrics"]["test"]
    lists = lists_of(project)
    assert list(lists.columns) == ["user", "item", "rank", "score"]
    known, new = lists[lists.user != 777], lists[lists.user == 777]
    assert (known.item % GROUPS == known.user % GROUPS).mean() > 0.8
    assert new.item.isin(LOG.item.value_counts().index[:20]).all()


def test_every_way_of_ranking_gives_the_same_lists(first_run):
    project, _ = first_run
    lists, scored = lists_of(project), project.apply("score", USERS.merge(CATALOGUE, how="cross"))
    assert list(scored.columns) == ["user", "item", "logit"]
    best = scored.sort_values(["user", "logit", "item"], ascending=[True, False, True]).groupby("user").head(5)
    assert best.item.tolist() == lists.item.tolist()
    np.testing.assert_allclose(best.logit, lists.score)
    pd.testing.assert_frame_equal(project.model.top_k(USERS, CATALOGUE, 5).to_pandas(), lists)


def test_there_is_no_probability(first_run):
    project, summary = first_run
    assert "no click probability" in summary.findings["no_probability"]
    with pytest.raises(ConfigError, match="no click probability"):
        project.model.predict_proba({"click_signals": [0.0]})
    explained = project.run("explain", "--input", project.write("pairs.csv", LOG[:2]))["explanations"][0]
    assert (explained["probability"], explained["logit"]) == (None, explained["shares"]["click_signals"])


def test_new_clicks_shape_a_list_with_no_refit(clicks):
    before = lists_of(clicks)
    new = pd.DataFrame({"time": END + pd.Timedelta(minutes=5), "user": 777, "item": [3, 9, 15, 21]})
    clicks.write("log/1.parquet", new)
    assert (lists_of(clicks).query("user == 777").item % GROUPS == 3).all()
    pd.testing.assert_frame_equal(lists_of(clicks, "--as-of", END.isoformat()), before)
    shutil.rmtree(clicks.folder / "log")
    pd.testing.assert_frame_equal(lists_of(clicks), before)


def test_a_run_as_of_a_time_knows_nothing_later(tmp_path):
    night, lists = START + pd.Timedelta(days=6), []
    for name, log in {"whole": LOG, "cut": LOG[LOG.time < night]}.items():
        trained_on(project := Project(tmp_path / name), log, "--as-of", night.isoformat())
        lists.append(lists_of(project))
    pd.testing.assert_frame_equal(*lists)


def test_the_next_run_is_compared_with_a_model_that_has_not_seen_its_test_rows(clicks):
    same_day = clicks.train(None, "--set", "checks.max_bad_rows=0.02")
    assert same_day["gate"]["catalogue"]["recall"]["difference"] == 0
    clicks.write("log/1.parquet", taste_clicks(500, 1, seed=1).assign(time=lambda log: log.time + (END - START)))
    assert clicks.train()["gate"]["catalogue"]["standing"] == "tied"
    assert "backfill" in clicks.train(None, "--as-of", "2026-03-07", expect=4).findings


def test_without_times_a_share_of_the_pairs_is_held_out(tmp_path):
    project, log = Project(tmp_path), LOG[["user", "item"]]
    summary = trained_on(project, log, log={"time": None})
    assert summary["rows"]["test"] == pytest.approx(400, abs=80)
    assert 2 * recalls(summary)[1] < recalls(summary)[0] < 0.9
    assert project.train(None, "--set", "checks.max_bad_rows=0.02")["gate"]["catalogue"]["recall"]["difference"] == 0
    project.write("log/1.parquet", pd.DataFrame({"user": 777, "item": [3, 9, 15, 21]}))
    assert (lists_of(project).query("user == 777").item % GROUPS == 3).all()


@pytest.mark.parametrize("time", ["time", None])
def test_named_features_serve_a_user_with_no_clicks(tmp_path, time):
    project, log = Project(tmp_path), taste_clicks(users=3000)
    features = {"crosses": [["segment", "genre"]]}
    if not time:
        features = {"categorical": ["segment", "genre"], "auto_crosses": True}
    log = log.assign(segment=log.user % GROUPS, genre=log.item % GROUPS)
    trained_on(project, log, log={"time": time}, features=features)
    users = pd.DataFrame({"user": range(6000, 6006), "segment": range(GROUPS)})
    lists = lists_of(project, users=users, items=CATALOGUE.assign(genre=CATALOGUE.item % GROUPS))
    assert (lists.item % GROUPS == lists.user % GROUPS).mean() > 0.9


@pytest.mark.parametrize("rows", [1, 3, 40])
def test_a_tiny_log_still_gives_lists(tmp_path, rows):
    summary = trained_on(project := Project(tmp_path), LOG[:rows], split={"by": "none"})
    assert rows > 3 or "too_few_clicks" in summary.findings
    assert len(lists_of(project)) == 5 * len(USERS)


def test_a_missing_file_of_clicks_is_damage(clicks):
    next((clicks.current / "model/signals/clicks").iterdir()).unlink()
    assert "damaged" in clicks.run("explain", expect=3)["error"]


def test_spark_gives_the_same_scores(first_run, project):
    trained_on(project, LOG, model={"engine": "spark"})
    np.testing.assert_allclose(lists_of(project).score, lists_of(first_run[0]).score, atol=0.02)


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("log.label=item", "leave out `log.label`"),
        ("log.position=item", "`log.position`"),
        ("rank.exposure=1", "no impr"),
    ],
)
def test_settings_of_impressions_are_refused(first_run, setting, words):
    assert words in first_run[0].train(None, "--set", setting, expect=2)["error"]


def test_impressions_get_the_signals_only_where_they_help(tmp_path):
    random, roles = np.random.default_rng(0), {"user": "user", "item": "item"}
    unclicked = LOG.assign(item=random.integers(0, ITEMS, len(LOG)), click=0)
    project, tables = Project(tmp_path / "tastes"), {"log": roles, "features": {"categorical": ["item"]}}
    summary = project.train(pd.concat([LOG.assign(click=1), unclicked]), **tables)
    assert "signals" in summary["exposure"]
    assert recalls(summary)[0] > 2 * recalls(summary)[1]
    lists = lists_of(project)
    np.testing.assert_allclose(lists.logit, project.model.decision_function(lists))
    assert lists_of(project, "--set", "rank.exposure=0").groupby("rank").item.nunique().max() == 1
    assert "signals" not in Project(tmp_path / "none").train(click_log(), **tables)["exposure"]


def test_refit_all_publishes_the_fit_to_every_row_and_judges_the_other(tmp_path):
    log, settings = click_log(), {"l2": 0.01}
    all_rows, held_out, unsplit = (Project(tmp_path / name) for name in ("all", "held out", "unsplit"))
    summary = all_rows.train(log, model=settings | {"refit": "all"})
    assert summary["metrics"] == held_out.train(log, model=settings)["metrics"]
    unsplit.train(log, model=settings, split={"by": "none"})
    np.testing.assert_allclose(all_rows.model.decision_function(log), unsplit.model.decision_function(log), atol=1e-4)
    again = all_rows.train(None, "--set", "checks.max_bad_rows=0.02")
    assert again["gate"]["current"]["difference"] == pytest.approx(0, abs=1e-6)
    assert (
        "seen_in_training" in all_rows.run("evaluate", "--input", all_rows.write("last.parquet", log[-200:])).findings
    )


def test_a_day_that_was_logged_twice_is_refused(tmp_path):
    project = Project(tmp_path)
    project.write("log.parquet", pd.concat([LOG, LOG[LOG.time.dt.day == 5]]))
    assert "duplicated_day" in project.configure(log=CLICKS_ONLY, features={}).run("check", expect=3).findings
