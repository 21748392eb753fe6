"""clickrank alone, where size is the question: many values, many weights, many partitions, many candidates."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench import ours
from bench.contest import Contest, Options
from bench.logs.cache import cached

ROWS, FILES, WEIGHTS = 20_000_000, 200, 10_000_000


def contests(options: Options) -> Iterator[Contest]:
    for seed in options.seeds:
        log = cached(options.data / f"distinct-seed{seed}", lambda out, seed=seed: _write_log(out, seed))
        base = {"log": {"path": log, "label": "label", "item": "id"}, "split.by": "none", "model.l2": 1e-6}
        large = base | {
            "log": {"path": log, "label": "label"},
            "features.categorical": ["id", "site"],
            "features.max_features": WEIGHTS,
        }
        contenders = [
            ours.command(
                f"{ours.NAME}, {partitions} partitions",
                ["train"],
                large | {"spark": {"default.parallelism": partitions, "driver.memory": "4g"}},
            )
            for partitions in (FILES // 10, FILES)
        ]
        yield Contest(f"{ROWS:,} distinct values and {WEIGHTS:,} weights, seed {seed}", contenders)

        small = base | {
            "features.categorical": ["site"],
            "features.numeric": ["x"],
            "output": options.data / f"distinct-models-seed{seed}",
        }
        rank = ["rank", "--input", log / "0*.parquet", "--top", "10"]
        contenders = [
            replace(
                ours.command(f"{ours.NAME}, one request", rank, small, writes=True),
                set_up=ours.command(ours.NAME, ["train"], small),
            ),
            ours.command(f"{ours.NAME}, a request for each row", [*rank, "--by", "id"], small, writes=True),
        ]
        yield Contest(f"top 10 of {ROWS // 2:,} given candidates, seed {seed}", contenders)


def _write_log(folder: Path, seed: int) -> None:
    random, rows = np.random.default_rng(seed), ROWS // FILES
    rates = random.uniform(0.02, 0.3, 1000)
    for number in range(FILES):
        site = random.integers(0, len(rates), rows)
        ids = pa.array(np.arange(rows) * FILES + number + 10**11).cast(pa.string())
        columns = {"id": ids, "site": site, "x": random.random(rows), "label": random.random(rows) < rates[site]}
        pq.write_table(pa.table(columns), folder / f"{number:03}.parquet")
