"""`evaluate`: measure a model on any labelled rows."""

from dataclasses import replace

from clickrank.columns.names import unique
from clickrank.config import Config
from clickrank.engines.runtime import Runtime
from clickrank.errors import ConfigError, DataError
from clickrank.evaluation import pointwise
from clickrank.evaluation.lists import evaluate_lists, list_column
from clickrank.evaluation.measure import metrics_of, ranking_metrics
from clickrank.io.dataset import Dataset
from clickrank.messages.findings import Findings
from clickrank.messages.progress import stage
from clickrank.messages.summaries import TrainSummary
from clickrank.models.model import Model
from clickrank.ranking.position import as_served, note_other_setting, refuse_missing_positions
from clickrank.registry.run_store import RunStore
from clickrank.reporting.baselines import note_losses
from clickrank.scoring.score_rows import count_bad_rows
from clickrank.scoring.scoring_pipeline import ScoringPipeline
from clickrank.scoring.seen_in_training import note_overlap
from clickrank.transforms.rows.reader import RowSet

_ROLES = ("user", "item", "request", "propensity")


def evaluate(
    config: Config, runtime: Runtime, findings: Findings, input: str, run: str | None = None, as_of: str | None = None
) -> TrainSummary:
    stored = RunStore(config.output).run(run)
    if stored.model.preparation.log.clicks_only:
        raise ConfigError(
            "A clicks-only model has no click probability to measure. Make lists with `rank`, and measure them with "
            "`evaluate --lists`.",
            "usage",
        )
    with stage("prepare", "Reading the input"):
        pipeline = ScoringPipeline(config, stored.model, as_of, runtime, findings)
        data = pipeline.fixed(pipeline.open(input), top_slot=False)
        pipeline.refuse_partial_files(data)
        model = _without_absent_roles(pipeline, data)
        pipeline, log = ScoringPipeline(config, model, as_of, runtime, findings), model.preparation.log
        roles = [getattr(log, role) for role in _ROLES]
        wanted = unique([*model.columns, *roles, log.weight, log.impressions])
        ready = pipeline.prepare(data, wanted, labelled=True)
        note_other_setting(pipeline)
        if list_column(model):
            refuse_missing_positions(pipeline, ready)
    with stage("evaluate", "Evaluating"):
        rows, sums = count_bad_rows(RowSet(ready.engine, ready.data.fragments, ready.reader))
        summary = pipeline.account(ready, sums)
        if not summary["rows"]["scored"]:
            raise DataError(f"{data.name} has no rows to evaluate.", "empty")
        evaluation = pointwise.evaluate(rows, model.scorer, pointwise.Request())
        summary["unseen"] = pipeline.account(ready, {"unseen": evaluation.unseen_counts})["unseen"]
        lists = None
        if list_column(model):
            served = as_served(model, None, lambda: pipeline.prepare(pipeline.fixed(data, top_slot=True), wanted, True))
            lists = evaluate_lists(rows, model, served, None, config.rank.k)
        metrics = metrics_of(evaluation, "input", findings) | ranking_metrics(model, lists, rows, findings)
        note_losses(metrics.get("ranking"), model.preparation.position, findings)
        note_overlap(pipeline, stored, input, data, summary["unseen"])
    measured: TrainSummary = {"threshold": model.scorer.threshold, "metrics": metrics}
    return {"status": "evaluated", "run": stored.id, **summary, **measured}


def _without_absent_roles(pipeline: ScoringPipeline, data: Dataset) -> Model:
    """Returns the model without the roles that these rows lack, so that the metrics which need them are left out."""
    model, log = pipeline.model, pipeline.log
    columns = {role: getattr(log, role) for role in (*_ROLES, "weight")}
    absent = {role: None for role, name in columns.items() if name and not pipeline.can_make(data, name)}
    if "item" in absent:
        absent["propensity"] = None
    log = log.model_copy(update=absent)
    exposure = model.exposure if log.item else None
    return replace(model, preparation=replace(model.preparation, log=log), exposure=exposure)
