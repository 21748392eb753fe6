"""Infers a type for a column that was read as text, where an expression or an output needs one."""

from collections import Counter
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clickrank.columns import cells

Kind: TypeAlias = Literal["integer", "number", "boolean", "text", "native"]
ARROW_TYPES = {"integer": pa.int64(), "number": pa.float64(), "boolean": pa.bool_(), "text": pa.string()}

_INTEGER = r"^(0|-?[1-9]\d{0,17}|-?[1-8]\d{18})$"
_CODE = r"^[+-]?0\d|^[+-]?\d{19,}$"  # As a number it would lose its zeros or its last digits.
_EXACT_IN_A_FLOAT = 2**53
_PLAIN_TYPES = {"string_view": pa.large_string(), "binary_view": pa.large_binary()}


def type_counts(column: pa.Array | pa.ChunkedArray) -> dict[str, int]:
    """Counts the cells that are integers, codes, other numbers, booleans, words for a missing value, and text."""
    if pa.types.is_nested(column.type):
        return {"text": len(column)}
    codes, values = cells.distinct(column)
    counts = np.bincount(codes, minlength=len(values))
    texts = cells.texts(pc.utf8_trim_whitespace(values) if cells.is_text(values.type) else values)
    tests = {
        "integer": lambda: pc.match_substring_regex(texts, _INTEGER),
        "code": lambda: pc.match_substring_regex(texts, _CODE),
        "number": lambda: pc.match_substring_regex(cells.ascii_numbers(texts), cells.NUMBER),
        "boolean": lambda: pc.is_in(texts, pa.array(["true", "false"])),
        "missing": lambda: pc.is_in(pc.utf8_lower(texts), pa.array(cells.NO_NUMBER)),
        "text": texts.is_valid,
    }
    found = {}
    left = np.asarray(texts.is_valid())
    for name, test in tests.items():
        if left.any():
            matches = left & np.asarray(test().fill_null(False))
            found[name] = int(counts[matches].sum())
            left = left & ~matches
    return found


def kind_of(counts: Counter[str], lossless: bool) -> Kind:
    """Picks the type that most cells have. With `lossless`, one cell that does not fit makes the column text."""
    numeric = counts["integer"] + counts["number"]
    strays = counts["text"] + counts["boolean"]
    if counts["boolean"] and counts["boolean"] == counts.total():
        return "boolean"
    if counts["code"] or numeric <= strays or (lossless and strays + counts["missing"]):
        return "text"
    return "number" if counts["number"] else "integer"


def as_kind(column: pa.Array | pa.ChunkedArray, kind: Kind) -> tuple[pa.Array, np.ndarray]:
    """Returns the column in that type, and a mask of the cells that could not be converted."""
    if kind == "text":
        texts = cells.plain(column) if cells.is_text(column.type) else cells.texts(column)
        return texts, np.zeros(len(column), bool)
    numbers = cells.numbers(column)
    bad, empty = np.isinf(numbers), ~np.isfinite(numbers)
    if kind == "integer" and np.abs(numbers[~empty]).max(initial=0) >= _EXACT_IN_A_FLOAT:
        texts = pc.utf8_trim_whitespace(cells.texts(column))
        return pc.if_else(pc.match_substring_regex(texts, _INTEGER), texts, None).cast(pa.int64()), bad
    return pa.array(numbers, mask=empty).cast(ARROW_TYPES[kind]), bad


def as_type(column: pa.Array | pa.ChunkedArray, kind: pa.DataType) -> pa.Array:
    """Casts one file's column to the type that it has in the whole dataset."""
    column = cells.plain(column)
    if kind == pa.string() and pa.types.is_floating(column.type):
        return cells.texts(column)
    if pa.types.is_string(kind) and pa.types.is_nested(column.type):
        return pa.array([None if cell is None else str(cell) for cell in column.to_pylist()], kind)
    return column if column.type == kind else column.cast(kind, safe=False)


def without_views(field: pa.Field) -> pa.Field:
    """Polars gives text as views, and a Parquet file may record them. Arrow can neither take from nor filter those."""
    kind = field.type
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct(map(without_views, kind)))
    if pa.types.is_large_list(kind):
        return field.with_type(pa.large_list(without_views(kind.value_field)))
    if pa.types.is_list(kind):
        return field.with_type(pa.list_(without_views(kind.value_field)))
    if pa.types.is_dictionary(kind):
        return field.with_type(pa.dictionary(kind.index_type, _PLAIN_TYPES.get(str(kind.value_type), kind.value_type)))
    return field.with_type(_PLAIN_TYPES.get(str(kind), kind))
