"""Spark's rules for the types of an expression's operands, as far as Arrow can follow them."""

from collections.abc import Sequence
from typing import TypeAlias

import pyarrow as pa

from clickrank.transforms.arrow import NeedsSpark

Value: TypeAlias = pa.Array | pa.ChunkedArray | pa.Scalar

INTEGERS = (pa.int32(), pa.int64())
NUMBERS = (*INTEGERS, pa.float64())
RESULTS = (*NUMBERS, pa.string(), pa.bool_())


def comparable(values: Sequence[Value]) -> list[Value]:
    """A decimal of a few digits compares with any integer as the nearest double does."""
    return alike(list(map(_as_double, values)) if len(values) == 2 else values)


def alike(values: Sequence[Value], allowed: Sequence[pa.DataType] = RESULTS) -> list[Value]:
    """Casts the values to the type that Spark would give them all. Arithmetic on decimals is left to Spark."""
    if any(value.type == pa.float64() for value in values):
        values = list(map(_as_double, values))
    kinds = {value.type for value in values} - {pa.null()}
    require(kinds <= set(allowed) and (len(kinds) == 1 or (len(kinds) > 1 and kinds <= set(NUMBERS))))
    widest = max(kinds, key=RESULTS.index)
    return [value.cast(widest, safe=False) for value in values]


def _as_double(value: Value) -> Value:
    is_decimal = isinstance(value, pa.Decimal128Scalar) and value.is_valid
    return pa.scalar(float(value.as_py()) + 0.0) if is_decimal else value


def typed(value: Value, allowed: Sequence[pa.DataType]) -> Value:
    require(value.type in allowed)
    return value


def require(condition: bool) -> None:
    if not condition:
        raise NeedsSpark
