"""The compiled loops: they add up rows of a sparse matrix, and keep the largest sums."""

from typing import NamedTuple

import numba
import numpy as np
from scipy import sparse

from clickrank.numerics.arrays import Array
from clickrank.numerics.compiled import compiled


class Rows(NamedTuple):
    offsets: Array
    columns: Array
    values: Array

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> "Rows":
        kinds = zip((matrix.indptr, matrix.indices, matrix.data), (np.int64, np.int32, np.float32), strict=True)
        return cls(*(np.require(array, kind, ["C", "W"]) for array, kind in kinds))

    def matrix(self, width: int) -> sparse.csr_array:
        arrays = self.values, self.columns, self.offsets.astype(np.int32)
        return sparse.csr_array(arrays, shape=(len(self.offsets) - 1, width))


def largest_sums(
    wanted: Rows, summed: Rows, width: int, most: int, always: Array, own: Rows, keeps_own: bool
) -> tuple[Array, Array, Array]:
    """Multiplies `wanted` by `summed` a row at a time, so that the whole product is never held.

    `wanted.values` has a row of weights for each entry, and each gives a sum. A row of the result has the columns
    that `own` gives it, or else none of those; then the columns `always`; and then the `most` others with the largest
    total. Returns the rows' offsets, the columns, and the sums with the shape (weights, entries).
    """
    room = (len(wanted.offsets) - 1) * (min(most, width) + len(always)) + len(own.columns)
    offsets, columns = np.zeros(len(wanted.offsets), np.int64), np.empty(room, np.int32)
    sums = np.empty((wanted.values.shape[1], room), np.float32)
    _largest_sums(wanted, summed, width, most, always.astype(np.int32), own, keeps_own, offsets, columns, sums)
    return offsets, columns[: offsets[-1]], sums[:, : offsets[-1]]


@compiled
def _largest_sums(
    wanted: Rows,
    summed: Rows,
    width: int,
    most: int,
    always: Array,
    own: Rows,
    keeps_own: bool,
    offsets: Array,
    columns: Array,
    sums: Array,
) -> None:
    ways = len(sums)
    running, met_in = np.zeros((width, ways), np.float32), np.full(width, -1, np.int32)
    met, totals, scratch = np.empty(width + 1, np.uint32), np.empty(width, np.float32), np.empty(width, np.float32)
    end = 0
    for row in range(len(offsets) - 1):
        start = end
        for column in own.columns[own.offsets[row] : own.offsets[row + 1]]:
            met_in[column], columns[end] = row, column
            end += 1
        dropped = 0 if keeps_own else end - start
        for column in always:
            if met_in[column] != row:
                met_in[column], columns[end] = row, column
                end += 1
        count = 0
        for entry in range(wanted.offsets[row], wanted.offsets[row + 1]):
            source = wanted.columns[entry]
            if source >= len(summed.offsets) - 1:
                continue
            for place in range(np.uint64(summed.offsets[source]), np.uint64(summed.offsets[source + 1])):
                at, value = np.uint32(summed.columns[place]), summed.values[place]
                met[count] = at
                count += met_in[at] != row
                met_in[at] = row
                for way in range(ways):
                    running[at, way] += wanted.values[entry, way] * value
        for place in range(count):
            totals[place] = 0
            for way in range(ways):
                totals[place] += running[met[place], way]
            scratch[place] = totals[place]
        least = _kth_largest(scratch[:count], most) if count > most else np.float32(-1)
        ties = most
        for place in range(count):
            ties -= totals[place] > least
        for place in range(count):
            if totals[place] > least or (totals[place] == least and ties > 0):
                ties -= totals[place] == least
                columns[end] = met[place]
                end += 1
        for place in range(start, end):
            column = columns[place]
            target = max(place - dropped, start)
            columns[target] = column
            for way in range(ways):
                sums[way, target], running[column, way] = running[column, way], 0
        for place in range(count):
            for way in range(ways):
                running[met[place], way] = 0
        end -= dropped
        offsets[row + 1] = end


@numba.njit
def _kth_largest(values: Array, k: int) -> np.float32:
    """Finds it bit by bit, with no branch to mispredict. The bits of positive floats are ordered as the floats are."""
    bits, found = values.view(np.int32), np.zeros(1, np.int32)
    for shift in range(30, -1, -1):
        tried, count = np.int32(found[0] | (1 << shift)), np.int32(0)
        for place in range(len(bits)):
            count = np.int32(count + (bits[place] >= tried))
        if count >= k:
            found[0] = tried
            if count == k:
                break
    return found.view(np.float32)[0]


@compiled
def pair_dots(offsets: Array, items: Array, of_users: Array, of_items: Array, dots: Array) -> None:
    """Fills `dots` (ways, entries) from vectors (users, ways, rank) and (items, rank). Later items are skipped."""
    for user in range(len(offsets) - 1):
        for entry in range(offsets[user], offsets[user + 1]):
            if items[entry] < len(of_items):
                for way in range(len(dots)):
                    dots[way, entry] = _dot(of_users, user, way, of_items, items[entry])


@numba.njit(fastmath={"reassoc", "contract"})
def _dot(of_users: Array, user: int, way: int, of_items: Array, item: int) -> np.float32:
    total = np.float32(0)
    for place in range(of_items.shape[1]):
        total += of_users[user, way, place] * of_items[item, place]
    return total
