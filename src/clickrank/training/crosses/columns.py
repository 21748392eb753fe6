"""Encoded columns in the form in which they are crossed."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from clickrank.glm.matrices import Dense, Matrix, OneHot
from clickrank.numerics.arrays import Array, KeyIndex, offsets_of, owners, take_rows


@dataclass(frozen=True)
class Column:
    """A sparse column. Each cell would get one weight: a number has one cell, and a category one for each value."""

    cells: Array
    """Each entry's cell. Cell 0 gets no weight: it holds the values that training did not see."""
    size: int
    values: Array | None = None
    """Each entry's value. None means that all are 1."""
    rows: Array | None = None
    """The row of each entry, in ascending order, or None if every row has exactly one."""

    @classmethod
    def of(cls, matrix: Matrix, start: int, stop: int) -> "Column":
        """Takes the matrix of one feature, whose indices run from `start` to `stop`."""
        if isinstance(matrix, OneHot):
            return cls(matrix.codes[0].astype(np.int32), stop - start)
        if isinstance(matrix, Dense):
            return cls(np.ones(matrix.values.shape[1], np.int32), 2, matrix.values[0])
        return cls((matrix.indices - np.uint32(start)).astype(np.int32), stop - start, None, owners(matrix.offsets))

    @property
    def is_number(self) -> bool:
        return self.values is not None and self.size == 2

    @property
    def varies(self) -> bool:
        if self.rows is not None:
            return len(self.rows) > 0
        return bool(np.ptp(self.cells if self.values is None else self.values))

    @cached_property
    def amounts(self) -> Array:
        """What each entry's weight is multiplied by."""
        return (self.cells > 0) * (1.0 if self.values is None else self.values)

    def standardized(self) -> "Column":
        if self.values is None:
            return self
        values = self.values / np.abs(self.values).max()  # The squares of a raw number could overflow.
        return replace(self, values=((values - values.mean()) / values.std()).astype(np.float32))

    def entries_before(self, row: int) -> int:
        return row if self.rows is None else int(self.rows.searchsorted(row))

    def per_entry(self, per_row: Array) -> Array:
        return per_row if self.rows is None else per_row[self.rows]

    def per_row(self, per_entry: Array, rows: int) -> Array:
        return per_entry if self.rows is None else np.bincount(self.rows, per_entry, rows)

    def sums(self, per_entry: Array) -> Array:
        return np.bincount(self.cells, per_entry, self.size)

    def times(self, weights: Array, rows: int) -> Array:
        """Returns what the cells' weights add to each row's logit."""
        per_entry = weights.astype(np.float32).take(self.cells)
        return self.per_row(per_entry if self.values is None else per_entry * self.values, rows)

    def derivatives(self, errors: Array, curvatures: Array, rows: int) -> tuple[Array, Array, Array]:
        """Returns the cells, errors and curvatures of the entries of the first `rows` rows."""
        stop = self.entries_before(rows)
        own = slice(stop) if self.rows is None else self.rows[:stop]
        errors, curvatures = errors[own], curvatures[own]
        if self.values is not None:
            errors, curvatures = errors * self.values[:stop], curvatures * self.values[:stop] ** 2
        return self.cells[:stop], errors, curvatures

    def beside(self, other: "Column") -> tuple["Column", Array]:
        """Pairs each entry with each of `other` in its row. Returns the pairs with these cells, and the other's."""
        ours: Array | slice = slice(None)
        theirs: Array | slice = slice(None)
        rows = self.rows
        if rows is not None and other.rows is not None:
            offsets = offsets_of(np.bincount(other.rows, minlength=rows.max(initial=0) + 1))
            spans, theirs = take_rows(offsets, rows)
            ours = owners(spans)
            rows = rows[ours]
        elif rows is not None:
            theirs = rows
        elif other.rows is not None:
            ours = rows = other.rows
        factors = [one.values[at] for one, at in ((self, ours), (other, theirs)) if one.values is not None]
        values = factors[0] * factors[1] if len(factors) == 2 else next(iter(factors), None)
        return Column(self.cells[ours], self.size, values, rows), other.cells[theirs]

    def cross(self, other: "Column") -> "Column":
        pairs, theirs = self.beside(other)
        keys = (pairs.cells.astype(np.int64) - 1) * (other.size - 1) + theirs
        keys *= (pairs.cells > 0) & (theirs > 0)
        return _numbered(pairs, keys, (self.size - 1) * (other.size - 1) + 1)

    def compact(self) -> "Column":
        """Renumbers the cells, if needed, so that there are no more of them than entries."""
        return _numbered(self, self.cells, self.size)

    def binned(self, bins: int) -> "Column":
        assert self.values is not None
        edges = np.unique(np.quantile(self.values, np.linspace(0, 1, bins + 1)[1:-1]))
        return Column((edges.searchsorted(self.values, "right") + 1).astype(np.int32), len(edges) + 2)


def _numbered(column: Column, keys: Array, size: int) -> Column:
    if size > max(len(keys), 2):
        examples, groups = KeyIndex(np.append(0, keys)).groups()
        keys, size = groups[1:], len(examples)
    return replace(column, cells=keys.astype(np.int32, copy=False), size=size)
