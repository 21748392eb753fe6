"""Says which split each row belongs to."""

from dataclasses import dataclass
from enum import IntEnum
from functools import reduce
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from clickrank.columns import cells
from clickrank.numerics.arrays import Array, combine, uniform


class Part(IntEnum):
    TRAIN = 0
    VALIDATION = 1
    TEST = 2
    OUTSIDE = 3


INSIDE = (Part.TRAIN, Part.VALIDATION, Part.TEST)
_IN_ORDER = np.array([Part.OUTSIDE, Part.TRAIN, Part.VALIDATION, Part.TEST, Part.OUTSIDE], np.int8)


@dataclass(frozen=True)
class TimeSplit:
    starts: tuple[int, int, int, int]
    """The inclusive starts of train, validation and test, and then the end, in microseconds."""
    columns = ()

    def parts(self, table: pa.Table, times: Array | None) -> Array:
        if times is None:
            return np.zeros(len(table), np.int8)
        return _IN_ORDER[sum((times >= start).view(np.int8) for start in self.starts)]


@dataclass(frozen=True)
class GroupSplit:
    """Splits by a hash of the group, so that the split holds under any partitioning and as the log grows."""

    column: str | tuple[str, str]
    """A random split has the columns of the user and of the item, so that the repeats of a pair stay together."""
    validation: float
    test: float
    period: TimeSplit
    """A row is outside unless this period has it in its train part."""

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,) if isinstance(self.column, str) else self.column

    def parts(self, table: pa.Table, times: Array | None) -> Array:
        draws = group_draws(*(cells.key_hashes(table[name]) for name in self.columns))
        parts = np.select([draws < self.test, draws < self.test + self.validation], [Part.TEST, Part.VALIDATION], 0)
        return np.where(self.period.parts(table, times) == Part.TRAIN, parts, Part.OUTSIDE).astype(np.int8)


def group_draws(*keys: Array) -> Array:
    """Returns a number in [0, 1) for each row, from the hashes of its group. The test rows have the lowest."""
    return uniform(reduce(combine, keys))


Split: TypeAlias = TimeSplit | GroupSplit
FIRST, LAST = -(2**62), 2**62
EVERYTHING = TimeSplit((FIRST, LAST, LAST, LAST))
