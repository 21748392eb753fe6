"""An approximate Hessian of the vectors, in which each vector stands alone.

A vector's block is its own trace times a shape that its whole feature shares: the covariance of the rest of a row.
Inverting that makes a step much like one of alternating least squares.
"""

import numpy as np

from clickrank.glm.factors import Factors
from clickrank.numerics.arrays import Array

TINY = 1e-300


class Curvature:
    def __init__(self, factors: Factors, frequencies: Array) -> None:
        """`frequencies` holds the share of the rows that have each feature index."""
        self._spans, self._frequencies = factors.spans, frequencies[factors.indices]
        self.lengths = np.array([max(self._frequencies[span].sum(), 1) for span in self._spans])
        """Each feature's mean number of values in a row, or 1 if that is less."""
        vectors = factors.vectors
        moments = [(vectors[span].T * self._frequencies[span]) @ vectors[span] for span in self._spans]
        own = np.array(moments) / self.lengths[:, None, None]
        self.moments: Array = own.sum(axis=0)
        """The sum of v·vᵀ over the vectors of an average row."""
        sizes, self._axes = np.linalg.eigh(self.moments - own / self.lengths[:, None, None])
        sizes = np.maximum(sizes, TINY)
        self._sizes = sizes / sizes.sum(axis=1, keepdims=True)

    def times(self, traces: Array, moves: Array) -> Array:
        """Multiplies each vector's move by its block."""
        shapes = (self._axes * self._sizes[:, None]) @ self._axes.transpose(0, 2, 1)
        return traces[:, None] * np.vstack([moves[span] @ one for span, one in zip(self._spans, shapes, strict=True)])

    def solve(self, traces: Array, l2: Array, gradients: Array) -> Array:
        """Returns Newton's step for each vector, under the condition that no feature's mean vector moves."""
        steps = np.empty_like(gradients)
        for span, sizes, axes in zip(self._spans, self._sizes, self._axes, strict=True):
            inverse = 1 / (np.outer(traces[span], sizes) + l2[span, None])
            steps[span] = centered_step(gradients[span] @ axes, inverse, self._frequencies[span]) @ axes.T
        return steps


def centered_step(gradients: Array, inverse: Array, frequencies: Array) -> Array:
    """Returns Newton's step for the values of one feature, under the condition that their mean over the rows stays.

    Every feature could move all logits at once. If they all did, each step would overshoot by their number.
    """
    steps = gradients * inverse
    excess = frequencies @ steps / np.maximum(frequencies**2 @ inverse, TINY)
    return steps - np.outer(frequencies, excess) * inverse


def centered(factors: Factors, frequencies: Array) -> Factors:
    """Makes each feature's mean vector zero. Main effects then stay in the weights, and an unseen value is average."""
    vectors, frequencies = factors.vectors.copy(), frequencies[factors.indices]
    for span in factors.spans:
        vectors[span] -= np.average(vectors[span], axis=0, weights=frequencies[span])
    return Factors(factors.starts, factors.indices, vectors)
