"""An approximate inverse of the objective's Hessian.

One-hot columns are strongly correlated, which a diagonal cannot see. So the frequent indices are solved
exactly, in a dense block, and only the rare ones by the diagonal. What is known of the rare ones corrects that:
which values of a cross make up a value of its columns, and on large data the Hessian of a sample of the rows.
"""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from clickrank.numerics.arrays import Array
from clickrank.numerics.blas import blas_threads
from clickrank.optim.conjugate_gradients import conjugate_gradients
from clickrank.optim.problem import Curvature, Nesting, SampledHessian

_RIDGE = 1e-9  # Columns that sum to the bias make the block singular when nothing is penalized.
_WORTH_THREADS = 2000
_TINY = 1e-300
# Rare indices that share a row each correct the same error, and together overshoot. Damping them by the full
# number in a row is always safe; this share of it takes fewer passes.
_DAMPING = 0.6
_LONGEST_STEP = 3.0  # in the logit
_EXCHANGE_DAMPING = 0.3  # Groups overlap, and so do their exchanges.


class Preconditioner:
    def __init__(self, curvature: Curvature, l2: Array, gradient: Array, free: Array | None = None) -> None:
        """`gradient` is the objective's at present. `free` marks the indices that may move; by default all."""
        self._l2 = l2
        self._damping = max(1.0, _DAMPING * curvature.crowding)
        nesting = curvature.nesting if free is None and curvature.crowding and l2[1:].all() else None
        diagonal = curvature.diagonal
        if nesting:
            # `_Groups` damps what a group's values have in common, which leaves less for each value alone.
            share = _nested_share(nesting, curvature)
            self._damping += share * (max(1.0, curvature.crowding**0.5) - self._damping)
            # Crosses predict many rows with certainty. One that is wrong has a slope, and no curvature to end the step.
            diagonal = diagonal + np.abs(gradient).max(axis=0) / _LONGEST_STEP
        damped = self._damping * diagonal + l2
        self._inverse = np.divide(1, damped, np.zeros(len(l2)), where=damped > _TINY)
        self._complete = [(span, l2[span.start]) for span in curvature.complete if free is None and l2[span.start]]
        if free is None:
            kept, block = np.ones(len(curvature.indices), bool), curvature.block.copy()
        else:
            kept = free[curvature.indices]
            block = curvature.block[np.ix_(kept, kept)]
        self._indices = curvature.indices[kept]
        ridged = block.diagonal() * (1 + _RIDGE) + l2[self._indices] + curvature.noise[kept]
        np.fill_diagonal(block, np.where(ridged > _TINY, ridged, 1.0))
        # The transpose is the upper triangle, in the order in which LAPACK works without a copy.
        with blas_threads(several=len(block) >= _WORTH_THREADS):
            self._factor = cho_factor(block.T, overwrite_a=True, check_finite=False)
        self._groups = _Groups(nesting, curvature, l2, self._inverse) if nesting else None

    def solve(self, gradient: Array, sampled: SampledHessian | None = None) -> Array:
        """Returns the step for one output.

        Along a complete column only the penalty curves, which neither the block nor the diagonal can see, and
        which would leave a slow tail. So that direction is taken out, and solved exactly.
        """
        rest, slopes = gradient.copy() if self._complete else gradient, []
        for span, _ in self._complete:
            slopes.append((gradient[span].sum() - gradient[0]) / (span.stop - span.start))
            rest[span] -= slopes[-1]
        step = self._by_block(rest, self._inverse, self._indices)
        if self._groups:
            step -= self._groups.overshoot(rest)
        if sampled:
            step[sampled.indices] = self._by_sample(rest[sampled.indices], sampled)
        for (span, l2), slope in zip(self._complete, slopes, strict=True):
            shift = slope / l2 - step[span].mean()
            step[span] += shift
            step[0] -= shift
        if self._groups:
            step += self._groups.exchange(gradient)
        return step

    def _by_block(self, gradient: Array, inverse: Array, in_block: Array) -> Array:
        step = gradient * inverse
        step[in_block] = cho_solve(self._factor, gradient[in_block], check_finite=False)
        return step

    def _by_sample(self, gradient: Array, sampled: SampledHessian) -> Array:
        ridge = self._l2[sampled.indices] + self._damping * sampled.unexplained
        inverse, in_block = self._inverse[sampled.indices], sampled.indices.searchsorted(self._indices)
        return conjugate_gradients(
            lambda vector: sampled.times(vector) + ridge * vector,
            lambda residual: self._by_block(residual, inverse, in_block),
            gradient,
        )


class _Groups:
    """Two corrections for each group: the values of a cross that make up one value of a parent."""

    def __init__(self, nesting: Nesting, curvature: Curvature, l2: Array, inverse: Array) -> None:
        self._nesting = nesting
        members, diagonal = nesting.members, curvature.diagonal
        whole = diagonal[nesting.parents]
        # The parent's rows whose value of the cross has no weight do feel an exchange.
        uncovered = np.maximum(whole - members @ diagonal, 0) + _RIDGE * whole
        self._exchanges = _EXCHANGE_DAMPING / (l2[nesting.parents] + members @ l2 + uncovered)
        self._reach = diagonal * inverse
        self._reach[curvature.indices] = 0
        stiffness = whole + nesting.siblings * (members @ (self._reach * diagonal))
        self._overshoots = nesting.siblings / np.maximum(stiffness, 1e-30)

    def exchange(self, gradient: Array) -> Array:
        """Moving weight from a group to its parent changes no logit, so only the penalty sets that step."""
        members, parents = self._nesting.members, self._nesting.parents
        amounts = self._exchanges * (gradient[parents] - members @ gradient)
        return np.bincount(parents, amounts, len(gradient)) - amounts @ members

    def overshoot(self, gradient: Array) -> Array:
        """Every cross of a parent corrects the error that its value has as a whole.

        That adds a term of rank one to each group's diagonal, and this is its part in Woodbury's inverse.
        """
        members = self._nesting.members
        return self._reach * ((self._overshoots * (members @ (self._reach * gradient))) @ members)


def _nested_share(nesting: Nesting, curvature: Curvature) -> float:
    """Returns the share of the curvature outside the block that lies in groups."""
    outside = curvature.diagonal.copy()
    outside[curvature.indices] = 0
    return float((nesting.siblings > 0) @ (nesting.members @ outside) / max(outside.sum(), _TINY))
