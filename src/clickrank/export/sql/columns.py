"""Gives a query the model's columns: those of the candidates, and those that are joined, derived or looked up."""

from collections.abc import Iterator
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from clickrank.columns.names import ByName, Names
from clickrank.export.folder import Draft, plain_name
from clickrank.export.inputs import Inputs
from clickrank.export.lookups import history_rows, side_rows, side_title
from clickrank.export.sample import field_path
from clickrank.export.sql.dialects.native import NativeDialect
from clickrank.export.sql.expressions import translated
from clickrank.export.sql.functions import Argument
from clickrank.export.sql.keys import Keys
from clickrank.export.sql.query import Query
from clickrank.export.sql.times import time_micros
from clickrank.transforms.history.periods import history_columns
from clickrank.transforms.plan.transform_plan import DERIVED, LOG, ColumnSource, Derive, JoinSide


class Columns:
    def __init__(self, inputs: Inputs, query: Query, keys: Keys, draft: Draft) -> None:
        self._inputs, self._query, self._keys, self._draft = inputs, query, keys, draft
        self._plan, self._log = inputs.plan, inputs.model.preparation.log
        self._made: dict[ColumnSource, str] = {}
        self._typed: dict[ColumnSource, str] = {}
        """The columns of side tables, in the types that expressions see."""
        for step in self._plan.steps.values():
            if isinstance(step, Derive):
                self._derive(step)
            elif isinstance(step, JoinSide):
                self._join(step)
        self.values = {name: self._value(source) for name, source in self._plan.wanted.items()}
        for number in range(len(inputs.model.preparation.history.keys)):
            self._look_up_history(number)

    @cached_property
    def defaults(self) -> ByName[str]:
        """The values that `score` gives to rows without a time or a position."""
        log, top = self._log, self._inputs.model.preparation.top_position
        defaults = {log.time: self._inputs.now.isoformat(), log.position: repr(top).removesuffix(".0")}
        return ByName({name: value for name, value in defaults.items() if name and value != "None"})

    def _value(self, source: ColumnSource) -> str:
        if source.table != LOG:
            return self._made[source] if source in self._made else self._typed[source]
        default = self.defaults[source.name] if self.defaults.has(source.name) else None
        return self._query.candidate(field_path(self._plan.data, source.name), default)

    def _time(self, source: ColumnSource) -> Argument:
        query, dialect, zone = self._query, self._query.dialect, self._log.timezone
        is_log_time = Names([self._log.time or ""]).has(source.name.removeprefix(DERIVED))
        value = self._value(source)
        micros = time_micros(query, value, self._log.time_format if is_log_time else None, zone)
        if isinstance(dialect, NativeDialect):
            local = dialect.local_of_micros(micros, zone)
        else:
            local = dialect.local_time(value, zone)
        return Argument(query.let(f"{value} local", local), micros=micros)

    def _derive(self, step: Derive) -> None:
        sources = {source.name: source for source in self._plan.inputs}
        inputs = {
            word: self._input(sources.get(name) or ColumnSource(None, name)) for word, name in step.inputs.items()
        }
        sql = translated(self._query, step, inputs, self._log.timezone)
        self._made[ColumnSource(None, DERIVED + step.name)] = self._query.let(step.name, sql)

    def _input(self, source: ColumnSource) -> Argument:
        """Gives a column the type that it had in training."""
        if source.table is None:
            return Argument(self._made[source])
        query, dialect, view = self._query, self._query.dialect, self._inputs.views[source.table]
        if source.name not in view.inputs or pa.types.is_timestamp(view.types[source.name]):
            return self._time(source)
        value, kind = self._typed.get(source) or self._value(source), view.inputs[source.name]
        text, number = dialect.text(value), dialect.feature_number(value)
        typed = {
            # Adding widens a narrow integer, and keeps the fraction that a cast would cut off.
            "integer": f"CASE WHEN {number} IS NOT NULL THEN {value} + CAST(0 AS BIGINT) END",
            "number": number,
            "boolean": f"CAST({value} AS BOOLEAN)",
            "text": dialect.composed(text) if view.key_rules > 1 else text,
        }
        return Argument(query.let(value, typed[kind]) if kind in typed else value, is_integer=kind == "integer")

    def _join(self, step: JoinSide) -> None:
        query, side, view = self._query, self._plan.sides[step.table], self._inputs.views[step.table]
        names: list[str] = []
        for title in [*(f"value {name}" for name in view.carried), *(f"input {name}" for name in view.inputs)]:
            names.append(plain_name(title, names))

        def parts() -> Iterator[pa.Table]:
            for part in side_rows(self._inputs, side, view):
                if view.time:
                    part = part.set_column(part.num_columns - 1, "micros", part.columns[-1].cast(pa.int64()))
                yield part if isinstance(query.dialect, NativeDialect) else with_local_times(part, view.timezone)

        lookup = self._keys.add_table(
            side_title(side), side.join.on, [*names, *["from_micros"] * bool(view.time)], parts()
        )
        alias, table = query.table_alias(), lookup.table
        conditions = [
            f"{alias}.{column} = {self._keys.key(self._value(step.needs[name]), spelled)}"
            for name, column, spelled in zip(side.join.on, lookup.keys, lookup.has_spellings, strict=True)
        ]
        if view.time:
            following = f"LEAD(from_micros) OVER (PARTITION BY {', '.join(lookup.keys)} ORDER BY from_micros)"
            table = f"(SELECT versions.*, {following} AS until_micros FROM {table} AS versions)"
            conditions.append(_within(alias, "micros", str(self._time([*step.needs.values()][-1]).micros)))
        join = f"LEFT JOIN {table} AS {alias} ON {' AND '.join(conditions)}"
        columns = [*view.carried, *view.inputs]
        for place, (name, column) in enumerate(zip(columns, names, strict=True)):
            values = self._made if place < len(view.carried) else self._typed
            values[ColumnSource(step.table, name)] = query.let(name, f"{alias}.{column}", [join])

    def _look_up_history(self, number: int) -> None:
        query, inputs, history = self._query, self._inputs, self._inputs.model.preparation.history
        key, alias = history.keys[number], query.table_alias()
        parts = history_rows(inputs, number, True, self._draft.scratch)
        others = ["clicks", "impressions", "from_period", "until_period"]
        lookup = self._keys.add_table(f"history {' '.join(key)}", key, others, parts)
        conditions = [
            f"{alias}.{column} = {self._keys.key(self.values[name], spelled)}"
            for name, column, spelled in zip(key, lookup.keys, lookup.has_spellings, strict=True)
        ]
        local = self._time(self._plan.wanted[self._log.time or ""]).sql
        period = f"CAST(FLOOR({query.dialect.wall_micros(local)} / {history.period_micros}e0) AS BIGINT)"
        conditions.append(_within(alias, "period", query.let("period", f"COALESCE({period}, {inputs.current_period})")))
        join = f"LEFT JOIN {lookup.table} AS {alias} ON {' AND '.join(conditions)}"
        for name, column in zip(history_columns(key), others, strict=False):
            self.values[name] = query.let(name, f"COALESCE({alias}.{column}, 0)", [join])


def _within(table: str, unit: str, value: str) -> str:
    return f"{table}.from_{unit} <= {value} AND ({table}.until_{unit} IS NULL OR {value} < {table}.until_{unit})"


def with_local_times(rows: pa.Table, zone: str) -> pa.Table:
    """A query that sqlglot translates takes each time without a zone, on the clock of the log's zone."""
    for place, field in enumerate(rows.schema):
        if getattr(field.type, "tz", None):
            local = pc.local_timestamp(rows.column(place).cast(pa.timestamp("us", zone), safe=False))
            rows = rows.set_column(place, field.name, local)
    return rows
