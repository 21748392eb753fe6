"""Counts how often `miscalibration` and `slice` are raised, on ordinary nights and on nights with a fault.

python -m bench.findings [--nights 8] [--rows 10000]
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Callable
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import clickrank

DAYS, ITEMS, COUNTRIES = 14, 200, 40
CODES = ("miscalibration", "slice")
CONFIG = """
output = "out"
log = { path = "log.parquet", time = "time", label = "click" }
features = { categorical = ["item", "country", "device"], numeric = ["price"] }
model = { l2 = 1e-5, engine = "driver" }
"""
ORDINARY: dict[str, Callable[[pd.DataFrame, np.random.Generator], np.ndarray]] = {
    "steady": lambda log, _: np.zeros(len(log)),
    "weekends are 30% keener": lambda log, _: np.log(1.3) * log.is_weekend,
    "each day is off by 12%, and each country by 20%": lambda log, random: (
        random.normal(0, 0.12, DAYS)[log.day] + random.normal(0, 0.2, (DAYS, COUNTRIES))[log.day, log.country]
    ),
    "each item drifts by 15% a day": lambda log, random: random.normal(0, 0.15, (DAYS, ITEMS)).cumsum(axis=0)[
        log.day, log.item
    ],
}
FAULTS: dict[str, Callable[[pd.DataFrame, np.ndarray], np.ndarray]] = {
    "half of the clicks are lost": lambda log, chances: chances / 2,
    "a quarter of the clicks are lost": lambda log, chances: chances * 0.75,
    "the features have half of their effect": lambda log, chances: expit((logit(chances) + logit(chances.mean())) / 2),
    "1% of the rows have three times the clicks": lambda log, chances: chances * np.where(log.country == 30, 3, 1),
    "one device of three loses half of its clicks": lambda log, chances: chances * np.where(log.device == 0, 0.5, 1),
}


def night(seed: int, rows_a_day: int, ordinary: str, fault: str | None = None) -> set[str]:
    """Trains on two weeks of a world of its own, and returns the findings' codes. A fault is in the test day alone."""
    random, rows = np.random.default_rng(seed), DAYS * rows_a_day

    def skewed(values: int) -> np.ndarray:
        shares = 1 / np.arange(3, values + 3)
        return random.choice(values, rows, p=shares / shares.sum())

    log = pd.DataFrame({"day": np.arange(rows) // rows_a_day, "item": skewed(ITEMS), "country": skewed(COUNTRIES)})
    log = log.assign(device=random.integers(0, 3, rows), price=random.gamma(4, 5, rows))
    log["is_weekend"] = (log.day + seed) % 7 >= 5
    log["time"] = pd.Timestamp("2026-03-01", tz="UTC") + pd.to_timedelta(np.arange(rows) * 86_400 // rows_a_day, "s")
    logits = random.normal(-1.4, 0.8, ITEMS)[log.item] + random.normal(0, 0.3, COUNTRIES)[log.country]
    chances = np.asarray(expit(logits - 0.04 * log.price + ORDINARY[ordinary](log, random)))
    if fault:
        chances = np.where(log.day == DAYS - 1, FAULTS[fault](log, chances), chances)
    with tempfile.TemporaryDirectory() as folder:
        log.assign(click=random.random(rows) < chances).to_parquet(Path(folder, "log.parquet"))
        Path(folder, "clicks.toml").write_text(CONFIG)
        return {finding["code"] for finding in clickrank.train(Path(folder, "clicks.toml"), force=True).findings}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--nights", type=int, default=8)
    parser.add_argument("--rows", type=int, default=10_000, help="rows a day")
    args = parser.parse_args()
    print(f"| of {args.nights} nights | {' | '.join(CODES)} |\n|---|---|---|")
    for number, name in enumerate([*ORDINARY, *FAULTS]):
        counts: Counter[str] = Counter()
        # The faults strike each kind of ordinary log in turn.
        kinds = cycle([name] if name in ORDINARY else ORDINARY)
        for seed, kind in zip(range(args.nights), kinds, strict=False):
            counts.update(night(1000 * number + seed, args.rows, kind, name if name in FAULTS else None))
        print(f"| {name} | {' | '.join(str(counts[code]) for code in CODES)} |", flush=True)


if __name__ == "__main__":
    main()
