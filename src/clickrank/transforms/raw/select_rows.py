"""Applies `log.where` and `[log.explode]`, the two steps that change which rows a log has."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from clickrank.columns import cells
from clickrank.columns.names import BAD_INPUT, FRAGMENT, INTERNAL, LINE, PROBLEM, ROW, ByName, Names, unique
from clickrank.columns.types import as_type
from clickrank.config.schema import SOURCE_ROW, Explode, Log
from clickrank.engines.runtime import Runtime
from clickrank.engines.spark.query_settings import sql_settings
from clickrank.errors import ConfigError, DataError, listing, suggestion
from clickrank.io.dataframes import frame_of, in_each_partition
from clickrank.io.dataset import Dataset
from clickrank.io.fragments import Fragment
from clickrank.messages.findings import Findings
from clickrank.numerics.arrays import Array
from clickrank.transforms.plan.context import ContextPlan
from clickrank.transforms.plan.expressions import names_in
from clickrank.transforms.plan.transform_plan import TransformPlan
from clickrank.transforms.preparation import Preparation
from clickrank.transforms.prepare import prepare
from clickrank.transforms.raw.taken_rows import Selection, TakenFragment, keep_rows, write_taken
from clickrank.transforms.side_tables import FormatFinder
from clickrank.transforms.sidecars import by_fragment
from clickrank.transforms.sql.explode import explode_lists
from clickrank.transforms.sql.steps import column
from clickrank.transforms.sql.view import View, carried_name

_HOLDS, _POSITION, _UNEQUAL = (f"{INTERNAL}{name}" for name in ("holds", "position", "unequal"))
_Choice: TypeAlias = Callable[[Fragment], tuple[Array, dict[str, pa.Array]]]


def select_rows(
    data: Dataset, preparation: Preparation, find_format: FormatFinder, runtime: Runtime
) -> tuple[Dataset, Preparation]:
    """The preparation that is returned holds the types that `where` gave its columns."""
    log = preparation.log
    if not (log.where or log.explode):
        return data, preparation
    if log.explode:
        _refuse_unsuited(data, log.explode)
    choose: _Choice = partial(_chosen, None)
    if log.where and data.rows:
        marked, preparation = _with_condition(data, preparation, find_format, runtime)
        choose = partial(_chosen, {fragment.number: fragment for fragment in marked})
    if log.explode:
        selected: Dataset = _exploded(data, log, log.explode, choose, runtime)
    else:
        selected = keep_rows(data, choose, runtime) if data.rows else data
    if data.rows and not selected.rows:
        wanted = [f"meets `log.where` ({log.where})"] * bool(log.where) + ["has a list with items"] * bool(log.explode)
        raise DataError(f"None of the {data.rows:,} rows of {data.name} {' and '.join(wanted)}.", "empty")
    return selected, preparation


def steps_that_apply(data: Dataset, preparation: Preparation) -> Preparation:
    """Rows to score may be exploded already, and may lack some lists, or the columns that `where` uses."""
    log, explode = preparation.log, preparation.log.explode
    where = log.where if log.where and not _condition_plan(data, preparation).missing else None
    if explode:
        lists = {new: old for new, old in explode.columns.items() if _holds_lists(data, new, old, explode.separator)}
        is_raw = lists and not _taken_names(data, explode)
        explode = explode.model_copy(update={"columns": lists}) if is_raw else None
    return replace(preparation, log=log.model_copy(update={"where": where, "explode": explode}))


def _holds_lists(data: Dataset, new: str, old: str, separator: str | None) -> bool:
    """If the items' column has the name of the lists' column, only its cells tell which of the two it is."""
    if not data.fields.has(old):
        return False
    if not Names([new]).has(old) or cells.is_list(data.fields[old]):
        return True
    samples = data.sample(old) if separator else ()
    return any(pc.any(pc.match_substring(cells.texts(sample), separator)).as_py() for sample in samples)


def _taken_names(data: Dataset, explode: Explode) -> list[str]:
    lists = Names(explode.columns.values())
    return [name for name in unique([*explode.columns, explode.position]) if data.fields.has(name) > lists.has(name)]


def _refuse_unsuited(data: Dataset, explode: Explode) -> None:
    if lacking := next((name for name in explode.columns.values() if not data.fields.has(name)), None):
        advice = suggestion(lacking, data.fields)
        raise DataError(f"{data.name} has no column {lacking!r} to explode. {advice}", "columns")
    if taken := _taken_names(data, explode):
        raise ConfigError(
            f"`[log.explode]` would make {listing(taken)}, which {data.name} has already. Choose another name.",
            "config",
        )


def _condition_plan(data: Dataset, preparation: Preparation) -> TransformPlan:
    """The condition is an expression like a derived column's, which sees only the log's own columns."""
    log, types = preparation.log, preparation.where_types
    time = None if Names(log.derive).has(log.time or "") else log.time
    alone = log.model_copy(update={"derive": {_HOLDS: log.where}, "time": time})
    preparation = replace(preparation, log=alone, types=types, context=ContextPlan())
    return TransformPlan(data, preparation, [], unique([*types, time])).add([_HOLDS])


def _with_condition(
    data: Dataset, preparation: Preparation, find_format: FormatFinder, runtime: Runtime
) -> tuple[Sequence[Fragment], Preparation]:
    log = preparation.log
    made = Names(unique([*log.derive, *([*log.explode.columns, log.explode.position] if log.explode else [])]))
    if later := [name for name in names_in(log.where or "") if made.has(name) and not data.fields.has(name)]:
        raise ConfigError(
            f"`log.where` uses {listing(later)}, which is made only afterwards. It can use the log's own columns.",
            "config",
        )
    prepared = prepare(_condition_plan(data, preparation), [_HOLDS], find_format, runtime, Findings())
    if (kind := prepared.data.fragments[0].read([_HOLDS])[_HOLDS].type) != pa.bool_():
        raise ConfigError(
            f"`log.where` must be true or false, and `{log.where}` is of the type {cells.value_type(kind)}. "
            "Compare it with something, as in `action = 'search'`.",
            "expression",
        )
    return prepared.data.fragments, replace(preparation, where_types=prepared.preparation.types)


def _chosen(marked: Mapping[int, Fragment] | None, fragment: Fragment) -> tuple[Array, dict[str, pa.Array]]:
    """A line that does not parse is kept for the quarantine, and so is a bad cell that leaves the condition open."""
    table = (marked[fragment.number] if marked else fragment).read([_HOLDS, PROBLEM, BAD_INPUT])
    unparsed, bad_input = (as_type(table[name], pa.string()) for name in (PROBLEM, BAD_INPUT))
    holds = pc.coalesce(cells.whole(table[_HOLDS]), bad_input.is_valid()) if marked else pa.repeat(True, len(table))
    return np.asarray(pc.or_(holds, unparsed.is_valid())), {PROBLEM: pc.coalesce(unparsed, bad_input)}


def _exploded(data: Dataset, log: Log, explode: Explode, choose: _Choice, runtime: Runtime) -> Selection:
    lists = unique(explode.columns.values())
    view = View({name: data.fields[name] for name in lists}, log.timezone, carried=tuple(lists))
    schema = view.schema.append(pa.field(PROBLEM, pa.string())).append(pa.field(LINE, pa.string()))
    names = unique([*explode.columns, explode.position])
    numbers_lists = log.request == SOURCE_ROW and not data.fields.has(SOURCE_ROW)
    starts = accumulate((fragment.rows for fragment in data.fragments), initial=0)
    sources = {fragment.number: (fragment, start) for fragment, start in zip(data.fragments, starts, strict=False)}
    folder = runtime.folder("exploded")

    def read(fragment: Fragment) -> pa.Table:
        is_kept, marks = choose(fragment)
        lines = as_type(fragment.read([LINE])[LINE], pa.string())
        return pa.table([*view.read(fragment).columns, marks[PROBLEM], lines], schema=schema).filter(is_kept)

    def write(batches: Iterable[pa.RecordBatch]) -> list[tuple[list[TakenFragment], int]]:
        written = []
        for number, runs in by_fragment(batches):
            source, start = sources[number]
            is_used = np.zeros(source.rows, bool)
            tables = _stored(runs, names, start if numbers_lists else None, is_used)
            written.append((write_taken(source, tables, folder), int(is_used.sum())))
        return written

    written = []
    if data.rows:
        with sql_settings(runtime.spark, log.timezone):
            frame = frame_of(runtime, data.fragments, schema, read)
            frame = frame.withColumnsRenamed({carried_name(name): name for name in lists})
            written = [one for some in in_each_partition(_items(frame, explode), write) for one in some]
    taken = [fragment for fragments, _ in written for fragment in fragments]
    selection = Selection.of_rows(data, taken, data.rows - sum(used for _, used in written))
    return _with_item_columns(selection, explode, view.schema, numbers_lists)


def _items(frame: DataFrame, explode: Explode) -> DataFrame:
    """One row for each item, and one for each bad row. A bad row's `LINE` shows its lists."""
    lists = {f"{INTERNAL}item_{place}": name for place, name in enumerate(explode.columns.values())}
    frame = explode_lists(frame, lists, explode.separator, _POSITION, _UNEQUAL)
    shown = F.when(F.col(_UNEQUAL).isNotNull(), F.to_json(F.struct(*map(column, unique(lists.values())))))
    frame = frame.withColumns({PROBLEM: F.coalesce(PROBLEM, _UNEQUAL), LINE: F.coalesce(F.col(LINE), shown)})
    frame = frame.where(F.col(_POSITION).isNotNull() | F.col(PROBLEM).isNotNull())
    return frame.select(FRAGMENT, ROW, PROBLEM, LINE, *lists, *[_POSITION] * bool(explode.position))


def _stored(runs: Iterable[pa.RecordBatch], names: list[str], start: int | None, is_used: Array) -> Iterator[pa.Table]:
    """Names the new columns, numbers the lists from `start`, and marks the rows that held them in `is_used`."""
    for run in runs:
        rows = run[ROW].to_numpy()
        is_used[rows] = True
        table = pa.table(run.columns[1:], [ROW, PROBLEM, LINE, *names])
        yield table if start is None else table.append_column(SOURCE_ROW, pa.array(rows.astype(np.int64) + start))


def _with_item_columns(data: Selection, explode: Explode, sent: pa.Schema, numbers_lists: bool) -> Selection:
    """The items of a text are untyped, as the cells of a CSV file are."""
    types, untyped = {}, set(data.untyped)
    for new, old in explode.columns.items():
        kind, name = sent.field(carried_name(old)).type, data.columns.resolve(new) or new
        types[name] = kind.value_type if cells.is_list(kind) else pa.string()
        untyped = untyped - {name} if cells.is_list(kind) else untyped | {name}
    counters = {explode.position: pa.int32()} if explode.position else {}
    counters |= {SOURCE_ROW: pa.int64()} if numbers_lists else {}
    origins = {
        file: names.union(counters, (new for new, old in explode.columns.items() if Names(names).has(old)))
        for file, names in data.origins.items()
        if names
    }
    return replace(data, columns=ByName(data.columns | types | counters), untyped=frozenset(untyped), origins=origins)
