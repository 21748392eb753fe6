"""Write a synthetic impression log shaped like Criteo's, with its true click probabilities.

    python -m bench.click_log OUT --rows 5000000 [--seed 1] [--shape ads|narrow|wide|planted]

OUT/log/day-NN.parquet   ts, label, n1..nK (counts, some null), c1..cM (8-character hex, some null)
OUT/truth.json           the log loss of the true probabilities: no model can beat it in expectation

Columns hang on a few hidden entities (user, ad, site), as campaign hangs on ad in a real log.
That makes them strongly correlated, and the fit as ill-conditioned as a real one. Independent
columns would flatter every optimizer. Needs numpy and pyarrow.

In those shapes the columns' effects add up. The shape `planted` also has the crosses in PLANTED_CROSSES, and a
low-rank interaction of c1 and c2, whose pairs are too sparse for a cross.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

CRITEO = [1460, 583, 10131227, 2202608, 305, 24, 12517, 633, 3, 93145, 5683, 8351593, 3194,
          27, 14992, 5461306, 10, 5652, 2173, 4, 7046547, 18, 15, 286181, 105, 142572]  # fmt: skip
SHAPES = {  # numeric columns, cardinalities, intercept
    "ads": (13, CRITEO, -1.6),
    "narrow": (2, [7, 24, 50, 300, 2000, 40000], -4.5),
    "wide": (20, CRITEO * 3, -2.5),
    "planted": (3, [8000, 2000, 12, 8, 300, 24, 5, 4, 30, 1000, 50, 2], -1.6),
}
PLANTED_CROSSES = [["c3", "c4"], ["c5", "c6"], ["n1", "c7"], ["c3", "c4", "c8"]]
PLANTED_RANK = 4
ENTITIES = [12_000_000, 300_000, 20_000]  # users, ads, sites
HEX = np.frombuffer(b"0123456789abcdef", np.uint8)
DAYS = 10
ROW_GROUP_ROWS = 250_000
START = np.datetime64("2026-03-01T00:00:00", "s")


def uniform_of(keys: np.ndarray, salt: int) -> np.ndarray:
    """A fixed number in (0, 1) for each key."""
    x = keys.astype(np.uint64) + np.uint64(salt * 0x9E3779B97F4A7C15 % 2**64)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (((x ^ (x >> np.uint64(31))) >> np.uint64(11)) + 0.5) / 2.0**53


def zipf(u: np.ndarray, size: int, power: float = 1.1) -> np.ndarray:
    """Ranks below `size` with a power-law tail, from uniform numbers."""
    rank = (1 + u * ((size + 1.0) ** (1 - power) - 1)) ** (1 / (1 - power))
    return np.minimum(rank.astype(np.int64) - 1, size - 1)


def hex_strings(values: np.ndarray, salt: int, null: np.ndarray) -> pa.Array:
    code = (uniform_of(values, salt) * 2**32).astype(np.uint32)
    digits = HEX[(code[:, None] >> np.arange(28, -4, -4, dtype=np.uint32)) & 15]
    return pa.array(digits.view("S8").ravel(), pa.binary(8), mask=null).cast(pa.binary()).cast(pa.string())


def additive_columns(
    rng: np.random.Generator, rows: int, shape: str, seed: int
) -> tuple[dict[str, pa.Array], np.ndarray]:
    """The columns, and the true logits."""
    numerics, cardinalities, intercept = SHAPES[shape]
    salt = seed * 10_000
    entities = [zipf(rng.random(rows), size) for size in ENTITIES]
    scale = (26 / len(cardinalities)) ** 0.5
    logit = np.full(rows, intercept)
    columns: dict[str, pa.Array] = {}
    for j in range(numerics):
        level = uniform_of(entities[j % 3], salt + 1000 + j) * (2 + j % 7)
        count = np.floor(np.expm1(level + rng.exponential(0.6, rows))).astype(np.int64)
        null = rng.random(rows) < (0, 0.2, 0.45)[j % 3]
        logit += np.where(null, 0.0, 0.25 * np.sin(np.log1p(count) * 0.7 + j))
        columns[f"n{j + 1}"] = pa.array(count, mask=null)
    for j, size in enumerate(cardinalities):
        owner = entities[0 if size > 300_000 else 1 if size > 3000 else j % 3]
        free = rng.random(rows) < (0.0 if j % 2 else 0.1)
        value = zipf(np.where(free, rng.random(rows), uniform_of(owner, salt + 2000 + j)), size)
        null = uniform_of(owner, salt + 3000 + j) < (0, 0, 0.03, 0.4)[j % 4]
        logit += np.where(null, 0.0, scale * 0.6 * (uniform_of(value, salt + 4000 + j) - 0.5))
        columns[f"c{j + 1}"] = hex_strings(value, salt + 5000 + j, null)
    return columns, logit


def planted_columns(
    rng: np.random.Generator, rows: int, shape: str, seed: int
) -> tuple[dict[str, pa.Array], np.ndarray]:
    """The columns, and the true logits. c9 groups the values of c5, so c9 × c6 is a decoy for c5 × c6."""
    numerics, cardinalities, intercept = SHAPES[shape]
    world = np.random.default_rng([seed, DAYS])
    counts = {f"n{j + 1}": np.floor(rng.lognormal(2, 1, rows)).astype(np.int64) for j in range(numerics)}
    sizes = {f"c{j + 1}": size for j, size in enumerate(cardinalities)}
    codes = {name: zipf(rng.random(rows), size, 0.2 if size > 1000 else 0.7) for name, size in sizes.items()}
    codes["c9"] = codes["c5"] % sizes["c9"]
    logit = intercept + sum(world.normal(0, 0.25, size)[codes[name]] for name, size in sizes.items())
    logit += sum(0.25 * np.sin(np.log1p(count) + j) for j, count in enumerate(counts.values()))
    cells, sizes = codes | {"n1": np.digitize(counts["n1"], [4, 8, 15])}, sizes | {"n1": 4}
    for cross in PLANTED_CROSSES:
        logit += world.normal(0, 0.5, [sizes[name] for name in cross])[tuple(cells[name] for name in cross)]
    users, items = (world.normal(0, 0.6, (sizes[name], PLANTED_RANK))[codes[name]] for name in ("c1", "c2"))
    logit += (users * items).sum(axis=1)
    texts = {name: hex_strings(code, seed + j, np.zeros(rows, bool)) for j, (name, code) in enumerate(codes.items())}
    return {name: pa.array(count) for name, count in counts.items()} | texts, logit


def make_day(day: int, rows: int, shape: str, seed: int) -> tuple[pa.Table, np.ndarray]:
    rng = np.random.default_rng([seed, day])
    columns, logit = (planted_columns if shape == "planted" else additive_columns)(rng, rows, shape, seed)
    p = 1 / (1 + np.exp(-logit))
    seconds = day * 86_400 + np.sort(rng.integers(0, 86_400, rows))
    ts = pa.array((START + seconds).astype("datetime64[us]"), pa.timestamp("us", "UTC"))
    label = pa.array((rng.random(rows) < p).astype(np.int32))
    return pa.table({"ts": ts, "label": label, **columns}), p


def day_date(day: int) -> str:
    return str((START + day * 86_400).astype("datetime64[D]"))


def day_file(log: Path, day: int) -> Path:
    return log / f"day-{day:02}.parquet"


def write_log(folder: Path, rows: int, shape: str = "ads", seed: int = 1) -> Path:
    """Write `folder/log` and `folder/truth.json`, and return the former."""
    log = folder / "log"
    log.mkdir(parents=True)
    truth = {}
    for day in range(DAYS):
        table, p = make_day(day, rows // DAYS, shape, seed)
        pq.write_table(table, day_file(log, day), row_group_size=ROW_GROUP_ROWS)
        y = table["label"].to_numpy()
        loss = -np.mean(np.where(y == 1, np.log(p), np.log1p(-p)))
        truth[day_date(day)] = {"click_rate": y.mean(), "log_loss": loss}
    (folder / "truth.json").write_text(json.dumps(truth, indent=1) + "\n")
    return log


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--shape", choices=SHAPES, default="ads")
    args = parser.parse_args()
    write_log(args.out, args.rows, args.shape, args.seed)


if __name__ == "__main__":
    main()
