"""Scores a candidate in one pass over the residuals, with no fit.

Each cell takes one Newton step on the first rows. The score is what those weights would save on the other rows.
"""

from collections.abc import Sequence

import numpy as np

from clickrank.numerics.arrays import Array
from clickrank.numerics.compiled import compiled
from clickrank.training.crosses.candidates import Candidate, Candidates
from clickrank.training.crosses.columns import Column
from clickrank.training.crosses.residuals import Residuals

_PENALTIES = np.array([1.0, 20.0])
_LONGEST_STEP = 8.0
_LEAST_EVIDENCE = 2.0
_MOST_CELL_BITS = 20


def screen(candidates: Candidates, chosen: Sequence[Candidate], residuals: Residuals, fitted: int) -> list[float]:
    """Returns the fall in the summed loss that each candidate promises, or 0 if there is no sign of one.

    The first `fitted` rows set the weights, and the others judge them.
    """
    scores, start, first = [], None, None
    for candidate in chosen:
        if len(candidate) == 1:
            first, start = candidates.column(candidate), None
            last = Column(np.ones(candidates.rows, np.int32), 2)
        else:
            if first is None or start != candidate[:-1]:
                first, start = candidates.product(candidate[:-1]), candidate[:-1]
            last = candidates.columns[candidate[-1]]
        scores.append(_promise(first, last, residuals, fitted))
    return scores


def _promise(first: Column, last: Column, residuals: Residuals, fitted: int) -> float:
    pairs, others = first.beside(last)
    cells, errors, curvatures = pairs.derivatives(residuals.errors, residuals.curvatures, len(residuals.errors))
    stop = pairs.entries_before(fitted)
    bits = min((first.size * last.size).bit_length(), (2 * stop + 1).bit_length(), _MOST_CELL_BITS)
    is_exact = first.size * last.size <= 2**bits
    # Cells that do not fit the table share its places by a hash, which adds only a little noise.
    scatter, shift = (1, 0) if is_exact else (0x9E3779B97F4A7C15, 64 - bits)
    places = np.uint64(last.size), np.uint64(scatter), np.uint64(shift)
    table, penalties = np.zeros((2**bits, 2), np.float32), _PENALTIES * residuals.dispersion
    slope, bend, noise = _held_out_sums(cells, others, places, errors, curvatures, stop, table, penalties)
    step = np.minimum(slope / (bend + 1e-300), _LONGEST_STEP)
    return float(np.max((step * slope - step**2 * bend / 2) * (slope > _LEAST_EVIDENCE * np.sqrt(noise))))


@compiled
def _held_out_sums(
    cells: Array,
    others: Array,
    places: tuple[np.uint64, np.uint64, np.uint64],
    errors: Array,
    curvatures: Array,
    stop: int,
    table: Array,
    penalties: Array,
) -> Array:
    """Returns, for both penalties, the held-out loss's slope along the weights, its curvature and the slope's noise."""
    width, scatter, shift = places
    for entry in range(stop):
        if cells[entry] > 0 and others[entry] > 0:
            place = (np.uint64(cells[entry]) * width + np.uint64(others[entry])) * scatter >> shift
            table[place, 0] += errors[entry]
            table[place, 1] += curvatures[entry]
    sums = np.zeros((3, 2))
    for entry in range(stop, len(cells)):
        if cells[entry] > 0 and others[entry] > 0:
            place = (np.uint64(cells[entry]) * width + np.uint64(others[entry])) * scatter >> shift
            for at in range(2):
                weight = table[place, 0] / (table[place, 1] + penalties[at])
                sums[0, at] += errors[entry] * weight
                sums[1, at] += curvatures[entry] * weight**2
                sums[2, at] += (errors[entry] * weight) ** 2
    return sums
