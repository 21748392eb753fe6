"""Carries out a recipe in Spark SQL, and stores the new columns beside the log's pieces."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Observation
from pyspark.sql import functions as F

from clickrank.config.schema import Join
from clickrank.log.dataset import Dataset
from clickrank.log.kinds import Kind, kind_of, tally
from clickrank.log.names import BAD_INPUT, INTERNAL, TIME, ByName, folded, unique
from clickrank.log.pieces import Piece
from clickrank.log.recipe import LOG, Derive, JoinSide, Recipe, Source
from clickrank.log.times import TimeColumn
from clickrank.log.views import View, carried_name
from clickrank.spark import prepare
from clickrank.spark.bridge import attach, blaming_config, frame_of
from clickrank.spark.session import sql_session
from clickrank.workflows.job import Job

_BROADCAST_CELLS = 5_000_000


@dataclass(frozen=True)
class Table:
    """The log, or a side table with its join."""

    data: Dataset
    time: TimeColumn | None
    join: Join | None = None


@dataclass(frozen=True)
class Computed:
    pieces: list[Piece]
    types: dict[str, Kind]
    unmatched: dict[str, float]
    """By side table, the share of rows that found no match."""


def run_recipe(
    job: Job,
    recipe: Recipe,
    outputs: Mapping[str, Source],
    tables: Mapping[int, Table],
    timezone: str,
    stored: Mapping[str, Kind],
) -> Computed:
    """`stored` has the types that training gave the expressions' inputs."""
    session, log = sql_session(job.spark, timezone), tables[LOG]
    joins = [step for step in recipe.steps.values() if isinstance(step, JoinSide)]
    views = {
        number: _view(job, recipe, outputs, number, tables[number], timezone, ByName(stored))
        for number in [LOG, *(step.table for step in joins)]
    }
    frames = {
        number: _parsed(frame_of(session, tables[number].data.pieces, view), view.time)
        for number, view in views.items()
    }
    frame, shuffled = frames[LOG], False
    for step in recipe.steps.values():
        if isinstance(step, Derive):
            with blaming_config(f"`{recipe.expressions[step.name]}`", recipe.names):
                frame = prepare.derive(frame, step.column, step.sql)
        else:
            side = tables[step.table]
            is_small = side.data.rows * len(views[step.table].schema) <= _BROADCAST_CELLS
            frame = _joined(frame, F.broadcast(frames[step.table]) if is_small else frames[step.table], step, side)
            shuffled |= not is_small
    matches = Observation()
    if joins:
        frame = frame.observe(
            matches, *(F.avg(F.col(_matched(step)).cast("int")).alias(_matched(step)) for step in joins)
        )
    columns: dict[str, Column] = {BAD_INPUT: prepare.column(BAD_INPUT)}
    for name, source in outputs.items():
        columns[name] = prepare.column(source.name if source.table is None else carried_name(source.name))
    if log.time and log.time.pattern:
        columns[TIME] = F.unix_micros(prepare.column(log.time.name))
    frame = prepare.new_columns(frame, columns)
    shuffled |= any(" over" in folded(step.sql) for step in recipe.steps.values() if isinstance(step, Derive))
    pieces = attach(frame, log.data.pieces, job.folder("columns"), shuffled)
    return Computed(
        pieces,
        {name: kind for view in views.values() for name, kind in view.inputs.items()},
        {tables[step.table].data.name: 1 - (matches.get[_matched(step)] or 0.0) for step in joins},
    )


def _view(
    job: Job,
    recipe: Recipe,
    outputs: Mapping[str, Source],
    number: int,
    table: Table,
    timezone: str,
    stored: ByName[Kind],
) -> View:
    joins = [step for step in recipe.steps.values() if isinstance(step, JoinSide)]
    keys = [name for step in joins for name, source in step.needs.items() if source.table == number]
    inputs = sorted(source.name for source in recipe.inputs if source.table == number)
    time = table.time
    if time and number == LOG:
        is_used = time.pattern or folded(time.name) in map(folded, [*inputs, *keys])
        inputs, time = (
            [name for name in inputs if folded(name) != folded(time.name)],
            time if is_used else None,
        )
    carried = [source.name for source in outputs.values() if source.table == number]
    fields = table.data.fields
    return View(
        {name: fields[name] if fields.has(name) else pa.string() for name in [*inputs, *carried]},
        timezone,
        _kinds(job, table.data, inputs, stored),
        tuple({folded(name): name for name in [*keys, *(table.join.on if table.join else [])]}.values()),
        tuple(unique(carried)),
        time,
    )


def _kinds(job: Job, data: Dataset, names: Sequence[str], stored: ByName[Kind]) -> dict[str, Kind]:
    """Text gets the type that its cells suggest, and at scoring a column gets the type that it had in training."""
    kinds: dict[str, Kind] = {name: stored[name] if stored.has(name) else "native" for name in names}
    unsettled = [
        name for name in names if kinds[name] == "integer" or (kinds[name] == "native" and name in data.untyped)
    ]
    for name, sorts in tally(job.engine(data.rows), data.pieces, unsettled).items():
        if kinds[name] == "native":
            kinds[name] = kind_of(sorts, lossless=False)
        elif sorts["number"]:
            kinds[name] = "number"
    fields = data.fields
    for name in (name for name in names if kinds[name] == "native" and not stored.has(name) and fields.has(name)):
        if pa.types.is_signed_integer(fields[name]) or pa.types.is_floating(fields[name]):
            kinds[name] = "integer" if pa.types.is_integer(fields[name]) else "number"
    return kinds


def _parsed(frame: DataFrame, time: TimeColumn | None) -> DataFrame:
    if time is None or time.pattern is None:
        return frame
    return prepare.parse_time(frame, time.name, time.pattern)


def _joined(frame: DataFrame, side_frame: DataFrame, step: JoinSide, side: Table) -> DataFrame:
    assert side.join
    for name in side.join.on:
        if step.needs[name].table is None:
            frame = prepare.with_key(frame, name, step.needs[name].name)
    times = (list(step.needs.values())[-1].name, side.time.name) if side.time else None
    return prepare.join_side(frame, side_frame, side.join.on, _matched(step), times)


def _matched(step: JoinSide) -> str:
    return f"{INTERNAL}matched_{step.table}"
