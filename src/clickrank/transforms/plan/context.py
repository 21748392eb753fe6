"""Names the columns that come from a row's context: the other rows of its request, and earlier events."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import pyarrow as pa

from clickrank.columns.names import Names
from clickrank.config import Config
from clickrank.config.schema import Events


@dataclass(frozen=True)
class EventPlan:
    table: Events
    name: str
    """The start of its columns' names."""
    kinds: dict[str, str] = field(default_factory=dict)
    """Maps the start of further columns' names to the kind of event that they count."""

    @property
    def columns(self) -> list[str]:
        return [f"{name}_{part}" for name in [self.name, *self.kinds] for part in ("count", "age", "rank")]

    def with_kinds(self, kinds: Iterable[str]) -> "EventPlan":
        named: dict[str, str] = {}
        for kind in sorted(kinds):
            words = re.findall(r"[^\W_]+", kind.lower()) or ["other"]
            named[_unused("_".join([self.name, *words]), named)] = kind
        return replace(self, kinds=named)


@dataclass(frozen=True)
class ContextPlan:
    request: str | None = None
    """The column that says which rows are compared. Without one, nothing is ranked."""
    relative: tuple[str, ...] = ()
    events: tuple[EventPlan, ...] = ()

    @classmethod
    def of(cls, config: Config) -> "ContextPlan":
        """The kinds of event are not known yet."""
        features, events = config.features, list[EventPlan]()
        for table in features.events:
            events.append(EventPlan(table, _unused("_".join([*table.on, "events"]), [one.name for one in events])))
        request = config.log.request if features.relative or events else None
        return cls(request, tuple(dict.fromkeys(features.relative)), tuple(events))

    @property
    def columns(self) -> dict[str, tuple[str, int]]:
        """Maps each column to what makes it: "relative" or "events", and a place in that list."""
        made = {name: ("relative", place) for place, one in enumerate(self.relative) for name in relative_columns(one)}
        for place, events in enumerate(self.events):
            made |= {name: ("events", place) for name in events.columns if self.request or not name.endswith("_rank")}
        return made

    @property
    def event_columns(self) -> Names:
        return Names(name for events in self.events for name in events.columns)


def event_type(column: str) -> pa.DataType:
    return {"count": pa.int64(), "age": pa.float64(), "rank": pa.int32()}[column.rpartition("_")[2]]


def relative_columns(column: str) -> list[str]:
    return [f"{column}_rank", f"{column}_ratio"]


def _unused(name: str, taken: Iterable[str]) -> str:
    names, free, number = Names(taken), name, 1
    while names.has(free):
        number += 1
        free = f"{name}{number}"
    return free
