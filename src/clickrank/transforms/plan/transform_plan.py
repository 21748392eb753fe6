"""Works out where each wanted column comes from: the log, a side table, an expression or the row's context."""

import copy
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from clickrank.columns.names import INTERNAL, ByName, Names, folded, unique
from clickrank.errors import DataError, listing, suggestion
from clickrank.io.dataset import Dataset
from clickrank.io.fragments import Fragment
from clickrank.transforms.plan.expressions import parse, quoted, with_backticks
from clickrank.transforms.preparation import Preparation
from clickrank.transforms.side_tables import SideTable, join_key

DERIVED = f"{INTERNAL}derived_"
LOG = -1

Step: TypeAlias = str | int | tuple[str, int]
"""A derived column's name, a side table's number, or a value of `ContextPlan.columns`."""


@dataclass(frozen=True)
class ColumnSource:
    table: int | None
    """`LOG`, a side table's number, or None for a derived column."""
    name: str
    """The column's name in that table, or the derived column's name in the DataFrame."""


@dataclass(frozen=True)
class Derive:
    name: str
    sql: str
    inputs: dict[str, str]
    """Maps each name that the expression uses to a column of the DataFrame."""


@dataclass(frozen=True)
class JoinSide:
    table: int
    needs: dict[str, ColumnSource]
    """The columns that the table is joined to: its keys, and then the time if it has versions."""


@dataclass(frozen=True)
class AddRelative:
    column: str
    value: ColumnSource
    needs: dict[str, ColumnSource]
    """The request's column."""


@dataclass(frozen=True)
class AddEvents:
    table: int
    time: ColumnSource
    needs: dict[str, ColumnSource]
    """The columns that events are matched by, and the request's if there is one."""


class TransformPlan:
    """The joins and expressions that give `data` the wanted columns, each after the steps that it needs.

    `expected` names the columns that the expressions used in training, whether or not `data` has them.
    """

    def __init__(
        self, data: Dataset, preparation: Preparation, sides: Sequence[SideTable], expected: Sequence[str] = ()
    ) -> None:
        self.data, self.preparation, self.sides, self._expected = data, preparation, sides, Names(expected)
        fixed = [name for fragment in data.fragments[:1] for name in fragment.fixed]
        self._in_log = Names([*data.fields, *fixed])
        self._in_sides = [
            Names(name for name in side.data.fields if not Names(join_key(side.join)).has(name)) for side in sides
        ]
        self.expressions = ByName({name: sql for name, sql in preparation.log.derive.items() if name not in fixed})
        self.names = [*data.fields, *fixed, *self.expressions, *(name for side in self._in_sides for name in side)]
        self._context = ByName(preparation.context.columns)
        self.names += self._context
        self.steps: dict[Step, Derive | JoinSide | AddRelative | AddEvents] = {}
        self.inputs: set[ColumnSource] = set()
        """The tables' columns that expressions use."""
        self.wanted: dict[str, ColumnSource] = {}
        self.labels: dict[str, str] = {}
        """Maps each label's column to the label as the config writes it."""
        self.missing: list[str] = []
        self.event_columns: set[str] = set()
        """The columns of events that are wanted, or that steps use."""
        self._stored: frozenset[Step] = frozenset()
        """The lookups of events whose columns `data` has by now."""

    @property
    def joins(self) -> list[JoinSide]:
        return [step for step in self.steps.values() if isinstance(step, JoinSide)]

    @property
    def lookups(self) -> list[AddEvents]:
        return [step for step in self.steps.values() if isinstance(step, AddEvents)]

    @property
    def keys(self) -> list[tuple[str, ColumnSource]]:
        """The columns that steps match or group rows by."""
        return [key for step in self.steps.values() if not isinstance(step, Derive) for key in step.needs.items()]

    @property
    def outputs(self) -> dict[str, ColumnSource]:
        """The wanted columns that are joined or derived."""
        return {name: source for name, source in self.wanted.items() if source.table != LOG}

    def add(self, names: Sequence[str], labelled: bool = False) -> "TransformPlan":
        for number, label in enumerate(self.preparation.log.label if labelled else []):
            is_column = Names(self.names).has(label) or re.fullmatch(r"[\w.]+", label)
            name = label if is_column else f"{INTERNAL}label_{number}"
            self.labels[name] = label
            if not is_column:
                self.expressions[name] = label
        self.wanted |= {name: source for name in [*names, *self.labels] if (source := self._source(name))}
        return self

    def add_join(self, number: int, within: tuple[Step, ...] = ()) -> bool:
        join = self.sides[number].join
        needs = unique([*join.on, self.preparation.log.time if join.time else None])
        if (sources := self._sources(needs, (*within, number))) is not None:
            self.steps.setdefault(number, JoinSide(number, sources))
        return sources is not None

    def part(self, names: Iterable[str], joins: Iterable[int] = (), within: tuple[Step, ...] = ()) -> "TransformPlan":
        """Returns the plan for only these wanted columns and side tables."""
        part = copy.copy(self)
        part.steps, part.inputs, part.missing, part.event_columns = {}, set(), [], set()
        part.wanted = {name: source for name in names if (source := part._source(name, within))}
        for number in joins:
            part.add_join(number)
        return part

    def before(self, lookup: AddEvents) -> "TransformPlan":
        """Returns the plan for the columns that a lookup needs."""
        return self.part(unique([*lookup.needs, self.preparation.log.time]), within=(("events", lookup.table),))

    def after(self, lookup: AddEvents, fragments: Sequence[Fragment]) -> "TransformPlan":
        """Returns the plan that is left once the fragments have a lookup's columns."""
        left = copy.copy(self)
        left.data, left._stored = self.data.with_fragments(fragments), self._stored | {("events", lookup.table)}
        events = Names(self.preparation.context.events[lookup.table].columns)
        left.wanted = {name: one for name, one in self.wanted.items() if not events.has(one.name.removeprefix(DERIVED))}
        return left

    def columns_read(self, table: int) -> list[str]:
        read = [*self.inputs, *self.wanted.values(), *(source for _, source in self.keys)]
        key = [] if table == LOG else join_key(self.sides[table].join)
        return unique([*key, *(source.name for source in read if source.table == table)])

    def refuse_missing(self) -> None:
        if not (missing := unique(self.missing)):
            return
        advice = suggestion(missing[0], [name for name in self.names if name not in missing])
        has_no_header = len(missing) > 1 and any(re.fullmatch(r"[\d.:/ -]+", name) for name in self.data.untyped)
        if has_no_header and not self.preparation.log.columns:
            advice += " If its first line is not a header, name the columns in `log.columns`."
        if (request := self.preparation.context.request) in missing:
            advice = (
                f"The features compare the rows of each request, which {request!r} identifies. Add that column, or "
                "give `rank` another with --by."
            )
        nor_sides = "".join(f", nor has {side.data.name}" for side in self.sides)
        raise DataError(f"{self.data.name} has no column {listing(missing, 10)}{nor_sides}. {advice}", "columns")

    def _sources(self, names: Sequence[str], within: tuple[Step, ...]) -> dict[str, ColumnSource] | None:
        found = {name: source for name in names if (source := self._source(name, within))}
        return found if found.keys() == set(names) else None

    def _source(self, name: str, within: tuple[Step, ...] = ()) -> ColumnSource | None:
        """Adds the steps that make a column. If it cannot be made, returns None and notes what is `missing`.

        `within` holds the steps that are waiting for this column, which it therefore cannot use.
        """
        logged, derived = self._in_log.resolve(name), self.expressions.resolve(name)
        if derived is not None and derived not in within and not (logged and self._comes_later(derived, within)):
            missing_before = len(self.missing)
            if self._derive(derived, (*within, derived)):
                return ColumnSource(None, DERIVED + derived)
            is_already_derived = logged is not None and not self._expected.has(name)
            if not is_already_derived:
                return None
            del self.missing[missing_before:]
        elif (made := self._context.resolve(name)) is not None and self._context[made] not in within:
            missing_before = len(self.missing)
            if self._context[made] in self._stored or self._add_context(self._context[made], within):
                self.event_columns |= {made} if self._context[made][0] == "events" else set()
                return ColumnSource(None, DERIVED + made)
            if logged is None:
                return None
            del self.missing[missing_before:]
        if logged is not None:
            return ColumnSource(LOG, logged)
        for number, side in enumerate(self._in_sides):
            if number not in within and (column := side.resolve(name)) is not None:
                return ColumnSource(number, column) if self.add_join(number, within) else None
        self.missing.append(name)
        return None

    def _add_context(self, step: tuple[str, int], within: tuple[Step, ...]) -> bool:
        (kind, place), context, time = step, self.preparation.context, self.preparation.log.time or ""
        value, on = (context.relative[place], {}) if kind == "relative" else (time, context.events[place].table.on)
        source = self._source(value, (*within, step))
        keys = self._sources(unique([*on, context.request]), (*within, step))
        if source is None or keys is None:
            return False
        self.inputs |= {source} if source.table is not None else set()
        self.steps.setdefault(step, AddEvents(place, source, keys) if on else AddRelative(value, source, keys))
        return True

    def _comes_later(self, derived: str, within: tuple[Step, ...]) -> bool:
        """An expression sees the log's column if only a later expression replaces it."""
        order: list[Step] = list(self.expressions)
        return bool(within) and within[-1] in order and order.index(derived) > order.index(within[-1])

    def _derive(self, name: str, within: tuple[Step, ...]) -> bool:
        sql, words = self.expressions[name], []
        if self.preparation.key_rules == 1:  # Older models took any word that named a column for that column.
            sql = with_backticks(sql, Names([*self._expected, *(one for one in self.expressions if one != name)]).has)
        for reference in reversed(parse(sql).references):
            if word := next((word for word in reversed(reference.ends) if self._is_column(word, name)), None):
                words.append(word)
                if word != next(iter(reference.ends)):  # A nested field is one column of the DataFrame.
                    sql = sql[: reference.start] + quoted(word) + sql[reference.ends[word] :]
        if (sources := self._sources(words, within)) is None:
            return False
        self.inputs |= {source for source in sources.values() if source.table is not None}
        self.steps.setdefault(name, Derive(name, sql, {word.lower(): one.name for word, one in sources.items()}))
        return True

    def _is_column(self, word: str, deriving: str) -> bool:
        """A new column cannot use itself, so its name means something else there, such as a column of a subquery."""
        matches = sum(folded(name) == folded(word) for name in self.names)
        return self._expected.has(word) or matches > (folded(word) == folded(deriving))
