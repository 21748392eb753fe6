"""`--where`, `--max-per`, `--keep` and `--exclude` against going down each whole list in pandas."""

import numpy as np
import pandas as pd
import pytest

from clickrank.ranking import catalogue
from tests.fixtures.searches import FEATURES, ROLES, searches
from tests.fixtures.worlds import brute_force, people_and_things, trained

USERS, ITEMS = people_and_things(3, 20, 90)
RANDOM = np.random.default_rng(0)
USERS = USERS.assign(budget=RANDOM.integers(1, 6, len(USERS)))
ITEMS = ITEMS.assign(
    brand=RANDOM.choice(np.array(["x", "y", "z", "w", None], object), len(ITEMS), p=[0.7, 0.1, 0.1, 0.07, 0.03]),
    stock=RANDOM.integers(0, 3, len(ITEMS)),
)
SEEN = USERS[["user"]].merge(ITEMS[["item"]], how="cross").sample(frac=0.3, random_state=0)


def obeying(ranked, by, top, column=None, most=None):
    if column:
        ranked = ranked[ranked[column].isna() | (ranked.groupby([by, column]).cumcount() < most)]
    return ranked.assign(rank=ranked.groupby(by).cumcount() + 1).query("rank <= @top")


def rank(project, *options, items=ITEMS, expect=0):
    for number in range(3):
        project.write(f"items/{number}.csv", items[number::3])
    files = ["--users", project.write("users.parquet", USERS), "--items", project.folder / "items"]
    files += [
        "--exclude",
        project.write("seen.csv", SEEN[::2]),
        "--exclude",
        project.write("bought.parquet", SEEN[1::2]),
    ]
    return project.run(
        "rank", *files, "--output", project.folder / "lists", "--set", "rank.exposure=0", *options, expect=expect
    )


def assert_lists(project, expected, kept=()):
    found, columns = pd.read_parquet(project.folder / "lists"), ["user", "item", *kept, "rank"]
    assert list(found.columns) == [*columns, "score", "logit", "probability"]
    found, expected = (one.astype({"item": int}).sort_values(["user", "rank"]) for one in (found, expected))
    assert found[columns].fillna("").to_numpy().tolist() == expected[columns].fillna("").to_numpy().tolist()
    np.testing.assert_allclose(found.score, expected.score, atol=1e-9)


@pytest.mark.parametrize("name", ["no cross", "with numbers", "both sides at once"])
def test_a_limit_keeps_catalogue_lists_exact_and_full(project, monkeypatch, name):
    every = brute_force(trained(project, name).model, USERS, ITEMS, len(ITEMS), SEEN)
    for items_at_once, top, most in [(1000, 7, 2), (20, 7, 2), (1000, 50, 1)]:
        monkeypatch.setattr(catalogue, "ITEMS_AT_ONCE", items_at_once)
        rank(project, "--top", top, "--max-per", f"brand={most}", "--keep", "stock,budget", "--keep", "brand,item")
        expected = obeying(every, "user", top, "brand", most)
        assert (len(expected) == top * len(USERS)) == (top == 7)
        assert_lists(project, expected, ["stock", "budget", "brand"])


def test_a_condition_on_the_items_on_a_joined_column_or_on_the_pair(project):
    project.write("shops.csv", ITEMS[["item"]].assign(shop=ITEMS["item"] % 4))
    model = trained(project, "user and tags", join=[{"path": "shops.csv", "on": ["item"]}]).model
    every = brute_force(model, USERS, ITEMS, len(ITEMS), SEEN).assign(shop=lambda pairs: pairs["item"] % 4)

    summary = rank(project, "--where", "stock > 0 AND shop != 1", "--max-per", "shop=4", "--keep", "shop")
    assert_lists(
        project, obeying(every.query("stock > 0 and shop != 1"), "user", 10, "shop", 4).astype({"shop": str}), ["shop"]
    )
    assert summary["rows"]["filtered"] == ((ITEMS.stock == 0) | (ITEMS["item"] % 4 == 1)).sum()

    rank(project, "--where", "price <= budget", "--max-per", "brand=3", "--keep", "budget,brand")
    assert_lists(project, obeying(every.query("price <= budget"), "user", 10, "brand", 3), ["budget", "brand"])

    earlier = pd.read_parquet(project.folder / "lists")
    assert "No row of" in rank(project, "--where", "stock > 9", expect=3).stderr
    assert "true or false" in rank(project, "--where", "stock + 1", expect=2).stderr
    assert "Did you mean 'stock'?" in rank(project, "--where", "stok > 0", expect=3).stderr
    pd.testing.assert_frame_equal(pd.read_parquet(project.folder / "lists"), earlier)


def test_rules_on_candidates_see_the_position_that_they_came_with(project):
    project.train(searches(600), log=ROLES, features=FEATURES, model={"l2": 1e-3})
    candidates = searches(40, seed=1).assign(chain=lambda rows: (rows["item"] % 3).where(rows["item"] > 3))
    for number in range(3):
        project.write(f"candidates/{number}.parquet", candidates[number::3])
    every = project.apply("rank", project.folder / "candidates").sort_values(["search", "rank"])
    for options, allowed, top in [
        (["--top", 3], every, 3),
        ([], every, 6),
        (["--top", 2, "--where", "slot > 1 AND price < 30"], every.query("slot > 1 and price < 30"), 2),
    ]:
        found = project.apply("rank", project.folder / "candidates", "--max-per", "chain=1", *options)
        pd.testing.assert_frame_equal(
            found.sort_values(["search", "rank"]).reset_index(drop=True),
            obeying(allowed, "search", top, "chain", 1).reset_index(drop=True),
            check_dtype=False,
        )


@pytest.mark.parametrize("engine", ["driver", "spark"])
def test_excluded_candidates_leave_every_list_of_their_user_full(project, engine):
    trained(project, "user and tags")
    candidates = USERS.merge(ITEMS, how="cross")
    candidates = pd.concat([candidates.assign(visit=candidates.user + one) for one in "ab"], ignore_index=True)
    for number in range(3):
        project.write(f"candidates/{number}.parquet", candidates[number::3])
    every = project.apply("rank", project.folder / "candidates", "--by", "visit").sort_values(["visit", "rank"])
    files = project.write("seen.csv", SEEN[::2]), project.write("bought.parquet", SEEN[1::2])
    options = ["--by", "visit", "--top", 5, "--max-per", "brand=2", "--exclude", files[0], "--exclude", files[1]]
    found = project.apply("rank", project.folder / "candidates", *options, "--set", f"model.engine={engine}")
    left = every[~every.set_index(["user", "item"]).index.isin(SEEN.set_index(["user", "item"]).index)]
    pd.testing.assert_frame_equal(
        found.sort_values(["visit", "rank"]).reset_index(drop=True),
        obeying(left, "visit", 5, "brand", 2).reset_index(drop=True),
        check_dtype=False,
    )
    written = project.folder / "written"
    project.run("rank", "--input", project.folder / "candidates", "--exclude", written, "--output", written, expect=2)


def test_wrong_rules_are_refused(project):
    trained(project, "no cross")
    for options, status, said in [
        (["--max-per", "brand"], 2, "as in brand=2"),
        (["--max-per", "brand=0"], 2, "above 0"),
        (["--max-per", "brnad=1"], 3, "Did you mean 'brand'?"),
        (["--max-per", "brand=1", "--max-per", "stock=1"], 2, "more than once"),
        (["--where", "stock > 0", "--where", "price > 0"], 2, "more than once"),
        (["--keep", "budgets"], 3, "Did you mean 'budget'?"),
    ]:
        assert said in rank(project, *options, expect=status).stderr
    assert "Rename one" in rank(project, "--keep", "budget", items=ITEMS.assign(budget=1), expect=3).stderr
    assert not (project.folder / "lists").exists()
