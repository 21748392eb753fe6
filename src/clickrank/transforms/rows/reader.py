"""Reads a fragment as rows with a time, labels and weights, and tells the good rows from the bad."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clickrank.columns import cells
from clickrank.columns.names import BAD_INPUT, INTERNAL, PROBLEM, unique
from clickrank.columns.times import NO_TIME, TimeColumn, local_days
from clickrank.engines.protocol import Engine, Partitions
from clickrank.errors import DataError
from clickrank.io.fragments import Fragment
from clickrank.numerics.arrays import Array
from clickrank.transforms.split.parts import EVERYTHING, INSIDE, Part, Split

REPEATED = f"{INTERNAL}repeated"
"""This column is true for a copy of an impression that an earlier split has."""


@dataclass(frozen=True)
class Rows:
    table: pa.Table
    positions: Array
    """The position of each row in its fragment."""
    times: Array | None
    labels: Array
    """For each label and row, the share of impressions that were clicked, or the number of the class."""
    weights: Array | None

    def __len__(self) -> int:
        return len(self.positions)

    def batches(self, cut: Iterable[tuple[slice, pa.Table]]) -> Iterator["Rows"]:
        """Yields the rows that go with each range of the table."""
        return (self._taken(table, span) for span, table in cut)

    def where(self, keep: Array) -> "Rows":
        return self if keep.all() else self._taken(self.table.filter(keep), keep)

    def _taken(self, table: pa.Table, keep: Array | slice) -> "Rows":
        times = None if self.times is None else self.times[keep]
        weights = None if self.weights is None else self.weights[keep]
        return Rows(table, self.positions[keep], times, self.labels[:, keep], weights)


@dataclass
class Problems:
    """The first thing that is wrong with each row."""

    codes: Array
    reasons: list[str | None] = field(default_factory=lambda: [None])
    columns: dict[str, str] = field(default_factory=dict)
    """The column that each reason is about."""

    @classmethod
    def none(cls, rows: int) -> "Problems":
        return cls(np.zeros(rows, np.int16))

    def add(self, bad: Array, reason: str, column: str | None = None) -> None:
        bad = bad & (self.codes == 0)
        if bad.any():
            self.codes[bad] = len(self.reasons)
            self.reasons.append(reason)
            if column:
                self.columns[reason] = column

    def add_given(self, reasons: pa.ChunkedArray) -> None:
        if reasons.null_count < len(reasons):
            codes, texts = cells.distinct(reasons)
            for code, reason in enumerate(texts.to_pylist()):
                if reason:
                    self.add(codes == code, reason)


@dataclass(frozen=True)
class RowReader:
    time: TimeColumn | None = None
    labels: dict[str, str] = field(default_factory=dict)
    """Maps each label's column to the label as the config writes it."""
    classes: tuple[str, ...] | None = None
    """The classes of a label that holds class names. The tuple is empty until they are known."""
    weight: str | None = None
    impressions: str | None = None
    propensity: str | None = None
    numbers: tuple[str, ...] = ()
    vectors: dict[str, int] = field(default_factory=dict)
    split: Split = EVERYTHING
    parts: Sequence[Part] = INSIDE
    """The parts of the split that `read` returns."""
    required: tuple[str, ...] = ()
    """Columns that may not be null."""
    non_clicks: dict[str, int] = field(default_factory=dict)
    """For each label, which of 0 and -1 means no click in this log. Until that is known, both do."""
    key_rules: int = cells.KEY_RULES
    clicks_only: bool = False
    """Whether every row is a click, which no column has to say."""

    def count_non_clicks(self, rows: Rows) -> dict[str, Array]:
        """Counts, for each label, the rows with 0 and those with -1."""
        if self.classes is not None or self.impressions:
            return {}
        values = {column: _numbers(rows.table, column) for column in self.labels}
        return {name: np.array([np.count_nonzero(label == one) for one in (0, -1)]) for name, label in values.items()}

    def with_non_clicks(self, counts: Mapping[str, Array]) -> "RowReader":
        """Where a log has both 0 and -1, the rarer means something else, such as "unknown"."""
        return replace(self, non_clicks={column: -int(rows.argmax()) for column, rows in counts.items()})

    def count(self, fragment: Fragment) -> int:
        """Returns the number of rows that `read` gives, or at most gives if the fragment is not yet profiled."""
        return sum(fragment.part_rows[part] for part in self.parts) if fragment.part_rows else fragment.rows

    def read(self, fragment: Fragment, columns: Sequence[str], timed: bool = False) -> Rows:
        """Returns the good rows. Unless `timed`, they may come without their times."""
        if self._is_all_wanted(fragment):
            time = self.time if timed else None
            table = fragment.read(unique([*columns, *self._label_columns, *(time.columns if time else ())]))
            return self._rows(table, time, Problems.none(fragment.rows))
        rows, problems, row_parts = self.inspect(fragment, columns)
        return rows.where((problems.codes == 0) & np.isin(row_parts, self.parts))

    def tables(self, fragments: Sequence[Fragment], columns: list[str]) -> Iterator[pa.Table]:
        for fragment in fragments:
            yield (fragment.read(columns) if self._is_all_wanted(fragment) else self.read(fragment, columns).table)

    def inspect(self, fragment: Fragment, columns: Sequence[str]) -> tuple[Rows, Problems, Array]:
        """Returns every row, with its problem and its split."""
        table = fragment.read(unique([*columns, *self._label_columns, *self._checked_columns]))
        problems = Problems.none(fragment.rows)
        problems.add_given(table[PROBLEM])
        rows = self._rows(table, self.time, problems)
        problems.add_given(table[BAD_INPUT])
        self._check_cells(table, problems)
        parts = self.split.parts(table, rows.times)
        if table[REPEATED].null_count < len(table):
            parts[np.asarray(table[REPEATED].fill_null(False))] = Part.OUTSIDE
        return rows, problems, parts

    def days(self, rows: Rows) -> Array:
        """Returns the day of each row. In a log without times, that is day 0."""
        if self.time is None or rows.times is None:
            return np.zeros(len(rows), np.int64)
        return local_days(rows.times, self.time.timezone)

    @property
    def _label_columns(self) -> list[str]:
        return unique([*self.labels, self.weight, self.impressions])

    @property
    def _checked_columns(self) -> list[str]:
        marks = [PROBLEM, BAD_INPUT, REPEATED]
        checked = [self.propensity, *self.numbers, *self.vectors, *self.split.columns, *self.required]
        return unique([*marks, *checked, *(self.time.columns if self.time else ())])

    def _is_all_wanted(self, fragment: Fragment) -> bool:
        return fragment.part_rows is not None and self.count(fragment) == fragment.rows

    def _check_cells(self, table: pa.Table, problems: Problems) -> None:
        for name in self.numbers:
            if not pa.types.is_integer(table[name].type):
                problems.add(np.isinf(_numbers(table, name)), f"{name!r} is not a finite number", name)
        for name, length in self.vectors.items():
            offsets, elements = cells.vectors(table[name])
            bad = ~np.isin(np.diff(offsets), (0, length))
            bad[np.searchsorted(offsets, np.flatnonzero(np.isinf(elements)), side="right") - 1] = True
            problems.add(bad, f"{name!r} is not {length} finite numbers", name)
        for name in self.required:
            problems.add(cells.is_empty(table[name]), f"{name!r} is null")
        if self.propensity:
            chance = _numbers(table, self.propensity)
            problems.add(~((chance > 0) & (chance <= 1)), f"{self.propensity!r} is not in (0, 1]", self.propensity)

    def _rows(self, table: pa.Table, time: TimeColumn | None, problems: Problems) -> Rows:
        times = None
        if time:
            times = time.micros(table)
            problems.add(times == NO_TIME, f"{time.name!r} is not a time", time.name)
        weights = impressions = None
        if self.impressions:
            weights = impressions = _numbers(table, self.impressions)
            is_positive = np.isfinite(weights) & (weights > 0)
            problems.add(~is_positive, f"{self.impressions!r} is not above 0", self.impressions)
        if self.weight:
            given = _numbers(table, self.weight)
            problems.add(~(np.isfinite(given) & (given >= 0)), f"{self.weight!r} is not 0 or more", self.weight)
            weights = given if weights is None else given * weights
        labels = [self._label(table, column, impressions, problems) for column in self.labels]
        stacked = np.stack(labels) if labels else np.ones((int(self.clicks_only), len(table)), np.uint8)
        return Rows(table, np.arange(len(table)), times, stacked, weights)

    def _label(self, table: pa.Table, column: str, impressions: Array | None, problems: Problems) -> Array:
        name = f"the label {self.labels[column]!r}"
        if self.classes is not None:
            texts = cells.key_texts(table[column], self.key_rules)
            numbers = pc.index_in(texts, pa.array(self.classes, pa.string()))
            is_unknown = numbers.is_null() if self.classes else texts.is_null()
            problems.add(np.asarray(is_unknown), f"{name} is no known class", column)
            return numbers.fill_null(0).to_numpy().astype(np.uint16)
        values = _numbers(table, column)
        if impressions is not None:
            valid = (values >= 0) & (values <= impressions)
            problems.add(~valid, f"{name} is not between 0 and {self.impressions!r}", column)
            return np.divide(values, impressions, np.zeros(len(values)), where=problems.codes == 0)
        clicked, zero, minus_one = values == 1, values == 0, values == -1
        problems.add(~(clicked | zero | minus_one), f"{name} is not 0/1, -1/1, true/false or yes/no", column)
        if column in self.non_clicks:
            other = zero if self.non_clicks[column] else minus_one
            problems.add(other, f"{name} is -1 in some rows, 0 in others", column)
        return clicked.view(np.uint8)


@dataclass(frozen=True)
class RowSet:
    """Some rows of a log, with the engine that scans them. A task may capture the reader, but not the engine."""

    engine: Engine
    fragments: list[Fragment]
    reader: RowReader

    @property
    def counts(self) -> list[int]:
        return [self.reader.count(fragment) for fragment in self.fragments]

    def parallelize(self) -> AbstractContextManager[Partitions]:
        return self.engine.parallelize(self.fragments, self.counts)


def _numbers(table: pa.Table, name: str) -> Array:
    try:
        return cells.numbers(table[name])
    except pa.ArrowNotImplementedError:
        raise DataError(
            f"The column {name!r} is used as a number, and its type is {table[name].type}. "
            "Make a number of it in `log.derive`.",
            "type",
        ) from None
