"""The catalogue lists that `train` measures, against running `rank` and counting in pandas."""

import numpy as np
import pandas as pd
import pytest

from clickrank.ranking import held_out_catalogue, held_out_sample
from tests.fixtures.recall import list_quality

ROLES = {"user": "user", "item": "item"}
PERSONAL = {"categorical": ["item"], "crosses": [["country", "genre"]]}
TEST_START = pd.Timestamp("2026-03-06", tz="UTC")
MODEL = {"l2": 1e-4}


def impressions(rows=9000, trend=0.0):
    """Each country likes one genre. With a trend, ten items take many rows from just before the test day on."""
    random = np.random.default_rng(0)
    time = pd.Timestamp("2026-03-01", tz="UTC") + pd.to_timedelta(np.arange(rows) * 6 * 86_400 // rows, "s")
    user, item = random.integers(0, 600, rows), random.integers(0, 120, rows)
    is_hot = (time >= TEST_START - pd.Timedelta("1h")) & (random.random(rows) < trend)
    item = np.where(is_hot, item % 10, item)
    click = random.random(rows) < np.where(is_hot, 0.6, np.where(user % 8 == item % 8, 0.7, 0.05))
    log = {"time": time, "user": user, "country": user % 8, "item": item, "genre": item % 8, "click": click * 1}
    return pd.DataFrame(log)


def earlier_and_later(log):
    seen = log[(log.time < TEST_START) & (log.click == 1)][["user", "item"]]
    clicks = log[(log.time >= TEST_START) & (log.click == 1)]
    return seen, clicks[~clicks.set_index(["user", "item"]).index.isin(seen.set_index(["user", "item"]).index)]


def figures(catalogue, ranker):
    return {name: catalogue[ranker][name]["value"] for name in ("recall", "ndcg")} | {"users": catalogue["lists"]}


@pytest.mark.parametrize(
    ("log_settings", "features", "engine"),
    [
        ({}, PERSONAL, "spark"),
        (
            {"derive": {"hour": "hour(time)"}},
            PERSONAL | {"history": ["item"], "crosses": [["country", "genre"], ["hour", "genre"]]},
            "auto",
        ),
        ({"derive": {"fits": "int(country = genre)"}}, {"categorical": ["item", "fits"]}, "auto"),
    ],
)
def test_the_lists_are_those_that_rank_makes_at_the_start_of_the_test_rows(project, log_settings, features, engine):
    log = impressions()
    summary = project.train(log, log=ROLES | log_settings, features=features, model=MODEL | {"engine": engine})
    catalogue, (seen, clicks) = summary["metrics"]["test"]["catalogue"], earlier_and_later(log)
    files = {"users": log[["user", "country"]], "items": log[["item", "genre"]], "exclude": seen}
    options = [
        one
        for name, rows in files.items()
        for one in (f"--{name}", project.write(f"{name}.parquet", rows.drop_duplicates()))
    ]
    project.run("rank", *options, "--as-of", TEST_START.isoformat(), "--output", project.folder / "lists")
    assert figures(catalogue, "model") == pytest.approx(
        list_quality(pd.read_parquet(project.folder / "lists"), clicks, 10)
    )
    assert catalogue["against"]["popularity"]["standing"] == "better"
    assert catalogue["items"] == 120


def test_a_loss_to_the_last_hours_popularity_is_said_first(project):
    log = impressions(20_000, trend=0.9)
    summary = project.train(
        log,
        "--force",
        log=ROLES,
        features=PERSONAL,
        model=MODEL | {"refit": False},
        rank={"exposure": 0, "k": 10},
        checks={"accept": ["2026-03-06"]},
    )
    catalogue, (_, clicks) = summary["metrics"]["test"]["catalogue"], earlier_and_later(log)
    assert catalogue["popularity_window"] in ("1h", "3h")
    # The ten hot items lead that window, and nearly all later clicks are on them.
    hot = clicks[["user"]].drop_duplicates().merge(pd.DataFrame({"item": range(10), "rank": range(10)}), how="cross")
    assert figures(catalogue, "popularity")["recall"] == pytest.approx(
        list_quality(hot, clicks, 10)["recall"], abs=0.01
    )
    assert (
        "catalogue lists are worse than popularity over the last" in summary.findings["catalogue_loses_to_popularity"]
    )


def test_popularity_passes_over_what_a_user_has_clicked(project):
    """Item n has 100 - n clicks, so there are no ties."""
    random = np.random.default_rng(0)
    item = np.repeat(np.arange(60), 100 - np.arange(60))
    earlier = pd.DataFrame({"time": TEST_START - pd.Timedelta("3D"), "item": item, "click": 1})
    later = pd.DataFrame({"time": TEST_START, "item": random.integers(0, 60, 900), "click": 1})
    log = pd.concat([earlier, later, earlier.assign(click=0), later.assign(click=0)])
    log["user"] = random.integers(0, 300, len(log))
    summary = project.train(
        log,
        "--force",
        log=ROLES,
        features={"categorical": ["item"]},
        model=MODEL,
        split={"validation": 0, "test": "2026-03-06"},
    )
    seen, clicks = earlier_and_later(log)
    lists = clicks[["user"]].drop_duplicates().merge(pd.DataFrame({"item": range(60), "rank": range(60)}), how="cross")
    lists = lists[~lists.set_index(["user", "item"]).index.isin(seen.set_index(["user", "item"]).index)]
    assert figures(summary["metrics"]["test"]["catalogue"], "popularity") == pytest.approx(
        list_quality(lists, clicks, 10)
    )


def test_the_gate_rejects_worse_catalogue_lists_whatever_the_log_loss(project):
    """A heavy weight on exposure changes no logit, and no order of logged rows."""
    log = impressions()
    project.train(log, log=ROLES, features=PERSONAL, model=MODEL)
    assert project.train(None, "--set", "model.l2=1.1e-4")["gate"]["catalogue"]["standing"] == "tied"
    current = project.current
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("clickrank.ranking.fit_exposure._choices", lambda *_: [(500.0, None)])
        patch.setattr("clickrank.ranking.fit_exposure._strength", lambda *_: 0.0)
        summary = project.train(None, "--set", "model.l2=1.2e-4", expect=4)
    assert [code for code in summary.findings if code.startswith("worse_than")] == ["worse_than_current_catalogue"]
    assert project.current == current


def test_the_sample_is_bounded_and_does_not_depend_on_the_files(project, monkeypatch):
    monkeypatch.setattr(held_out_sample, "USERS", 50)
    log, settings = impressions(), {"features": PERSONAL, "model": MODEL, "rank": {"exposure": 0}}
    whole = project.train(log, log=ROLES, **settings)["metrics"]["test"]["catalogue"]
    for number in range(4):
        project.write(f"parts/{number}.csv", log[number::4])
    parts = project.train(None, log=ROLES | {"path": "parts"}, output="other", **settings)["metrics"]["test"][
        "catalogue"
    ]
    assert 40 < whole["lists"] <= 50
    for ranker in ("model", "popularity"):
        assert figures(parts, ranker) == pytest.approx(figures(whole, ranker))


def test_a_model_that_scores_every_pair_gets_fewer_users_or_none(project, monkeypatch):
    features = {"numeric": ["country", "genre"], "categorical": ["item"], "crosses": [["country", "genre"]]}
    monkeypatch.setattr(held_out_catalogue, "_SCORED_PAIRS", 30 * 120)
    summary = project.train(impressions(), "--force", log=ROLES, features=features, model=MODEL)
    assert 20 < summary["metrics"]["test"]["catalogue"]["lists"] <= 30
    monkeypatch.setattr(held_out_catalogue, "_SCORED_PAIRS", 120)
    summary = project.train(None, "--force", "--set", "model.l2=1e-3")
    assert "catalogue" not in summary["metrics"]["test"]
    assert "too many" in summary.findings["catalogue_not_measured"]


def test_an_input_that_changes_meanwhile_fails_the_run(project, monkeypatch):
    def draw_from_a_changed_log(*arguments):
        project.write("log.parquet", impressions(8000))
        return held_out_sample.draw_sample(*arguments)

    monkeypatch.setattr(held_out_catalogue, "draw_sample", draw_from_a_changed_log)
    assert "changed" in project.train(impressions(), log=ROLES, features=PERSONAL, model=MODEL, expect=3).stderr


def test_a_re_ranker_wants_no_catalogue(project):
    log = impressions().assign(slot=np.arange(9000) % 3 + 1)
    summary = project.train(
        log, log=ROLES | {"position": "slot"}, features=PERSONAL, model=MODEL, rank={"position": "logged"}
    )
    assert "catalogue" not in summary["metrics"]["test"]
