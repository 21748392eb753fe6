"""Checks that a table of clicks or events can be matched with the log."""

from datetime import datetime

import numpy as np

from clickrank.columns import durations
from clickrank.columns.names import unique
from clickrank.columns.times import NO_TIME
from clickrank.config.schema import Clicks, Events, Log
from clickrank.engines.runtime import Runtime
from clickrank.errors import DataError, suggestion
from clickrank.io.dataset import Dataset, scan
from clickrank.io.fragments import Fragment
from clickrank.io.sources.pruning import Period
from clickrank.messages.findings import Findings
from clickrank.transforms.plan.transform_plan import TransformPlan
from clickrank.transforms.preparation import Preparation
from clickrank.transforms.prepare import prepare, refuse_partial_files
from clickrank.transforms.raw.keyed_rows import EventTable, KeyReader
from clickrank.transforms.side_tables import FormatFinder
from clickrank.transforms.split.parts import LAST


def stream_period(settings: Clicks | Events, start: datetime | None, as_of: datetime | None, timezone: str) -> Period:
    """Clicks matter from the `start` of the log on. Events matter however old they are."""
    if as_of is None:
        return Period()
    return Period(start if isinstance(settings, Clicks) else None, as_of, timezone, settings.time, settings.time_format)


def event_columns(settings: Clicks | Events) -> list[str]:
    return unique([*settings.on.values(), settings.time, settings.by if isinstance(settings, Events) else None])


def event_table(
    data: Dataset,
    settings: Clicks | Events,
    preparation: Preparation,
    find_format: FormatFinder,
    as_of: datetime | None,
    runtime: Runtime,
) -> EventTable:
    """Nothing from `as_of` on is inside the table."""
    section = "log.clicks" if isinstance(settings, Clicks) else "features.events"
    if lacking := next((name for name in event_columns(settings) if not data.fields.has(name)), None):
        advice = suggestion(lacking, data.fields)
        raise DataError(f"{data.name} has no column {lacking!r}, which `{section}` names. {advice}", "columns")
    if not data.rows:
        raise DataError(f"{data.name}, which `{section}` names, has no rows. Check whatever writes it.", "empty")
    refuse_partial_files(data, event_columns(settings))
    time_format = find_format(data, settings.time, settings.time_format, f"{section}.time_format")
    timed = Log.model_construct(time=settings.time, time_format=time_format, timezone=preparation.log.timezone)
    plan = TransformPlan(data, Preparation(timed, key_rules=preparation.key_rules), []).add([settings.time])
    prepared = prepare(plan, [settings.time], lambda *_: time_format, runtime, Findings())
    assert prepared.time
    end = durations.to_micros(as_of) if as_of else LAST
    reader = KeyReader(list(settings.on.values()), prepared.time, preparation.key_rules, end=end)
    return EventTable(prepared.data, settings.model_copy(update={"time_format": time_format}), reader)


def check_times(table: EventTable, max_bad_rows: float, runtime: Runtime, findings: Findings) -> None:
    """A line that does not parse has no time either."""
    data, time = table.data, table.reader.time

    def count(fragment: Fragment) -> dict[str, int]:
        return {"bad": int(np.count_nonzero(time.micros(fragment.read(time.columns)) == NO_TIME))}

    if bad := scan(runtime.engine(data.rows), data.fragments, count)["bad"]:
        found = f"{bad:,} of the {data.rows:,} rows of {data.name} have no time that can be read in {time.name!r}"
        if bad > max_bad_rows * data.rows:
            raise DataError(
                f"{found}, and `checks.max_bad_rows` allows {max_bad_rows:.2%}. Correct them or the table's "
                "`time_format`, or raise the limit.",
                "bad_rows",
            )
        findings.add("events_without_time", f"{found}, and are ignored.")
