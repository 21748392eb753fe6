"""Reads ranked lists that were written earlier, by `rank` or by any other program."""

from functools import partial

import numpy as np

from clickrank.columns import cells
from clickrank.errors import DataError
from clickrank.io.dataset import Dataset
from clickrank.io.fragments import Fragment
from clickrank.io.user_records import RecordSource
from clickrank.numerics.arrays import Array

_DIRECTIONS = {"rank": 1.0, "score": -1.0}


def order_column(lists: Dataset) -> str:
    for name in _DIRECTIONS:
        if lists.fields.has(name):
            return name
    raise DataError(
        f"{lists.name} has neither a column 'rank' nor 'score', so its lists have no order. Add one.", "columns"
    )


def list_entries(lists: Dataset, by: str, item: str, order: str) -> RecordSource:
    return RecordSource(lists.fragments, partial(_entries, by, item, order))


def _entries(by: str, item: str, order: str, fragment: Fragment) -> Array:
    table = fragment.read([by, item, order])
    keys, places = [cells.key_hashes(table[name]) for name in (by, item)], cells.numbers(table[order])
    for name, is_bad in {by: keys[0] == 0, item: keys[1] == 0, order: ~np.isfinite(places)}.items():
        if is_bad.any():
            row = table.slice(int(is_bad.argmax()), 1).to_pylist()[0]
            raise DataError(f"A row of {fragment.origin} has no usable {name!r}: {row}. Correct it.", "bad_rows")
    return np.stack([*keys, (_DIRECTIONS[order] * places).view(np.uint64)])
