"""Tiny logs with default settings, beside the least that a Spark job can cost. Start-up is included."""

from collections.abc import Iterator

from bench import ours
from bench.contest import Contest, Options
from bench.logs.many_columns import CATEGORIES, COUNTS, ROWS, many_columns
from bench.peers import peer


def contests(options: Options) -> Iterator[Contest]:
    for seed in options.seeds:
        task = many_columns(options.data, seed)
        contenders = [
            peer("Spark, counting rows", "spark:count_rows", task=task),
            ours.train(task),
            ours.demo(),
        ]
        case = f"{COUNTS + CATEGORIES} columns × {ROWS:,} rows, seed {seed}"
        yield Contest(case, contenders, count_start_up=True)
