"""clickrank alone, where size is the question: many values, many weights, many partitions, many candidates."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench import ours
from bench.contest import Contender, Contest, Options
from bench.logs.cache import cached

ROWS, FILES, WEIGHTS = 20_000_000, 200, 10_000_000


def contests(options: Options) -> Iterator[Contest]:
    for seed in options.seeds:
        log = cached(options.data / f"distinct-seed{seed}", partial(_write_log, seed=seed))
        config = {"log": {"path": log, "label": "label"}, "split.by": "none", "model.l2": 1e-6}
        yield Contest(f"{ROWS:,} distinct values and {WEIGHTS:,} weights, seed {seed}", _large_fits(config))
        models = options.data / f"distinct-models-seed{seed}"
        yield Contest(f"top 10 of {ROWS // 2:,} given candidates, seed {seed}", _rankings(config, log, models))


def _large_fits(config: dict[str, object]) -> list[Contender]:
    config = config | {"features.categorical": ["id", "site"], "features.max_features": WEIGHTS}
    spark = {"default.parallelism": FILES, "driver.memory": "4g"}
    return [ours.command(f"{ours.NAME}, {FILES} partitions", ["train"], config | {"spark": spark})]


def _rankings(config: dict[str, object], log: Path, models: Path) -> list[Contender]:
    config = config | {"features.categorical": ["site"], "features.numeric": ["x"], "output": models}
    rank = ["rank", "--input", log / "0*.parquet", "--top", "10"]
    one_list = ours.command(f"{ours.NAME}, one request", rank, config, writes=True)
    return [
        replace(one_list, set_up=ours.command(ours.NAME, ["train"], config)),
        ours.command(f"{ours.NAME}, a request for each row", [*rank, "--by", "id"], config, writes=True),
    ]


def _write_log(folder: Path, seed: int) -> None:
    random, rows = np.random.default_rng(seed), ROWS // FILES
    rates = random.uniform(0.02, 0.3, 1000)
    for number in range(FILES):
        site = random.integers(0, len(rates), rows)
        ids = pa.array(np.arange(rows) * FILES + number + 10**11).cast(pa.string())
        columns = {"id": ids, "site": site, "x": random.random(rows), "label": random.random(rows) < rates[site]}
        pq.write_table(pa.table(columns), folder / f"{number:03}.parquet")
