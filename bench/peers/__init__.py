"""The other tools. Each is a function, called in a fresh process, that returns a Report."""

import pickle
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.contest import Contender, Measurement, Options
from bench.process import run_module

CALL_FILE = "call.pickle"
REPORT_FILE = "report.pickle"


@dataclass(frozen=True)
class Report:
    """`seconds` is given only where a part of the process is timed. `spark_ready_at` is a `time.time()`."""

    figures: dict[str, float | str] = field(default_factory=dict)
    spark_ready_at: float | None = None
    seconds: float | None = None


def peer(name: str, function: str, set_up: Contender | None = None, **arguments: Any) -> Contender:
    """A contender that calls `function(scratch, **arguments)`.

    `function` is "module:name" under this package: by name, so that only its own process imports it.
    """

    def run(scratch: Path, options: Options) -> Measurement:
        (scratch / CALL_FILE).write_bytes(pickle.dumps((f"{__name__}.{function}", arguments)))
        finished = run_module([__name__, scratch], scratch, options.timeout)
        report: Report = pickle.loads((scratch / REPORT_FILE).read_bytes())
        start = report.spark_ready_at and report.spark_ready_at - finished.launched_at
        seconds = report.seconds or finished.seconds - (start or 0)
        return Measurement(seconds, finished.seconds, finished.peak_bytes, start, report.figures)

    return Contender(name, run, is_peer=True, set_up=set_up)
