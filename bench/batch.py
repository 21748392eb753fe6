"""Contenders that do many cases in one process, where starting one for each would take most of the time."""

import pickle
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from bench.contest import Contender, Measurement, Options
from bench.peers import Report, peer

CASES_FILE = "cases.pickle"


def report_cases(scratch: Path, reports: Iterable[tuple[str, Report]]) -> Report:
    """For the function of a `Batch`. Each case's report has its own seconds."""
    (scratch / CASES_FILE).write_bytes(pickle.dumps(dict(reports)))
    return Report()


class Batch:
    """A case's nth run is taken from the nth process. Peak memory is that of the whole process."""

    def __init__(self, name: str, function: str, is_peer: bool, **arguments: Any) -> None:
        self._whole = replace(peer(name, function, **arguments), is_peer=is_peer)
        self._processes: list[tuple[Measurement, dict[str, Report]]] = []
        self._runs: Counter[str] = Counter()

    def contender(self, case: str) -> Contender:
        return replace(self._whole, run=partial(self._run, case))

    def _run(self, case: str, scratch: Path, options: Options) -> Measurement:
        if self._runs[case] == len(self._processes):
            whole = self._whole.run(scratch, options)
            self._processes.append((whole, pickle.loads((scratch / CASES_FILE).read_bytes())))
        whole, reports = self._processes[self._runs[case]]
        self._runs[case] += 1
        return replace(whole, seconds=reports[case].seconds, figures=reports[case].figures)
