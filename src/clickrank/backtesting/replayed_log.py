"""Reads and prepares a log once, and gives each night the part of it that the night would have seen.

That is right because joins, events, labels and history look only backwards from a row. Where the preparation does
depend on later rows, each night's rows are cut off first and prepared again.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from clickrank.backtesting.schedule import covering_all_nights
from clickrank.checks.check_log import load_checks
from clickrank.columns import durations
from clickrank.config import Config
from clickrank.engines.runtime import Runtime
from clickrank.errors import ConfigError, DataError
from clickrank.io.dataset import Dataset
from clickrank.messages.findings import Findings
from clickrank.storage.location import Location
from clickrank.training.event_steps import with_event_kinds
from clickrank.training.log_steps import (
    Sources,
    add_history_columns,
    find_sources,
    needed_columns,
    preparation_of,
    read_log,
    transform_log,
)
from clickrank.training.training_data import TrainingData
from clickrank.transforms.history.lookup import sum_history
from clickrank.transforms.history.periods import HistoryView
from clickrank.transforms.plan.context import ContextPlan
from clickrank.transforms.prepare import Prepared
from clickrank.transforms.raw.earlier_rows import looks_at_other_rows, rows_before
from clickrank.transforms.raw.keyed_rows import EventTable
from clickrank.transforms.side_tables import SideTable
from clickrank.transforms.split.parts import EVERYTHING, FIRST, TimeSplit
from clickrank.transforms.split.timeline import Timeline
from clickrank.transforms.split.windows import Windows, closed_until, period_to_read

_QUIET_END = timedelta(hours=1)
"""A log whose last row is no longer than this before a night is taken to reach that night."""


class ReplayedLog:
    def __init__(
        self, config: Config, days: int, as_of: str | None, also: Sequence[str], runtime: Runtime, findings: Findings
    ) -> None:
        """`also` names further columns that a source must not leave out."""
        if not config.log.time or config.split.by == "random":
            raise ConfigError("A backtest needs `log.time`, and a split that is not random.", "usage")
        self._config, self._runtime = config, runtime
        wide = covering_all_nights(config, days)
        self.sources = find_sources(wide, as_of, runtime, findings)
        self.suite = load_checks(config)
        self._raw = read_log(wide, self.sources, runtime, [*self.suite.columns, *also])
        self.rows_read = self._raw.rows
        self._prepared = transform_log(config, self.sources, self._raw, self.suite.columns, runtime, findings)
        self.timeline = self._timeline_of(self._prepared)
        self._history: tuple[TrainingData, Location | None] | None = None
        self.is_prepared_once = True

    def suits(self, other: Config) -> bool:
        """Whether another config would read and prepare the same."""

        def needs(config: Config) -> tuple[object, ...]:
            plan = preparation_of(config)
            return plan, needed_columns(config, plan), config.split, config.checks

        return needs(other) == needs(self._config)

    @property
    def last_night(self) -> datetime:
        """Unless it is given, it is the midnight after the last full day whose labels the log reaches."""
        night = self.sources.as_of or self.timeline.end(whole_days=True, delay=timedelta())
        while not self._has_labels_for(night):
            night -= timedelta(days=1)
        return night

    def begin_at(self, night: datetime, findings: Findings) -> None:
        """Finds out whether the one preparation is right for this night too, and so for all after it."""
        if looks_at_other_rows(self._config.log):
            reason = "an expression has a window function or a subquery, which could see later rows"
        elif self._kinds_as_of(night) != self._prepared.preparation.context:
            reason = "the commonest kinds of event change between the first night and the last"
        else:
            return
        self.is_prepared_once = False
        findings.add("prepared_each_night", f"The log is prepared again for each night, as {reason}. That is slower.")

    def as_of(self, night: datetime) -> tuple[Sources, Prepared]:
        """The fragments may still hold later rows. The split leaves those outside, as it does in `train --as-of`."""
        if not self._has_labels_for(night):
            raise DataError(f"The log or its clicks end before {night.isoformat()}.", "no_clicks")
        sources = replace(self.sources, as_of=night, period=period_to_read(self._config, night))
        if not self.is_prepared_once:
            prepared = self._transformed(sources, self._raw)
        else:
            data, end = self._prepared.data, durations.to_micros(night)
            earlier = [one for one in data.fragments if self.timeline.overlaps(one, FIRST, end)]
            prepared = replace(self._prepared, data=data.with_fragments(earlier or data.fragments))
        return sources, replace(prepared, closed_until=self.final_until(night))

    def with_labels_for(self, night: datetime) -> tuple[Prepared, Timeline]:
        """Returns rows that reach to this night, with the labels that they got in the end."""
        if not looks_at_other_rows(self._config.log):
            return self._prepared, self.timeline
        rows = rows_before(night, self._raw, preparation_of(self._config), self._joined, self._runtime)
        prepared = self._transformed(self.sources, rows)
        return prepared, self._timeline_of(prepared)

    def final_until(self, night: datetime) -> datetime:
        """The rows before this time have their final labels on that night."""
        log = self._config.log
        return min(durations.before(night, durations.length(log.label_delay)), closed_until(night, log.click_window))

    def add_history(self, data: TrainingData, runtime: Runtime) -> tuple[TrainingData, Location | None]:
        """Does what `add_history_columns` does, but looks each row's history up once for all nights."""
        plan, zone, end = data.prepared.preparation.history, self._config.log.timezone, data.windows.end
        if not (plan.keys and end and self.is_prepared_once) or self._config.split.group:
            return add_history_columns(data, runtime)
        self._history = self._history or add_history_columns(self._all_rows(data), runtime)
        every, sums = self._history
        columns = {one.number: one.sidecars[-1] for one in every.profile.fragments}
        fragments = [replace(one, sidecars=(*one.sidecars, columns[one.number])) for one in data.profile.fragments]
        # A model reads no period after its last. If it ends within that period, the period's sums must end there too.
        if plan.period_of(end - 1, zone) == plan.period_of(end, zone):
            sums = sum_history(data.prepared.data.fragments, HistoryView(plan, data.reader, zone, end), runtime)
        return replace(data, profile=replace(data.profile, fragments=fragments)), sums

    def _has_labels_for(self, night: datetime) -> bool:
        """A night after the log's end would take rows that may still get a click for final."""
        log, closed = self._config.log, self._prepared.closed_until
        if self.sources.as_of or not (closed or durations.length(log.label_delay)):
            return True
        return night - (closed + log.click_window if closed else self.timeline.last) <= _QUIET_END

    def _timeline_of(self, prepared: Prepared) -> Timeline:
        assert prepared.time
        return Timeline.of(self._runtime.engine(prepared.data.rows), prepared.data, prepared.time)

    def _all_rows(self, data: TrainingData) -> TrainingData:
        end = max(span.last for span in self.timeline.fragments.values()) + 1
        period = TimeSplit((FIRST, end, end, end))
        return replace(
            data,
            prepared=self._prepared,
            windows=Windows(period, period, self.timeline),
            reader=replace(data.reader, split=EVERYTHING),
            profile=replace(data.profile, fragments=self._prepared.data.fragments),
        )

    def _kinds_as_of(self, night: datetime) -> ContextPlan:
        data, preparation = self._prepared.data, self._prepared.preparation
        rows = data.with_fragments(replace(one, sidecars=()) for one in data.fragments)
        events = dict(enumerate(one for one in self._prepared.sides if isinstance(one, EventTable)))
        return with_event_kinds(self._config, rows, preparation, self._joined, events, night, self._runtime).context

    def _transformed(self, sources: Sources, rows: Dataset) -> Prepared:
        return transform_log(self._config, sources, rows, self.suite.columns, self._runtime, Findings())

    @property
    def _joined(self) -> list[SideTable]:
        return [one for one in self._prepared.sides if isinstance(one, SideTable)]
