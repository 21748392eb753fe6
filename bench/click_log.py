"""Write a synthetic impression log shaped like Criteo's, with its true click probabilities.

    python -m bench.click_log OUT --rows 5000000 [--seed 1] [--shape ads|narrow|wide]

OUT/log/day-NN.parquet   ts, label, n1..nK (counts, some null), c1..cM (8-character hex, some null)
OUT/truth.json           the log loss of the true probabilities: no model can beat it in expectation

Columns hang on a few hidden entities (user, ad, site), as campaign hangs on ad in a real log.
That makes them strongly correlated, and the fit as ill-conditioned as a real one. Independent
columns would flatter every optimizer. Needs numpy and pyarrow.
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
}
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


def make_day(day: int, rows: int, shape: str, seed: int) -> tuple[pa.Table, np.ndarray]:
    numerics, cardinalities, intercept = SHAPES[shape]
    rng = np.random.default_rng([seed, day])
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
