"""What a suite is given, what it hands to the harness, and what a run of it measures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Options:
    """The command line; `python -m bench --help` describes each field."""

    suites: list[str]
    rows: list[int]
    shapes: list[str]
    seeds: list[int]
    repeats: int
    repeat_under: float
    timeout: float
    cases: list[str] | None
    peers: list[str] | None
    peers_only: bool
    overrides: list[str]
    data: Path


@dataclass(frozen=True)
class Measurement:
    """One run. `seconds` is the work compared, and each of `figures` becomes a column of the table."""

    seconds: float
    process_seconds: float
    peak_bytes: int
    start_seconds: float | None = None
    figures: dict[str, float | str] = field(default_factory=dict)
    stage_seconds: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Contender:
    """`run` is given an empty folder. `set_up` runs once before the first run, and is not timed."""

    name: str
    run: Callable[[Path, Options], Measurement]
    is_peer: bool
    set_up: "Contender | None" = None


@dataclass(frozen=True)
class Contest:
    """Contenders doing the same work. Times are shown as multiples of the first one's."""

    case: str
    contenders: Sequence[Contender]
    count_start_up: bool = False


@dataclass
class Standing:
    """A contender's runs so far, and why they ended early, if they did."""

    contender: Contender
    runs: list[Measurement] = field(default_factory=list)
    failure: str | None = None
