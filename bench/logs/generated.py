"""Generated logs: eight days to train on, one to validate and one to test."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from bench.click_log import DAYS, SHAPES, day_date, write_log
from bench.contest import Options
from bench.logs.cache import cached
from bench.task import Task

TRAINING_DAYS = DAYS - 2
L2_TIMES_ROWS = 30


@dataclass(frozen=True)
class GeneratedLog:
    """`folder` also keeps whatever is derived from the log."""

    name: str
    folder: Path
    task: Task


def generated_logs(options: Options) -> Iterator[GeneratedLog]:
    for rows, shape, seed in product(options.rows, options.shapes, options.seeds):
        yield _generated_log(options.data, rows, shape, seed)


def daily_task(path: Path, counts: int, categories: int, l2: float | None = None) -> Task:
    """The task on a log with the generator's days and column names."""
    return Task(
        path,
        validation_start=day_date(TRAINING_DAYS),
        test_start=day_date(TRAINING_DAYS + 1),
        categorical=[f"c{j + 1}" for j in range(categories)],
        counts=[f"n{j + 1}" for j in range(counts)],
        l2=l2,
    )


def _generated_log(data: Path, rows: int, shape: str, seed: int) -> GeneratedLog:
    folder = cached(data / f"{shape}-{rows}-seed{seed}", lambda out: write_log(out, rows, shape, seed))
    counts, cardinalities, _ = SHAPES[shape]
    task = daily_task(folder / "log", counts, len(cardinalities), L2_TIMES_ROWS / rows)
    return GeneratedLog(f"{shape}, {rows:,} rows, seed {seed}", folder, task)
