"""Sorts values within the groups that share a hashed key, and searches them there."""

import numpy as np

from clickrank.numerics.arrays import Array, KeyIndex, offsets_of
from clickrank.numerics.compiled import compiled


class SortedGroups:
    def __init__(self, keys: Array, values: Array) -> None:
        self._index = KeyIndex(keys)
        self.offsets = offsets_of(np.bincount(self._index.first, minlength=len(keys)))
        """Where each group starts in `order`. Some are empty."""
        self.order = _grouped(np.argsort(values), self._index.first, self.offsets)
        """The entries, with those of one key together and ascending."""
        self._values = values[self.order]

    def below(self, keys: Array, limits: Array) -> tuple[Array, Array]:
        """Returns for each key the range in `order` of its values that are less than its limit."""
        limits = np.require(limits, requirements=["C", "W"])
        begin, end = _ranges_below(self.offsets, self._values, self._index.find(keys), limits)
        return begin, end


@compiled
def _grouped(order: Array, groups: Array, offsets: Array) -> Array:
    """Sorts `order` by group, and keeps it as it is within each group."""
    grouped, free = np.empty_like(order), offsets.copy()
    for entry in order:
        grouped[free[groups[entry]]] = entry
        free[groups[entry]] += 1
    return grouped


@compiled
def _ranges_below(offsets: Array, values: Array, groups: Array, limits: Array) -> Array:
    ranges = np.zeros((2, len(groups)), np.int64)
    for lookup, group in enumerate(groups):
        if group >= 0:
            begin = ranges[0, lookup] = offsets[group]
            ranges[1, lookup] = begin + np.searchsorted(values[begin : offsets[group + 1]], limits[lookup])
    return ranges
