"""Lays out named values as a chain of steps, so that each is computed once however many others use it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from clickrank.export.folder import plain_name
from clickrank.export.sql.dialects.native import ROW, NativeDialect
from clickrank.export.sql.dialects.portable import CANDIDATE, NULL_KEY, Dialect

EARLIER = "<earlier step>"
"""In a join, this stands for the step before."""
_NAME = re.compile(r"\bv\d+_[a-z0-9_]+")


@dataclass(frozen=True)
class _Value:
    name: str
    sql: str
    joins: tuple[str, ...]
    uses: frozenset[str]
    step: int


class Query:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self._values: dict[str, _Value] = {}
        self._names: dict[tuple[str, tuple[str, ...]], str] = {}
        self._defaults: dict[str, str] = {}
        self._tables = 0

    def candidate(self, path: Sequence[str], default: str | None = None) -> str:
        """Reads a column of the candidates. One that has a default may be missing, if the dialect allows."""
        sql = self.dialect.column(CANDIDATE, path)
        if default is not None and len(path) == 1 and isinstance(self.dialect, NativeDialect):
            sql = self.dialect.name(path[0])
            self._defaults[sql] = self.dialect.text(self.dialect.literal(default))
        return self._add(" ".join(path), sql, (), frozenset(), 0)

    def let(self, title: str, sql: str, joins: Iterable[str] = ()) -> str:
        """Returns the name of a value. Its joins must give each row one match at most."""
        joins = tuple(joins)
        uses = frozenset(name for name in _NAME.findall(" ".join([sql, *joins])) if name in self._values)
        return self._add(title, sql, joins, uses, 1 + max((self._values[name].step for name in uses), default=0))

    def table_alias(self) -> str:
        self._tables += 1
        return f"t{self._tables}"

    def text(self, logit: str, probability: str) -> str:
        dialect, scores = self.dialect, f"{logit} AS logit, {probability} AS probability"
        read = [value for value in self._values.values() if not value.step]
        if isinstance(dialect, NativeDialect):
            first = dialect.first_step([f"{value.sql} AS {value.name}" for value in read], self._defaults)
            steps = self._steps(first, {logit, probability}, [ROW])
            return self._with(steps, f"SELECT {dialect.row_columns()}, {scores}\nFROM step_{len(steps)}")
        # A row cannot be carried as one value here, so the candidates find their scores by the cells that gave them.
        ids = {f"id_{value.name}": f"COALESCE({dialect.text(value.sql)}, '{NULL_KEY}')" for value in read}
        columns = [f"{sql} AS {name}" for name, sql in (ids | {value.name: value.sql for value in read}).items()]
        steps = self._steps(f"SELECT {', '.join(columns)} FROM candidates AS {CANDIDATE}", {logit, probability}, [*ids])
        lowest = ", ".join(f"MIN({name}) AS {name}" for name in (logit, probability))
        steps.append(f"SELECT {', '.join(ids)}, {lowest} FROM step_{len(steps)} GROUP BY {', '.join(ids)}")
        same = " AND ".join(f"{sql} = s.{name}" for name, sql in ids.items())
        joined = f"candidates AS {CANDIDATE} LEFT JOIN step_{len(steps)} AS s ON {same}"
        return self._with(steps, f"SELECT {CANDIDATE}.*, {scores} FROM {joined}")

    def _add(self, title: str, sql: str, joins: tuple[str, ...], uses: frozenset[str], step: int) -> str:
        if (sql, joins) not in self._names:
            name = plain_name(f"v{len(self._values) + 1} {_NAME.sub(_title_of, title)}"[:40])
            name += "" if "_" in name else "_value"
            self._values[name], self._names[sql, joins] = _Value(name, sql, joins, uses, step), name
        return self._names[sql, joins]

    def _steps(self, first: str, needed: set[str], carried: list[str]) -> list[str]:
        """Goes from the last step to the first, so that each passes on only what a later one needs."""
        steps = []
        for step in range(max(self._values[name].step for name in needed), 0, -1):
            live = [value for value in self._values.values() if value.name in needed]
            new = [value for value in live if value.step == step]
            passed = [value.name for value in live if value.step < step]
            columns = [", ".join([*carried, *passed]), *(f"{value.sql} AS {value.name}" for value in new)]
            joins = dict.fromkeys(join.replace(EARLIER, f"step_{step}") for value in new for join in value.joins)
            steps.append("\n  ".join(["SELECT " + ",\n    ".join(columns), f"FROM step_{step}", *joins]))
            needed = {*passed, *(name for value in new for name in value.uses)}
        return [first, *reversed(steps)]

    def _with(self, steps: Sequence[str], last: str) -> str:
        named = (f"step_{number} {self.dialect.step} (\n  {step}\n)" for number, step in enumerate(steps, 1))
        return "WITH " + ",\n".join(named) + f"\n{last}"


def _title_of(name: re.Match[str]) -> str:
    return name[0].partition("_")[2]
