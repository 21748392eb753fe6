"""Works out where each wanted column comes from: the log, a side table or a Spark SQL expression."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from clickrank.log.names import INTERNAL, ByName, Names, folded, unique

DERIVED = f"{INTERNAL}derived_"
_TOKEN = re.compile(
    r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`(?P<quoted>(?:[^`]|``)+)`|(?P<bare>\b[^\W\d]\w*(?:\.\w+)*\b)(?!\s*\()"""
)
LOG = -1


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def names_in(expression: str) -> list[str]:
    """The words of an expression that may be columns: not its strings, and not its functions."""
    return unique(map(_name_of, _TOKEN.finditer(expression)))


def _name_of(token: re.Match[str]) -> str:
    return token["bare"] or (token["quoted"] or "").replace("``", "`")


@dataclass(frozen=True)
class SideTable:
    columns: Sequence[str]
    needs: Sequence[str]
    """The log's columns to which it is joined: its keys, and the time if it has versions."""


@dataclass(frozen=True)
class Source:
    table: int | None
    """`LOG`, a side table's number, or None for a derived column."""
    name: str
    """As that table spells it, or the derived column's name in the DataFrame."""


@dataclass(frozen=True)
class Derive:
    name: str
    column: str
    sql: str


@dataclass(frozen=True)
class JoinSide:
    table: int
    needs: dict[str, Source]


@dataclass
class Recipe:
    own: Names
    """The log's columns. They win over a side table's."""
    expressions: Mapping[str, str]
    sides: Sequence[SideTable] = ()
    expected: Iterable[str] = ()
    """Names that expressions are known to use, whether or not this log has them."""
    steps: dict[str | int, Derive | JoinSide] = field(default_factory=dict)
    """Each after those that it needs."""
    inputs: set[Source] = field(default_factory=set)
    """The columns that expressions use."""
    missing: list[str] = field(default_factory=list)

    def source(self, name: str, within: tuple[str | int, ...] = ()) -> Source | None:
        """Adds the steps that make the column. None, with what it lacks in `missing`, if it cannot be made."""
        derived = ByName(self.expressions).spelling(name)
        own = self.own.spelling(name)
        if derived is not None and derived not in within and not (own and self._comes_later(derived, within)):
            missing = len(self.missing)
            if self._derive(derived, (*within, derived)):
                return Source(None, DERIVED + derived)
            if own is None or folded(name) in map(folded, self.expected):
                return None
            del self.missing[missing:]  # The rows bring it ready-made.
        if own is not None:
            return Source(LOG, own)
        for number, side in enumerate(self.sides):
            if number not in within and (column := Names(side.columns).spelling(name)) is not None:
                return Source(number, column) if self.join(number, within) else None
        self.missing.append(name)
        return None

    def join(self, number: int, within: tuple[str | int, ...] = ()) -> bool:
        needs = {name: self.source(name, (*within, number)) for name in self.sides[number].needs}
        if not all(needs.values()):
            return False
        self.steps.setdefault(number, JoinSide(number, {name: found for name, found in needs.items() if found}))
        return True

    @property
    def names(self) -> list[str]:
        return [*self.own, *self.expressions, *(name for side in self.sides for name in side.columns)]

    def _comes_later(self, derived: str, within: tuple[str | int, ...]) -> bool:
        order = list(self.expressions)
        return bool(within) and within[-1] in order and order.index(derived) > order.index(str(within[-1]))

    def _derive(self, name: str, within: tuple[str | int, ...]) -> bool:
        known = Names([*self.names, *self.expected])
        sources: list[Source | None] = []

        def rewrite(token: re.Match[str]) -> str:
            """A nested field is one column of the DataFrame, with a dot in its name."""
            text = _name_of(token)
            is_own_name = folded(text) == folded(name) and sum(folded(one) == folded(name) for one in self.names) == 1
            if not known.has(text) or (is_own_name and folded(text) not in map(folded, self.expected)):
                return token[0]
            sources.append(source := self.source(text, within))
            return quoted(source.name) if source else token[0]

        sql = _TOKEN.sub(rewrite, self.expressions[name])
        if not all(sources):
            return False
        self.inputs |= {source for source in sources if source and source.table is not None}
        self.steps.setdefault(name, Derive(name, DERIVED + name, sql))
        return True
