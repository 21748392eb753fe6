"""Brings a stored model's signals up to date with the log, and looks them up for pairs of a user and an item."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

import pyarrow as pa

from clickrank.columns import cells, durations
from clickrank.columns.names import Names, unique
from clickrank.config.schema import CLICK_SIGNALS, FRAME_PATH
from clickrank.errors import DataError
from clickrank.io.dataset import scan
from clickrank.io.fragments import Fragment, sidecar_file
from clickrank.io.sources.discovery import find_source
from clickrank.io.sources.pruning import Period
from clickrank.io.sources.source import Source
from clickrank.messages.findings import Findings
from clickrank.messages.progress import stage
from clickrank.signals.clicks import ClickFiles, ClickReader, Clicks, ClickSource
from clickrank.signals.signals import Signals
from clickrank.transforms.split.parts import FIRST, LAST, TimeSplit
from clickrank.transforms.split.timeline import Timeline

if TYPE_CHECKING:
    from clickrank.scoring.scoring_pipeline import ScoringPipeline

_LATE_CLICKS = timedelta(days=2)
"""Files that end this long before the model's log did are not read again."""


def current_signals(pipeline: "ScoringPipeline", signals: Signals) -> Signals:
    """Without --as-of, every click of a log that has changed counts, and an unchanged log adds none."""
    if not signals.is_stored:
        return signals
    runtime, timed, end = pipeline.runtime, signals.clicks.timed, pipeline.model.training.end
    clicks = signals.clicks.moved(runtime.shared(signals.clicks.folder))
    as_of = durations.to_micros(pipeline.as_of) if pipeline.as_of and pipeline.log.time else None
    newer: list[ClickSource] = []
    last = None
    with stage("prepare", "Looking for newer clicks"):
        if log := _changed_log(pipeline, signals, is_later=bool(as_of and end and as_of > end)):
            newer, last = _newer_clicks(pipeline, log, signals, as_of or LAST)
        if not newer and not (timed and as_of and as_of != signals.until):
            return replace(signals, clicks=clicks)
        if newer:
            sources = [*((fragment, Clicks.read) for fragment in clicks.fragments()), *newer]
            engine = runtime.engine(sum(fragment.rows for fragment, _ in sources))
            clicks = ClickFiles.write(engine, sources, timed, runtime.folder("clicks"))
        until = as_of if timed and as_of else LAST
        # Windows that ended long after the last click would all be empty.
        now = min(until, max(end or FIRST, last or FIRST)) if timed else None
        return signals.as_of(runtime.engine(clicks.count), clicks, until, now)


def add_signals(pipeline: "ScoringPipeline", fragments: Sequence[Fragment], signals: Signals) -> list[Fragment]:
    """Gives the fragments the column `CLICK_SIGNALS`."""
    ids, rules = list(pipeline.model.identities()), pipeline.model.preparation.key_rules
    engine, folder = pipeline.runtime.engine(sum(one.rows for one in fragments)), pipeline.runtime.folder("signals")

    def write(fragment: Fragment) -> dict[str, int]:
        scores = shared.value.of_pairs(*(cells.key_hashes(column, rules) for column in fragment.read(ids).columns))
        sidecar_file(folder, fragment.number).write_table(pa.table({CLICK_SIGNALS: scores}), write_statistics=False)
        return {}

    with stage("prepare", "Looking up each user's clicks"), engine.broadcast(signals) as shared:
        scan(engine, fragments, write)
    return [fragment.with_sidecar(folder, [CLICK_SIGNALS]) for fragment in fragments]


def _changed_log(pipeline: "ScoringPipeline", signals: Signals, is_later: bool) -> Source | None:
    log = pipeline.config.log
    if not (log.path or log.table) or log.path == [FRAME_PATH]:
        return None
    try:
        source = find_source(log, pipeline.runtime, Findings())
    except DataError as error:
        pipeline.findings.add("stored_clicks", f"Only the clicks that are stored with the model were used. {error}")
        return None
    return source if is_later or source.version is None or source.version != signals.log_version else None


def _newer_clicks(
    pipeline: "ScoringPipeline", log: Source, signals: Signals, end: int
) -> tuple[list[ClickSource], int | None]:
    """Returns the rows that may hold new clicks, and the time after the last of them, strays apart."""
    settings, timed, (user, item) = pipeline.log, signals.clicks.timed, pipeline.model.identities()
    start: datetime | None = durations.from_micros(signals.until, settings.timezone) - _LATE_CLICKS if timed else None
    column = None if Names(settings.derive).has(settings.time or "") else settings.time
    period = Period(start, pipeline.as_of, settings.timezone, column, settings.time_format)
    opened = log.within(period).only(pipeline.hints.expected).open(pipeline.hints, settings.time)
    data = pipeline.selected(opened.with_fragments(period.fragments(opened.fragments)))
    if not data.rows:
        return [], None
    ready = pipeline.prepare(data, unique([user, item, settings.time, settings.impressions, settings.weight]), True)
    reader = replace(
        ready.reader, split=TimeSplit((FIRST, end, end, end)), propensity=None, clicks_only=settings.clicks_only
    )
    timeline = Timeline.of(ready.engine, ready.data, reader.time) if timed and reader.time else None
    read = ClickReader(reader, user, item, timed)
    return [(one, read) for one in ready.data.fragments], durations.to_micros(timeline.last) + 1 if timeline else None
