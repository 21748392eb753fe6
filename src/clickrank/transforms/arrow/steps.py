"""Carries out a plan of simple steps on each fragment, and stores the new columns beside it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clickrank.columns import cells
from clickrank.columns.names import BAD_INPUT, FRAGMENT, ROW, ByName, Names
from clickrank.engines.runtime import Runtime
from clickrank.engines.sums import total
from clickrank.io.fragments import Fragment, sidecar_file
from clickrank.numerics.arrays import Array, KeyIndex, combine, hash_text
from clickrank.transforms.arrow import NeedsSpark
from clickrank.transforms.plan.computed import Computed, matched_name, output_name
from clickrank.transforms.plan.transform_plan import DERIVED, LOG, Derive, JoinSide, TransformPlan
from clickrank.transforms.plan.views import Views, is_small
from clickrank.transforms.sql.view import View, key_name


class _Side:
    """A small side table, with an index of its keys."""

    def __init__(self, table: pa.Table, on: Sequence[str]) -> None:
        self.on = on
        keys = [key_name(name) for name in on]
        table = table.filter(reduce(pc.and_, (table[key].is_valid() for key in keys)))  # A null key matches nothing.
        self._index = KeyIndex(_hashes([table[key] for key in keys]))
        self._table = table.drop_columns([FRAGMENT, ROW, *keys]).combine_chunks()

    def rows_of(self, keys: Sequence[pa.Array]) -> tuple[pa.Table, Array]:
        """Returns a row for each key, and whether it was found. One that was not gets nulls."""
        places = self._index.find(_hashes(keys))
        return self._table.take(pa.array(places, mask=places < 0)), places >= 0


@dataclass(frozen=True)
class _Steps:
    steps: Sequence[Derive | JoinSide]
    timezone: str
    key_rules: int

    @classmethod
    def of(cls, plan: TransformPlan) -> "_Steps":
        steps = [step for step in plan.steps.values() if isinstance(step, Derive | JoinSide)]
        if len(steps) < len(plan.steps):
            raise NeedsSpark
        return cls(steps, plan.preparation.log.timezone, plan.preparation.key_rules)

    def apply(self, log: pa.Table, sides: Mapping[int, _Side]) -> ByName[pa.Array]:
        columns = ByName(zip(log.column_names, log.columns, strict=True))
        for step in self.steps:
            if isinstance(step, Derive):
                from clickrank.transforms.arrow.expressions import evaluate  # A join is not worth importing sqlglot.

                inputs = {word: columns[name] for word, name in step.inputs.items()}
                columns[DERIVED + step.name] = evaluate(step.sql, inputs, len(log), self.timezone)
                continue
            side = sides[step.table]
            joined, columns[matched_name(step)] = side.rows_of([self._key(step, name, columns) for name in side.on])
            problems = pc.coalesce(columns[BAD_INPUT], joined[BAD_INPUT])
            for name in joined.column_names:
                columns[name] = problems if name == BAD_INPUT else joined[name]
        return columns

    def _key(self, step: JoinSide, name: str, columns: ByName[pa.Array]) -> pa.Array:
        if (source := step.needs[name]).table is not None:
            return columns[key_name(name)]
        if self.key_rules == 1:  # Such a model was trained on the matches that Spark's own text gave.
            raise NeedsSpark
        return cells.key_texts(columns[source.name], self.key_rules)


def is_simple(plan: TransformPlan, all_views: Views) -> bool:
    """Tries the steps on tables with no rows. Only Spark can parse a time that has a pattern."""
    views, time = all_views.of(plan), all_views.time
    if time and time.pattern and Names(source.name for source in plan.inputs).has(time.name):
        return False
    sides = {step.table: plan.sides[step.table] for step in plan.joins}
    if any(side.time or not is_small(side, views[number]) for number, side in sides.items()):
        return False
    empty = {number: view.schema.empty_table() for number, view in views.items()}
    try:
        _Steps.of(plan).apply(empty[LOG], {at: _Side(empty[at], side.join.on) for at, side in sides.items()})
    except NeedsSpark:
        return False
    return True


def run_in_tasks(plan: TransformPlan, all_views: Views, before: Computed, runtime: Runtime) -> Computed:
    """Adds the plan's columns to those that were computed `before`, which its steps do not see."""
    steps, views, folder = _Steps.of(plan), all_views.of(plan), runtime.folder("columns")
    log = replace(views[LOG], time=None) if all_views.time and all_views.time.pattern else views[LOG]
    sides = {step.table: plan.sides[step.table] for step in plan.joins}
    sources = {number: (views[number], side.data.fragments, side.join.on) for number, side in sides.items()}
    outputs = {name: output_name(source) for name, source in plan.outputs.items()}
    flags = {step.table: matched_name(step) for step in plan.joins}

    def compute(partition: Sequence[tuple[Fragment, Fragment]]) -> Iterator[dict[int, int]]:
        indexed = {number: _read_side(*source) for number, source in sources.items()}
        for fragment, after_sql in partition:
            columns = steps.apply(log.read(fragment.with_column_of(after_sql, BAD_INPUT)), indexed)
            table = pa.table({BAD_INPUT: columns[BAD_INPUT], **{name: columns[own] for name, own in outputs.items()}})
            sidecar_file(folder, fragment.number).write_table(table, write_statistics=False)
            yield {number: int(np.count_nonzero(columns[flag])) for number, flag in flags.items()}

    data = plan.data
    pairs = list(zip(data.fragments, before.fragments, strict=True))
    with runtime.engine(data.rows).parallelize(pairs, [fragment.rows for fragment in data.fragments]) as partitions:
        matches = total(partitions, compute)
    unmatched = {side.data.name: 1 - matches[number] / data.rows for number, side in sides.items()}
    fragments = [fragment.with_sidecar(folder, [BAD_INPUT, *outputs]) for fragment in before.fragments]
    return Computed(fragments, before.unmatched | unmatched)


def _read_side(view: View, fragments: Sequence[Fragment], on: Sequence[str]) -> _Side:
    return _Side(pa.concat_tables(map(view.read, fragments)), on)


def _hashes(keys: Sequence[pa.Array]) -> Array:
    return reduce(combine, (hash_text(cells.whole(key)) for key in keys))
