"""Users with tastes for genres, a catalogue of as many items, and a log of one with the other."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import expit

from bench.logs.cache import cached

SIZE, GENRES, ROWS = 100_000, 20, 2_000_000


@dataclass(frozen=True)
class Catalogue:
    folder: Path
    crosses_price: bool
    """With a number in a cross, no two items share their cross part."""

    def file(self, name: str) -> Path:
        return self.folder / f"{name}.parquet"

    @property
    def models(self) -> Path:
        return self.folder / f"models-{'price' if self.crosses_price else 'genres'}"


def catalogue(data: Path, seed: int, item_spread: float, crosses_price: bool) -> Catalogue:
    def build(out: Path) -> None:
        random = np.random.default_rng(seed)
        has_genre = random.random((SIZE, GENRES)).argsort(axis=1) < random.integers(1, 5, (SIZE, 1))
        genres = ["|".join(f"g{genre}" for genre in np.flatnonzero(own)) for own in has_genre]
        items = pa.table({"item": np.arange(SIZE), "genres": genres, "price": random.normal(size=SIZE)})
        user, item = random.integers(0, SIZE, (2, ROWS))
        tastes = (random.normal(0, 0.7, (SIZE, GENRES))[user] * has_genre[item]).sum(axis=1)
        click = random.random(ROWS) < expit(tastes + random.normal(0, item_spread, SIZE)[item] - 1)
        log = items.take(item).append_column("user", pa.array(user)).append_column("label", pa.array(click))
        for name, table in {"users": pa.table({"user": np.arange(SIZE)}), "items": items, "log": log}.items():
            pq.write_table(table, out / f"{name}.parquet", row_group_size=250_000)

    return Catalogue(cached(data / f"catalogue-{item_spread}-seed{seed}", build), crosses_price)
