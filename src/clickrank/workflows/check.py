"""`check`, and the checks that `train` runs before it fits."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np
import pandas  # noqa: F401 - so that the thread which loads Great Expectations does not race us for it.

from clickrank import spans
from clickrank.errors import DataError
from clickrank.log.pieces import Piece
from clickrank.log.profile import describe_bad_rows
from clickrank.log.repeats import copy_shares
from clickrank.log.splits import INSIDE
from clickrank.log.times import DAY_MICROS, local_days
from clickrank.quality import daily, whole
from clickrank.quality.checks import Check, Failure
from clickrank.quality.drift import drift_checks
from clickrank.storage import Location
from clickrank.store.runs import Run, Store
from clickrank.sums import add_up
from clickrank.workflows.intake import Inputs, Intake, find_inputs, take_in
from clickrank.workflows.job import Job
from clickrank.workflows.prepared_frame import prepared_frame


def check(job: Job, as_of: str | None = None, write_suite: str | None = None) -> dict[str, Any]:
    summary: dict[str, Any] = {"status": "checked"}
    try:
        intake = checked_log(
            job, find_inputs(job, as_of), Store(job.config.output).usable_current(job.note), None, summary
        )
    except DataError as error:
        error.summary = {**summary, "status": error.status}
        raise
    if write_suite:
        from clickrank.quality.suite import starter_suite

        Location.of(write_suite).write_json(starter_suite(intake.profile, intake.columns))
    return summary | job.summary()


def checked_log(
    job: Job, inputs: Inputs, current: Run | None, quarantine: Location | None, summary: dict[str, Any]
) -> Intake:
    """Fills `summary` as it goes, so that a refusal can show what was learned."""
    job.while_spark_starts = lambda: import_module("clickrank.quality.expectations")
    suite, suite_names = None, []
    if job.config.checks.suite:
        from clickrank.quality.suite import load_suite, suite_columns

        suite = load_suite(Location.of(job.config.checks.suite))
        suite_names = suite_columns(suite)
    intake = take_in(job, inputs, quarantine, suite_names)
    summary |= intake.summary() | {"details": {"days": intake.profile.daily.to_json()}}
    with job.clock.stage("check", "Checking each day"):
        checks = _checks(job, intake, current)
        from clickrank.quality.expectations import validate

        summary["checks"], failures = validate(checks, job.config.checks.accept)
        if not any(failure.code == "bad_rows" for failure in failures):
            _refuse_empty_windows(job, intake)
        if suite:
            from clickrank.quality.suite import run_suite

            results, own = run_suite(suite, prepared_frame(job, intake))
            summary["checks"] += results
            failures += own
    _conclude(job, intake, failures)
    return intake


def _checks(job: Job, intake: Intake, current: Run | None) -> list[Check]:
    profile, timeline, config = intake.profile, intake.windows.timeline, job.config
    checks = [
        whole.bad_rows_check(profile, config.checks.max_bad_rows),
        whole.labels_check(profile, config.log.label),
        whole.filled_check(profile),
    ]
    if timeline is None:
        return checks
    start, *_, end = intake.windows.period.starts
    start = max(start, spans.to_micros(timeline.first))
    before, first, last, after = local_days(np.array([start - 1, start, end - 1, end]), timeline.timezone).tolist()
    if first > last:
        return checks
    # The log's own first and last days may be cut short, as may those that a boundary runs through.
    has_begun = before < first and first > min(timeline.days)
    has_ended = after > last and (last != max(timeline.days) or current is not None)
    days = daily.Days.of(
        profile.daily,
        current.daily() if current else None,
        range(first, last + 1),
        range(first + (not has_begun), last + has_ended),
    )
    if not days.is_steady:
        return checks

    def pieces_on(wanted: Sequence[int]) -> list[Piece]:
        spans_of_days = [((day - 1) * DAY_MICROS, (day + 2) * DAY_MICROS) for day in wanted]
        return [piece for piece in profile.pieces if any(timeline.overlaps(piece, *span) for span in spans_of_days)]

    features = list(profile.nulls)
    checks += daily.volume_checks(
        days, lambda wanted: copy_shares(intake.engine, pieces_on(wanted), intake.reader, features)
    )
    checks += [
        daily.null_check(days),
        daily.range_check(days),
        daily.click_rate_check(days, stops=current is not None),
    ]
    if current and (trained_end := current.model.training.end) is not None and trained_end < end:
        new = int(local_days(np.array([trained_end]), timeline.timezone)[0])
        checks += drift_checks(
            intake.engine, pieces_on(range(new - 7, last + 1)), intake.reader, current.model, features, new
        )
    return checks


def _refuse_empty_windows(job: Job, intake: Intake) -> None:
    sizes = [True, job.config.split.size("validation"), job.config.split.size("test")]
    for part, is_wanted in zip(INSIDE, sizes, strict=True):
        if is_wanted and not intake.profile.weight[part]:
            raise intake.windows.refuse_empty(part, intake.opened.name)


def _conclude(job: Job, intake: Intake, failures: list[Failure]) -> None:
    profile = intake.profile
    stopping = [failure for failure in failures if failure.stops]
    if profile.quarantined and not any(failure.code == "bad_rows" for failure in stopping):
        job.note(
            "quarantined",
            f"{profile.quarantined:,} bad rows were set aside: {describe_bad_rows(add_up(profile.bad.values()))}.",
        )
    for failure in failures:
        if not (failure.code == "volume" and stopping):
            job.note(failure.code, failure.message)
    if stopping:
        raise DataError("\n".join(failure.message for failure in stopping), stopping[0].code)
