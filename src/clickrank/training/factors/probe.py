"""Looks for low-rank structure in a model's residuals, by power iteration.

Zero is a saddle point for the vectors, and a solver that starts near it needs dozens of passes to leave. Here each
pass multiplies some vectors by the matrix of residuals, whatever their size. The validation rows then say which
features have found more than noise, so a log without such structure costs only a few light passes.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from clickrank.glm.factors import Factors
from clickrank.glm.losses import log_loss, logit
from clickrank.messages.progress import report
from clickrank.numerics.arrays import Array
from clickrank.training.factors.curvature import TINY, Curvature, centered
from clickrank.training.factors.objective import Parameters, VectorSums, probe_sums
from clickrank.training.factors.problem import Problem

_FEWEST_PASSES, _USUAL_PASSES, _MOST_PASSES = 3, 5, 9
_HINT, _BEYOND_CHANCE, _PLAIN = 3.0, 5.5, 50.0
"""Levels of evidence, in standard errors."""
_GROWTH = 1.5
_LEAST_GAIN = 2e-4
_MOST_FAVOR = 5.0
_PRIOR_CURVATURE = 10.0
_LEAST_CURVATURE = 1.0
_FEWEST_VALUES = 2**14
_START_SIZE = 0.5


@dataclass(frozen=True)
class Probed:
    factors: Factors
    """Vectors to start a fit from."""
    features: set[int]
    """The features whose vectors the validation rows agree with. It is empty if those promise too little."""


def probe(problem: Problem, model: Parameters, features: Collection[int], dimensions: range) -> Probed:
    indices = _probed_indices(problem, features, len(dimensions))
    evidence = [np.zeros(len(problem.encoder.features))] * 2
    factors = Factors(problem.encoder.starts, indices, problem.random_vectors(indices, dimensions))
    if not len(indices):
        return Probed(factors, set())
    prior, curvatures = _PRIOR_CURVATURE / problem.size, problem.curvatures[indices, None]
    factors = replace(factors, vectors=factors.vectors * np.sqrt(curvatures) / (curvatures + prior))
    factors, earlier = _whitened(problem, centered(factors, problem.frequencies), np.zeros_like(factors.vectors))
    echoes = np.zeros(len(indices))
    for done in range(1, _MOST_PASSES + 1):
        sums = probe_sums(problem.training, model, factors)
        problem.passes += 1
        gains = 1 / (sums.curvatures + prior)
        vectors = gains[:, None] * (-sums.gradients - echoes[:, None] * earlier)
        following = centered(replace(factors, vectors=vectors), problem.frequencies)
        evidence.append(_evidence(problem, model, factors, following))
        report(f"Looking for factors, pass {done}: {evidence[-1].max():.1f} standard errors")
        # A feature whose vectors are only noise would drown the others in the next pass.
        favors = np.clip(evidence[-1] - 1, 1, _MOST_FAVOR)[factors.owners]
        echoes = _echoes(problem, factors, sums, gains * favors)
        following = replace(following, vectors=following.vectors * favors[:, None])
        factors, earlier = _whitened(problem, following, factors.vectors)
        if problem.validation and _is_settled(done, [float(one.max()) for one in evidence], bool(dimensions.start)):
            break
    # The two sides of an interaction take turns. A sum of two passes has both, and with signs that agree.
    start = _with_size(problem, factors, 1).vectors + _with_size(problem, replace(factors, vectors=earlier), 1).vectors
    return Probed(
        _with_size(problem, replace(factors, vectors=start), _START_SIZE), _promising(problem, np.max(evidence, axis=0))
    )


def _promising(problem: Problem, evidence: Array) -> set[int]:
    """With evidence z, a step along the vectors would add z² / 2 to the log likelihood of the validation rows."""
    rate = problem.linear.scorer.rates[0]
    worthwhile = _LEAST_GAIN * problem.validation_size * log_loss(logit(rate), np.array(rate))
    helps = evidence.max() > max(_BEYOND_CHANCE, np.sqrt(2 * worthwhile))
    return set(np.flatnonzero(evidence > _HINT).tolist()) if helps else set()


def _probed_indices(problem: Problem, features: Collection[int], rank: int) -> Array:
    """Where values are many, those with hardly any rows are left out. They would add time, and mostly noise."""
    indices = problem.indices(features, rank)
    is_telling = problem.curvatures[indices] * problem.size >= _LEAST_CURVATURE
    return indices[is_telling] if len(indices) > _FEWEST_VALUES and is_telling.any() else indices


def _is_settled(done: int, levels: list[float], is_follow_up: bool) -> bool:
    """Real structure grows by a factor in every pass until it is found. Noise does not."""
    level, before = max(levels[-2:]), max(levels[:-2])
    if level > _PLAIN:
        return done >= _FEWEST_PASSES and levels[-1] < _GROWTH * levels[-2]
    if is_follow_up and level < _HINT:  # What takes longer to show is small beside what is already found.
        return done >= _FEWEST_PASSES
    return done >= _USUAL_PASSES and (level < _HINT or level < _GROWTH * before)


def _evidence(problem: Problem, model: Parameters, factors: Factors, following: Factors) -> Array:
    """It is a score test: do the validation rows pull the vectors the same way as the training rows?"""
    count = len(problem.encoder.features)
    if not problem.validation:
        return np.zeros(count)
    sums, moves = probe_sums(problem.validation, model, factors), following.vectors
    bends = Curvature(factors, problem.frequencies).times(sums.traces, moves)
    pulls, variances = (
        np.bincount(factors.owners, (one * moves).sum(axis=1), count) for one in (sums.gradients, bends)
    )
    return -pulls * np.sqrt(problem.validation_size / np.maximum(variances, 1e-200))


def _echoes(problem: Problem, factors: Factors, sums: VectorSums, gains: Array) -> Array:
    """Returns the share of each vector that comes back to it two passes later, through the noise of its own rows.

    Unless that is taken out, as in approximate message passing, the noise grows almost as fast as real structure.
    """
    lengths = Curvature(factors, problem.frequencies).lengths
    curvatures = np.array([sums.curvatures[span].sum() for span in factors.spans])
    by_feature = np.array([sums.curvatures[span] @ gains[span] for span in factors.spans]) / max(curvatures.max(), TINY)
    others = np.repeat(by_feature.sum() - by_feature / lengths, [span.stop - span.start for span in factors.spans])
    return sums.curvatures * others / problem.size


def _whitened(problem: Problem, factors: Factors, earlier: Array) -> tuple[Factors, Array]:
    """Keeps the dimensions from all turning to the strongest one. The vectors of the pass before are mapped alike."""
    sizes, axes = np.linalg.eigh(Curvature(factors, problem.frequencies).moments)
    whitening = (axes / np.sqrt(np.maximum(sizes, max(1e-6 * sizes[-1], 1e-100)))) @ axes.T
    return replace(factors, vectors=factors.vectors @ whitening), earlier @ whitening


def _with_size(problem: Problem, factors: Factors, size: float) -> Factors:
    present = np.sqrt(np.trace(Curvature(factors, problem.frequencies).moments))
    return replace(factors, vectors=factors.vectors * (size / max(present, 1e-100)))
