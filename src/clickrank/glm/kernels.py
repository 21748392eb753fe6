"""The compiled loops of a pass.

One-hot columns go four at a time: one alone would wait on its own last addition whenever a value
repeats, and all at once would push each column's weights out of the cache.
"""

import numpy as np

from clickrank.numerics.arrays import Array
from clickrank.numerics.compiled import compiled


@compiled
def gather_one_hot(codes: Array, starts: Array, weights: Array, logits: Array) -> None:
    fours = len(codes) // 4 * 4
    for j in range(0, fours, 4):
        a, b, c, d = codes[j], codes[j + 1], codes[j + 2], codes[j + 3]
        wa, wb = weights[starts[j] :], weights[starts[j + 1] :]
        wc, wd = weights[starts[j + 2] :], weights[starts[j + 3] :]
        for row in range(len(logits)):
            logits[row] += (wa[a[row]] + wb[b[row]]) + (wc[c[row]] + wd[d[row]])
    for j in range(fours, len(codes)):
        a, wa = codes[j], weights[starts[j] :]
        for row in range(len(logits)):
            logits[row] += wa[a[row]]


@compiled
def scatter_one_hot(codes: Array, starts: Array, amounts: Array, sums: Array) -> None:
    fours = len(codes) // 4 * 4
    for j in range(0, fours, 4):
        a, b, c, d = codes[j], codes[j + 1], codes[j + 2], codes[j + 3]
        sa, sb = sums[starts[j] :], sums[starts[j + 1] :]
        sc, sd = sums[starts[j + 2] :], sums[starts[j + 3] :]
        for row in range(len(amounts)):
            amount = amounts[row]
            sa[a[row]] += amount
            sb[b[row]] += amount
            sc[c[row]] += amount
            sd[d[row]] += amount
    for j in range(fours, len(codes)):
        a, sa = codes[j], sums[starts[j] :]
        for row in range(len(amounts)):
            sa[a[row]] += amounts[row]


@compiled
def gather_dense(values: Array, weights: Array, logits: Array) -> None:
    """BLAS is avoided, because its rounding depends on a row's position, and equal rows must tie exactly."""
    for j in range(len(weights)):
        column, weight = values[j], weights[j]
        for row in range(len(logits)):
            logits[row] += weight * column[row]


@compiled
def gather_sparse(offsets: Array, indices: Array, values: Array, weights: Array, logits: Array) -> None:
    """Empty `values` mean that all are 1."""
    for row in range(len(logits)):
        total = 0.0
        for entry in range(offsets[row], offsets[row + 1]):
            at = np.uint64(entry)  # An unsigned index spares the test for a negative one.
            total += weights[indices[at]] * (values[at] if len(values) else 1.0)
        logits[row] += total


@compiled
def scatter_sparse(offsets: Array, indices: Array, values: Array, amounts: Array, sums: Array) -> None:
    for row in range(len(amounts)):
        amount = amounts[row]
        for entry in range(offsets[row], offsets[row + 1]):
            at = np.uint64(entry)
            sums[indices[at]] += amount * (values[at] if len(values) else 1.0)


@compiled
def logistic_terms(logits: Array, clicks: Array, row_weights: Array, residuals: Array, curvature: Array) -> float:
    """Returns the summed log loss, and fills in each row's two derivatives. Empty `row_weights` mean that all are 1.

    It takes one exponential a row and, without row weights, one logarithm for each 512 rows: that of their product.
    """
    total = 0.0
    for first in range(0, len(logits), 512):
        product_less_one = linear = 0.0
        for row in range(np.uint64(first), np.uint64(min(first + 512, len(logits)))):
            logit, weight = logits[row], row_weights[row] if len(row_weights) else 1.0
            small = np.exp(-abs(logit))
            larger = 1 / (1 + small)
            residuals[row] = weight * (larger * max(small, logit >= 0) - clicks[row])
            curvature[row] = weight * small * larger * larger
            linear += weight * (max(logit, 0.0) - clicks[row] * logit)
            if len(row_weights):
                linear += weight * np.log1p(small)
            else:
                product_less_one = product_less_one * (1 + small) + small
        total += linear + np.log1p(product_less_one)
    return total


@compiled
def add_half_gram(rows: Array, places: Array, values: Array, curvature: Array, size: int, half: Array) -> None:
    """Adds H to `half`, a lower triangle packed line by line, where H + Hᵀ = Xᵀ diag(curvature) X.

    The entries of X are taken place by place, so that the one line which is added to stays in the cache.
    Each meets those of its row that came before it.
    """
    row_starts, next_of_place = _starts(rows, len(curvature)), _starts(places, size)
    by_place = np.empty(len(rows), np.uint32)
    for entry in range(len(rows)):
        by_place[next_of_place[places[entry]]] = entry
        next_of_place[places[entry]] += 1
    row_ends, met_places, met_values = row_starts.copy(), np.empty(len(rows), np.uint16), np.empty(len(rows))
    for taken in by_place:
        row, place, value = rows[taken], places[taken], values[taken]
        line_start, scaled, end = np.uint64(place * (place + 1) // 2), curvature[row] * value, row_ends[row]
        for other in range(np.uint64(row_starts[row]), np.uint64(end)):
            half[line_start + met_places[other]] += scaled * met_values[other]
        half[line_start + np.uint64(place)] += scaled * value / 2
        met_places[end], met_values[end], row_ends[row] = place, value, end + 1


@compiled
def _starts(groups: Array, count: int) -> Array:
    """Returns where each group's entries would start if they were sorted by group."""
    starts = np.zeros(count + 1, np.int64)
    for group in groups:
        starts[group + 1] += 1
    for group in range(count):
        starts[group + 1] += starts[group]
    return starts


@compiled
def add_scaled_rows(rows: Array, places: Array, values: Array, dense: Array, sums: Array) -> None:
    """Adds Xᵀ · dense to `sums`, with X given as for `add_half_gram`."""
    for entry in range(len(rows)):
        source, target = dense[rows[entry]], sums[places[entry]]
        for column in range(len(source)):
            target[column] += values[entry] * source[column]
