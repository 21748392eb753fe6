"""Keeps a fragment's decoded columns in files of this machine, since a training reads each up to six times.

Mapping such a file takes a tenth of the time of decoding the Parquet again.
"""

from collections.abc import Callable
from hashlib import sha256
from pathlib import Path

import numpy as np
import pyarrow as pa

from clickrank.engines import memory_map

CELL_BYTES = 4
"""A fragment's cells take about this much on average, at most."""
_MOST_CELL_BYTES = 16


def read_through(
    folder: Path, rows: str, names: list[str], read: Callable[[list[str]], dict[str, pa.Array]]
) -> dict[str, pa.Array]:
    """Gives what `read` gives, which is asked only for the columns that are not kept yet. `rows` names its rows."""
    files = {name: folder / sha256(repr((rows, name)).encode()).hexdigest() for name in names}
    kept = {name: _widened(*memory_map.load(file)) for name, file in files.items() if file.exists()}
    missing = [name for name in names if name not in kept]
    decoded = read(missing) if missing else {}
    for name, column in decoded.items():
        if (narrow := _narrowed(column)) is not None and narrow.nbytes <= _MOST_CELL_BYTES * len(narrow):
            memory_map.save((narrow, column.type), files[name])
    return kept | decoded


def _narrowed(column: pa.Array) -> pa.Array | None:
    """Other types than these gain little: Parquet holds them much as Arrow does."""
    if pa.types.is_dictionary(column.type):
        return _with_codes(column, pa.from_numpy_dtype(np.min_scalar_type(len(column.dictionary))))
    if pa.types.is_integer(column.type):
        # What lies under a null can only widen the range, and NumPy is quicker for not asking.
        values = np.frombuffer(column.buffers()[1], column.type.to_pandas_dtype(), column.offset + len(column))
        kind = np.promote_types(np.min_scalar_type(values.min()), np.min_scalar_type(values.max()))
        return column.cast(pa.from_numpy_dtype(kind), safe=False) if kind.itemsize < values.itemsize else None
    return None


def _widened(narrow: pa.Array, kind: pa.DataType) -> pa.Array:
    return _with_codes(narrow, kind.index_type) if pa.types.is_dictionary(kind) else narrow.cast(kind, safe=False)


def _with_codes(column: pa.Array, kind: pa.DataType) -> pa.Array:
    codes = column.indices.cast(kind, safe=False)
    return pa.DictionaryArray.from_arrays(codes, column.dictionary, ordered=column.type.ordered, safe=False)
