"""Recognizes the frames that a Python program gives, without importing the libraries that they come from."""

from collections import Counter
from typing import Any

import pyarrow as pa

from clickrank.errors import DataError, listing
from clickrank.models.user_tables import as_arrow

_PLAIN = {"string_view": pa.large_string(), "binary_view": pa.large_binary()}


def is_on_spark(rows: Any) -> bool:
    return any(kind.__module__.startswith("pyspark.") and kind.__name__ == "DataFrame" for kind in type(rows).__mro__)


def spark_or_arrow(rows: Any, name: str) -> Any:
    """Returns a Spark DataFrame as one, and any other frame as an Arrow table. `name` is the argument's."""
    if is_on_spark(rows):
        rows = rows.to_spark() if type(rows).__module__.startswith("pyspark.pandas") else rows
        if rows.isStreaming:
            raise DataError(f"`{name}` is a stream. Give each of its batches, with `foreachBatch`.", "type")
        _refuse_repeated(rows.columns, name)
        return rows
    try:
        table = as_arrow(rows)
    except (AttributeError, TypeError, ValueError, pa.ArrowException) as error:
        raise DataError(
            f"`{name}` must be a Spark, pandas or Polars DataFrame, an Arrow table or a dictionary of columns. "
            f"This {type(rows).__name__} cannot be read as one: {error}",
            "type",
        ) from None
    _refuse_repeated(list(rows.columns) if hasattr(rows, "iloc") else table.column_names, name)
    return table.cast(pa.schema(map(_without_views, table.schema)))


def _without_views(field: pa.Field) -> pa.Field:
    """Polars gives text as views, which Arrow can neither take from nor filter."""
    kind = field.type
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct(map(_without_views, kind)))
    if pa.types.is_large_list(kind):
        return field.with_type(pa.large_list(_without_views(kind.value_field)))
    if pa.types.is_dictionary(kind):
        return field.with_type(pa.dictionary(kind.index_type, _PLAIN.get(str(kind.value_type), kind.value_type)))
    return field.with_type(_PLAIN.get(str(kind), kind))


def _refuse_repeated(columns: list[Any], name: str) -> None:
    if repeated := [column for column, count in Counter(columns).items() if count > 1]:
        raise DataError(f"`{name}` has several columns named {listing(repeated)}. Keep one of each.", "columns")
