"""A solver's whole view of a problem. Weights have the shape (outputs, indices); index 0 is the bias."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np

from clickrank.numerics.arrays import Array

Stop: TypeAlias = Literal["converged", "max_passes", "steps", "separation", "stalled", "diverged"]
Watcher: TypeAlias = Callable[[Array, float, float], None]
"""A function that is told the weights, the objective and the estimated relative gap after each step."""


@dataclass(frozen=True)
class Nesting:
    """Groups of indices, each with a parent index: a row that has a member of a group has no other, and has its parent.

    The values of a cross that share a value of one of its columns are such a group.
    """

    members: Any
    """A sparse matrix of ones, of shape (groups, indices)."""
    parents: Array
    siblings: Array
    """For groups by a cross's largest parent, the number of crosses whose largest parent that is. 0 for the others."""


@dataclass(frozen=True)
class SampledHessian:
    """The loss's Hessian over some indices, which include the dense block's, as a sample of the rows shows it."""

    indices: Array
    times: Callable[[Array], Array]
    unexplained: Array
    """The part of the diagonal that `times` leaves out, because the sample has too few rows with that index."""


@dataclass(frozen=True)
class Curvature:
    """The loss's Hessian: all of its diagonal, and a dense block over the indices that matter most."""

    diagonal: Array
    block: Array
    """Only its lower triangle is filled in."""
    indices: Array
    """The indices that the block covers."""
    crowding: float
    """How many of the other indices a row has, among the rows that have any. 0 if the block holds them all."""
    noise: Array
    """For each of the block's indices, the curvature that the rows left out of its sample could hide."""
    complete: tuple[slice, ...] = ()
    """Ranges in which every row has exactly one index. Raising a range, and lowering the bias alike, moves no logit."""
    nesting: Nesting | None = None


@dataclass(frozen=True)
class Point:
    weights: Array
    loss: float
    gradient: Array
    curvature: Curvature | None = None


class MeanLoss(Protocol):
    passes: int

    def at(self, weights: Array, curvature: bool = False) -> Point: ...

    def sampled_hessian(self) -> SampledHessian | None:
        """Returns it near the latest point, or None if no sample is kept."""


@dataclass(frozen=True)
class Penalty:
    l2: Array
    """The strength for each index. It is 0 for the bias."""
    l1: float = 0.0

    @classmethod
    def even(cls, width: int, l2: float, l1: float = 0.0) -> "Penalty":
        return cls(np.concatenate([[0.0], np.full(width - 1, l2)]), l1)

    @property
    def is_none(self) -> bool:
        return not self.l1 and not self.l2.any()

    def objective(self, point: Point) -> float:
        squares = np.einsum("j,ij,ij->", self.l2, point.weights, point.weights)
        sizes = np.abs(point.weights[:, 1:]).sum() if self.l1 else 0.0
        return float(point.loss + squares / 2 + self.l1 * sizes)

    def gradient(self, point: Point) -> Array:
        """Returns the objective's gradient or, at a kink of the L1 penalty, the smallest subgradient."""
        smooth = point.gradient + self.l2 * point.weights
        if self.l1:
            slopes, weights = smooth[:, 1:], point.weights[:, 1:]
            smooth[:, 1:] = np.where(weights == 0, shrink(slopes, self.l1), slopes + self.l1 * np.sign(weights))
        return smooth


def shrink(values: Array, amount: float) -> Array:
    return np.sign(values) * np.maximum(np.abs(values) - amount, 0)


@dataclass(frozen=True)
class Solution:
    weights: Array
    objective: float
    stop: Stop
    gap: float
    """An estimate of (objective − optimum) / optimum."""
    separating: tuple[int, ...] = ()
    """After the stop `separation`, these are the indices whose weights would grow without end, fastest first."""


class Solver(Protocol):
    """Keeps its place between calls, so that the next penalty starts from the last one's optimum."""

    point: Point

    def minimize(self, penalty: Penalty, tolerance: float, watch: Watcher) -> Solution: ...
