"""clickrank as a contender, through its command line only."""

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench.contest import Contender, Measurement, Options
from bench.process import CHECKOUT, Finished, run_module, run_program
from bench.task import Task

NAME = "clickrank"
Settings = Mapping[str, Any]


def train(task: Task, name: str = NAME, settings: Settings | None = None, submit: bool = False) -> Contender:
    """`clickrank train`. `settings` are further config keys, dotted."""

    def run(scratch: Path, options: Options) -> Measurement:
        finished = run_command(["train"], {**config_of(task), **(settings or {})}, scratch, options, submit)
        summary = finished.json()
        figures = {"test log loss": summary["metrics"]["test"]["log_loss"], **_fit_figures(summary)}
        return replace(_measure(finished), figures=figures)

    return Contender(name, run, is_peer=False)


def fit(task: Task, settings: Settings, optimum: float) -> Contender:
    """The fit stage of `clickrank train`, with its relative gap to `optimum`."""

    def run(scratch: Path, options: Options) -> Measurement:
        finished = run_command(["train"], {**config_of(task), **settings}, scratch, options)
        summary = finished.json()
        figures = {"gap": summary["fit"]["objective"] / optimum - 1, **_fit_figures(summary)}
        return replace(_measure(finished), seconds=summary["seconds"]["fit"], figures=figures)

    return Contender(NAME, run, is_peer=False)


def apply_model(words: Sequence[str | Path], task: Task, models: Path) -> Contender:
    """A command that uses a model and takes `--output`. The model is trained first, into `models`."""
    settings = {"output": models}
    return replace(command(NAME, words, config_of(task) | settings, writes=True), set_up=train(task, settings=settings))


def demo() -> Contender:
    def run(scratch: Path, options: Options) -> Measurement:
        finished = run_module([NAME, "demo", scratch / "demo"], scratch, options.timeout)
        return Measurement(finished.seconds, finished.seconds, finished.peak_bytes)

    return Contender(f"{NAME} demo", run, is_peer=False)


def command(name: str, words: Sequence[str | Path], config: Settings, writes: bool = False) -> Contender:
    """Any command, with its whole config. One that `writes` is given an `--output`."""

    def run(scratch: Path, options: Options) -> Measurement:
        finished = run_command([*words, *["--output", scratch / "result"] * writes], config, scratch, options)
        return replace(_measure(finished), figures=_fit_figures(finished.json()))

    return Contender(name, run, is_peer=False)


def run_command(
    words: Sequence[str | Path], settings: Settings, scratch: Path, options: Options, submit: bool = False
) -> Finished:
    keys = {"output": scratch / "output", **settings}
    config = scratch / "config.toml"
    config.write_text("".join(f"{key} = {_toml(value)}\n" for key, value in keys.items() if value is not None))
    overrides = [word for override in options.overrides for word in ("--set", override)]
    arguments = [*words[1:], "-c", config, "--json", *overrides]
    if submit:
        job = CHECKOUT / "jobs" / f"{words[0]}.py"
        return run_program([Path(sys.executable).with_name("spark-submit"), job, *arguments], scratch, options.timeout)
    return run_module([NAME, words[0], *arguments], scratch, options.timeout)


def _measure(finished: Finished) -> Measurement:
    stages = finished.json().get("seconds", {})
    start = stages.get("start")
    seconds = finished.seconds - (start or 0)
    return Measurement(seconds, finished.seconds, finished.peak_bytes, start, stage_seconds=stages)


def _fit_figures(summary: Mapping[str, Any]) -> dict[str, float | str]:
    return {name: summary["fit"][name] for name in ("passes", "features") if "fit" in summary}


def config_of(task: Task) -> dict[str, Any]:
    """None leaves a key at its default."""
    return {
        "log.path": task.path,
        "log.time": task.time,
        "log.time_format": "epoch_seconds" if task.time_is_epoch else None,
        "log.label": task.label,
        "log.join": [{"path": task.join.path, "on": task.join.on}] if task.join else None,
        "log.derive": task.derive or None,
        "split.validation": task.validation_start,
        "split.test": task.test_start,
        "features.categorical": task.categorical,
        "features.binned": task.counts or None,
        "features.multi": task.multi or None,
        "model.l2": task.l2,
        "model.refit": None if task.l2 is None else False,
    }


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, default=str)
