"""Gathers what the report draws, from sums that the run already has."""

from typing import Any

import numpy as np

from clickrank.config.schema import Decision
from clickrank.evaluation.breakdown import DETAILED_OUTPUTS, GroupSums
from clickrank.evaluation.metrics.binary import Scores, best_threshold
from clickrank.evaluation.pointwise import Evaluation
from clickrank.glm.losses import sigmoid
from clickrank.models.explanation import importances, odds_ratios
from clickrank.models.model import Model
from clickrank.models.run import Run
from clickrank.numerics.arrays import Array
from clickrank.reporting.slices import Slices
from clickrank.training.fit_model import Trained
from clickrank.training.fit_weights import Fitted
from clickrank.transforms.daily_sums import Daily

_STRONGEST = 20
_ROUND_THRESHOLDS = np.concatenate(
    [[0], *(np.arange(10, 100) / 10**digits for digits in range(7, 3, -1)), np.arange(10, 1001) / 1000]
)
"""Every thousandth, and below 0.01 every number of two digits."""


def details_of(trained: Trained, test: Evaluation | None, current: Run | None, decision: Decision) -> dict[str, Any]:
    """`outputs` describes the label, or each of the first few labels or classes."""
    first, final, scorer = trained.first, trained.final, trained.model.scorer
    parts = held_out_parts(trained, test)
    stages = {"train": first} if final is first else {"train": first, "refit": final}
    outputs = []
    for output, name in enumerate(scorer.outputs[:DETAILED_OUTPUTS]):
        found: dict[str, Any] = {"name": name, "odds_ratios": odds_ratios(trained.model, output, _STRONGEST)}
        found["importance"] = importances(trained.model, output)
        if current and (same := _same_output(current.model, trained.model, name)) is not None:
            found["current_importance"] = importances(current.model, same)
        for part, (evaluation, _) in parts.items():
            found[part] = {"curves": evaluation.scores(output).curves(), "days": _days(evaluation, output)}
        if parts and (slices := Slices.of(*[*parts.values()][-1], output)):
            found["slices"] = _listed(slices)
        if parts and scorer.kind != "multinomial":
            scores = {part: evaluation.scores(output) for part, (evaluation, _) in parts.items()}
            found["thresholds"] = _thresholds(scores, scorer.thresholds[output], decision)
        outputs.append(found)
    fits = [
        {"path": path, "convergence": {name: stage.fits[number].trace for name, stage in stages.items()}}
        for number, path in enumerate(first.paths[:DETAILED_OUTPUTS])
    ]
    return {"outputs": outputs, "fits": fits, "unseen": {part: one.unseen for part, (one, _) in parts.items()}}


def held_out_parts(trained: Trained, test: Evaluation | None) -> dict[str, tuple[Evaluation, Model]]:
    """Returns the evaluations that the run has, each with the model that was evaluated."""
    parts = {"validation": (trained.validation, trained.first.model), "test": (test, trained.final.model)}
    return {part: (evaluation, model) for part, (evaluation, model) in parts.items() if evaluation}


def train_loss(fitted: Fitted) -> float:
    return float(np.mean([fit.point.loss for fit in fitted.fits]))


def _same_output(current: Model, model: Model, name: str) -> int | None:
    if current.scorer.kind == model.scorer.kind == "binary":
        return 0
    return current.scorer.outputs.index(name) if name in current.scorer.outputs else None


def _days(evaluation: Evaluation, output: int) -> dict[str, list[Any]]:
    sums = GroupSums.of(np.stack([*evaluation.days.sums.values()], axis=1), output)
    return Daily(evaluation.days.days, vars(sums)).to_json()


def _listed(slices: Slices) -> dict[str, Any]:
    counts = {"count": len(slices.codes), "features": len(np.unique(slices.features))}
    return counts | {"worst": slices.worst(), "small": slices.of_small_features(), "ids": slices.new_and_known()}


def _thresholds(scores: dict[str, Scores], chosen: float, decision: Decision) -> dict[str, Any]:
    """Returns the clicks and non-clicks that pass each round threshold, the chosen one, and the best one.

    The best is the one that training chooses unless `decision.threshold` is set.
    """
    best = best_threshold(scores.get("validation"), decision.false_positive_cost, decision.false_negative_cost)
    short = _shortened(best, [*scores.values()])
    best, chosen = short, short if chosen == best and decision.threshold is None else chosen
    thresholds = np.union1d(_ROUND_THRESHOLDS, [chosen, best])
    counts = np.stack([_passing(one, thresholds) for one in scores.values()])
    is_chosen = thresholds == chosen
    counts[:, :, is_chosen] = np.array([one.passing for one in scores.values()])[:, :, None]
    # Of a stretch in which nothing changes, the two ends are enough.
    changes = np.diff(counts).any(axis=(0, 1))
    kept = np.r_[True, changes] | np.r_[changes, True] | is_chosen | (thresholds == best)
    by_part = {part: one[:, kept].tolist() for part, one in zip(scores, counts, strict=True)}
    return {"chosen": chosen, "best": best, "at": thresholds[kept].tolist(), "passing": by_part}


def _shortened(threshold: float, scores: list[Scores]) -> float:
    """Rounds a threshold as far as leaves the same rows on each side of it."""
    rounded = np.array([float(f"{threshold:.{digits}g}") for digits in range(4, 18)])
    counts = np.vstack([_passing(one, rounded) for one in scores])
    return float(rounded[(counts == counts[:, -1:]).all(axis=0).argmax()])


def _passing(scores: Scores, thresholds: Array) -> Array:
    at_or_above = np.cumsum(np.pad(scores.histogram.sums[:2], ((0, 0), (0, 1)))[:, ::-1], axis=1)[:, ::-1]
    return at_or_above[:, np.searchsorted(sigmoid(scores.histogram.edges), thresholds)]
