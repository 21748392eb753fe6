"""Default runs beside runs that search for crosses, and for factors too. Start-up counts."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench import ours
from bench.click_log import DAYS, day_date
from bench.contest import Contender, Contest, Measurement, Options
from bench.logs import app_usage
from bench.logs.cache import cached
from bench.logs.generated import GeneratedLog, generated_logs
from bench.peers import peer
from bench.suites.real import public_tasks
from bench.task import Task

SEARCHES: dict[str, ours.Settings] = {
    "no search": {},
    "auto_crosses": {"features.auto_crosses": True},
    "auto_crosses and factors": {"features.auto_crosses": True, "model.factors": "auto"},
}


def contests(options: Options) -> Iterator[Contest]:
    """`--shapes` chooses among the generated logs. The last of them also runs with its labels shuffled."""
    cases = {}
    for log in generated_logs(options):
        truth = json.loads((log.folder / "truth.json").read_text())[day_date(DAYS - 1)]["log_loss"]
        cases[f"{log.name}; the true model has {truth:.5f}"] = ours.config_of(replace(log.task, l2=None))
    cases[f"{log.name}, labels shuffled"] = ours.config_of(_shuffled(log))
    usage = cached(options.data / "app-usage-seed1", app_usage.write_log)
    cases["app usage"] = {"log.path": usage / "log.parquet", **app_usage.SETTINGS}
    for case, config in cases.items():
        yield Contest(case, _searches(config), count_start_up=True)
    for case, task in public_tasks():
        trees = peer("LightGBM", "boosted_trees:train", task=task)
        yield Contest(case, [*_searches(ours.config_of(task)), trees], count_start_up=True)


def _searches(config: ours.Settings) -> list[Contender]:
    def contender(name: str, keys: ours.Settings) -> Contender:
        def run(scratch: Path, options: Options) -> Measurement:
            finished = ours.run_command(["train", "--force"], {**config, **keys}, scratch, options)
            test, fit = finished.json()["metrics"]["test"], finished.json()["fit"]
            found = ", ".join(" × ".join(one["columns"]) for one in fit.get("crosses", []))
            figures = {"test log loss": test["log_loss"], "AUC": round(test["auc"], 4), "found": found}
            return Measurement(finished.seconds, finished.seconds, finished.peak_bytes, figures=figures)

        return Contender(name, run, is_peer=False)

    return [contender(name, keys) for name, keys in SEARCHES.items()]


def _shuffled(log: GeneratedLog) -> Task:
    def build(out: Path) -> None:
        for number, source in enumerate(sorted(log.task.path.iterdir())):
            table = pq.read_table(source)
            labels = pa.array(np.random.default_rng(number).permutation(table["label"].to_numpy()))
            pq.write_table(table.drop_columns("label").append_column("label", labels), out / source.name)

    return replace(log.task, path=cached(log.folder / "shuffled", build), l2=None)
