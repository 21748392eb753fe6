"""A model's metrics on labelled rows, for `train` and `evaluate` alike."""

from collections.abc import Sequence
from typing import Any

from clickrank.engine import Engine
from clickrank.evaluation.lists import evaluate_lists
from clickrank.evaluation.pointwise import Evaluation
from clickrank.evaluation.policy import evaluate_policy
from clickrank.log.pieces import Piece
from clickrank.log.reader import Reader
from clickrank.log.splits import Part
from clickrank.model.model import Model
from clickrank.workflows.job import Job

_LOWEST_MEAN_WEIGHT, _HIGHEST_MEAN_WEIGHT = 0.7, 1.4
"""Off-policy weights average 1. An interval wholly beyond these shows that something is wrong."""


def metrics_of(job: Job, evaluation: Evaluation, rows: str) -> dict[str, Any]:
    metrics = evaluation.metrics()
    by_label = metrics.get("labels") or {evaluation.scorer.outputs[0]: metrics}
    for label, own in by_label.items():
        if own["auc"] is None:
            job.note(
                "undefined_metric",
                f"The {rows} rows hold one class of {label!r} only, so their AUC and PR-AUC are undefined. "
                "Take more rows.",
            )
        elif own["precision"] is None and evaluation.scorer.kind != "multinomial":
            job.note(
                "undefined_metric",
                f"No {rows} row reaches the threshold for {label!r}, so precision is undefined. "
                "Lower `decision.threshold`.",
            )
    return metrics


def ranking_metrics(
    job: Job, engine: Engine, pieces: Sequence[Piece], reader: Reader, parts: Sequence[Part], model: Model
) -> dict[str, Any]:
    """Those that the log's columns allow. They concern the first label."""
    log = model.preparation.log
    found: dict[str, Any] = {}
    if model.scorer.kind == "multinomial":
        return found
    if by := log.request or log.user:
        found["ranking"] = evaluate_lists(engine, pieces, reader, parts, model, by, job.config.rank.k)
        if not found["ranking"]["lists"]:
            job.note(
                "undefined_metric",
                f"No {by!r} has both a click and a non-click in these rows, so the ranking metrics are undefined.",
            )
    if log.propensity and model.exposure and (estimates := evaluate_policy(engine, pieces, reader, parts, model)):
        found["off_policy"] = estimates
        _note_odd_weights(job, estimates["mean_weight"], log.propensity)
    return found


def _note_odd_weights(job: Job, weight: dict[str, float], propensity: str) -> None:
    if weight["high"] < _LOWEST_MEAN_WEIGHT or weight["low"] > _HIGHEST_MEAN_WEIGHT:
        job.note(
            "off_policy",
            f"The off-policy weights average {weight['value']:.2f}, and should average 1, "
            "so do not trust those estimates. Either the log seldom shows what the model would, "
            f"or {propensity!r} is not the chance of each item in its slot.",
        )
