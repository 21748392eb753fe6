"""Works out how a CSV file is written, from its first lines and the names that we expect in it.

`csv.Sniffer` and its kin know nothing of those names, and fail on titles and decimal commas.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from clickrank.config.schema import Files
from clickrank.errors import DataError, listing
from clickrank.log.names import folded

MAX_COLUMNS = 10_000
MAX_CELL_BYTES = 2**20
_SEPARATORS = ",\t;|"
_SAMPLE_ROWS = 300
_TITLE_ROWS = 30


@dataclass(frozen=True)
class TextOptions:
    """What the config says about text files. None: find out."""

    separator: str | None = None
    columns: tuple[str, ...] | None = None
    quoted: bool | None = None
    decimal: str | None = None
    encoding: str | None = None
    expected: frozenset[str] = frozenset()
    """Folded names that the header may hold."""
    verbatim: frozenset[str] = frozenset()
    """Folded names of the columns in which a comma is never a decimal mark."""
    insist: bool = True
    """False for a file other than the log, which may be written otherwise."""

    @classmethod
    def of(
        cls, source: Files, expected: Iterable[str] = (), verbatim: Iterable[str] = (), insist: bool = True
    ) -> "TextOptions":
        columns = tuple(source.columns) if source.columns else None
        names = frozenset(map(folded, expected)), frozenset(map(folded, verbatim))
        return cls(source.separator, columns, source.quoted, source.decimal, source.encoding, *names, insist)


@dataclass(frozen=True)
class Dialect:
    separator: str
    quoted: bool
    names: list[str]
    skipped_lines: int
    """The title and the header."""
    padded: bool
    """Spaces follow the separators."""
    decimal: str | None
    """"," or ".", where the file or the config shows it."""


@dataclass(frozen=True)
class _Reading:
    separator: str
    quoted: bool
    rows: list[list[str]]
    ends: list[int]
    """The line on which each row ends."""

    @property
    def width(self) -> int:
        return Counter(map(len, self.rows[-len(self.rows) // 2 :])).most_common(1)[0][0]

    def named_row(self, expected: frozenset[str]) -> tuple[int, int]:
        """The first row that holds the most expected names, and how many."""
        hits = [len(expected & set(map(folded, row))) for row in self.rows[:_TITLE_ROWS]]
        return hits.index(max(hits)), max(hits)

    def first_full_row(self, width: int) -> int:
        least = max(width - 1, min(width, 2))
        filled = (sum(map(bool, row)) >= least for row in self.rows[:_TITLE_ROWS])
        return next((number for number, is_full in enumerate(filled) if is_full), 0)

    def merit(self, expected: frozenset[str]) -> tuple[int, float, int]:
        body = self.rows[self.first_full_row(self.width) :]
        even = sum(len(row) == self.width for row in body) / len(body) * (len(body[0]) == self.width)
        return self.named_row(expected)[1], round(even, 1) if self.width > 1 else 0.3, self.width


def find_dialect(head: str, file: str, options: TextOptions) -> Dialect | None:
    """`head` is whole lines from the start of the file. None if they are all blank."""
    separators = options.separator if options.separator and options.insist else (options.separator or "") + _SEPARATORS
    readings = [reading for separator in separators if (reading := _read(head, file, separator, options.quoted)).rows]
    if not readings or not head.strip(" \r\n" + separators):
        return None
    expected = options.expected | frozenset(map(folded, options.columns or ()))
    reading = max(readings, key=lambda reading: reading.merit(expected))
    header, hits = reading.named_row(expected)
    if options.columns and hits <= min(len(options.columns), reading.width) // 2:
        names, first = (
            list(options.columns),
            next(
                (number for number, row in enumerate(reading.rows[:_TITLE_ROWS]) if len(row) == reading.width),
                0,
            ),
        )
    else:
        if not hits or 2 * sum(map(bool, reading.rows[header])) <= reading.width:
            header = reading.first_full_row(reading.width)
        names, first = reading.rows[header], header + 1
    body = reading.rows[first:]
    _refuse_misfit(names, body, file)
    return Dialect(
        reading.separator,
        reading.quoted,
        _distinct_names(names, expected, file),
        reading.ends[first - 1] if first else 0,
        padded=len(names) > 1 and all(name.startswith(" ") for name in names[1:]),
        decimal=options.decimal or _decimal_mark(reading.separator, names, body, options.verbatim),
    )


def _read(head: str, file: str, separator: str, quoted: bool | None) -> _Reading:
    # Tab-separated files are often written with no quoting at all, and then a cell may begin with `"`.
    strict = quoted is None and separator == "\t"
    quoting: Literal[0, 3] = csv.QUOTE_NONE if quoted is False else csv.QUOTE_MINIMAL
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_BYTES))
    reader = csv.reader(io.StringIO(head, newline=""), delimiter=separator, quoting=quoting, strict=strict)
    rows, ends = list[list[str]](), list[int]()
    try:
        for row in reader:
            if len(rows) < _SAMPLE_ROWS and any(map(str.strip, row)):
                rows.append(row)
                ends.append(reader.line_num)
            elif len(rows) == _SAMPLE_ROWS and not strict:
                break
    except csv.Error as error:
        if "field limit" in str(error) and not rows:
            raise oversized_cell(file) from None
        if strict and "end of data" not in str(error):
            return _read(head, file, separator, False)
    return _Reading(separator, quoted is not False, rows, ends)


def oversized_cell(file: str) -> DataError:
    return DataError(
        f"{file} has a cell of over {MAX_CELL_BYTES:,} bytes, the limit. Look for a quote that is never closed; "
        "if quotes mean nothing in this file, set `log.quoted = false`.",
        "limit",
    )


def _refuse_misfit(names: list[str], body: list[list[str]], file: str) -> None:
    if len(names) > MAX_COLUMNS:
        raise DataError(f"{file} has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}.", "limit")
    misfits = Counter(len(row) for row in body if len(row) != len(names))
    if 2 * misfits.total() > len(body):
        raise DataError(
            f"The rows of {file} have {misfits.most_common(1)[0][0]} fields, and there are {len(names)} names: "
            f"{listing(names, 8)}. If the first field is an index with no name, add a name to the header; "
            "otherwise check `log.separator` and `log.columns`.",
            "field_count",
        )


def _distinct_names(names: list[str], expected: frozenset[str], file: str) -> list[str]:
    distinct: dict[str, None] = {}
    for place, name in enumerate(map(str.strip, names)):
        if name in distinct and folded(name) in expected:
            raise DataError(f"{file} has two columns named {name!r}. Rename one.", "columns")
        distinct[name if name and name not in distinct else f"{name}_c{place}"] = None
    return list(distinct)


def _decimal_mark(separator: str, names: list[str], body: list[list[str]], verbatim: frozenset[str]) -> str | None:
    cells = {
        cell.strip() for row in body for name, cell in zip(names, row, strict=False) if folded(name) not in verbatim
    }
    # "1,234" and "1.234" can be read both ways, and so show nothing, unless semicolons make room for commas.
    unclear = r"-?[1-9]\d{0,2}[.,]\d{3}" if separator != ";" else r"-?[1-9]\d{0,2}\.\d{3}"
    telling = [cell for cell in cells if not re.fullmatch(unclear, cell)]
    shown = {
        mark
        for mark, group in ((",", r"\."), (".", ","))
        if any(
            re.fullmatch(rf"[+-]?(\d+|\d{{1,3}}({group}\d{{3}})+)[{mark}]\d+([eE][+-]?\d+)?", cell) for cell in telling
        )
    }
    return shown.pop() if len(shown) == 1 else None
