"""Recognizes the frames that a Python program gives, without importing the libraries that they come from."""

from collections import Counter
from typing import Any

import pyarrow as pa

from clickrank.columns.types import without_views
from clickrank.errors import DataError, listing
from clickrank.models.user_tables import as_arrow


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
    return table.cast(pa.schema(map(without_views, table.schema)))


def _refuse_repeated(columns: list[Any], name: str) -> None:
    if repeated := [column for column, count in Counter(columns).items() if count > 1]:
        raise DataError(f"`{name}` has several columns named {listing(repeated)}. Keep one of each.", "columns")
