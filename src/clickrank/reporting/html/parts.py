"""A page consists of sections of charts and tables. `parts.html` draws each kind."""

from dataclasses import dataclass, field
from typing import Any, ClassVar


@dataclass(frozen=True)
class Badge:
    kind: ClassVar[str] = "badge"
    text: str
    style: str = ""
    """The class that gives its colour and its sign. By default that is its text."""


@dataclass(frozen=True)
class Span:
    """A bar in a table's cell, or an interval around a dot. Its places are shares of the cell's width."""

    kind: ClassVar[str] = "span"
    text: str
    start: float
    end: float
    dot: float | None = None
    origin: float = 0.0


@dataclass(frozen=True)
class Chart:
    """Text from the log must go through `plain_label` before it enters the traces or the layout."""

    kind: ClassVar[str] = "chart"
    title: str
    traces: list[dict[str, Any]]
    layout: dict[str, Any]
    note: str = ""
    is_wide: bool = False


@dataclass(frozen=True)
class Table:
    kind: ClassVar[str] = "table"
    title: str
    header: list[str]
    rows: list[list[Any]]
    note: str = ""
    is_wide: bool = False
    text_columns: int = 1
    shown: int = 20
    """The rows after so many are behind a button."""
    long_column: int | None = None
    """On a phone, this column gets a line of its own in each row."""
    code: str = ""
    """Text to copy, which follows the note."""


@dataclass(frozen=True)
class Chooser:
    """The controls and the table in which `chooser.js` shows what any threshold does."""

    kind: ClassVar[str] = "chooser"
    title: str
    data: dict[str, Any]
    note: str = ""
    is_wide: bool = True


Part = Chart | Table | Chooser


@dataclass(frozen=True)
class Section:
    title: str
    parts: list[Part] = field(default_factory=list)
    note: str = ""
    by_output: list[list[Part]] = field(default_factory=list)
    """The parts of each label or class, of which the page shows one at a time."""

    def __bool__(self) -> bool:
        return bool(self.parts or self.note) or any(self.by_output)
