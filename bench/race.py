"""Run a contest's contenders in turn, so that a drift in the machine's speed touches all alike."""

import json
import shutil
import sys
import tempfile
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from bench.contest import Contender, Contest, Measurement, Options, Standing
from bench.process import RunFailed


def race(suite: str, contest: Contest, options: Options) -> list[Standing]:
    standings = [Standing(contender) for contender in contest.contenders if _is_chosen(contender, options)]
    for _ in range(options.repeats):
        for standing in standings:
            if _runs_again(standing, options):
                outcome = _take_turn(standing, contest, options)
                _record(suite, contest.case, standing.contender.name, outcome, options)
    return standings


def is_named(title: str, words: list[str] | None) -> bool:
    return words is None or any(word.lower() in title.lower() for word in words)


def _is_chosen(contender: Contender, options: Options) -> bool:
    if not contender.is_peer:
        return not options.peers_only
    return is_named(contender.name, options.peers)


def _runs_again(standing: Standing, options: Options) -> bool:
    is_slow = any(run.seconds > options.repeat_under for run in standing.runs)
    return standing.failure is None and not (standing.contender.is_peer and is_slow)


def _take_turn(standing: Standing, contest: Contest, options: Options) -> dict[str, Any]:
    try:
        if standing.contender.set_up and not standing.runs:
            _run_in_scratch(standing.contender.set_up, options)
        run = _run_in_scratch(standing.contender, options)
    except RunFailed as failure:
        standing.failure = str(failure)
        return {"failure": standing.failure}
    if contest.count_start_up:
        run = replace(run, seconds=run.process_seconds)
    standing.runs.append(run)
    return asdict(run)


def _run_in_scratch(contender: Contender, options: Options) -> Measurement:
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=options.data) as folder:
        scratch = Path(folder)
        try:
            return contender.run(scratch, options)
        except RunFailed:
            kept = shutil.copy(scratch / "stderr.txt", options.data / f"failed {contender.name}.txt")
            print(f"{contender.name} failed: see '{kept}'", file=sys.stderr)
            raise


def _record(suite: str, case: str, contender: str, outcome: dict[str, Any], options: Options) -> None:
    now = datetime.now(UTC).isoformat(timespec="seconds")
    record = {"at": now, "suite": suite, "case": case, "contender": contender, **outcome}
    with (options.data / "results.jsonl").open("a") as results:
        print(json.dumps(record), file=results)
    summary = outcome.get("failure") or f"{outcome['seconds']:.2f} s {outcome['figures'] or ''}"
    print(f"{suite} | {case} | {contender}: {summary}", file=sys.stderr, flush=True)
