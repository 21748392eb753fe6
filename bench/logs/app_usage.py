"""A log with the shape of the Frappe benchmark: which app a user opens in which context.

    python -m bench.logs.app_usage OUT [--seed 1]

A third of the rows are uses. Each of the others is a use's context with an app drawn evenly. There are no times, so
the column `row` splits them at random: about 202,000 to train on, 58,000 to validate and 29,000 to test.
"""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

USERS, ITEMS, COUNTRIES, CITIES, USES = 957, 4082, 80, 233, 96_203
FIELDS = ["user", "item", "daytime", "weekday", "isweekend", "homework", "cost", "weather", "country", "city"]
NINE_CROSSES = [["item", field] for field in FIELDS if field != "item"]
SETTINGS = {
    "log.label": "label",
    "split.by": "group",
    "split.group": "row",
    "split.validation": 0.2,
    "split.test": 0.1,
    "features.categorical": FIELDS,
}
"""The config's keys, but for `log.path`."""

_CONTEXTS = {"daytime": 7, "weekday": 7, "homework": 3, "weather": 9}
_TASTES = 8


def write_log(folder: Path, seed: int = 1) -> Path:
    random = np.random.default_rng(seed)
    uses = _uses(random)
    columns = {name: np.tile(uses[name], 3) for name in FIELDS}
    columns["item"][USES:] = random.integers(0, ITEMS, 2 * USES)
    columns["label"] = (np.arange(3 * USES) < USES).astype(np.int8)
    order = random.permutation(3 * USES)
    table = pa.table({"row": np.arange(3 * USES), **{name: values[order] for name, values in columns.items()}})
    folder.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, folder / "log.parquet", row_group_size=50_000)
    return folder / "log.parquet"


def _uses(random: np.random.Generator) -> dict[str, np.ndarray]:
    """A user installs apps by their popularity, the user's taste and country, and opens some far more than others."""
    activity = random.lognormal(0, 1.3, USERS)
    user = np.sort(random.choice(USERS, USES, p=activity / activity.sum()))
    home = _skewed(random, CITIES, USERS)
    country_of = _skewed(random, COUNTRIES, CITIES)
    city = np.where(random.random(USES) < 0.9, home[user], _skewed(random, CITIES, USES))
    uses = {name: _skewed(random, size, USES, 0.2 if size == 7 else 1.5) for name, size in _CONTEXTS.items()}
    suits = {name: random.normal(0, 0.5, (size, ITEMS)) for name, size in _CONTEXTS.items()}
    popularity = -1.15 * np.log(np.arange(ITEMS) + 2)
    tastes = random.normal(0, 0.7, (USERS, _TASTES)) @ random.normal(0, 0.7, (_TASTES, ITEMS))
    liking = popularity + tastes + random.normal(0, 1, (COUNTRIES, ITEMS))[country_of[home]]
    item = np.zeros(USES, np.int64)
    for one in np.unique(user):
        rows = np.flatnonzero(user == one)
        apps = np.argsort(-liking[one] - random.gumbel(size=ITEMS))[: int(5 + 4 * len(rows) ** 0.5)]
        appeal = 0.3 * popularity[apps] + random.normal(0, 1, len(apps))
        appeal = appeal + sum(suits[name][:, apps][uses[name][rows]] for name in _CONTEXTS)
        item[rows] = apps[(appeal + random.gumbel(size=appeal.shape)).argmax(axis=1)]
    is_paid = random.random(ITEMS) < 0.1
    return uses | {
        "user": user,
        "item": item,
        "isweekend": (uses["weekday"] >= 5).astype(np.int64),
        "cost": is_paid[item].astype(np.int64),
        "country": country_of[home][user],
        "city": np.where(random.random(USES) < 0.4, 0, city),  # City 0 stands for an unknown one.
    }


def _skewed(random: np.random.Generator, values: int, size: int, power: float = 1.0) -> np.ndarray:
    shares = np.arange(1, values + 1) ** -power
    return random.choice(values, size, p=shares / shares.sum())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    write_log(arguments.out, arguments.seed)
