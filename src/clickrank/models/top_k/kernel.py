"""The compiled search for each user's best items.

An item's score is an item part, a cross part, a dot product, and an amount that the user may have for that one item.
Items with the same crossed values form a *group*. Groups lie in order of their best item, so a bound on the other
parts ends a search early. Several users go through the groups together, each in a *lane* of the processor's vector
instructions. That gives an upper bound for each user and group, and the few groups that pass it are scored exactly.
"""

from typing import NamedTuple

import numpy as np

from clickrank.models.top_k.shortlists import FULL_KINDS, Shortlists, beats, cut
from clickrank.numerics.arrays import Array
from clickrank.numerics.compiled import compiled

LANES = 64
LARGEST_VARIED_GROUP = 32
_DE_BRUIJN = np.uint64(0x03F79D71B4CB0A89)
"""Shifted left by each of 0 to 63 bits, this number has other top six bits. The table below gives the shift."""
_DE_BRUIJN_SHIFTS = np.argsort(_DE_BRUIJN << np.arange(64, dtype=np.uint64) >> np.uint64(58))
_GROUPS_PER_BOUND_CHECK = 64
_FLOAT32_STEP = 2.0**-23


class Rows(NamedTuple):
    """A sparse matrix by rows."""

    offsets: Array
    columns: Array
    values: Array


class ItemIndex(NamedTuple):
    """The items, group after group. Within a group, the best item comes first."""

    group_offsets: Array
    groups: Array
    """The group of each item."""
    scores: Array
    numbers: Array
    """The items' numbers. The smaller number wins a tie."""
    least: Rows
    """For each group, its crossed values, and the least amount that one of its items has of each."""
    greatest: Array
    """The greatest amounts, in the same order."""
    is_varied: Array
    """Whether a group's items differ in their amounts, as they do when a number is crossed."""
    amount_offsets: Array
    amounts: Array
    """For each value of each group, the amounts of the group's items."""
    value_ranges: Array
    """Two rows: the least and the greatest amount of each value. An item without the value counts as zero."""
    most_entries: int
    """The largest number of values that any item has."""
    vectors: Array
    """If the vectors have any length, each item is a group of its own."""
    norms: Array


class Queries(NamedTuple):
    weights: Rows
    """Each user's weight for each crossed value."""
    own: Rows
    """Each user's amounts for single items, in the order of the index. Minus infinity excludes an item."""
    vectors: Array
    norms: Array
    cross_bounds: Array
    """The search sets it to an upper bound on each user's cross part."""


class Span(NamedTuple):
    """Some groups, to be searched for some users."""

    start: int
    stop: int
    users: Array
    slots: Array
    """Which of the shortlists each of the users has."""
    products: Array
    """The dot products in float32, with a row for each group, and columns in a multiple of `LANES`. Or it is empty."""


@compiled
def offer_own_items(index: ItemIndex, queries: Queries, span: Span, lists: Shortlists, lines: Array) -> None:
    """Offers the items for which a user has an amount of their own. `scan_groups` passes over those."""
    (offsets, values, _), (own_offsets, own_items, own_amounts) = index.least, queries.own
    start, stop, products = index.group_offsets[span.start], index.group_offsets[span.stop], span.products
    for place, user in enumerate(span.users):
        slot, end, alone = span.slots[place], own_offsets[user + 1], span.users[place : place + 1]
        table, _, errors = _lay_out(index, queries, alone, lines)
        for at in range(_first_from(own_items, own_offsets[user], end, start), end):
            item, amount = np.int64(own_items[at]), own_amounts[at]
            if item >= stop:
                break
            if amount == -np.inf:
                continue
            group, cross = index.groups[item], 0.0
            for entry in range(offsets[group], offsets[group + 1]):
                its_amount = index.amounts[index.amount_offsets[entry] + item - index.group_offsets[group]]
                cross += table[lines[values[entry]]] * its_amount
            if products.size:
                bound = products[item - start, place] + errors[0] * index.norms[item]
                if index.scores[item] + (cross + bound) + amount < lists.cutoffs[slot]:
                    continue
                cross += _dot(queries.vectors, user, index.vectors, item)
            score, number = index.scores[item] + cross + amount, index.numbers[item]
            if beats(score, number, lists.cutoffs[slot], lists.cutoff_numbers[slot]):
                lists.scores[slot, lists.sizes[slot]], lists.numbers[slot, lists.sizes[slot]] = score, number
                lists.sizes[slot] += 1
                if lists.sizes[slot] == lists.scores.shape[1]:
                    cut(lists, slot)
        _clear(lines, queries.weights, alone)


@compiled
def scan_groups(index: ItemIndex, queries: Queries, span: Span, lists: Shortlists, lines: Array) -> None:
    """Offers the span's items to the shortlists. `lines` has a zero for each crossed value, to work in.

    Loops over a fixed number of lanes compile best, so a lane without a user is there too, and never contends. It is
    one function because numba compiles a callee again within each caller.
    """
    # An array that is taken from a tuple inside a loop has its references counted there.
    group_offsets, item_scores, item_numbers, amounts = index.group_offsets, index.scores, index.numbers, index.amounts
    (offsets, values, least), (own_offsets, own_items, _) = index.least, queries.own
    greatest, are_varied, amount_offsets, norms = index.greatest, index.is_varied, index.amount_offsets, index.norms
    scores, numbers, sizes, slot_cutoffs, cutoff_numbers, kinds, most_per_kind, _, full_kinds, kind_cutoffs = lists
    user_vectors, item_vectors = queries.vectors, index.vectors
    products, width = span.products.ravel(), span.products.shape[1]
    crosses, totals, cutoffs = np.zeros(LANES), np.zeros(LANES), np.zeros(LANES)
    each_cross = np.zeros(LARGEST_VARIED_GROUP)
    for first in range(0, len(span.users), LANES):
        users, slots = span.users[first : first + LANES], span.slots[first : first + LANES]
        lanes, (table, bounds, errors) = len(users), _lay_out(index, queries, users, lines)
        for lane in range(LANES):
            cutoffs[lane] = slot_cutoffs[slots[lane]] if lane < lanes else np.inf
        for group in range(span.start, span.stop):
            start, stop, is_varied = group_offsets[group], group_offsets[group + 1], are_varied[group]
            best = item_scores[start]
            if not width and group % _GROUPS_PER_BOUND_CHECK == 0 and _is_out_of_reach(best, bounds, cutoffs):
                break
            for each in range(LANES):
                crosses[each] = 0.0
            for entry in range(offsets[group], offsets[group + 1]):
                line, low, high = np.uint64(lines[values[entry]] * lanes), least[entry], greatest[entry]
                if low == high:
                    for each in range(LANES):
                        crosses[each] += table[line + np.uint64(each)] * low
                else:
                    for each in range(LANES):
                        weight = table[line + np.uint64(each)]
                        crosses[each] += weight * (high if weight > 0 else low)
            contenders = np.uint64(0)
            if width:
                line, norm = np.uint64((group - span.start) * width + first), norms[start]
                for each in range(LANES):
                    totals[each] = best + (crosses[each] + (products[line + np.uint64(each)] + errors[each] * norm))
                for each in range(LANES):
                    contenders |= np.uint64(totals[each] >= cutoffs[each]) << np.uint64(each)
            else:
                for each in range(LANES):
                    contenders |= np.uint64(best + crosses[each] >= cutoffs[each]) << np.uint64(each)
            kind = kinds[item_numbers[start]] if len(kinds) else 0  # A group's items are of one kind.
            room, cell = most_per_kind if kind and not is_varied else stop - start, kind % FULL_KINDS
            while contenders:
                lane = _DE_BRUIJN_SHIFTS[(contenders & -contenders) * _DE_BRUIJN >> np.uint64(58)]  # the lowest set bit
                contenders &= contenders - np.uint64(1)
                user, slot, cross, taken = users[lane], slots[lane], crosses[lane], 0
                bound = totals[lane] if width else best + cross
                if kind and full_kinds[slot, cell] == kind and bound < kind_cutoffs[slot, cell]:
                    continue
                own_start, own_stop = own_offsets[user], own_offsets[user + 1]
                if width:
                    if not beats(bound, item_numbers[start], cutoffs[lane], cutoff_numbers[slot]):
                        continue
                    cross += _dot(user_vectors, user, item_vectors, start)
                elif is_varied:
                    for each in range(stop - start):
                        each_cross[each] = 0.0
                    for entry in range(offsets[group], offsets[group + 1]):
                        weight, line = table[lines[values[entry]] * lanes + lane], np.uint64(amount_offsets[entry])
                        for each in range(stop - start):
                            each_cross[each] += weight * amounts[line + np.uint64(each)]
                for item in range(start, stop):
                    score = item_scores[item] + (each_cross[item - start] if is_varied else cross)
                    if not beats(score, item_numbers[item], cutoffs[lane], cutoff_numbers[slot]):
                        if is_varied:
                            continue
                        break
                    if own_start < own_stop:
                        at = _first_from(own_items, own_start, own_stop, item)
                        if at < own_stop and own_items[at] == item:
                            continue
                    scores[slot, sizes[slot]], numbers[slot, sizes[slot]] = score, item_numbers[item]
                    sizes[slot] += 1
                    if sizes[slot] == scores.shape[1]:
                        cut(lists, slot)
                        cutoffs[lane] = slot_cutoffs[slot]
                    taken += 1
                    if taken == room:
                        break
        _clear(lines, queries.weights, users)


@compiled
def _lay_out(index: ItemIndex, queries: Queries, users: Array, lines: Array) -> tuple[Array, Array, Array]:
    """Returns a table of some users' weights, a bound on each user's cross part, and the error of their products.

    The table has a line with a number for each user, for each value that any of them has a weight for, and `lines` is
    set to say which. Line 0 stands for all other values. Times an item's norm, the error is over twice what rounding to
    float32 can do to a product.
    """
    used, lanes, weights = 0, len(users), queries.weights
    for user in users:
        for entry in range(weights.offsets[user], weights.offsets[user + 1]):
            if not lines[weights.columns[entry]]:
                used += 1
                lines[weights.columns[entry]] = used
    table, bounds, errors = np.zeros(used * lanes + LANES), np.zeros(LANES), np.zeros(LANES)
    for lane, user in enumerate(users):
        total = largest = 0.0
        for entry in range(weights.offsets[user], weights.offsets[user + 1]):
            value, weight = weights.columns[entry], weights.values[entry]
            table[lines[value] * lanes + lane] = weight
            gain = max(weight * index.value_ranges[0, value], weight * index.value_ranges[1, value])
            total, largest = total + gain, max(largest, gain)
        bounds[lane] = queries.cross_bounds[user] = min(total, largest * index.most_entries) * (1 + 1e-12)
        errors[lane] = queries.norms[user] * (index.vectors.shape[1] + 4) * _FLOAT32_STEP
    return table, bounds, errors


@compiled
def _clear(lines: Array, weights: Rows, users: Array) -> None:
    for user in users:
        for entry in range(weights.offsets[user], weights.offsets[user + 1]):
            lines[weights.columns[entry]] = 0


@compiled
def _is_out_of_reach(best: float, bounds: Array, cutoffs: Array) -> bool:
    is_out = True
    for lane in range(LANES):
        is_out &= best + bounds[lane] < cutoffs[lane]
    return is_out


@compiled
def _first_from(ascending: Array, start: int, stop: int, wanted: int) -> int:
    """Returns the first place in the range whose value is at least `wanted`, or else `stop`."""
    while start < stop:
        middle = (start + stop) // 2
        start, stop = (middle + 1, stop) if ascending[middle] < wanted else (start, middle)
    return start


@compiled
def dots(left: Array, left_rows: Array, right: Array, right_rows: Array) -> Array:
    """Returns the dot product of each pair of rows."""
    products = np.empty(len(left_rows))
    for pair in range(len(products)):
        products[pair] = _dot(left, left_rows[pair], right, right_rows[pair])
    return products


@compiled
def _dot(left: Array, left_row: int, right: Array, right_row: int | np.int64) -> float:
    """Adds in a fixed order, so that equal vectors tie. How BLAS rounds depends on where a vector lies in a block."""
    rank = left.shape[1]
    one = two = three = four = 0.0
    for at in range(0, rank - 3, 4):
        one += left[left_row, at] * right[right_row, at]
        two += left[left_row, at + 1] * right[right_row, at + 1]
        three += left[left_row, at + 2] * right[right_row, at + 2]
        four += left[left_row, at + 3] * right[right_row, at + 3]
    for at in range(rank - rank % 4, rank):
        one += left[left_row, at] * right[right_row, at]
    return (one + two) + (three + four)
