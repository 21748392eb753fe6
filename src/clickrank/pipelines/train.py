"""`train`: read, transform, split, check, encode, fit, evaluate, gate and publish."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Protocol, Unpack

from clickrank.checks.check_log import UserSuite, check_log, load_checks
from clickrank.config import Config
from clickrank.engines.runtime import Runtime
from clickrank.evaluation.measure import held_out_metrics
from clickrank.evaluation.pointwise import Evaluation
from clickrank.io.sources.source import Source
from clickrank.messages.findings import Findings
from clickrank.messages.progress import stage
from clickrank.messages.summaries import TrainSummary
from clickrank.models.model import Model
from clickrank.models.persistence import save_model
from clickrank.models.run import Run
from clickrank.ranking.fit_exposure import fit_exposure
from clickrank.registry import gate
from clickrank.registry.champion import catalogue_beside_champion, evaluate_beside_champion
from clickrank.registry.publishing import Draft
from clickrank.reporting.baselines import note_losses
from clickrank.reporting.details import details_of
from clickrank.reporting.diagnosis.diagnose import diagnose
from clickrank.scoring.stored_columns import stored_columns
from clickrank.storage.location import Location
from clickrank.training.fit_model import Trained, fit_model
from clickrank.training.log_steps import Sources, add_history_columns, find_sources, read_log, split_log, transform_log
from clickrank.training.training_data import TrainingData
from clickrank.transforms.prepare import Prepared
from clickrank.transforms.split.parts import Part


class RunDraft(Protocol):
    """What training asks of the run that is being made."""

    @property
    def champion(self) -> Run | None: ...

    @property
    def champion_model(self) -> Model | None: ...

    @property
    def quarantine(self) -> Location | None: ...

    @property
    def checkpoints(self) -> Location | None: ...

    def record(self, **facts: Unpack[TrainSummary]) -> None: ...


@dataclass(frozen=True)
class Candidate:
    model: Model
    """The model as it would be stored."""
    data: TrainingData
    trained: Trained
    test: Evaluation | None
    verdict: gate.Verdict


def train(
    config: Config,
    runtime: Runtime,
    findings: Findings,
    as_of: str | datetime | None = None,
    force: bool = False,
    log: Source | None = None,
) -> TrainSummary:
    sources = find_sources(config, as_of, runtime, findings, log)
    draft = Draft(config, sources, runtime.folder("run"), findings)
    if earlier := draft.earlier_verdict(force):
        return earlier

    with draft.storing_refusals():
        suite = load_checks(config, runtime)
        rows = read_log(config, sources, runtime, [*suite.columns, *stored_columns(draft.champion_model)])
        prepared = transform_log(config, sources, rows, suite.columns, runtime, findings)
        candidate = train_candidate(config, sources, prepared, rows.rows, suite, draft, runtime, findings, force)
        trained, test, objections = candidate.trained, candidate.test, candidate.verdict.objections

        with stage("publish", "Writing the model"):
            findings += [*objections, *diagnose(config, candidate.data.profile, trained, test)]
            draft.record(details=details_of(trained, test, draft.champion, config.decision))
            save_model(candidate.model, draft.model_folder)

    return draft.publish() if force or not objections else draft.finish("rejected")


def train_candidate(
    config: Config,
    sources: Sources,
    prepared: Prepared,
    rows_read: int,
    suite: UserSuite,
    draft: RunDraft,
    runtime: Runtime,
    findings: Findings,
    force: bool = False,
    add_history: Callable[[TrainingData, Runtime], tuple[TrainingData, Location | None]] = add_history_columns,
    checks_drift: bool = True,
) -> Candidate:
    """Takes every step that depends on where the log ends, from the split to the gate."""
    data = split_log(config, sources, prepared, draft.quarantine, runtime, findings)
    draft.record(**data.summary(rows_read))

    checked = check_log(config, data, suite, draft.champion, runtime, checks_drift)
    draft.record(checks=checked.results)
    checked.refuse_failures(findings)

    data, history = add_history(data, runtime)
    trained = fit_model(config, data, draft.champion_model, draft.checkpoints, findings)
    model = replace(trained.model, history=history, exposure=fit_exposure(config, data, trained))
    draft.record(**trained.summary(model, data.engine.name))

    test, lists = evaluate_beside_champion(config, data, model, draft.champion_model, runtime, findings)
    metrics = held_out_metrics(model, trained.validation, test, lists, data.rows_of(Part.TEST), findings)
    catalogue = catalogue_beside_champion(config, data, model, draft.champion_model, runtime, findings)
    metrics["test"] |= {"catalogue": catalogue.summary()} if catalogue else {}
    draft.record(metrics=metrics)
    note_losses(metrics["test"].get("ranking"), model.preparation.position, findings)
    verdict = gate.decide(model, draft.champion, test, lists, force, catalogue)
    draft.record(**verdict.summary())
    return Candidate(model, data, trained, test, verdict)
