"""`auto_crosses` on logs whose true interactions are known."""

import tomllib

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.metrics import log_loss

from clickrank.training.crosses import sample
from clickrank.training.crosses.stacking import Stacking
from tests.support import Project, click_log

FEATURES = {"categorical": ["user", "item", "device", "place"], "numeric": ["price"], "multi": {"tags": "|"}}
AUTO = FEATURES | {"auto_crosses": True}
LAST_DAY = "2026-03-06"


def planted(*effects, rows=24_000, days=6):
    """`truth` holds each row's true probability."""
    log, random, world = click_log(rows, days), np.random.default_rng(3), np.random.default_rng(4)
    log = log.assign(**{name: random.integers(0, size, rows) for name, size in (("device", 3), ("place", 6))})
    user, price, tastes = log.user.str[1:].astype(int), (log.price - 20) / 10, world.normal(0, 0.8, (40, 5))
    known = {
        "pair": world.normal(0, 0.8, (26, 3))[log.item, log.device],
        "triple": world.normal(0, 1.2, (26, 3, 6))[log.item, log.device, log.place],
        "list": sum(tastes[user, at] * log.tags.str.contains(tag) for at, tag in enumerate("abcde")),
        "slope": 0.6 * (log.device - 1) * price,
        "bend": np.sin(log.price / 4),
    }
    logits = -0.8 - 0.3 * price + world.normal(0, 0.5, 40)[user] + sum(known[name] for name in effects)
    return log.assign(truth=expit(logits), click=(random.random(rows) < expit(logits)).astype(int))


def found(result):
    return {" ".join(sorted(one["columns"])) for one in result["fit"]["crosses"]}


def loss(result, part="test"):
    return result["metrics"][part]["log_loss"]


@pytest.mark.parametrize(
    ("effects", "expected"),
    [
        (["pair", "list", "bend"], {"device item", "tags user", "price"}),
        (["pair", "triple"], {"device item", "device item place"}),
        (["slope"], {"device price"}),
    ],
    ids=["a pair, a list and a bend", "a triple", "a slope"],
)
def test_it_finds_the_planted_interactions_and_no_other(project, effects, expected):
    log = planted(*effects, rows=48_000)
    plain, auto = project.train(log, features=FEATURES), project.train(features=AUTO)
    last = log[log.time >= LAST_DAY]
    assert found(auto) == expected
    assert loss(plain) - loss(auto) > 0.8 * (loss(plain) - log_loss(last.click, last.truth))
    assert not {"interaction", "curve"} & set(auto.findings)


def test_bins_that_only_stood_in_for_a_product_are_dropped(project):
    log = planted()
    log = log.assign(age=20 + log.user.str[1:].astype(int), price=2.0 * log.item)
    chances = expit((log.age - 40) * (log.price - 26) / 200 - 1)
    log["click"] = (np.random.default_rng(0).random(len(log)) < chances).astype(int)
    assert found(project.train(log, features={"numeric": ["age", "price"], "auto_crosses": True})) == {"age price"}


def test_what_it_found_can_be_pasted_into_the_config(project):
    features = FEATURES | {"crosses": [["device", "place"]]}
    model = {"l2": 1e-4, "warm_start": False}
    plain = project.train(planted("pair", "bend"), features=features, model=model)
    auto = project.train(features=features | {"auto_crosses": True}, model=model)
    pasted = tomllib.loads(auto["fit"]["crosses_config"])
    assert pasted == {"binned": ["price"], "crosses": [["device", "place"], ["item", "device"]]}
    assert loss(project.train(None, "--force", features=features | pasted, model=model)) == pytest.approx(loss(auto))
    gain = sum(one["gain"] for one in auto["fit"]["crosses"])
    assert gain == pytest.approx(loss(plain, "validation") - loss(auto, "validation"), rel=1e-3)


@pytest.mark.parametrize("kind", ["additive", "noise", "drift", "a penalty that is too strong"])
def test_a_log_without_interactions_keeps_its_model(project, kind):
    log, random = planted(), np.random.default_rng(5)
    if kind == "noise":
        log["click"] = random.permutation(log.click)
    if kind == "drift":
        moods = random.normal(0, 1, (40, 6))[log.user.str[1:].astype(int), log.index // 4000]
        log["click"] = (random.random(len(log)) < expit(moods)).astype(int)
    model = {"warm_start": False, "l2": 0.01 if "penalty" in kind else "auto"}
    plain, auto = (project.train(log, "--force", features=features, model=model) for features in (FEATURES, AUTO))
    assert auto["fit"]["crosses"] == []
    assert loss(auto) == loss(plain)


def test_the_test_rows_have_no_say(project):
    log = planted()
    is_test = log.time >= LAST_DAY
    log.loc[is_test, "click"] = (log.item + log.device)[is_test] % 2
    assert project.train(log, "--force", features=AUTO)["fit"]["crosses"] == []


@pytest.mark.parametrize("engine", ["driver", pytest.param("spark", marks=pytest.mark.slow)])
def test_a_sample_gives_the_same_crosses_however_the_rows_lie(tmp_path, monkeypatch, spark, engine):
    monkeypatch.setattr(sample, "_MOST_ROWS", 9000)
    log, results = planted("pair", "list"), []
    for name, files in (("one", 1), ("many", 7)):
        project, rows = Project(tmp_path / name), log.sample(frac=1, random_state=files)
        for number in range(files):
            project.write(f"log/{number}.parquet", rows[number::files])
        model = {"engine": engine if files > 1 else "driver", "l2": 1e-4}
        results.append(project.train(log={"path": "log"}, features=AUTO, model=model))
    one, many = (pd.DataFrame(result["fit"]["crosses"]) for result in results)
    assert found(results[0]) == {"device item", "tags user"}
    pd.testing.assert_frame_equal(one, many, rtol=1e-3)


@pytest.mark.parametrize(("position", "expected"), [("top", set()), ("logged", {"device item"})])
def test_a_position_that_ranking_holds_is_not_crossed(project, position, expected):
    log = planted("pair").eval("device = device + 1")
    result = project.train(log, log={"position": "device"}, features=AUTO, rank={"position": position})
    assert found(result) == expected


def test_a_column_made_from_the_held_position_is_not_crossed(project, spark):
    log = planted("pair").eval("slot = device + 1").drop(columns="device")
    settings = {"position": "slot", "derive": {"below": "slot - 1", "device": "below * 2"}}
    assert project.train(log, log=settings, features=AUTO)["fit"]["crosses"] == []


def test_scoring_and_catalogue_lists_use_the_found_crosses(project):
    log, features = planted("list"), AUTO | {"categorical": ["user", "item"], "numeric": []}
    result = project.train(log, log={"user": "user", "item": "item"}, features=features, rank={"exposure": 0.0})
    assert "tags user" in found(result)
    last = log[log.time >= LAST_DAY]
    assert log_loss(last.click, project.apply("score", last).probability) == pytest.approx(loss(result))
    users, items = log[["user"]].drop_duplicates(), log[["item", "tags"]].drop_duplicates()
    pairs = users.merge(items, how="cross")
    best = pairs.assign(logit=project.model.decision_function(pairs)).groupby("user").logit.max()
    top = project.model.top_k(users, items, k=1).to_pandas().set_index("user").logit
    pd.testing.assert_series_equal(top.sort_index(), best, check_index_type=False)
    assert project.train()["status"] == "unchanged"


def test_a_retraining_keeps_a_cross_that_its_own_validation_rows_could_not_prove(tmp_path):
    log = planted("pair", rows=28_000, days=7)
    day = (log.time - log.time.min()).dt.days
    log = log[(day != 5) | (log.index % 80 == 0)]
    split = {"validation": "2026-03-06", "test": "2026-03-07"}
    tables = {"features": AUTO, "checks": {"accept": ["2026-03-06"]}}
    kept, fresh, overlapping = (Project(tmp_path / name) for name in ("kept", "fresh", "overlapping"))
    kept.train(log[day[log.index] < 6], "--force", **tables)
    # This model chose its crosses on rows that are validation and test rows below.
    overlapping.train(log, "--force", split=split | {"test": 0}, **tables)
    assert any("×" in name for name in overlapping.weights.feature)
    results = [one.train(log, "--force", split=split, **tables) for one in (kept, fresh, overlapping)]
    assert [*map(found, results)] == [{"device item"}, set(), set()]


def test_found_crosses_stay_within_max_features(project):
    result = project.train(planted("pair", "triple", "list"), features=AUTO | {"max_features": 200})
    assert "device item" in found(result)
    assert result["fit"]["features"] <= 201  # The number's weight is not counted against the limit.


@pytest.mark.parametrize("kind", ["multinomial", "multilabel"])
def test_every_label_or_class_is_searched(project, kind):
    log = planted("pair").assign(other=planted("slope").click)
    log["both"] = log.click + 2 * log.other
    label = "both" if kind == "multinomial" else ["click", "other"]
    result = project.train(log, log={"label": label}, features=AUTO, model={"kind": kind})
    assert found(result) >= {"device item", "device price"}


@pytest.mark.parametrize(
    "tables",
    [
        {"log": {"weight": "weight"}},
        {"log": {"impressions": "shown", "label": "clicks"}},
        {"model": {"negative_rate": 0.5, "calibration": "auto", "refit": False}},
        {"model": {"l1": 1e-5}},
        {"features": AUTO | {"raw": ["huge"], "hashed": ["empty"], "binned": ["empty"], "min_count": 5}},
        {"log": {"time": None}, "split": {"by": "group", "group": "row"}},
    ],
    ids=["weights", "aggregated rows", "sampled non-clicks", "l1", "odd columns", "no times"],
)
def test_other_settings_give_the_same_cross(project, tables):
    log, random = planted("pair", rows=12_000), np.random.default_rng(7)
    log = log.assign(weight=random.uniform(100, 900, len(log)), shown=random.integers(1, 30, len(log)), row=log.index)
    log = log.assign(clicks=random.binomial(log.shown, log.truth), huge=random.normal(0, 1e9, len(log)), empty=np.nan)
    accepted = {"features": AUTO, "checks": {"accept": ["empty"]}}
    assert found(project.train(log, "--force", **accepted | tables)) == {"device item"}


def test_stacking_turns_down_a_feature_that_stopped_working(project):
    log, random = planted("pair"), np.random.default_rng(6)
    effect = 1.5 * (log.place % 2 - 0.5) * (log.time < "2026-03-05")
    log["click"] = (random.random(len(log)) < expit(logit(log.truth) + effect)).astype(int)
    by_hand = project.train(log, "--force", features=FEATURES | {"crosses": [["item", "device"]]})
    auto = project.train(None, "--force", features=AUTO)
    last = log[log.time >= LAST_DAY]
    assert auto["fit"]["stacking"]["scales"]["place"] < 0.5
    assert loss(auto) < 0.98 * loss(by_hand)
    assert log_loss(last.click, project.model.predict_proba(last)) == pytest.approx(loss(auto))


def test_stacking_is_folded_into_the_weights(project):
    features = {"categorical": ["user", "item"], "numeric": ["price"], "crosses": [["user", "item"]]}
    project.train(click_log(1500), "--force", features=features, model={"l2": 1e-3})
    model, rows = project.model, click_log(200, seed=1)
    shares = model.explain(rows).to_pandas()
    is_seen = shares["user × item"] != 0
    stacked = Stacking(0.3, np.array([2.0, 0.5, 1.5, 0.25, 1.0]), {3: -0.7}, 0.0).applied(model)
    expected = shares[["bias", "price", "user", "item", "user × item"]] @ [1, 2, 0.5, 1.5, 0.25] + 0.3 - 0.7 * is_seen
    assert 0 < is_seen.mean() < 1
    np.testing.assert_allclose(stacked.decision_function(rows), expected, atol=1e-12)
