"""Users, items, models over them, and the ranking that a cross join gives."""

import numpy as np
import pandas as pd

BASE = {"categorical": ["user", "item", "country"], "multi": {"tags": "|", "likes": "|"}, "numeric": ["price", "age"]}
FEATURES = {
    "no cross": BASE,
    "user and tags": BASE | {"crosses": [["user", "tags"]]},
    "many crosses": BASE
    | {"crosses": [["likes", "tags"], ["item", "country"], ["tags", "country", "item"], ["user", "country"]]},
    "with numbers": BASE | {"crosses": [["user", "price"], ["age", "tags"], ["country", "tags", "price"]]},
    "bins and hashes": {
        "binned": ["price"],
        "hashed": ["user"],
        "hash_buckets": 8,
        "categorical": ["item"],
        "crosses": [["user", "price"]],
    },
    "both sides at once": BASE | {"crosses": [["age", "price"]]},
    "classes": BASE | {"crosses": [["user", "tags"]]},
}
# Awkward on purpose: a cross's stored values have to be taken apart again.
COUNTRIES = np.array(["fr", "a × b", "\\N", "x\\", None], object)
TAGS = np.array(["a", "b|c", "a|c|d", "d", "", None], object)


def people_and_things(seed, users, items):
    """Training knows ids below 30, so some of these are new."""
    random = np.random.default_rng(seed)
    people = pd.DataFrame(
        {
            "user": [f"u{number}" for number in random.permutation(max(users, 40))[:users]],
            "country": random.choice(COUNTRIES, users),
            "likes": random.choice(TAGS, users),
            "age": random.choice([20.0, 35.0, 60.0, np.nan], users),
        }
    )
    prices = random.choice([1.0, 2.0, 5.0, np.nan], items) if seed % 2 else random.random(items) * 5
    things = {"item": random.permutation(max(items, 40))[:items], "tags": random.choice(TAGS, items), "price": prices}
    return people, pd.DataFrame(things)


def trained(project, name, **log):
    random = np.random.default_rng(0)
    people, things = people_and_things(1, 40, 40)
    rows = (
        people[people.user < "u5"]
        .merge(things[things.item < 30], how="cross")
        .sample(2000, replace=True, random_state=0)
    )
    is_classes = name == "classes"
    rows["click"] = random.choice(["a", "b", "c"] if is_classes else [0, 1], len(rows))
    project.train(
        rows,
        log={"time": None, "user": "user", "item": "item", **log},
        split={"by": "none"},
        features=FEATURES[name] if isinstance(name, str) else name,
        model={"l2": 1e-3, "kind": "multinomial" if is_classes else "binary"},
    )
    return project


def brute_force(model, users, items, k, exclude=None, exposure=0.0, prepare=lambda pairs: pairs):
    pairs = prepare(users.assign(order=range(len(users))).merge(items, how="cross"))
    probability = model.predict_proba(pairs)[:, 1]
    is_binary = model.scorer.kind == "binary"
    logit = model.decision_function(pairs) if is_binary else np.log(probability / (1 - probability))
    shown = model.exposure.items.to_pandas().set_index("item")["_impressions"]
    score = logit + exposure * np.log1p(pairs["item"].map(shown).fillna(0))
    pairs = pairs.assign(logit=logit, probability=probability, score=score, rounded=score.round(10))
    if exclude is not None:
        pairs = pairs[~pairs.set_index(["user", "item"]).index.isin(exclude.set_index(["user", "item"]).index)]
    pairs = pairs.sort_values(["order", "rounded", "item"], ascending=[True, False, True])
    return pairs.assign(rank=pairs.groupby("user").cumcount() + 1).query("rank <= @k")
