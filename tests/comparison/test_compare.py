import sys

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.special import expit

from clickrank.cli import main
from tests.support import click_log

NAMES = ["logistic regression", "linear regression", "decision tree", "boosted trees", "MLP"]


def by_name(result):
    return {model["name"]: model for model in result["models"]}


def test_on_a_linear_log_nothing_earns_its_keep_and_nothing_is_stored(project):
    project.write("log.parquet", click_log(18_000))
    result = project.configure(model={"refit": False}).run("compare")
    models = by_name(result)
    assert list(models) == ["logistic regression, all rows", *NAMES]
    assert not result["earns_its_keep"]
    assert not project.output.exists()
    for model in models.values():
        auc = model["intervals"]["auc"]
        assert 0.62 < auc["low"] < auc["value"] < auc["high"] < auc["low"] + 0.06

    # The sample is the whole log here, so both of our rows must agree with `train`.
    trained = project.run("train")["metrics"]["test"]["log_loss"]
    assert models["logistic regression, all rows"]["metrics"]["log_loss"] == pytest.approx(trained)
    assert models["logistic regression"]["metrics"]["log_loss"] == pytest.approx(trained, rel=1e-3)


def test_on_a_curved_log_a_complex_model_earns_its_keep(project):
    log = click_log(18_000)
    log["click"] = (np.random.default_rng(0).random(len(log)) < expit(2 * np.sin(log.price / 3))).astype(int)
    project.write("log.parquet", log)
    result = project.configure().run("compare", "--rows", 4000)
    assert result["earns_its_keep"]
    assert by_name(result)["boosted trees"]["log_loss_above_ours"]["high"] < -0.05
    assert 3700 < result["sample"]["train"] < 4300
    assert by_name(result)["logistic regression, all rows"]["rows"] == 15_000


def test_a_run_lends_its_split_and_features(project):
    trained = project.train(click_log(), "--as-of", "2026-03-06")
    result = project.configure(features={"numeric": ["price"]}).run("compare", "--run", trained["run"])
    assert result["split"] == trained["split"]
    assert result["models"][0]["metrics"]["log_loss"] == pytest.approx(trained["metrics"]["test"]["log_loss"])


def test_an_aggregated_log_without_validation_rows(project):
    log = click_log().assign(shown=5)
    log["click"] = np.random.default_rng(0).binomial(5, expit(1 - 0.1 * log.price))
    project.write("log.parquet", log)
    project.configure(log={"impressions": "shown"}, split={"validation": 0}, model={"l2": 0.001})
    assert all(model["metrics"]["auc"] > 0.65 for model in project.run("compare")["models"])


def test_one_class_of_several_is_set_against_the_rest(project):
    log = click_log()
    project.write("log.parquet", log.assign(click=np.where(log.click, "buy", np.where(log.item % 2, "skip", "hide"))))
    project.configure(model={"kind": "multinomial"})
    shown = CliRunner().invoke(main, ["compare", "-c", str(project.config), "--label", "buy"], catch_exceptions=False)
    assert all(name in shown.stdout for name in NAMES)


def test_it_needs_test_rows(project):
    project.configure(split={"by": "none"}, model={"l2": 0.01})
    assert "split.test" in project.run("compare", expect=2).stderr


def test_without_scikit_learn_it_says_how_to_install_it(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    assert 'pip install ".[sklearn]"' in project.configure().run("compare", expect=2).stderr
