"""Fits the weights and the vectors together. The validation rows set the penalty on the way, and say when to stop."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from clickrank.features.feature import KeyedFeature
from clickrank.glm.factors import Factors, row_dots
from clickrank.messages.progress import report
from clickrank.numerics.arrays import Array
from clickrank.numerics.means import Mean
from clickrank.optim.stepwise_lbfgs import Derivatives, StepwiseLbfgs
from clickrank.training.factors.curvature import Curvature, centered_step
from clickrank.training.factors.objective import SHARES, Parameters, VectorSums, derivatives, held_out_sums
from clickrank.training.factors.problem import USUAL_PENALTY, Problem

_WEIGHT_DAMPING, _VECTOR_DAMPING = 1.5, 1.0
_MOST_STEPS = 40
_PATIENCE = 4
_WORTHWHILE_SHARE = 0.005
_STEPS_BETWEEN_PRUNINGS = 4
_FEATURE_EVIDENCE, _AXIS_EVIDENCE = 2.0, 1.5
_PENALTY_STEP = 3.0
_COMMON_CAUTION, _OWN_CAUTION = 0.3, 1.0
_TUNING_RATE = 0.5
_FULL_SHARE = 0.75
_PENALTY_RANGE = (0.03, 1e4)


@dataclass(frozen=True)
class Candidate:
    parameters: Parameters
    penalties: Array
    """For each feature, the two parts of its vectors' penalty."""
    share: float = 1.0
    """The share of this model in the best blend with the linear model."""
    gain: Mean | None = None
    """The validation loss that the blend saves."""
    linear_loss: float = np.nan

    @property
    def rank(self) -> int:
        return self.parameters.factors.rank

    @property
    def saved(self) -> float:
        return self.gain.value if self.gain else -np.inf

    @property
    def margin(self) -> float:
        """A change in the validation loss that is too small to matter."""
        return _WORTHWHILE_SHARE * max(abs(self.gain.value), self.gain.error) if self.gain else 0.0


class Descent:
    """Takes steps on the training rows, for one set of vectors."""

    def __init__(self, problem: Problem, start: Parameters, penalties: Array) -> None:
        self._problem, self._start, self.penalties = problem, start, penalties
        self._weights_l2 = problem.weights_l2(start.factors)
        self._solver = StepwiseLbfgs(self._derivatives, start.flat(), self._l2())

    @property
    def parameters(self) -> Parameters:
        return self._start.at(self._solver.parameters)

    def step(self) -> bool:
        return self._solver.step(self._preconditioner())

    def tune_penalties(self, held_out: VectorSums) -> None:
        """Moves each part of the penalty downhill in the validation loss: for all features, and then for each."""
        problem, factors = self._problem, self.parameters.factors
        curvature, traces = Curvature(factors, problem.frequencies), self._diagonals()[1]
        parts, steps = problem.vectors_l2(factors, self.penalties), []
        for part in parts:
            # This is how the vectors would move if the logarithm of the part rose by 1.
            moves = -curvature.solve(traces, parts.sum(axis=0), part[:, None] * factors.vectors)
            slopes, bends = (
                problem.validation_size * np.bincount(factors.owners, row_dots(one, moves), len(self.penalties))
                for one in (held_out.gradients, curvature.times(held_out.traces, moves))
            )
            common = _cautious_step(slopes.sum(), bends.sum(), _COMMON_CAUTION)
            steps.append(common + _cautious_step(slopes + common * bends, bends, _OWN_CAUTION))
        factor = np.clip(np.exp(_TUNING_RATE * np.transpose(steps)), 1 / _PENALTY_STEP, _PENALTY_STEP)
        self.penalties = np.clip(self.penalties * factor, *np.outer(_PENALTY_RANGE, USUAL_PENALTY))
        self._solver.penalize(self._l2())

    def _derivatives(self, flat: Array) -> Derivatives:
        self._problem.passes += 1
        return derivatives(self._problem.training, self._start.at(flat))

    def _diagonals(self) -> list[Array]:
        return np.split(self._solver.derivatives.curvature, [self._start.weights.size])

    def _vectors_l2(self) -> Array:
        return self._problem.vectors_l2(self._start.factors, self.penalties).sum(axis=0)

    def _l2(self) -> Array:
        return np.concatenate([self._weights_l2, np.repeat(self._vectors_l2(), self._start.factors.rank)])

    def _preconditioner(self) -> Callable[[Array], Array]:
        problem, (diagonal, traces) = self._problem, self._diagonals()
        is_free = problem.linear.scorer.weights[0] != 0 if problem.keeps_zeros else np.ones(len(diagonal), bool)
        is_free[0] = True
        inverse = is_free / np.maximum(_WEIGHT_DAMPING * diagonal + self._weights_l2, 1e-12)
        curvature = Curvature(self.parameters.factors, problem.frequencies)
        solve = partial(curvature.solve, _VECTOR_DAMPING * traces, self._vectors_l2())
        features = zip(problem.encoder.features, problem.encoder.starts, problem.encoder.starts[1:], strict=False)
        one_hots = [slice(*span) for one, *span in features if isinstance(one, KeyedFeature) and one.is_one_hot]

        def precondition(flat: Array) -> Array:
            gradient = self._start.at(flat)
            step = gradient.weights[0] * inverse
            for span in one_hots:
                step[span] = centered_step(flat[span, None], inverse[span, None], problem.frequencies[span])[:, 0]
            return np.concatenate([step, solve(gradient.factors.vectors).ravel()])

        return precondition


def _cautious_step(slope: Array, bend: Array, standard_errors: float) -> Array:
    """Returns Newton's step, for only as much of the slope as lies beyond some standard errors."""
    bend = np.maximum(bend, 1e-200)
    return -np.sign(slope) * np.clip((np.abs(slope) - standard_errors * np.sqrt(bend)) / bend, 0, 2)


def fit_unguided(problem: Problem, start: Candidate, steps: int) -> Candidate:
    """Takes a fixed number of steps, where there are no rows to validate on."""
    descent = Descent(problem, start.parameters, start.penalties)
    for done in range(steps):
        report(f"Factors of rank {start.rank}, step {done + 1}", done / steps)
        if not descent.step():
            break
    return replace(start, parameters=descent.parameters)


def fit_guided(problem: Problem, start: Candidate, keeps_rank: bool, may_grow: bool) -> tuple[Candidate, bool]:
    """Returns the best point on the way, and whether the fit ended early since it needs more dimensions.

    Features that add nothing lose their vectors on the way. Unless it `keeps_rank`, such dimensions go too.
    """
    descent, best, idle = Descent(problem, start.parameters, start.penalties), replace(start, gain=None), 0
    for done in range(1, _MOST_STEPS + 1):
        has_moved, earlier = descent.step(), best
        now, sums = _validated(problem, descent.parameters, descent.penalties)
        report(f"Factors of rank {now.rank}, step {done}: validation loss {now.linear_loss - now.saved:.6f}")
        best = max(best, now, key=lambda one: one.saved)
        if not has_moved:
            break
        if done > 1:
            descent.tune_penalties(sums)
        idle = 0 if now.saved - now.margin > earlier.saved else idle + 1
        if idle < _PATIENCE and done % _STEPS_BETWEEN_PRUNINGS:
            continue
        smaller = _without_noise(problem, now.parameters.factors, sums, keeps_rank)
        if may_grow and smaller.rank > _FULL_SHARE * start.rank:
            return replace(best, penalties=descent.penalties), True
        if 0 < smaller.vectors.size < now.parameters.factors.vectors.size:
            pruned, _ = _validated(problem, replace(now.parameters, factors=smaller), descent.penalties)
            if pruned.saved + pruned.margin > now.saved:
                best = pruned if pruned.saved + pruned.margin > best.saved else best
                descent, idle = Descent(problem, pruned.parameters, pruned.penalties), min(idle, 1)
        if idle >= _PATIENCE:
            break
    return best, False


def _validated(problem: Problem, parameters: Parameters, penalties: Array) -> tuple[Candidate, VectorSums]:
    assert problem.validation
    sums, linear_loss, gains = held_out_sums(problem.validation, parameters, problem.linear.scorer.weights)
    share, gain = max(zip(SHARES, gains, strict=True), key=lambda blend: blend[1].value)
    return Candidate(parameters, penalties, share, gain, linear_loss), sums


def _without_noise(problem: Problem, factors: Factors, held_out: VectorSums, keeps_rank: bool) -> Factors:
    """Drops the features and the smallest principal axes for which the validation rows give no evidence."""
    axes = principal_axes(problem, factors)
    bends = Curvature(factors, problem.frequencies).times(held_out.traces, factors.vectors)
    vectors = factors.vectors @ axes
    # A score test for each part: how hard the validation rows would pull it from zero, against that pull's variance.
    variances = problem.validation_size * vectors * (bends @ axes)
    pulls = variances - problem.validation_size * vectors * (held_out.gradients @ axes)

    def evidence(pull: Array, variance: Array) -> Array:
        return pull / np.sqrt(np.maximum(np.abs(variance), 1e-200))

    # An axis counts each pair from both of its sides. With a running sum, one lucky axis does not keep all before it.
    by_axis = evidence(pulls.sum(axis=0) / 2, variances.sum(axis=0) / 2)
    rank = factors.rank if keeps_rank else int(np.cumsum([0, *(by_axis - _AXIS_EVIDENCE)]).argmax())
    by_feature = evidence(*(np.bincount(factors.owners, one[:, :rank].sum(axis=1)) for one in (pulls, variances)))
    kept = by_feature[factors.owners] > _FEATURE_EVIDENCE
    return Factors(factors.starts, factors.indices[kept], vectors[kept, :rank])


def principal_axes(problem: Problem, factors: Factors) -> Array:
    """Returns a rotation that puts the largest dimensions first. It changes no dot product."""
    return np.linalg.eigh(Curvature(factors, problem.frequencies).moments)[1][:, ::-1]
