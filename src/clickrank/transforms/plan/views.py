"""Chooses the columns of each table that a plan reads, and the types in which its expressions see them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from clickrank.columns import cells
from clickrank.columns.names import ByName, Names, folded, unique
from clickrank.columns.times import TimeColumn
from clickrank.columns.types import Kind, kind_of
from clickrank.engines.runtime import Runtime
from clickrank.io.dataset import Dataset, tally
from clickrank.transforms.plan.transform_plan import DERIVED, LOG, TransformPlan
from clickrank.transforms.side_tables import SideTable
from clickrank.transforms.sql.view import View

_BROADCAST_CELLS = 5_000_000


@dataclass(frozen=True)
class Views:
    """Gives the views of a plan, or of any part of it."""

    kinds: Mapping[int, Mapping[str, Kind]]
    """For the log and each side table, the kind of each column that an expression uses."""
    time: TimeColumn | None
    """The log's time column, unless that is joined or derived."""

    @classmethod
    def find(cls, plan: TransformPlan, time: TimeColumn | None, runtime: Runtime) -> "Views":
        trained = ByName(plan.preparation.types)
        tables = _tables(plan).items()
        return cls({at: _kinds(data, _inputs(plan, at, time), trained, runtime) for at, data in tables}, time)

    @property
    def types(self) -> dict[str, Kind]:
        return {name: kind for kinds in self.kinds.values() for name, kind in kinds.items()}

    def of(self, plan: TransformPlan) -> dict[int, View]:
        return {number: self._view(plan, number, data) for number, data in _tables(plan).items()}

    def _view(self, plan: TransformPlan, number: int, data: Dataset) -> View:
        inputs, time = _inputs(plan, number, self.time), self.time
        carried = unique(source.name for source in plan.outputs.values() if source.table == number)
        keys = [name for name, source in plan.keys if source.table == number]
        if number != LOG:
            keys, time = [*keys, *plan.sides[number].join.on], plan.sides[number].time
        elif time and not (time.pattern or Names([*_inputs(plan, LOG, None), *keys]).has(time.name)):
            time = None
        fields, preparation = data.fields, plan.preparation
        return View(
            {name: fields[name] if fields.has(name) else pa.string() for name in [*inputs, *carried]},
            preparation.log.timezone,
            {name: self.kinds[number][name] for name in inputs},
            tuple({folded(name): name for name in keys}.values()),
            tuple(carried),
            time,
            preparation.key_rules,
            data.untyped,
            {DERIVED + name: name for name in sorted(plan.event_columns) if number == LOG},
        )


def is_small(side: SideTable, view: View) -> bool:
    """Whether every task can hold the side table."""
    return side.data.rows * len(view.schema) <= _BROADCAST_CELLS


def _tables(plan: TransformPlan) -> dict[int, Dataset]:
    return {LOG: plan.data, **{step.table: plan.sides[step.table].data for step in plan.joins}}


def _inputs(plan: TransformPlan, table: int, time: TimeColumn | None) -> list[str]:
    """The log's time is left out, as it is read as a time whatever its type."""
    inputs = sorted(source.name for source in plan.inputs if source.table == table)
    return [name for name in inputs if not (table == LOG and time and folded(name) == folded(time.name))]


def _kinds(data: Dataset, names: Sequence[str], trained: ByName[Kind], runtime: Runtime) -> dict[str, Kind]:
    """Text gets the type that its cells suggest, and at scoring a column gets the type that it had in training."""
    fields = data.fields
    kinds: dict[str, Kind] = {name: trained[name] if trained.has(name) else "native" for name in names}
    texts = [name for name in names if kinds[name] == "native" and name in data.untyped]
    integers = [name for name in names if kinds[name] == "integer"]
    sorts = tally(runtime.engine(data.rows), data.fragments, [*texts, *integers])
    for name in names:
        if name in texts:
            kinds[name] = kind_of(sorts[name], lossless=False)
        elif name in integers and sorts[name]["number"]:  # Fractions are not cut off to suit training.
            kinds[name] = "number"
        elif not trained.has(name) and fields.has(name):
            kinds[name] = _kind_of_type(fields[name])
    return kinds


def _kind_of_type(kind: pa.DataType) -> Kind:
    if pa.types.is_signed_integer(kind):
        return "integer"
    if pa.types.is_floating(kind):
        return "number"
    return "text" if cells.is_text(kind) else "native"
