"""Carries out a plan in Spark SQL, and stores the new columns beside the log's fragments."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import Column, DataFrame, Observation
from pyspark.sql import functions as F

from clickrank.columns.names import BAD_INPUT, FRAGMENT, ROW, TIME
from clickrank.columns.times import TimeColumn
from clickrank.engines.runtime import Runtime
from clickrank.engines.spark.query_settings import sql_settings
from clickrank.errors import ClickrankError, ConfigError, DataError, suggestion
from clickrank.io.dataframes import frame_of
from clickrank.io.dataset import Dataset
from clickrank.io.fragments import Fragment
from clickrank.transforms.plan.computed import Computed, matched_name, output_name
from clickrank.transforms.plan.expressions import parse
from clickrank.transforms.plan.transform_plan import DERIVED, LOG, AddRelative, Derive, JoinSide, TransformPlan
from clickrank.transforms.plan.views import Views, is_small
from clickrank.transforms.side_tables import SideTable
from clickrank.transforms.sidecars import add_sidecars, regrouped
from clickrank.transforms.sql import steps
from clickrank.transforms.sql.relative import with_relative
from clickrank.transforms.sql.view import View, key_name

_BUILT_IN_FUNCTIONS = {*dir(F), "cast", "try_cast", "if"}


def run_query(plan: TransformPlan, all_views: Views, runtime: Runtime) -> Computed:
    views, time = all_views.of(plan), all_views.time
    with sql_settings(runtime.spark, plan.preparation.log.timezone):
        outputs = _outputs(plan, time)
        frame, matches = _with_steps(plan, views, runtime), Observation()
        flags = {matched_name(step): F.col(matched_name(step)) for step in plan.joins}
        if flags:
            frame = frame.observe(matches, *(F.avg(flag.cast("int")).alias(name) for name, flag in flags.items()))
        frame = steps.new_columns(frame, outputs)
        if _is_shuffled(plan, views):
            frame = regrouped(frame, len(plan.data.fragments), runtime.parallelism)
        fragments = add_sidecars(frame, plan.data.fragments, list(outputs), _in_row_order, runtime.folder("columns"))
    unmatched = {plan.sides[step.table].data.name: 1 - (matches.get[matched_name(step)] or 0.0) for step in plan.joins}
    return Computed(fragments, unmatched)


def _outputs(plan: TransformPlan, time: TimeColumn | None) -> dict[str, Column]:
    outputs = {BAD_INPUT: steps.column(BAD_INPUT)}
    for name, source in plan.outputs.items():
        outputs[name] = steps.column(output_name(source))
    if time and time.pattern:
        outputs[TIME] = F.unix_micros(steps.column(time.name))
    return outputs


def _with_steps(plan: TransformPlan, views: dict[int, View], runtime: Runtime) -> DataFrame:
    def read(data: Dataset, view: View) -> DataFrame:
        frame = frame_of(runtime, data.fragments, view.schema, view.read)
        time = view.time
        return steps.parse_time(frame, time.name, time.pattern, view.key_rules) if time and time.pattern else frame

    frame = read(plan.data, views[LOG])
    for step in plan.steps.values():
        if isinstance(step, Derive):
            with _blaming_config(f"`{plan.expressions[step.name]}`", plan.names):
                frame = steps.derive(frame, DERIVED + step.name, step.sql, step.inputs)
                frame.schema  # noqa: B018 - Spark Connect analyses a query only when it is asked to.
        elif isinstance(step, AddRelative):
            with _blaming_config(f"`features.relative` for {step.column!r}", plan.names):
                frame = _with_relative(frame, step, plan.preparation.key_rules)
                frame.schema  # noqa: B018
        elif isinstance(step, JoinSide):
            side, view = plan.sides[step.table], views[step.table]
            rows = read(side.data, view)
            frame = _joined(frame, F.broadcast(rows) if is_small(side, view) else rows, step, side, view.key_rules)
    return frame


def _with_relative(frame: DataFrame, step: AddRelative, key_rules: int) -> DataFrame:
    ((request, source),) = step.needs.items()
    if source.table is None:
        frame = steps.with_key(frame, request, source.name, key_rules)
    return with_relative(frame, DERIVED + step.column, steps.column(step.value.name), steps.column(key_name(request)))


def _is_shuffled(plan: TransformPlan, views: dict[int, View]) -> bool:
    """A large join, a window function or a subquery scatters a fragment's rows. A user's function may hold one."""
    if any(isinstance(step, AddRelative) for step in plan.steps.values()):
        return True
    parsed = [parse(step.sql) for step in plan.steps.values() if isinstance(step, Derive)]
    has_large_join = not all(is_small(plan.sides[step.table], views[step.table]) for step in plan.joins)
    return has_large_join or any(one.uses_other_rows or one.functions - _BUILT_IN_FUNCTIONS for one in parsed)


def _joined(frame: DataFrame, side_frame: DataFrame, step: JoinSide, side: SideTable, key_rules: int) -> DataFrame:
    for name in side.join.on:
        if step.needs[name].table is None:
            has_zone = getattr(side.data.fields[name], "tz", None) is not None
            frame = steps.with_key(frame, name, step.needs[name].name, key_rules, has_zone)
    *_, log_time = step.needs.values()
    times = (log_time.name, side.time.name) if side.time else None
    return steps.join_side(frame, side_frame, side.join.on, matched_name(step), times)


def _in_row_order(fragment: Fragment, table: pa.Table) -> list[pa.ChunkedArray]:
    if len(table) != fragment.rows:
        raise ClickrankError(
            f"{fragment.rows:,} rows became {len(table):,} in Spark SQL. An expression in `log.derive` must give "
            "one value for each row, as `explode` does not."
        )
    if (np.diff(table[ROW].to_numpy()) < 0).any():
        table = table.sort_by(ROW)
    return list(table.drop_columns([FRAGMENT, ROW]).columns)


@contextmanager
def _blaming_config(setting: str, names: Iterable[str]) -> Iterator[None]:
    try:
        yield
    except (AnalysisException, ParseException) as error:
        said = re.split(r"\n|; line \d+ pos| SQLSTATE", str(error).strip())[0]
        if unknown := re.search(r"UNRESOLVED_COLUMN.*? name (`.+?`) cannot", said):
            name = unknown[1].replace("`", "")
            raise DataError(
                f"{setting} uses {name!r}, and there is no such column. {suggestion(name, names)}", "columns"
            ) from None
        said = said.replace(DERIVED, "")
        raise ConfigError(f"Spark cannot work out {setting}: {said}", "expression") from None
