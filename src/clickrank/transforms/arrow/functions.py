"""The Spark SQL functions that Arrow evaluates. For any other, or for other arguments, `call` raises `NeedsSpark`."""

from collections.abc import Callable, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from clickrank.columns import cells
from clickrank.transforms.arrow import NeedsSpark
from clickrank.transforms.arrow.types import INTEGERS, NUMBERS, Value, alike, require, typed

_TIME_PARTS: dict[str, Callable[[Value], Value]] = {
    "minute": pc.minute,
    "hour": pc.hour,
    "day": pc.day,
    "dayofmonth": pc.day,
    "dayofweek": partial(pc.day_of_week, count_from_zero=False, week_start=7),
    "weekday": pc.day_of_week,
    "dayofyear": pc.day_of_year,
    "weekofyear": pc.iso_week,
    "month": pc.month,
    "quarter": pc.quarter,
    "year": pc.year,
}
_FIELDS = ("minute", "hour", "day", "dayofweek", "month", "quarter", "year")
"""`date_part` knows these by the names of their functions."""
_ROUNDINGS = {"floor": pc.floor, "ceil": pc.ceil, "ceiling": pc.ceil}
_TRIMS = {"trim": pc.utf8_trim, "ltrim": pc.utf8_ltrim, "rtrim": pc.utf8_rtrim}
_SEARCHES = {
    "startswith": pc.starts_with,
    "endswith": pc.ends_with,
    "contains": pc.match_substring,
    "like": pc.match_like,
}
_LONGEST = 2**63 - 1


def call(name: str, values: Sequence[Value], timezone: str) -> Value:
    match name, values:
        case ("coalesce", _) | ("nvl" | "ifnull", [_, _]):
            return pc.coalesce(*alike(values))
        case "least" | "greatest", [_, _, *_]:
            choose = pc.min_element_wise if name == "least" else pc.max_element_wise
            return choose(*alike(values, NUMBERS))
        case "abs", [number]:
            return pc.abs(typed(number, NUMBERS))
        case _, [number] if name in _ROUNDINGS:
            is_whole = number.type in INTEGERS
            return number.cast(pa.int64()) if is_whole else _as_long(_ROUNDINGS[name](typed(number, NUMBERS)))
        case "date_part", [pa.StringScalar() as field, time] if str(field).lower() in _FIELDS:
            return call(str(field).lower(), [time], timezone)
        case _, [time] if name in _TIME_PARTS and pa.types.is_timestamp(time.type):
            return _TIME_PARTS[name](time.cast(pa.timestamp("us", timezone))).cast(pa.int32())
    return _of_text(name, typed(values[0], [pa.string()]), values[1:])


def _of_text(name: str, text: Value, others: Sequence[Value]) -> Value:
    match name, others:
        case "length", []:
            return pc.utf8_length(text)
        case "lower" | "upper", [] if not isinstance(text, pa.Scalar):
            return _in_case(name, cells.whole(text))
        case _, [] if name in _TRIMS:
            return _TRIMS[name](text, " ")
        case _, [pa.StringScalar() as pattern] if name in _SEARCHES and pattern.is_valid:
            return _SEARCHES[name](text, pattern.as_py())
        case "concat", _:
            return pc.binary_join_element_wise(text, *(typed(other, [pa.string()]) for other in others), "")
        case "substr" | "substring", [pa.Int32Scalar() as first, pa.Int32Scalar() as length]:
            require((first.as_py() or 0) > 0 and (length.as_py() or 0) > 0)
            start = first.as_py() - 1
            return pc.utf8_slice_codeunits(text, start, start + length.as_py())
    raise NeedsSpark


def _as_long(wholes: Value) -> Value:
    """As in Java, a number past the range becomes its end, and NaN becomes 0."""
    within = pc.if_else(pc.less(pc.abs(wholes), 2.0**63), wholes, 0.0).cast(pa.int64(), safe=False)
    below = pc.if_else(pc.less_equal(wholes, -(2.0**63)), -_LONGEST - 1, within)
    return pc.if_else(pc.greater_equal(wholes, 2.0**63), _LONGEST, below)


def _in_case(case: str, texts: pa.Array) -> pa.Array:
    """Arrow maps one letter to one letter. Spark and Python also know that "ß" becomes "SS"."""
    plain = pc.ascii_lower(texts) if case == "lower" else pc.ascii_upper(texts)
    return cells.mapped(plain, pc.invert(pc.string_is_ascii(texts)), getattr(str, case))
