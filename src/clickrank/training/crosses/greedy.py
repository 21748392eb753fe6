"""Takes candidates one at a time, the most promising first: bins, then pairs, then triples that extend the winners."""

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from clickrank.features.tokens import TIMES
from clickrank.messages.progress import report
from clickrank.numerics.arrays import Array
from clickrank.training.crosses.candidates import Candidate, Candidates
from clickrank.training.crosses.columns import Column
from clickrank.training.crosses.sample_fit import SampleFit, Term
from clickrank.training.crosses.screen import screen

WORTHWHILE = 5e-4
"""The least share of the validation loss that a cross must save."""
MOST_FOUND = 32
_CELLS_THAT_DOUBLE_THE_BAR = 100_000
_MOST_FAILURES = 8
_SECOND_LOOK = 64
_REFITS = 2
_EVIDENCE_TO_STAY = 2.5


@dataclass(frozen=True)
class Limits:
    by_chance: float
    """How often a log with no interaction may give one, over all the candidates."""
    growth: float
    """The number of training rows for each one in the sample."""
    min_count: int
    cells: int
    """The number of weights that the crosses may have together."""


@dataclass
class Winner:
    term: Term
    gain: float
    """The fall in validation loss that it brought."""
    cells: float
    """The number of weights that it will have."""
    evidence_to_stay: float


class GreedySearch:
    def __init__(
        self, candidates: Candidates, fit: SampleFit, penalties: Mapping[Candidate, float], limits: Limits
    ) -> None:
        """`penalties` has the `l2` of each feature of the model that is made of the candidates' columns."""
        self._candidates, self._fit, self._penalties, self._limits = candidates, fit, penalties, limits
        self._winners: dict[Candidate, Winner] = {}
        self._present: dict[Candidate, list[Term]] = {}
        self._tried = 0

    def keep(self, earlier: Sequence[Candidate], judges: Array | None = None) -> None:
        """Takes those that still help. They were chosen on other rows than `judges`, so chance did not pick them."""
        for candidate in sorted(earlier, key=len):
            if candidate not in self._winners:
                self._try(candidate, -np.inf, judges, leniency=0.5)

    def search(self) -> dict[Candidate, Winner]:
        candidates = self._candidates
        self._choose_among(candidates.curves())
        self._choose_among(candidates.pairs())
        self._loosen()
        self._choose_among(candidates.triples(one for one in (*self._penalties, *self._winners) if len(one) == 2))
        self._drop_needless()
        return self._winners

    def _choose_among(self, chosen: list[Candidate]) -> None:
        """A winner can uncover a weaker effect, so the best of the rest get a second look."""
        self._tried += len(chosen)
        least_evidence = -ndtri(self._limits.by_chance / max(self._tried, 1))
        for _ in range(2):
            chosen, before = [one for one in chosen if one not in self._winners], len(self._winners)
            scores = dict(zip(chosen, self._screen(chosen), strict=True))
            failed = self._take_best(scores, least_evidence)
            if len(self._winners) == before:
                break
            chosen = sorted((one for one in chosen if one not in failed), key=lambda one: -scores[one])[:_SECOND_LOOK]

    def _take_best(self, scores: dict[Candidate, float], least_evidence: float) -> set[Candidate]:
        """Scores mostly fall as winners are added, so only the best one is brought up to date. Returns the losers."""
        queue = [(-score, len(self._winners), candidate) for candidate, score in scores.items() if score]
        heapq.heapify(queue)
        failed: set[Candidate] = set()
        failures = 0
        while queue and failures < _MOST_FAILURES and len(self._winners) < MOST_FOUND:
            _, scored_at, candidate = heapq.heappop(queue)
            if scored_at < len(self._winners):
                if score := self._screen([candidate])[0]:
                    heapq.heappush(queue, (-score, len(self._winners), candidate))
            elif self._try(candidate, least_evidence):
                failures = 0
            else:
                failures += 1
                failed.add(candidate)
        return failed

    def _screen(self, chosen: list[Candidate]) -> list[float]:
        """Scores that fall far short of a worthwhile gain become 0."""
        fit = self._fit
        least = WORTHWHILE / 4 * fit.loss() * fit.held_out_weight
        return [score * (score > least) for score in screen(self._candidates, chosen, fit.residuals(), fit.fitted)]

    def _try(
        self, candidate: Candidate, least_evidence: float, judges: Array | None = None, leniency: float = 1
    ) -> bool:
        fit = self._fit
        # Whatever the candidate's parts can explain on their own is not its gain.
        fit.refit([*self._parts(candidate), *(one.term for one in self._related(candidate, within=True))])
        column, cells = self._bounded(self._candidates.column(candidate))
        trial = fit.trial(column, judges)
        if trial.evidence < least_evidence or trial.gain <= leniency * self._bar(cells):
            return False
        report(f"{TIMES.join(candidate)}: the validation loss falls by {trial.gain:.2g}")
        fit.add(trial.term)
        self._winners[candidate] = Winner(trial.term, trial.gain, cells, min(least_evidence, _EVIDENCE_TO_STAY))
        fit.refit([*self._parts(candidate), *(one.term for one in self._related(candidate))])
        fit.recenter()
        return True

    def _loosen(self) -> None:
        """Weakens each winner's penalty if that now helps. Otherwise a triple could win by repeating its pair."""
        for winner in self._winners.values():
            term, more = winner.term, self._fit.trial(winner.term.column, free=True)
            if more.gain > self._bar(0) / 4:
                self._fit.add(more.term)
                # The sum of two terms has the sum of their prior variances.
                term.weights, term.penalty = (
                    term.weights + more.term.weights,
                    1 / (1 / term.penalty + 1 / more.term.penalty),
                )
                winner.gain += more.gain

    def _bar(self, cells: float) -> float:
        return WORTHWHILE * self._fit.loss() * (1 + cells / _CELLS_THAT_DOUBLE_THE_BAR)

    def _parts(self, candidate: Candidate) -> list[Term]:
        """Returns the terms of the model's features within a candidate.

        A feature whose penalty is too strong would make any cross of it look good, so it may get a second term.
        """
        parts = [part for part in self._penalties if set(part) <= set(candidate)]
        for part in (part for part in parts if part not in self._present):
            column = self._candidates.product(part)
            self._present[part] = [self._fit.present_term(column, self._penalties[part])]
            if (trial := self._fit.trial(column, free=True)).gain > self._bar(0) / 4:
                self._fit.add(trial.term)
                self._present[part].append(trial.term)
        return [term for part in parts for term in self._present[part]]

    def _related(self, candidate: Candidate, within: bool = False) -> list[Winner]:
        """Returns the winners that share a column with the candidate, or only those that it contains."""
        shares = (lambda one: set(one) <= set(candidate)) if within else (lambda one: set(one) & set(candidate))
        return [winner for one, winner in self._winners.items() if shares(one)]

    def _bounded(self, column: Column) -> tuple[Column, float]:
        """Drops the rare cells for which the model would have no room. Also returns how many weights the rest need."""
        limits = self._limits
        counts = np.bincount(column.cells[: column.entries_before(self._fit.fitted)], minlength=column.size)
        counts[0] = 0
        exactly = np.bincount(counts, minlength=2)
        at_least = np.append(np.cumsum(exactly[::-1])[::-1], 0).astype(float)
        # By Heaps' law, the number of values grows as a power of the rows: the share of values that occur once.
        at_least[1] *= limits.growth ** (exactly[1] / max(at_least[1], 1))
        room = max(limits.cells - sum(winner.cells for winner in self._winners.values()), 0)
        least = max(int(np.argmax(at_least[1:] <= room)) + 1, int(np.ceil(limits.min_count / limits.growth)))
        if least > 1:
            column = replace(column, cells=column.cells * (counts >= least)[column.cells])
        return column, at_least[min(least, len(at_least) - 1)]

    def _drop_needless(self) -> None:
        """Drops each winner whose work the later ones can do."""
        fit, order = self._fit, list(self._winners)
        suspects = [
            one for place, one in enumerate(order) if any(set(one) & set(later) for later in order[place + 1 :])
        ]
        fit.refit([winner.term for winner in self._winners.values()] * bool(suspects))
        for candidate in sorted(suspects, key=lambda one: self._winners[one].gain):
            if self._has_an_effect_of_its_own(candidate):
                continue
            winner = self._winners.pop(candidate)
            heirs = self._related(candidate)
            terms = [*self._parts(candidate), *(heir.term for heir in heirs)]
            before, logits, weights = fit.loss(), fit.logits.copy(), [term.weights for term in terms]
            fit.add(winner.term, -1)
            fit.refit(terms * _REFITS)
            is_missed = fit.loss() - before >= self._bar(winner.cells) / 2
            if heirs and not (is_missed and fit.evidence(winner.term) >= winner.evidence_to_stay):
                max(heirs, key=lambda heir: heir.gain).gain += winner.gain
                continue
            self._winners[candidate], fit.logits = winner, logits
            for term, own in zip(terms, weights, strict=True):
                term.weights = own

    def _has_an_effect_of_its_own(self, pair: Candidate) -> bool:
        """Whether a pair is within a triple, and gains more than that triple's average over its third column would.

        The triple could do its work, but only for the combinations that training has seen.
        """
        triples = {one: winner for one, winner in self._winners.items() if len(pair) == 2 and set(pair) < set(one)}
        averages = 0.0
        for triple, winner in triples.items():
            third = self._candidates.columns[(set(triple) - set(pair)).pop()]
            same = 0.0 if third.is_number else np.square(np.bincount(third.cells) / len(third.cells)).sum()
            averages += winner.gain * same / max(1 - same, 1e-9)
        return bool(triples) and self._winners[pair].gain > 2 * averages
