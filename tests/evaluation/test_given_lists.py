"""`clickrank evaluate --lists`."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from clickrank.cli import main
from tests.fixtures.recall import list_quality
from tests.support import click_log

LOG = {"user": "user", "item": "item"}
LATER = click_log(400, users=60, items=40, seed=1)
RANDOM = np.random.default_rng(0)
LISTS = pd.concat(
    pd.DataFrame({"user": f"u{user}", "item": RANDOM.permutation(40)[: 3 + user % 12] + 1}) for user in range(10, 80)
).assign(rank=lambda lists: lists.groupby("user").cumcount() + 1)
CLICKS = LATER[LATER.click == 1]


def evaluate(project, lists=LISTS, rows=LATER, *options, expect=0):
    files = project.write("lists.csv", lists.sample(frac=1, random_state=0)), project.write("later.parquet", rows)
    return project.run("evaluate", "--lists", files[0], "--input", files[1], *options, expect=expect)


def assert_quality(summary, expected):
    assert {name: summary["metrics"][name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(("engine", "top"), [("driver", 1), ("driver", 5), ("spark", 20)])
def test_any_lists_are_measured_without_a_model(project, engine, top):
    summary = evaluate(project.configure(log=LOG, model={"engine": engine}), LISTS, LATER, "--top", top)
    assert_quality(summary, list_quality(LISTS, CLICKS, top))
    assert summary["metrics"]["users_without_list"] == len(set(CLICKS.user) - set(LISTS.user))
    assert summary["metrics"]["users_without_click"] == len(set(LISTS.user) - set(CLICKS.user))
    assert "no_list" in summary.findings


def test_other_orders_repeats_and_bare_clicks(project):
    project.configure(log=LOG, rank={"k": 4})
    expected = list_quality(LISTS, CLICKS, 4)
    assert_quality(evaluate(project, LISTS.assign(rank=LISTS["rank"] * 10 - 10)), expected)
    assert_quality(evaluate(project, LISTS.assign(score=1 / LISTS["rank"]).drop(columns="rank")), expected)
    bare = evaluate(project, LISTS, pd.concat([CLICKS, CLICKS])[["user", "item"]])
    assert_quality(bare, expected)
    assert "no_label" in bare.findings
    twice = pd.concat([LISTS, LISTS.assign(rank=LISTS["rank"] + 0.5)])
    repeated = evaluate(project, twice)
    assert_quality(repeated, list_quality(twice, CLICKS, 4))
    assert "repeated_entries" in repeated.findings


def test_a_label_that_is_an_expression_and_lists_by_request(project):
    project.configure(log=LOG | {"label": "stars >= 4", "request": "visit"})
    rows, lists = (
        LATER.assign(stars=2 + 2 * LATER.click, visit=LATER.user, user="all"),
        LISTS.rename(columns={"user": "visit"}),
    )
    summary = evaluate(project, lists, rows.drop(columns="click"))
    assert summary["by"] == "visit"
    assert_quality(summary, list_quality(LISTS, CLICKS, 10))


def test_a_clicks_only_log_and_the_printed_table(project):
    project.configure(log=LOG | {"label": None, "clicks_only": True}, features={})
    expected = list_quality(LISTS, LATER, 10)
    assert_quality(evaluate(project), expected)
    files = ["--lists", project.folder / "lists.csv", "--input", project.folder / "later.parquet"]
    printed = CliRunner().invoke(main, [*map(str, ["evaluate", "-c", project.config, *files])]).stdout
    assert f"{expected['users']} lists by user" in printed
    assert "recall@10" in printed


def test_clicks_that_the_model_was_trained_on_are_pointed_out(project):
    project.train(click_log(), log=LOG, model={"l2": 1e-3})
    assert "seen_in_training" in evaluate(project).findings
    assert (
        "seen_in_training" not in evaluate(project, LISTS, LATER.assign(time=LATER.time + pd.Timedelta("9D"))).findings
    )


@pytest.mark.parametrize(
    ("lists", "said"),
    [
        (LISTS.drop(columns="rank"), "have no order"),
        (LISTS.rename(columns={"item": "items"}), "Did you mean 'items'?"),
        (LISTS.assign(rank=LISTS["rank"].where(LISTS["rank"] != 2)), "no usable 'rank'"),
        (LISTS.assign(user=LISTS.user.str.upper()), "write their ids alike"),
        (LISTS[:0], "has no rows"),
    ],
)
def test_lists_that_cannot_be_measured_are_refused(project, lists, said):
    assert said in evaluate(project.configure(log=LOG), lists, expect=3).stderr
