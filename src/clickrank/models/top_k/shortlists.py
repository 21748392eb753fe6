"""Compiled loops that keep each user's best items while a search goes on."""

from typing import NamedTuple

import numpy as np

from clickrank.numerics.arrays import Array
from clickrank.numerics.compiled import compiled

FULL_KINDS = 64
_FULLEST_BUCKET = 24


class Shortlists(NamedTuple):
    """In each user's slot, up to twice K items in no order, and the cutoff that a further one has to beat."""

    scores: Array
    numbers: Array
    """The items' numbers. The smaller number wins a tie."""
    sizes: Array
    cutoffs: Array
    cutoff_numbers: Array
    kinds: Array
    """By number, the code of the item's value in the limited column, or 0 for none. It is empty without a limit."""
    most_per_kind: int
    kind_counts: Array
    """Zeros, one for each code, to count in."""
    full_kinds: Array
    """For each slot, some of the kinds that have reached their limit, each at its code modulo `FULL_KINDS`."""
    kind_cutoffs: Array
    """The score that a further item of such a kind has to reach."""


@compiled
def beats(score: float, number: int, other_score: float, other_number: int) -> bool:
    return (score > other_score) | ((score == other_score) & (number < other_number))


@compiled
def cut(lists: Shortlists, slot: int) -> None:
    """Makes room in a full shortlist. An item that is over the limit now would be over it in the final list too."""
    scores, numbers, k = lists.scores[slot], lists.numbers[slot], lists.scores.shape[1] // 2
    if len(lists.kinds):
        lists.sizes[slot] = _keep_best(lists, slot)
    else:
        _select_best(scores, numbers, k)
        lists.sizes[slot] = k
    if lists.sizes[slot] == k:
        lists.cutoffs[slot], lists.cutoff_numbers[slot] = scores[k - 1], numbers[k - 1]


@compiled
def finish(lists: Shortlists, users: Array, scores: Array, numbers: Array) -> None:
    """Writes each slot to its user's row, best first. A place that no item takes is left as it is."""
    for slot, user in enumerate(users):
        for place in range(_keep_best(lists, slot)):
            scores[user, place], numbers[user, place] = lists.scores[slot, place], lists.numbers[slot, place]


@compiled
def _keep_best(lists: Shortlists, slot: int) -> int:
    """Brings the best K that the limit allows to the front, in order, and returns how many there are."""
    scores, numbers, size, k = lists.scores[slot], lists.numbers[slot], lists.sizes[slot], lists.scores.shape[1] // 2
    kinds, counts = lists.kinds, lists.kind_counts
    if size <= _FULLEST_BUCKET or not _sort_in_buckets(scores, numbers, size):
        _quicksort(scores, numbers, size, size if len(kinds) else k)
    if not len(kinds):
        return min(size, k)
    kept = 0
    for place in range(size):
        kind = kinds[numbers[place]]
        if kept < k and (kind == 0 or counts[kind] < lists.most_per_kind):
            counts[kind] += 1
            if kind and counts[kind] == lists.most_per_kind:
                lists.full_kinds[slot, kind % FULL_KINDS] = kind
                lists.kind_cutoffs[slot, kind % FULL_KINDS] = scores[place]
            scores[kept], numbers[kept] = scores[place], numbers[place]
            kept += 1
    for place in range(kept):
        counts[kinds[numbers[place]]] = 0
    return kept


@compiled
def _sort_in_buckets(scores: Array, numbers: Array, size: int) -> bool:
    """Sorts in linear time. If the scores are too bunched for that, it changes nothing and returns False."""
    lowest = highest = scores[0]
    for place in range(size):
        lowest, highest = min(lowest, scores[place]), max(highest, scores[place])
    if not 0 < highest - lowest < np.inf:
        return False
    last = 3 * size
    buckets, starts = np.empty(size, np.uint32), np.zeros(last + 2, np.uint32)
    for place in range(size):  # The best scores thin out upward, and the root spreads them more evenly.
        buckets[place] = last - np.int32(np.sqrt((scores[place] - lowest) / (highest - lowest)) * last)
    for bucket in buckets:
        starts[bucket + np.uint32(1)] += 1
    total = fullest = 0
    for step in range(last + 2):
        total, fullest = total + starts[step], max(fullest, starts[step])
        starts[step] = total
    if fullest > _FULLEST_BUCKET:
        return False
    spread_scores, spread_numbers = np.empty(size), np.empty(size, numbers.dtype)
    for place in range(size):
        free = starts[buckets[place]]
        spread_scores[free], spread_numbers[free] = scores[place], numbers[place]
        starts[buckets[place]] += 1
    for place in range(size):
        score, number, at = spread_scores[place], spread_numbers[place], place
        while at and beats(score, number, scores[at - 1], numbers[at - 1]):
            scores[at], numbers[at] = scores[at - 1], numbers[at - 1]
            at -= 1
        scores[at], numbers[at] = score, number
    return True


@compiled
def _select_best(scores: Array, numbers: Array, k: int) -> None:
    """Brings the best K to the front, with the worst of them last."""
    start, stop, pivot = 0, len(scores), -1
    while pivot != k - 1:
        pivot = _partition(scores, numbers, start, stop)
        start, stop = (pivot + 1, stop) if pivot < k - 1 else (start, pivot)


@compiled
def _quicksort(scores: Array, numbers: Array, size: int, k: int) -> None:
    """Quicksorts the first `size` items, and stops once the best K are in order."""
    pivots = [size]
    for place in range(min(size, k)):
        while pivots[-1] > place:
            pivots.append(_partition(scores, numbers, place, pivots[-1]))
        pivots.pop()


@compiled
def _partition(scores: Array, numbers: Array, start: int, stop: int) -> int:
    """Puts one item in its place, behind all that beat it, and returns that place. The loop has no branches."""
    chosen, last = start + (stop * 2654435761 + start * 40503) % 65521 * (stop - start) // 65521, stop - 1
    pivot, pivot_number = scores[chosen], numbers[chosen]
    scores[chosen], numbers[chosen] = scores[last], numbers[last]
    place = np.uint64(start)
    for other in range(np.uint64(start), np.uint64(last)):
        score, number = scores[other], numbers[other]
        scores[other], numbers[other] = scores[place], numbers[place]
        scores[place], numbers[place] = score, number
        place += np.uint64(beats(score, number, pivot, pivot_number))
    scores[last], numbers[last] = scores[place], numbers[place]
    scores[place], numbers[place] = pivot, pivot_number
    return np.int64(place)  # type: ignore[return-value]
