"""`backtest`: replay the last nights as a scheduler would have run them, and publish nothing."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from zoneinfo import ZoneInfo

from clickrank.backtesting.comparison import SIDES, compare_days, day_figures, verdict_of
from clickrank.backtesting.kept_encodings import KeptEncodings
from clickrank.backtesting.night import Night
from clickrank.backtesting.replayed_log import ReplayedLog
from clickrank.backtesting.schedule import nights_of
from clickrank.backtesting.served_day import ServedDay, later_rows, measure_day
from clickrank.backtesting.summary import BacktestSummary
from clickrank.columns import durations
from clickrank.config import Config
from clickrank.config.inputs import inputs_of
from clickrank.engines.runtime import Runtime
from clickrank.errors import ConfigError, DataError
from clickrank.messages.findings import Findings
from clickrank.messages.progress import stage
from clickrank.messages.summaries import Record
from clickrank.models.model import Model
from clickrank.pipelines.stored_run import RunInMemory
from clickrank.pipelines.train import train_candidate
from clickrank.ranking.held_out_catalogue import wants_catalogue
from clickrank.storage.default_filesystem import qualified_config
from clickrank.storage.location import Location
from clickrank.training.log_steps import needed_columns, preparation_of
from clickrank.training.training_data import TrainingData
from clickrank.transforms.daily_sums import Daily
from clickrank.transforms.split.parts import TimeSplit


@dataclass(frozen=True)
class _ReplayedRun(RunInMemory):
    data: TrainingData
    judged: Model

    @cached_property
    def judged_model(self) -> Model:
        return self.judged

    def daily(self) -> Daily:
        return self.data.profile.daily


@dataclass
class _Schedule:
    """The nightly trainings of one config. It starts with no model, since today's has seen the later nights."""

    config: Config
    log: ReplayedLog
    nights: list[Record] = field(default_factory=list)
    current: _ReplayedRun | None = None
    encodings: KeptEncodings = field(default_factory=KeptEncodings)

    def _with_history(self, data: TrainingData, runtime: Runtime) -> tuple[TrainingData, Location | None]:
        data, sums = self.log.add_history(data, runtime)
        return self.encodings.attached_to(data) if self.log.is_prepared_once else data, sums

    def train(self, as_of: datetime, runtime: Runtime) -> None:
        as_of = as_of.astimezone(ZoneInfo(self.config.log.timezone))
        night, log = Night(as_of, self.current), self.log
        try:
            sources, prepared = log.as_of(as_of)
            candidate = train_candidate(
                self.config,
                sources,
                prepared,
                log.rows_read,
                log.suite,
                night,
                runtime,
                night.findings,
                add_history=self._with_history,
                checks_drift=False,
            )
        except DataError as error:
            if not night.findings.has(error.code):
                night.findings.add(error.code, str(error))
            self.nights.append(night.summary("refused", self.current) | {"error": str(error)})
            return
        night.findings += (objections := candidate.verdict.objections)
        if not objections:
            self.current = _ReplayedRun(
                Location.of("/") / as_of.isoformat(), candidate.model, candidate.data, candidate.judged
            )
        self.nights.append(night.summary("rejected" if objections else "published", self.current))


def backtest(
    config: Config,
    runtime: Runtime,
    findings: Findings,
    days: int,
    against: Config | None = None,
    names: tuple[str, str] = ("this config", "the other config"),
    as_of: str | None = None,
) -> BacktestSummary:
    """`names` are what the summary calls the two configs."""
    if against:
        against = runtime.on_server(qualified_config, against)
        _refuse_incomparable(config, against, names, findings)
        if any(one.table for one in inputs_of(against)):
            runtime.use_catalog()
    also = sorted(needed_columns(against, preparation_of(against))[1].expected) if against else []
    log = ReplayedLog(config, days, as_of, also, runtime, findings)
    nights = nights_of(config, log.timeline, log.last_night, days)
    log.begin_at(nights[0], findings)
    schedules = [_Schedule(config, log)]
    if against:
        other_log = log
        if not log.suits(against):
            other_log = ReplayedLog(against, days, nights[-1].isoformat() if as_of else None, [], runtime, findings)
            other_log.begin_at(nights[0], findings)
        schedules.append(_Schedule(against, other_log))

    served = _replay(nights, schedules, runtime, findings)
    summary: BacktestSummary = {"nights": schedules[0].nights, "days": [figures for figures, _ in served]}
    if against:
        summary["against"] = {"config": names[1], "nights": schedules[1].nights}
        summary |= _comparison(schedules, served, dict(zip(SIDES, names, strict=True)))
    if all(night["status"] == "refused" for night in summary["nights"]):
        error = DataError(f"Every night was refused. The last: {summary['nights'][-1]['error']}", "refused_nights")
        error.summary = dict(summary)
        raise error
    return {"status": "backtested", **summary}


def _replay(
    nights: list[datetime], schedules: list[_Schedule], runtime: Runtime, findings: Findings
) -> list[tuple[Record, ServedDay]]:
    """Trains each config on each night, and returns what was measured between the nights."""
    served = []
    with ExitStack() as cleanup:
        for schedule in schedules:
            cleanup.callback(schedule.encodings.release)
        for number, (night, following) in enumerate(zip(nights, [*nights[1:], nights[-1]], strict=True), 1):
            with stage("other", f"Night {number} of {len(nights)}: {night.isoformat()}"):
                for schedule in schedules:
                    schedule.train(night, runtime)
            if following > night or len(nights) == 1 < len(schedules):
                with stage("evaluate", "Measuring the current model on the rows that follow"):
                    served += _served_after(night, following, nights[-1], schedules, runtime, findings)
    return served


def _served_after(
    night: datetime,
    following: datetime,
    last: datetime,
    schedules: list[_Schedule],
    runtime: Runtime,
    findings: Findings,
) -> list[tuple[Record, ServedDay]]:
    """With a single night, nothing follows it. The rows that both of its models held out are then measured."""
    config, log, first = schedules[0].config, schedules[0].log, schedules[0].current
    if first is None:
        return []
    runs = {side: one.current for side, one in zip(SIDES, schedules, strict=False) if one.current}
    start, end = durations.to_micros(night), durations.to_micros(following)
    if start == end:
        trainings = [run.model.training for run in runs.values()]
        start = max(time or end for one in trainings for time in (one.fitted_until, one.chosen_until))
    end = min(end, durations.to_micros(log.final_until(last)))
    if start >= end:
        return []
    # Catalogue lists take a scan of the earlier rows, and each night's own metrics have them too.
    needs_earlier = wants_catalogue(first.model) and (len(runs) > 1 or config.log.clicks_only)
    period = TimeSplit((first.data.windows.period.starts[0] if needs_earlier else start, start, start, end))
    data = later_rows(first.data, *log.with_labels_for(following), period)
    day = measure_day(config, data, [run.model for run in runs.values()], runtime, findings)
    if not (day and day.rows):
        return []
    since, until = (durations.from_micros(time, config.log.timezone).isoformat() for time in (start, end))
    models = {side: run.id for side, run in runs.items()}
    return [({"from": since, "to": until, "rows": day.rows, "models": models, **day_figures(day)}, day)]


def _comparison(
    schedules: list[_Schedule], served: list[tuple[Record, ServedDay]], names: dict[str, str]
) -> BacktestSummary:
    if both := [day for figures, day in served if "against" in figures["models"]]:
        compared = compare_days(both, schedules[0].config.rank.k)
        return {"comparison": compared, "verdict": verdict_of(compared, names)}
    has_model = {side: one.current is not None for side, one in zip(SIDES, schedules, strict=True)}
    if has_model["config"] != has_model["against"]:
        better, worse = SIDES if has_model["config"] else reversed(SIDES)
        verdict = f"{names[better]} is better. {names[worse]} was rejected or refused on every night."
        return {"comparison": {"better": better, "days": 0, "rows": 0}, "verdict": verdict}
    verdict = "The configs could not be compared, as no later rows found both with a model. Give more --days."
    return {"comparison": {"better": None, "days": 0, "rows": 0}, "verdict": verdict}


def _refuse_incomparable(config: Config, other: Config, names: tuple[str, str], findings: Findings) -> None:
    if (config.model.kind, config.log.clicks_only) != (other.model.kind, other.log.clicks_only):
        raise ConfigError(
            f"{names[0]} and {names[1]} differ in `model.kind` or `log.clicks_only`, so their models cannot be "
            "measured alike. Backtest each by itself.",
            "usage",
        )
    if (config.log.label, config.log.click_window) != (other.log.label, other.log.click_window):
        findings.add("other_label", f"The configs have different labels. Both are measured on that of {names[0]}.")
