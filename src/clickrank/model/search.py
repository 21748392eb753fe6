"""The compiled search for each user's best items.

An item's score is its own part plus a cross part. Items with the same crossed values form a *group*, which
shares the cross part. Groups lie in order of their best item, so a bound on the cross part ends a search early.
"""

from typing import NamedTuple

import numpy as np

from clickrank.arrays import Array
from clickrank.compiled import compiled

TILE = 256


class Shelf(NamedTuple):
    group_offsets: Array
    """Each group's items, which lie best first."""
    scores: Array
    numbers: Array
    """Of the items. A tie goes to the smaller."""
    best: Array
    """Each group's first score."""
    tile_offsets: Array
    """The entries of each `TILE` groups. An entry gives one group an amount of one item-side value."""
    entry_groups: Array
    entry_values: Array
    entry_amounts: Array
    value_ranges: Array
    """(2, values): the least and the greatest amount of each, counting the zero of a group without it."""
    most_entries: int
    """Of any group."""


class Rows(NamedTuple):
    """A sparse matrix by rows."""

    offsets: Array
    columns: Array
    values: Array


@compiled
def search(shelf: Shelf, tastes: Rows, excluded: Rows, scores: Array, numbers: Array) -> None:
    """Fills each user's row of `scores` and `numbers`, best first; a place that no item takes keeps -1.

    `tastes` has each user's weight for each item-side value.
    """
    taste, crosses = np.zeros(shelf.value_ranges.shape[1]), np.zeros(TILE)
    excluded_by = np.full(len(shelf.scores), -1, np.int32)
    for user in range(len(scores)):
        for entry in range(excluded.offsets[user], excluded.offsets[user + 1]):
            excluded_by[excluded.columns[entry]] = user
        total = largest = 0.0
        for entry in range(tastes.offsets[user], tastes.offsets[user + 1]):
            value, weight = tastes.columns[entry], tastes.values[entry]
            taste[value] = weight
            gain = max(weight * shelf.value_ranges[0, value], weight * shelf.value_ranges[1, value])
            total, largest = total + gain, max(largest, gain)
        bound = min(total, largest * shelf.most_entries) * (1 + 1e-12)
        kept, kept_numbers = scores[user], numbers[user]
        for tile in range(len(shelf.tile_offsets) - 1):
            best = shelf.best[tile * TILE : (tile + 1) * TILE]
            if best[0] + bound < kept[0]:
                break
            crosses[:] = 0.0
            entries = slice(shelf.tile_offsets[tile], shelf.tile_offsets[tile + 1])
            groups, values, amounts = (
                shelf.entry_groups[entries],
                shelf.entry_values[entries],
                shelf.entry_amounts[entries],
            )
            for entry in range(len(groups)):
                crosses[groups[entry]] += taste[values[entry]] * amounts[entry]
            for group in range(len(best)):
                if best[group] + crosses[group] >= kept[0]:
                    for item in range(
                        shelf.group_offsets[tile * TILE + group], shelf.group_offsets[tile * TILE + group + 1]
                    ):
                        score, number = shelf.scores[item] + crosses[group], shelf.numbers[item]
                        if not _beats(score, number, kept[0], kept_numbers[0]):
                            break
                        if excluded_by[number] != user:
                            _sink(kept, kept_numbers, len(kept), score, number)
        for size in range(len(kept) - 1, 0, -1):  # A heap sort, which leaves the best first.
            score, number = kept[size], kept_numbers[size]
            kept[size], kept_numbers[size] = kept[0], kept_numbers[0]
            _sink(kept, kept_numbers, size, score, number)
        for entry in range(tastes.offsets[user], tastes.offsets[user + 1]):
            taste[tastes.columns[entry]] = 0.0


@compiled
def _beats(score: float, number: int, other_score: float, other_number: int) -> bool:
    return (score > other_score) | ((score == other_score) & (number < other_number))


@compiled
def _sink(scores: Array, numbers: Array, size: int, score: float, number: int) -> None:
    """Puts an item in place of the worst, at the root of a heap."""
    place = 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        other = min(child + 1, size - 1)
        child += _beats(scores[child], numbers[child], scores[other], numbers[other])
        if not _beats(score, number, scores[child], numbers[child]):
            break
        scores[place], numbers[place] = scores[child], numbers[child]
        place = child
    scores[place], numbers[place] = score, number
