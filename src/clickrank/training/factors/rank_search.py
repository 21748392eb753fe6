"""Grows the factors in stages. Each stage probes the residuals for more dimensions, and then fits them all."""

from dataclasses import replace

import numpy as np

from clickrank.errors import ConfigError
from clickrank.glm.factors import Factors
from clickrank.messages.findings import Findings
from clickrank.messages.summaries import Record
from clickrank.training import resources
from clickrank.training.factors.curvature import centered
from clickrank.training.factors.descent import Candidate, fit_guided, fit_unguided
from clickrank.training.factors.objective import Parameters
from clickrank.training.factors.probe import probe
from clickrank.training.factors.problem import Problem, features_for_vectors

_ADDED_RANK, _LARGEST_RANK = 8, 64
_MOST_STAGES = 3
_UNGUIDED_STEPS = 20
_STANDARD_ERRORS = 3.0
_WORTHWHILE_GAIN = 1e-3


class RankSearch:
    def __init__(self, problem: Problem, findings: Findings) -> None:
        self._problem, self._findings = problem, findings
        self._features = features_for_vectors(problem.encoder.features)
        self.path: list[Record] = []

    def auto(self, warm: Candidate | None) -> Candidate | None:
        """Returns None unless factors lower the validation loss beyond chance."""
        best = latest = self._empty()
        is_full = is_unfinished = False
        for stage in range(_MOST_STAGES):
            rank = min(3 * latest.rank if is_full else latest.rank + _ADDED_RANK, _LARGEST_RANK)
            start = warm if warm and not stage else self._grown(latest, rank, must_help=not is_full)
            if not start or not self._fits_in_memory(start.parameters.factors):
                break
            may_grow = start.rank < _LARGEST_RANK and stage < _MOST_STAGES - 1 and start is not warm
            earlier, (latest, is_full) = latest, self._fit(start, keeps_rank=False, may_grow=may_grow)
            if _helps(latest) and latest.saved > best.saved + _WORTHWHILE_GAIN * latest.linear_loss:
                best, is_unfinished = latest, is_full
            elif start is warm:
                latest = best
            elif not is_full or latest.saved < earlier.saved:
                break
            if latest.rank >= _LARGEST_RANK:
                break
        if is_unfinished:  # It was cut short to grow, and more dimensions did not help.
            best = max(best, self._fit(best, keeps_rank=False, may_grow=False)[0], key=lambda one: one.saved)
        return best if best.rank else None

    def fixed(self, rank: int, warm: Candidate | None) -> Candidate | None:
        """Returns None only if no value has enough rows for a vector."""
        problem, start = self._problem, warm or self._empty()
        if shortage := self._shortage(len(problem.indices(self._features, rank)), rank):
            raise ConfigError(f"{shortage} Or lower `model.factors`.", "memory")
        if start.rank < rank:
            grown = self._grown(start, rank, must_help=False)
            if not grown:
                return None
            start = grown
        if problem.validation:
            return self._fit(start, keeps_rank=True, may_grow=False)[0]
        penalties = problem.penalties_above_noise(start.parameters.factors)
        return fit_unguided(problem, replace(start, penalties=penalties), _UNGUIDED_STEPS)

    def _empty(self) -> Candidate:
        encoder = self._problem.encoder
        factors = Factors(encoder.starts, np.zeros(0, np.int64), np.zeros((0, 0)))
        return Candidate(Parameters(self._problem.start(factors), factors), self._problem.usual_penalties)

    def _grown(self, model: Candidate, rank: int, must_help: bool) -> Candidate | None:
        problem, factors = self._problem, model.parameters.factors
        beneath = model.parameters if factors.rank else Parameters(problem.without_sparse_crosses(), factors)
        probed = probe(problem, beneath, self._features, range(factors.rank, rank))
        if must_help and not probed.features:
            return None
        features = (probed.features | set(factors.features)) or self._features
        indices = problem.indices(features, rank)
        if not len(indices):
            return None
        vectors = np.hstack([part.at_indices(indices).vectors for part in (factors, probed.factors)])
        grown = centered(Factors(factors.starts, indices, vectors), problem.frequencies)
        weights = model.parameters.weights + (problem.start(grown) - problem.start(factors))
        return replace(model, parameters=Parameters(weights, grown))

    def _fit(self, start: Candidate, keeps_rank: bool, may_grow: bool) -> tuple[Candidate, bool]:
        fitted, is_full = fit_guided(self._problem, start, keeps_rank, may_grow)
        loss = fitted.linear_loss - fitted.saved
        self.path.append({"rank": fitted.rank, "passes": self._problem.passes, "validation_loss": loss})
        return fitted, is_full

    def _fits_in_memory(self, factors: Factors) -> bool:
        if shortage := self._shortage(*factors.vectors.shape):
            self._findings.add("memory", f"The search for factors stopped early. {shortage}")
        return not shortage

    def _shortage(self, vectors: int, rank: int) -> str | None:
        limits = resources.memory_limit(), self._problem.training.engine.result_limit
        return resources.factors_shortage(self._problem.encoder.width, vectors, rank, *limits)


def _helps(fitted: Candidate) -> bool:
    assert fitted.gain
    return fitted.saved > max(_STANDARD_ERRORS * fitted.gain.error, _WORTHWHILE_GAIN * fitted.linear_loss)
