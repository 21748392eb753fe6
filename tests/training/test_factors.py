"""`model.factors`, from the command line to the stored model."""

import itertools
import shutil

import numpy as np
import pandas as pd
import pytest

import clickrank
from clickrank.errors import DataError
from tests.fixtures.tastes import FEATURES, excess_loss, taste_log
from tests.support import Project

LOG, FRESH = taste_log(), taste_log(3000, seed=1)
IDS = {"user": "user", "item": "item"}


def trained(folder, log=LOG, factors="auto", expect=0, model=None, **tables):
    project = Project(folder)
    tables = {"features": FEATURES, "model": {"factors": factors, **(model or {})}} | tables
    return project, project.train(log, "--force", expect=expect, **tables)


@pytest.fixture(scope="module")
def auto(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("auto"))
    return project, project.train(LOG, log=IDS, features=FEATURES, model={"factors": "auto"})


@pytest.fixture(scope="module")
def linear_excess(tmp_path_factory):
    return excess_loss(trained(tmp_path_factory.mktemp("linear"), factors=0)[0].model, FRESH)


@pytest.fixture(scope="module")
def every_feature(tmp_path_factory):
    """Without validation rows, no feature loses its vectors."""
    project = Project(tmp_path_factory.mktemp("fixed"))
    project.train(LOG, log=IDS, features=FEATURES, split={"by": "none"}, model={"factors": 4, "l2": 1e-4})
    return project


def test_auto_finds_the_planted_rank_and_features(auto, linear_excess):
    project, result = auto
    assert result["fit"]["factors"] == 2
    assert {"user", "item"} <= set(result["fit"]["factor_features"]) <= {"user", "item", "tags"}
    assert excess_loss(project.model, FRESH) < 0.2 * linear_excess


@pytest.mark.parametrize(
    "log", [taste_log(strength=0), LOG.assign(click=np.random.default_rng(0).permutation(LOG.click))]
)
def test_auto_adds_nothing_to_an_additive_log_or_to_noise(tmp_path, log):
    project, result = trained(tmp_path / "auto", log)
    assert result["fit"]["factors"] == 0
    assert result["fit"]["factor_passes"] <= 9
    expected = trained(tmp_path / "linear", log, factors=0)[0].model.decision_function(FRESH)
    np.testing.assert_allclose(project.model.decision_function(FRESH), expected, atol=1e-4)


@pytest.mark.parametrize("rank", [8, 12])
def test_the_rank_grows_past_the_first_probe(tmp_path, rank):
    log, fresh = (taste_log(rows, seed=rows, strength=0.5, users=60, items=50, rank=rank) for rows in (60_000, 3000))
    project, result = trained(tmp_path, log)
    assert rank - 1 <= result["fit"]["factors"] <= rank + 2
    assert excess_loss(project.model, fresh) < 0.02


def test_a_given_rank_without_validation_rows_does_little_harm_to_an_additive_log(tmp_path):
    noise = {f"noise{size}": np.random.default_rng(size).integers(0, size, 33_000) for size in range(5, 400, 30)}
    log = taste_log(33_000, strength=0).assign(**noise)
    tables = {"features": {"categorical": ["user", "item", *noise]}, "split": {"by": "none"}, "model": {"l2": 1e-3}}
    with_factors, linear = (trained(tmp_path / str(rank), log[:30_000], rank, **tables)[0].model for rank in (8, 0))
    assert excess_loss(with_factors, log[30_000:]) < excess_loss(linear, log[30_000:]) + 0.003


def test_an_interaction_with_no_main_effects_is_found(tmp_path):
    random = np.random.default_rng(0)
    left, right = random.integers(0, 2, (2, 6000))
    log = LOG[::5].assign(left=left, right=right, click=(left ^ right) ^ (random.random(6000) < 0.1))
    _, result = trained(tmp_path, log, features={"categorical": ["left", "right"]})
    assert result["metrics"]["test"]["log_loss"] < 0.37  # The truth has 0.325.


def test_two_features_that_decide_the_label_together_are_no_leak(tmp_path):
    left, right = np.random.default_rng(0).integers(0, 2, (2, 6000))
    log = LOG[::5].assign(left=left, right=right, click=left ^ right)
    assert trained(tmp_path, log, features={"categorical": ["left", "right"]})[1]["metrics"]["test"]["auc"] == 1


def test_the_logit_is_what_the_stored_weights_and_vectors_say(every_feature):
    weights, rows = every_feature.weights, FRESH[:40]
    bias = pd.read_json(every_feature.current / "model" / "model.json", typ="series")["bias"]
    stored = {(one.feature, one.value): one for one in weights[weights["feature"] != "price"].itertuples()}
    expected = bias + rows["price"].to_numpy() * weights.loc[weights["feature"] == "price", "weight"].iloc[0]
    for at, row in enumerate(rows.itertuples()):
        tags = [("tags", tag) for tag in row.tags.split("|") if ("tags", tag) in stored]
        values = [("user", row.user), ("item", str(row.item)), ("device", row.device), *tags]
        vectors = [stored[one].vector / (len(tags) if one in tags else 1) ** 0.5 for one in values]
        expected[at] += sum(stored[one].weight for one in values)
        expected[at] += sum(left @ right for left, right in itertools.combinations(vectors, 2))
    np.testing.assert_allclose(every_feature.model.decision_function(rows), expected, atol=1e-12)
    np.testing.assert_allclose(every_feature.apply("score", rows)["logit"], expected, atol=1e-12)


@pytest.mark.parametrize("change", [lambda _: None, lambda vector: vector[:-1], lambda vector: vector * np.nan])
def test_a_damaged_vector_is_noticed(every_feature, tmp_path, change):
    weights, model = every_feature.weights, shutil.copytree(every_feature.current / "model", tmp_path / "model")
    row = weights["vector"].first_valid_index()
    weights.at[row, "vector"] = change(weights.at[row, "vector"])
    weights.to_parquet(model / "weights.parquet")
    with pytest.raises(DataError, match="The model is damaged"):
        clickrank.load(model)


def test_a_given_rank_needs_no_validation_rows(every_feature, linear_excess):
    assert every_feature.model.scorer.rank == 4
    assert excess_loss(every_feature.model, FRESH) < 0.5 * linear_excess


def test_shares_sum_to_the_logit_and_importance_is_their_spread(every_feature):
    shares = every_feature.apply("explain", LOG[:5000])
    np.testing.assert_allclose(shares.filter(like="share_").sum(axis=1), shares["logit"], atol=1e-12)
    importance = {one["feature"]: one["importance"] for one in every_feature.run("explain")["importance"]}
    for name in ("user", "item"):
        assert importance[name] == pytest.approx(shares[f"share_{name}"].std(), rel=0.1)


def test_strange_rows_get_sensible_scores(every_feature):
    model, rows = every_feature.model, FRESH[:200]
    strangers = rows.assign(user="nobody", item=-1, tags=None)
    assert np.ptp(model.decision_function(strangers.assign(price=2.0))) < 0.3
    assert abs(model.predict_proba(strangers)[:, 1].mean() - LOG["click"].mean()) < 0.08
    huge = model.explain(rows.assign(price=1e300)).to_pandas()
    assert np.isfinite(huge.to_numpy()).all()
    pd.testing.assert_series_equal(huge["user"], model.explain(rows).to_pandas()["user"])
    assert model.decision_function(rows[:0]).shape == (0,)


def test_top_k_equals_scoring_every_pair(every_feature):
    users, items = LOG.drop_duplicates("user")[["user", "device"]][:20], LOG.drop_duplicates("item")
    items = items[["item", "price", "tags"]]
    pairs = users.merge(items, how="cross")
    pairs["logit"] = every_feature.model.decision_function(pairs)
    expected = pairs.sort_values("logit", ascending=False).groupby("user").head(5).groupby("user")["item"].agg(list)
    lists = every_feature.model.top_k(users, items, k=5, exposure=0).to_pandas()
    assert lists.groupby("user")["item"].agg(list).to_dict() == expected.to_dict()


def test_partitions_and_engines_give_the_same_model(auto, project):
    shuffled = LOG.sample(frac=1, random_state=0)
    for number in range(5):
        project.write(f"log/{number}.parquet", shuffled[number::5])
    project.train(log={"path": "log", **IDS}, features=FEATURES, model={"factors": "auto", "engine": "spark"})
    np.testing.assert_allclose(
        project.model.decision_function(FRESH), auto[0].model.decision_function(FRESH), atol=1e-4
    )


def test_a_retraining_starts_from_the_current_factors(tmp_path, auto):
    project, cold = trained(tmp_path, LOG[:27_000])
    warm = project.train(LOG)
    assert (warm["status"], warm["fit"]["factors"]) == ("published", 2)
    assert warm["fit"]["factor_path"][0]["passes"] < cold["fit"]["factor_path"][0]["passes"] - 2
    assert excess_loss(project.model, FRESH) < 1.1 * excess_loss(auto[0].model, FRESH)


def test_the_gate_keeps_factors_over_a_linear_model(tmp_path):
    project, _ = trained(tmp_path, LOG[:27_000])
    assert project.train(LOG, features=FEATURES, model={"factors": 0}, expect=None)["status"] == "rejected"


def test_the_refit_learns_from_the_validation_rows(tmp_path):
    split = {"validation": "2026-03-05", "test": "2026-03-10"}
    refitted, once = (trained(tmp_path / str(it), model={"refit": it}, split=split)[0].model for it in (True, False))
    assert excess_loss(refitted, FRESH) < 0.7 * excess_loss(once, FRESH)


@pytest.mark.parametrize("model", [{"negative_rate": 0.5}, {"calibration": "auto"}, {"l1": 2e-4}])
def test_with_other_options_of_the_fit(tmp_path, linear_excess, model):
    project, result = trained(tmp_path, model=model)
    assert excess_loss(project.model, FRESH) < 0.3 * linear_excess
    assert project.model.predict_proba(LOG)[:, 1].mean() == pytest.approx(LOG["click"].mean(), abs=0.01)
    assert (result["fit"]["nonzero"] < result["fit"]["features"]) == ("l1" in model)


def test_rows_that_stand_for_many_impressions(tmp_path, linear_excess):
    counts = LOG[::6].assign(shown=20)
    counts["click"] = np.random.default_rng(0).binomial(20, 1 / (1 + np.exp(-counts["truth"])))
    project = Project(tmp_path)
    project.train(counts, log={"impressions": "shown"}, features=FEATURES, model={"factors": "auto"})
    assert excess_loss(project.model, FRESH) < 0.15 * linear_excess


@pytest.mark.parametrize("l2", ["auto", 1e-6])
def test_factors_add_to_a_cross_of_the_same_columns(tmp_path, linear_excess, l2):
    project, _ = trained(tmp_path, model={"l2": l2}, features=FEATURES | {"crosses": [["user", "item"]]})
    assert excess_loss(project.model, FRESH) < 0.3 * linear_excess


@pytest.mark.parametrize(
    ("model", "features", "words"),
    [({"kind": "multinomial"}, FEATURES, "binary model"), ({}, {"categorical": ["user"]}, "can interact")],
)
def test_where_there_can_be_none_auto_chooses_none_and_a_rank_is_refused(tmp_path, model, features, words):
    log = LOG[::10]
    assert trained(tmp_path, log, model=model, features=features)[1]["fit"]["factors"] == 0
    assert words in trained(tmp_path, log, 4, expect=2, model=model, features=features)[1].findings["config"]


def test_auto_without_validation_rows_says_why_it_chose_none(tmp_path):
    _, result = trained(tmp_path, LOG[::10], model={"l2": 0.01}, split={"by": "none"})
    assert "no validation rows" in result.findings["factors"]


@pytest.mark.parametrize("rows", [150, 1500])
def test_a_rank_above_what_the_data_can_fill(tmp_path, rows):
    log = LOG[:: len(LOG) // rows].assign(constant="same", unique=range(rows))
    project, result = trained(tmp_path, log, 16, features={"categorical": ["device", "constant", "unique"]})
    assert result["fit"]["factors"] == 16
    assert np.abs(project.model.decision_function(log)).max() < 3


def test_factors_that_do_not_fit_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("clickrank.training.resources.memory_limit", lambda: 2**29 + 300_000)
    assert "rank 64" in trained(tmp_path, factors=64, expect=2)[1].findings["memory"]
    _, result = trained(tmp_path)
    assert result["fit"]["factors"] == 0
    assert "stopped early" in result.findings["memory"]
