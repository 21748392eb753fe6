"""Carries out a transform plan, which gives a dataset its joined and derived columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

import pyarrow as pa

from clickrank.columns.names import BAD_INPUT, Names, unique
from clickrank.columns.time_formats import find_format
from clickrank.columns.times import TimeColumn
from clickrank.engines.runtime import Runtime
from clickrank.errors import DataError, listing
from clickrank.io.dataset import Dataset
from clickrank.messages.findings import Findings
from clickrank.messages.summaries import Record
from clickrank.transforms.arrow.steps import is_simple, run_in_tasks
from clickrank.transforms.events.lookup import EventLookup
from clickrank.transforms.plan.computed import Computed
from clickrank.transforms.plan.transform_plan import LOG, AddEvents, TransformPlan
from clickrank.transforms.plan.views import Views
from clickrank.transforms.preparation import Preparation
from clickrank.transforms.raw.keyed_rows import EventTable, KeyReader
from clickrank.transforms.side_tables import FormatFinder, SideTable
from clickrank.transforms.sql.query import run_query

_OFTEN_UNMATCHED = 0.05


@dataclass(frozen=True)
class Prepared:
    data: Dataset
    columns: list[str]
    """The columns that were asked for."""
    time: TimeColumn | None
    labels: dict[str, str]
    """Maps each label's column to the label as the config writes it."""
    preparation: Preparation
    """It now holds the types and time formats that were found."""
    sides: Sequence[SideTable | EventTable]
    """The other tables that were opened."""
    unmatched: dict[str, float]
    with_events: dict[int, float] = field(default_factory=dict)
    """For each table of events that was used, the share of rows that have an earlier event in it."""
    added_rows: int = 0
    """How many more rows there are since lists were exploded."""
    clicks: Record | None = None
    """What became of the clicks of `[log.clicks]`."""
    closed_until: datetime | None = None
    """Impressions from this time on may still get a click."""


def prepare(
    plan: TransformPlan,
    columns: list[str],
    find_format: FormatFinder,
    runtime: Runtime,
    findings: Findings,
    events: Mapping[int, EventTable] = {},
) -> Prepared:
    """`events` holds the tables that the plan looks events up in, by their numbers."""
    plan.refuse_missing()
    for step in plan.joins:
        refuse_partial_files(plan.sides[step.table].data, plan.columns_read(step.table))
    data, log = plan.data, plan.preparation.log
    time = logged_time = None
    if log.time and log.time in plan.outputs:
        time = TimeColumn(log.time, log.time_format, log.timezone)
    elif log.time and (log.time in columns or _steps_use(plan, log.time)):
        time_format = find_format(data, log.time, log.time_format, "log.time_format")
        time = logged_time = TimeColumn(log.time, time_format, log.timezone)
    computed, types, with_events = Computed(data.fragments, {}), {}, {}
    if data.rows and (plan.steps or (time and time.pattern)):
        views = Views.find(plan, logged_time, runtime)
        left = plan
        for lookup in plan.lookups:
            left, with_events[lookup.table] = _look_up(left, lookup, views, events[lookup.table], runtime)
        computed, types = _compute(left, views, runtime), views.types
    for table, share in computed.unmatched.items():
        if share > _OFTEN_UNMATCHED:
            findings.add(
                "unmatched",
                f"{share:.1%} of the rows match no row of {table}, and get nulls. That is of all {data.rows:,} rows "
                f"that were read. Check that the table is complete, and that its keys are written as in {data.name}.",
            )
    found = {"time_format": time.format if time else None, "join": [side.join for side in plan.sides] or log.join}
    preparation = replace(plan.preparation, log=log.model_copy(update=found), types=types)
    data = data.with_fragments(computed.fragments)
    tables: list[SideTable | EventTable] = [*plan.sides, *events.values()]
    return Prepared(data, columns, time, plan.labels, preparation, tables, computed.unmatched, with_events)


def _look_up(
    plan: TransformPlan, step: AddEvents, views: Views, table: EventTable, runtime: Runtime
) -> tuple[TransformPlan, float]:
    """Returns the plan that is left, and the share of the rows that have an earlier event."""
    log, context = plan.preparation.log, plan.preparation.context
    events, rows = context.events[step.table], _compute(plan.before(step), views, runtime).fragments
    time = (views.time if step.time.table == LOG else None) or TimeColumn(str(log.time), log.time_format, log.timezone)
    reader = KeyReader(list(events.table.on), time, plan.preparation.key_rules)
    lookup = EventLookup(rows, reader, events, table, runtime)
    # A derived key may have the name of a logged column, which later steps must still see.
    marked = [own.with_column_of(keyed, BAD_INPUT) for own, keyed in zip(plan.data.fragments, rows, strict=True)]
    fragments, matched = lookup.add_counts_and_ages(marked)
    if ranks := [name for name in events.columns if name.endswith("_rank") and name in plan.event_columns]:
        fragments = lookup.add_ranks(fragments, str(context.request), ranks)
    return plan.after(step, fragments), matched / plan.data.rows


def _compute(plan: TransformPlan, views: Views, runtime: Runtime) -> Computed:
    """The tasks compute each column that needs only simple steps, and Spark SQL the others."""
    tables = [step.table for step in plan.joins]
    names = [name for name in plan.outputs if is_simple(plan.part([name]), views)]
    joins = [number for number in tables if is_simple(plan.part([], [number]), views)]
    in_sql = plan.part([name for name in plan.outputs if name not in names], [at for at in tables if at not in joins])
    computed = Computed(plan.data.fragments, {})
    if in_sql.steps or (views.time and views.time.pattern):
        computed = run_query(in_sql, views, runtime)
    in_tasks = plan.part(names, [number for number in joins if number not in in_sql.steps])
    return run_in_tasks(in_tasks, views, computed, runtime) if in_tasks.steps else computed


def detect_format(data: Dataset, name: str, given: str | None, setting: str) -> str | None:
    """Returns the time format that is given, or else the one that fits the column."""
    if given or pa.types.is_timestamp(data.columns.get(name, pa.null())):
        return given
    return find_format(list(data.sample(name)), name, data.name, setting)


def refuse_partial_files(data: Dataset, needed: Sequence[str]) -> None:
    """If one file of several lacks a column, its rows would be scored as if the column were null."""
    needed = list(filter(data.fields.has, unique(needed)))
    for file, names in data.origins.items():
        in_file = Names(names)
        if in_file and (missing := [name for name in needed if not in_file.has(name)]):
            raise DataError(
                f"{file} lacks {listing(missing)}, which the model needs and the other files have.", "columns"
            )


def _steps_use(plan: TransformPlan, time: str) -> bool:
    has_versions = any(plan.sides[step.table].time for step in plan.joins)
    return has_versions or Names(source.name for source in plan.inputs).has(time)
