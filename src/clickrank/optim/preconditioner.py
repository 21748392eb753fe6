"""An approximate inverse of the objective's Hessian.

One-hot columns are strongly correlated, which a diagonal cannot see. So the frequent slots are solved
exactly in a dense block, in which each column's rare slots take part as a few groups.
"""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from clickrank.arrays import Array
from clickrank.optim.problem import Curvature

_RIDGE = 1e-9  # Columns that sum to the bias make the block singular when nothing is penalized.


class Preconditioner:
    def __init__(self, curvature: Curvature, l2: Array, free: Array | None = None) -> None:
        """`free` marks the slots that may move; by default all."""
        places = curvature.places + 1  # Place 0 now collects the slots that are not in the block.
        alone = (np.bincount(places) == 1)[places] & (places > 0)
        if free is not None:
            places = np.where(alone & free, places, 0)
        self._places, self._size = places, len(curvature.block) + 1
        self._used = np.flatnonzero(np.bincount(places, minlength=self._size)[1:])
        diagonal = curvature.diagonal + l2
        self._inverse = np.divide(1, diagonal, np.zeros(len(l2)), where=~alone & (diagonal > 1e-300))
        block = curvature.block[np.ix_(self._used, self._used)] if free is not None else curvature.block.copy()
        added = np.bincount(places, l2 + _RIDGE * diagonal, self._size)[1:][self._used] + curvature.noise
        own = block.diagonal() + added
        np.fill_diagonal(block, np.where(own > 1e-300, own, 1.0))
        # The block is symmetric, and its transpose is in the order in which LAPACK works without a copy.
        self._factor = cho_factor(block.T, overwrite_a=True, check_finite=False)

    def solve(self, gradient: Array) -> Array:
        """For one output."""
        together = np.zeros(self._size)
        sums = np.bincount(self._places, gradient, self._size)[1:][self._used]
        together[self._used + 1] = cho_solve(self._factor, sums, check_finite=False)
        return together[self._places] + gradient * self._inverse
