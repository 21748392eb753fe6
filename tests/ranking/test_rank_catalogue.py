"""`clickrank rank --users --items`."""

import numpy as np
import pandas as pd
import pytest

from clickrank.ranking import catalogue
from tests.fixtures.worlds import BASE, brute_force, people_and_things, trained
from tests.support import click_log

USERS, ITEMS = people_and_things(2, 25, 60)
EXCLUDE = USERS[["user"]].merge(ITEMS[["item"]], how="cross").sample(frac=0.3, random_state=0)


def rank(project, *options, users=USERS, items=ITEMS, exclude=EXCLUDE, expect=0):
    for number in range(3):
        project.write(f"items/{number}.parquet", items[number::3])
    files = ["--users", project.write("users.parquet", users), "--items", project.folder / "items"]
    # The exclusions spell their ids as text.
    files += ["--exclude", project.write("seen.csv", exclude), "--output", project.folder / "lists"]
    return project.run("rank", *files, *options, expect=expect)


def assert_same_lists(project, expected):
    found, expected = (
        lists.sort_values(["user", "rank"]) for lists in (pd.read_parquet(project.folder / "lists"), expected)
    )
    assert list(found.columns) == ["user", "item", "rank", "score", "logit", "probability"]
    assert found[["user", "item", "rank"]].to_numpy().tolist() == expected[["user", "item", "rank"]].to_numpy().tolist()
    np.testing.assert_allclose(
        found[["score", "logit", "probability"]], expected[["score", "logit", "probability"]], atol=1e-9
    )


@pytest.mark.parametrize(("engine", "items_at_once"), [("driver", 1000), ("driver", 10), ("spark", 1000)])
def test_lists_and_their_summary(project, monkeypatch, engine, items_at_once):
    monkeypatch.setattr(catalogue, "ITEMS_AT_ONCE", items_at_once)
    model = trained(project, "many crosses").model
    summary = rank(project, "--top", 7, "--set", f"model.engine={engine}", "--set", "rank.exposure=0.5")
    expected = brute_force(model, USERS, ITEMS, 7, EXCLUDE, 0.5)
    assert_same_lists(project, expected)

    lists = [set(own) for _, own in expected.groupby("user")["item"]]
    shared = [len(one & other) / 7 for one in lists for other in lists if one is not other]
    assert summary["coverage"] == pytest.approx(expected["item"].nunique() / len(ITEMS))
    assert summary["overlap"] == pytest.approx(np.mean(shared))
    assert summary["cold_users"] == pytest.approx(1 - USERS.user.isin(project.weights.value).mean())
    assert "same_list" not in summary.findings


def test_a_derived_match_is_worked_out_pair_by_pair(project):
    derive = {"fits": "int(likes = tags)", "cheap": "int(price < 2)"}
    model = trained(project, BASE | {"categorical": ["user", "item", "fits", "cheap"]}, derive=derive).model
    rank(project, "--top", 5, "--set", "rank.exposure=0.3")

    def prepare(pairs):
        fits = (pairs.likes == pairs.tags).astype(float).where(pairs.likes.notna() & pairs.tags.notna())
        return pairs.assign(fits=fits, cheap=(pairs.price < 2).astype(float).where(pairs.price.notna()))

    assert_same_lists(project, brute_force(model, USERS, ITEMS, 5, EXCLUDE, 0.3, prepare))


def test_one_list_for_everybody_is_pointed_out(project):
    assert "same_list" in rank(trained(project, "no cross")).findings


@pytest.mark.parametrize(
    ("users", "items", "said"),
    [
        (pd.concat([USERS, USERS[:1]]), ITEMS, "Give each once"),
        (USERS, pd.concat([ITEMS, ITEMS[:1]]), "Give each once"),
        (USERS.drop(columns="age"), ITEMS, "'age'"),
        (USERS.rename(columns={"user": "users"}), ITEMS, "Did you mean 'users'?"),
        (USERS.assign(price=1), ITEMS, "Keep it in one"),
    ],
)
def test_refusals_write_nothing(project, users, items, said):
    assert said in rank(trained(project, "no cross"), users=users, items=items, expect=3).stderr
    assert not [path for path in project.folder.iterdir() if "lists" in path.name]


def test_position_bias_is_removed(project):
    """The old policy put the worst items on top, where anything is clicked more."""
    random, quality = np.random.default_rng(0), np.linspace(-0.6, 0.6, 6)
    item = np.argsort(quality + random.normal(0, 0.5, (8000, 6))).ravel()
    slot = np.tile(np.arange(6), 8000)
    click = random.random(len(item)) < 1 / (1 + np.exp(-quality[item] + 0.6 * slot))
    log = pd.DataFrame({"user": "u1", "item": item, "slot": slot + 1, "click": click})
    orders = []
    for position in ("slot", None):
        roles = {"time": None, "user": "user", "item": "item", "position": position}
        project.train(log, log=roles, split={"by": "none"}, features={"categorical": ["item"]}, model={"l2": 1e-5})
        rank(
            project,
            "--set",
            "rank.exposure=0",
            users=pd.DataFrame({"user": ["new"]}),
            items=pd.DataFrame({"item": range(6)}),
        )
        orders.append(pd.read_parquet(project.folder / "lists"))
    assert orders[0]["item"].tolist() == [5, 4, 3, 2, 1, 0]
    np.testing.assert_allclose(orders[0].logit, quality[::-1], atol=0.15)
    assert orders[1]["item"].tolist().index(0) < orders[1]["item"].tolist().index(5)


def test_pairs_are_derived_once_and_exclusions_match_derived_ids(project):
    derive = {"price": "price * 3", "user": "lower(user)", "dear": "int(price > age / 5)"}
    model = trained(project, BASE | {"categorical": ["user", "item", "dear"]}, derive=derive).model
    shouted = EXCLUDE.assign(user=EXCLUDE.user.str.upper())
    rank(project, "--top", 5, "--set", "rank.exposure=0", exclude=shouted)

    def prepare(pairs):
        known = pairs.price.notna() & pairs.age.notna()
        return pairs.assign(price=pairs.price * 3, dear=(pairs.price * 3 > pairs.age / 5).astype(float).where(known))

    assert_same_lists(project, brute_force(model, USERS, ITEMS, 5, EXCLUDE, 0, prepare))


def test_time_features_use_as_of_and_make_no_list_personal(project):
    features = {"categorical": ["item", "hour"], "crosses": [["item", "hour"]]}
    log = click_log()
    roles = {"user": "user", "item": "item", "derive": {"hour": "hour(time)"}}
    project.train(log, log=roles, features=features, model={"l2": 1e-3}, rank={"exposure": 0})
    users, items = log[["user", "time"]].drop_duplicates("user"), log[["item"]].drop_duplicates()
    assert "same_list" in rank(project, "--as-of", "2026-03-09T17:30", users=users, items=items).findings
    lists = pd.read_parquet(project.folder / "lists")
    np.testing.assert_allclose(lists.logit, project.model.decision_function(lists.assign(hour=17)))


def test_spark_reads_long_lists(project, spark):
    users, items = people_and_things(2, 5, 900)
    model = trained(project, "with numbers").model
    rank(project, "--top", 220, "--set", "rank.exposure=0", users=users, items=items)
    assert_same_lists(project, brute_force(model, users, items, 220, EXCLUDE))
    lists = spark.read.parquet(str(project.folder / "lists")).toPandas().sort_values(["user", "rank"])
    expected = pd.read_parquet(project.folder / "lists").sort_values(["user", "rank"])
    assert lists.to_numpy().tolist() == expected.to_numpy().tolist()
