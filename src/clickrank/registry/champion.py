"""Evaluates a new model on the test rows beside the champion, which is the model that is current."""

from contextlib import ExitStack
from dataclasses import replace

from clickrank.config import Config
from clickrank.engines.runtime import Runtime
from clickrank.errors import DataError
from clickrank.evaluation.lists import Lists, evaluate_lists, list_column
from clickrank.evaluation.pointwise import Champion, Evaluation, Request, evaluate
from clickrank.evaluation.served import OwnRows, Served
from clickrank.io.file_versions import open_version
from clickrank.messages.findings import Findings
from clickrank.messages.progress import stage
from clickrank.models.model import Model
from clickrank.ranking.held_out_catalogue import measure_catalogue
from clickrank.ranking.position import as_served
from clickrank.registry.gate import has_seen
from clickrank.reporting.baselines import note_losses
from clickrank.scoring.scoring_pipeline import Ready, ScoringPipeline
from clickrank.training.training_data import TrainingData
from clickrank.transforms.split.parts import Part


def evaluate_beside_champion(
    config: Config, data: TrainingData, model: Model, champion: Model | None, runtime: Runtime, findings: Findings
) -> tuple[Evaluation | None, Lists | None]:
    """Measures the test rows, and their lists. The champion gets the rows as its stored transforms make them."""
    rows, request = data.rows_of(Part.TEST), Request()
    if not rows.fragments:
        return None, None
    current = None
    with stage("evaluate", "Evaluating on the test rows"), ExitStack() as stack:
        if champion and not has_seen(champion.training, model.training):
            try:
                refuse_other_outputs(champion, model)
                own_rows = None
                if not is_prepared_alike(champion, model, data.prepared.columns):
                    ready = prepare_test_rows(champion, config, data, runtime, findings, top_slot=False)
                    own_rows = OwnRows.of(ready.data.fragments, ready.reader)
                if list_column(model):
                    current = served_on_test_rows(champion, own_rows, config, data, runtime, findings)
                scorer = stack.enter_context(rows.engine.broadcast(champion.scorer))
                request = replace(
                    request, champion=Champion(scorer, own_rows or OwnRows.of(rows.fragments, rows.reader))
                )
            except DataError as error:
                # A side table that has changed must fail the job. Otherwise the model would pass the gate uncompared.
                for fragment in (one for side in data.prepared.sides for one in side.data.fragments):
                    with open_version(fragment.file, fragment.version):
                        pass
                reason = f"The current model cannot score this log, so only the constant model was the bar. {error}"
                findings.add("not_compared", reason)
        test = evaluate(rows, model.scorer, request)
    return test, measure_test_lists(config, data, model, current, runtime, findings)


def catalogue_beside_champion(
    config: Config, data: TrainingData, model: Model, champion: Model | None, runtime: Runtime, findings: Findings
) -> Lists | None:
    """Measures catalogue lists as of the start of the test rows, and notes a loss to popularity."""
    current = champion if champion and not has_seen(champion.training, model.training) else None
    catalogue = measure_catalogue(config, data, model, current, runtime, findings)
    note_losses(catalogue.summary() if catalogue else None, model.preparation.position, findings)
    return catalogue


def measure_test_lists(
    config: Config, data: TrainingData, model: Model, current: Served | None, runtime: Runtime, findings: Findings
) -> Lists | None:
    if not list_column(model):
        return None
    with stage("evaluate", "Measuring the test lists"):
        served = served_on_test_rows(model, None, config, data, runtime, findings)
        return evaluate_lists(data.rows_of(Part.TEST), model, served, current, config.rank.k)


def served_on_test_rows(
    model: Model, as_logged: OwnRows | None, config: Config, data: TrainingData, runtime: Runtime, findings: Findings
) -> Served:
    return as_served(model, as_logged, lambda: prepare_test_rows(model, config, data, runtime, findings, top_slot=True))


def prepare_test_rows(
    model: Model, config: Config, data: TrainingData, runtime: Runtime, findings: Findings, top_slot: bool
) -> Ready:
    pipeline = ScoringPipeline(config, model, None, runtime, findings, data.prepared.sides)
    fragments = data.prepared.data.fragments if pipeline.uses_other_rows else data.rows_of(Part.TEST).fragments
    raw = data.prepared.data.with_fragments(replace(one, sidecars=()) for one in fragments)
    return pipeline.prepare(pipeline.fixed(raw, top_slot), model.columns)


def refuse_other_outputs(champion: Model, model: Model) -> None:
    old, new = champion.scorer, model.scorer
    if old.kind != new.kind or (old.kind != "binary" and old.outputs != new.outputs):
        raise DataError("It has other outputs than the new model.")


def is_prepared_alike(champion: Model, model: Model, columns: list[str]) -> bool:
    old, new = champion.preparation, model.preparation.redacted()
    is_alike = (old.log, old.key_rules, old.context) == (new.log, new.key_rules, new.context)
    return is_alike and not champion.history and set(champion.columns) <= set(columns)
