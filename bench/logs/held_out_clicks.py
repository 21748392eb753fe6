"""Public logs of clicks, each with the later or held-out clicks that its lists are measured on."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from bench.process import CHECKOUT

DATA = CHECKOUT.parent / "shared" / "data"
HELD_OUT_SHARE = 0.2


@dataclass(frozen=True)
class HeldOutClicks:
    """The files `log` and `test` have `user` and `item`. Lists are for `users`, from `items`, less the log's pairs."""

    name: str
    folder: Path
    top: int
    is_timed: bool = False

    def file(self, name: str) -> Path:
        return self.folder / f"{name}.parquet"

    def recall(self, lists: pd.DataFrame) -> float:
        """The share of a user's test items that are on their list, averaged over the users."""
        listed = lists[["user", "item"]].astype("int64").assign(hit=1.0)
        found = pd.read_parquet(self.file("test")).merge(listed, how="left")
        return round(float(found.hit.fillna(0).groupby(found.user).mean().mean()), 4)


def gowalla(data: Path) -> HeldOutClicks:
    files = [DATA / "gowalla" / f"{part}.parquet" for part in ("train", "test")]
    return _written(HeldOutClicks("Gowalla", data / "gowalla", 20), lambda: [*map(pd.read_parquet, files)])


def dense_ratings(data: Path, least: float, seed: int) -> HeldOutClicks:
    def split() -> list[pd.DataFrame]:
        ratings = pd.read_csv(DATA / "movielens" / "ratings.csv.gz", names=["user", "item", "stars", "time"], header=0)
        pairs = ratings.loc[ratings.stars >= least, ["user", "item"]]
        is_test = np.random.default_rng(seed).random(len(pairs)) < HELD_OUT_SHARE
        return [pairs[~is_test], pairs[is_test]]

    name = f"MovieLens, {f'ratings of {least:g} or more' if least else 'all ratings'}, split at random, seed {seed}"
    return _written(HeldOutClicks(name, data / f"ratings-{least:g}-{seed}", 20), split)


def globo(data: Path, day: int) -> HeldOutClicks:
    """The lists are made at the midnight (UTC) that begins this day of October 2017, for readers who come back."""

    def split() -> list[pd.DataFrame]:
        names = {"user_id": "user", "click_article_id": "item", "click_timestamp": "time"}
        clicks = pd.read_parquet(DATA / "globo" / "clicks.parquet", columns=list(names)).rename(columns=names)
        clicks["time"] = pd.to_datetime(clicks.time, unit="ms", utc=True)
        night = pd.Timestamp(2017, 10, day, tz="UTC")
        log, later = clicks[clicks.time < night], clicks[clicks.time.dt.floor("D") == night]
        return [log, later[later.user.isin(log.user)]]

    return _written(HeldOutClicks(f"Globo, {day} October", data / f"globo-{day}", 10, is_timed=True), split)


def _written(clicks: HeldOutClicks, split: Callable[[], list[pd.DataFrame]]) -> HeldOutClicks:
    if not clicks.file("items").exists():
        log, test = split()
        clicks.folder.mkdir(parents=True, exist_ok=True)
        tables = {"test": test[["user", "item"]], "users": test[["user"]], "items": log[["item"]]}
        for name, table in {"log": log, **tables}.items():
            table.drop_duplicates().to_parquet(clicks.file(name), index=False)
    return clicks
