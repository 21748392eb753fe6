"""Find the loosest setting with which a solver reaches the target gap. The search is never timed."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from bench.fit.problem import TARGET_GAP, Problem
from bench.peers import Report


@dataclass(frozen=True)
class Attempt:
    """One whole fit from a cold start."""

    seconds: float
    gap: float
    passes: int

    def report(self, problem: Problem, setting: str, spark_ready_at: float | None = None) -> Report:
        figures = {"gap": self.gap, "passes": self.passes, "features": problem.features, "setting": setting}
        return Report(figures, spark_ready_at, self.seconds)


def remembered(file: Path, find: Callable[[], int]) -> int:
    """What `find` returns, which only the first run has to wait for."""
    if not file.exists():
        file.write_text(json.dumps(find()))
    return json.loads(file.read_text())


def loosest(
    attempt: Callable[[float], Attempt], settings: Sequence[float], usual: float, memo: Path
) -> tuple[float, Attempt]:
    """The first of `settings`, which go from loose to tight, that reaches the gap; else the last."""
    at = cache(lambda step: attempt(settings[step]))

    def tighten(step: int) -> int:
        while at(step).gap > TARGET_GAP and step + 1 < len(settings):
            step += 1
        return step

    def search() -> int:
        step = tighten(settings.index(usual))
        while step > 0 and at(step - 1).gap <= TARGET_GAP:
            step -= 1
        return step

    # A solver that shuffles its rows may miss the gap with a setting that reached it before.
    step = tighten(remembered(memo, search))
    return settings[step], at(step)
