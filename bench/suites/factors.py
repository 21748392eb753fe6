"""A fit with factors beside MLlib's FMClassifier, at the settings that give its lowest loss. Encoding is not timed."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from bench import ours
from bench.click_log import DAYS, START
from bench.contest import Contender, Contest, Measurement, Options
from bench.logs import app_usage
from bench.logs.cache import cached
from bench.logs.generated import daily_task
from bench.peers import peer
from bench.suites.real import public_tasks
from bench.task import Task

RANK = 8
# The best of six settings of its AdamW on the app usage log, at the iteration with the lowest validation loss.
TUNED = {"factorSize": RANK, "stepSize": 0.03, "regParam": 0.003, "miniBatchFraction": 0.1, "maxIter": 150}
FOR_SMALL_LOGS = [
    {"factorSize": RANK, "stepSize": step, "regParam": decay, "maxIter": iterations}
    for step, decay, iterations in ((0.01, 0.0, 30), (0.03, 0.0, 100), (0.01, 0.01, 100), (0.1, 0.03, 100))
]


def contests(options: Options) -> Iterator[Contest]:
    log = cached(options.data / "app-usage-by-day", _write_by_day) / "log.csv"
    task = replace(daily_task(log, 0, 0, l2=3e-6), categorical=app_usage.FIELDS, format="csv")
    yield Contest(
        "app usage", [_fit(task, RANK), peer("FMClassifier", "mllib_fm:train", task=task, candidates=[TUNED])]
    )
    for case, task in public_tasks():
        theirs = peer("FMClassifier", "mllib_fm:train", task=task, candidates=FOR_SMALL_LOGS)
        yield Contest(case, [_fit(task, "auto"), theirs])


def _fit(task: Task, factors: int | str) -> Contender:
    """Counts the linear fit too, as the factors start from it."""
    whole = ours.train(task, settings={"model.factors": factors})

    def run(scratch: Path, options: Options) -> Measurement:
        measured = whole.run(scratch, options)
        return replace(measured, seconds=measured.stage_seconds["fit"] + measured.stage_seconds["factors"])

    return replace(whole, run=run)


def _write_by_day(folder: Path) -> None:
    """The rows are in random order, so days in that order split them at random, and alike for every contender."""
    log = pd.read_parquet(app_usage.write_log(folder))
    log.assign(ts=START + np.arange(len(log)) * DAYS * 86_400 // len(log)).to_csv(folder / "log.csv", index=False)
