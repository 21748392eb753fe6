"""CSV files as tables of text. A line that cannot be split becomes a row that says why."""

import codecs
import json
from collections.abc import Iterator
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from clickrank.errors import ConfigError, DataError
from clickrank.log.dialect import MAX_CELL_BYTES, Dialect, TextOptions, find_dialect, oversized_cell
from clickrank.log.files import LogFile
from clickrank.log.names import LINE, PROBLEM, folded

_HEAD_BYTES = 2 * MAX_CELL_BYTES


def encoding_of(file: LogFile, options: TextOptions) -> str:
    with file.stream() as stream:
        marked = json.detect_encoding(stream.read(4))
    try:
        return codecs.lookup(options.encoding).name if options.encoding and marked == "utf-8" else marked
    except LookupError:
        raise ConfigError(f'`log.encoding`: {options.encoding!r} is unknown. Try "cp1252".', "config") from None


def dialect_of(file: LogFile, options: TextOptions) -> Dialect | None:
    with file.stream() as stream:
        head = stream.read(_HEAD_BYTES)
    text = codecs.getincrementaldecoder(encoding_of(file, options))().decode(head)
    if len(head) == _HEAD_BYTES:
        text = text[: max(text.rfind("\n"), text.rfind("\r")) + 1] or text
    return find_dialect(text, str(file.location), options)


def read_csv(file: LogFile, options: TextOptions) -> Iterator[pa.Table]:
    if (dialect := dialect_of(file, options)) is None:
        return
    names, encoding, misfits = dialect.names, encoding_of(file, options), list[tuple[str, str]]()

    def set_aside(row: csv.InvalidRow) -> str:
        problem = f"it has {row.actual_columns} fields, not {row.expected_columns}"
        # A stray quote makes one row of many lines. Each is counted, so that the limit sees them all.
        lines = row.text.splitlines() if row.text.count(dialect.separator) >= 2 * len(names) - 2 else [row.text]
        misfits.extend((problem, line) for line in lines if line.strip(" " + dialect.separator))
        return "skip"

    yield pa.table(dict.fromkeys(names, pa.array([], pa.string())))
    try:
        with file.stream() as stream:
            for batch in csv.open_csv(
                stream,
                csv.ReadOptions(
                    use_threads=False,
                    block_size=2 * _HEAD_BYTES,
                    skip_rows=dialect.skipped_lines,
                    column_names=names,
                    encoding=encoding.removesuffix("-sig"),
                ),
                csv.ParseOptions(
                    delimiter=dialect.separator,
                    quote_char=dialect.quoted and '"',
                    newlines_in_values=dialect.quoted,
                    invalid_row_handler=set_aside,
                ),
                csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
                ),
            ):
                yield _tidied(pa.Table.from_batches([batch]), dialect, options, str(file.location))
                yield unreadable(misfits)
    except pa.ArrowInvalid as error:
        if "straddl" in str(error):
            raise oversized_cell(str(file.location)) from None
        if not any(words in str(error) for words in ("Empty CSV", "Could not skip")):  # A header alone.
            raise
    yield unreadable(misfits)


def unreadable(lines: list[tuple[str, str]]) -> pa.Table:
    """Empties a list of (problem, line) into a table."""
    table = pa.table([pa.array(column) for column in zip(*lines, strict=True)], [PROBLEM, LINE][: 2 * bool(lines)])
    lines.clear()
    return table


def _tidied(table: pa.Table, dialect: Dialect, options: TextOptions, file: str) -> pa.Table:
    if all(column.null_count for column in table.columns):
        table = table.filter(reduce(pc.or_, (column.is_valid() for column in table.columns)))
    columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        _refuse_swallowed_rows(column, dialect, file)
        if dialect.padded:
            column = pc.utf8_trim_whitespace(column)
        if folded(name) not in options.verbatim:
            column = _with_decimal_points(column, dialect)
        columns.append(column)
    return pa.table(columns, table.column_names)


def _refuse_swallowed_rows(column: pa.ChunkedArray, dialect: Dialect, file: str) -> None:
    longest, others = pc.max(pc.binary_length(column)).as_py() or 0, len(dialect.names) - 1
    if longest > MAX_CELL_BYTES:
        raise oversized_cell(file)
    if dialect.quoted and longest > 2 * others > 2:
        broken = column.filter(pc.match_substring(column, "\n"))
        separators = pc.count_substring(broken, dialect.separator)
        lines = pc.count_substring(pc.utf8_rtrim_whitespace(broken), "\n")
        # Prose has separators too, but not just as many as whole rows would have.
        if len(rows := broken.filter(pc.and_(pc.equal(separators, pc.multiply(lines, others)), pc.greater(lines, 1)))):
            raise DataError(
                f"A cell of {file} holds whole rows, after a quote that is not closed: {rows[0].as_py()[:80]!r}. "
                "Close the quote; if quotes mean nothing in this file, set `log.quoted = false`.",
                "quoting",
            )


def _with_decimal_points(column: pa.ChunkedArray, dialect: Dialect) -> pa.ChunkedArray:
    """Numbers lose their thousands marks and get a point. Other cells stay as they are."""
    mark = dialect.decimal or ("," if dialect.separator == ";" else None)
    if mark is None:
        return column
    group = "." if mark == "," else ","
    grouped = rf"[1-9]\d{{0,2}}([{group}]\d{{3}})+"
    if dialect.decimal and pc.any(pc.match_substring(column, group)).as_py():
        is_grouped = pc.match_substring_regex(column, rf"^[+-]?{grouped}([{mark}]\d+)?$")
        column = pc.if_else(is_grouped, pc.replace_substring(column, group, ""), column)
    if mark == "," and pc.any(pc.match_substring(column, mark)).as_py():
        column = pc.replace_substring_regex(column, r"^([+-]?\d+),(\d+(?:[eE][+-]?\d+)?)$", r"\1.\2")
    return column
