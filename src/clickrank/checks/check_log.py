"""Runs the built-in checks and the user's own suite on a split log."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from clickrank.checks import daily, whole_log
from clickrank.checks.days import Days
from clickrank.checks.drift import drift_checks
from clickrank.checks.measurement import Check, Failure, validate
from clickrank.checks.suite_rows import prepared_frame
from clickrank.checks.volume import volume_checks
from clickrank.columns import durations
from clickrank.config import Config
from clickrank.config.schema import Split
from clickrank.engines.runtime import Runtime
from clickrank.engines.spark.query_settings import sql_settings
from clickrank.engines.sums import add_up
from clickrank.errors import DataError
from clickrank.messages.findings import Findings
from clickrank.messages.progress import stage
from clickrank.messages.summaries import Record
from clickrank.models.run import Run
from clickrank.storage.location import Location
from clickrank.training.training_data import TrainingData
from clickrank.transforms.rows.bad_rows import describe_quarantine
from clickrank.transforms.rows.duplicates import copy_shares
from clickrank.transforms.rows.reader import RowSet
from clickrank.transforms.split.parts import INSIDE, Part

_MILDER_FORMS = {"quarantined": {"bad_rows"}, "volume": {"missing_day", "duplicated_day"}, "null_drift": {"null_share"}}
"""A warning that would only repeat one of these failures is left out."""


@dataclass(frozen=True)
class UserSuite:
    """The user's own Great Expectations suite, if there is one, and the columns that it names."""

    expectations: Any = None
    columns: Sequence[str] = ()


@dataclass(frozen=True)
class Checked:
    results: list[Record]
    failures: list[Failure]

    def refuse_failures(self, findings: Findings) -> None:
        """Notes each failure as a finding, and raises an error if one of them stops the run."""
        stopping = [failure for failure in self.failures if failure.stops]
        stopped_by = {failure.code for failure in stopping}
        for failure in self.failures:
            if stopped_by.isdisjoint(_MILDER_FORMS.get(failure.code, ())):
                findings.add(failure.code, failure.message)
        if stopping:
            raise DataError("\n".join(failure.message for failure in stopping), stopping[0].code)


def load_checks(config: Config) -> UserSuite:
    """Importing Great Expectations takes seconds, so it is done only if there is a suite."""
    if not config.checks.suite:
        return UserSuite()
    from clickrank.checks.suite import load_suite, suite_columns

    suite = load_suite(Location.of(config.checks.suite), config.log.timezone)
    return UserSuite(suite, suite_columns(suite))


def check_log(
    config: Config, data: TrainingData, suite: UserSuite, champion: Run | None, runtime: Runtime, drift: bool = True
) -> Checked:
    """The checks of `drift` from the champion read a week of rows again, and never stop a run."""
    profile, timezone = data.profile, config.log.timezone
    with stage("check", "Checking each day"):
        results, failures = validate(_checks(config, data, champion, drift), config.checks.accept)
        if not any(failure.code == "bad_rows" for failure in failures):
            failures = _empty_windows(config.split, data) + failures
        if suite.expectations and profile.good[Part.TRAIN]:
            from clickrank.checks.suite import run_suite

            with sql_settings(runtime.spark, timezone):
                rows = prepared_frame(data, runtime)
                suite_results, suite_failures = run_suite(suite.expectations, rows, timezone)
            results, failures = results + suite_results, failures + suite_failures
    if profile.quarantined:
        failures.insert(0, Failure("quarantined", describe_quarantine(add_up(profile.bad.values())), stops=False))
    return Checked(results, failures)


def _checks(config: Config, data: TrainingData, champion: Run | None, drift: bool) -> list[Check]:
    profile = data.profile
    checks = [
        whole_log.bad_rows_check(profile, config.checks.max_bad_rows),
        *([] if config.log.clicks_only else [whole_log.labels_check(profile, config.log.label)]),
        whole_log.filled_check(profile),
    ]
    if (timeline := data.windows.timeline) is None:
        return checks
    days = Days.of(profile.daily, champion.daily() if champion else None, data.windows.period, timeline)
    if days is None or not days.is_steady:
        return checks

    def copy_shares_on(wanted: Sequence[int]) -> dict[int, float]:
        rows = RowSet(data.engine, timeline.fragments_on(profile.fragments, wanted), data.reader)
        return copy_shares(rows, list(profile.nulls))

    has_label_delay = bool(durations.length(config.log.label_delay))
    checks += [*volume_checks(days, copy_shares_on), *daily.null_checks(days), daily.range_check(days)]
    checks.append(daily.click_rate_check(days, champion is not None, has_label_delay))
    return checks + (drift_checks(data, timeline, champion.model, int(days.numbers[-1])) if champion and drift else [])


def _empty_windows(split: Split, data: TrainingData) -> list[Failure]:
    """Reports only the first empty split, as the others are likely to have the same cause."""
    sizes = [True, split.size("validation"), split.size("test")]
    for part, size in zip(INSIDE, sizes, strict=True):
        if size and not data.profile.weight[part]:
            error = data.windows.refuse_empty(part, data.prepared.data.name)
            return [Failure(error.code, str(error), stops=True)]
    return []
