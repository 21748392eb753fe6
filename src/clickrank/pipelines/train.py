"""`train`: read, transform, split, check, encode, fit, evaluate, gate and publish."""

from collections.abc import Callable
from dataclasses import dataclass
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
from clickrank.messages.summaries import Record, TrainSummary
from clickrank.models.model import Model
from clickrank.models.persistence import save_model
from clickrank.models.run import JUDGED, Run
from clickrank.models.scorer import NO_PROBABILITY
from clickrank.pipelines.fit_for_gate import Fits, fit_clicks_only, fit_impressions
from clickrank.pipelines.stored_run import RunInMemory
from clickrank.registry import gate
from clickrank.registry.champion import catalogue_beside_champion, evaluate_beside_champion
from clickrank.registry.publishing import Draft
from clickrank.reporting.baselines import note_losses
from clickrank.reporting.details import details_of
from clickrank.reporting.diagnosis.diagnose import diagnose
from clickrank.scoring.stored_columns import stored_columns
from clickrank.storage.location import Location
from clickrank.training.fit_model import Trained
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
    judged: Model
    """It is another only if `model` was fitted to the test rows after the gate."""
    data: TrainingData
    trained: Trained | None
    """A clicks-only log has no fit to impressions."""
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
        suite = load_checks(config)
        rows = read_log(config, sources, runtime, [*suite.columns, *stored_columns(draft.champion_model)])
        prepared = transform_log(config, sources, rows, suite.columns, runtime, findings)
        candidate = train_candidate(config, sources, prepared, rows.rows, suite, draft, runtime, findings, force)
        trained, test, objections = candidate.trained, candidate.test, candidate.verdict.objections

        with stage("publish", "Writing the model"):
            findings += objections
            if trained:
                findings += diagnose(config, candidate.data.profile, trained, test)
                draft.record(details=details_of(trained, test, draft.champion, config.decision))
            save_model(candidate.model, draft.model_folder)
            if candidate.judged is not candidate.model:
                save_model(candidate.judged, draft.model_folder.parent / JUDGED)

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
    if config.log.clicks_only:
        fits = fit_clicks_only(config, data, runtime, findings)
    else:
        fits = fit_impressions(config, data, history, draft.champion_model, draft.checkpoints, runtime, findings)
    draft.record(**fits.summary(fits.judged))

    test, verdict = _judge(config, data, fits, draft, runtime, findings, force)
    draft.record(**verdict.summary())

    refits = config.model.refit == "all" and bool(data.profile.good[Part.TEST]) and (force or not verdict.objections)
    model = fits.stored(refits, sources.whole_log.version if fits.rounds else None)
    if refits:
        summary = fits.summary(model)
        draft.record(**summary | {"fit": summary["fit"] | {"refit": "all"}})
    return Candidate(model, fits.judged if refits else model, data, fits.trained, test, verdict)


def _judge(
    config: Config, data: TrainingData, fits: Fits, draft: RunDraft, runtime: Runtime, findings: Findings, force: bool
) -> tuple[Evaluation | None, gate.Verdict]:
    model, champion = fits.judged, _fair_champion(draft.champion, fits, data, runtime)
    current, test, lists = champion.model if champion else None, None, None
    metrics: Record = {"validation": {}, "test": {}}
    if fits.trained:
        scoring = current if current and current.scorer.has_probabilities else None
        test, lists = evaluate_beside_champion(config, data, model, scoring, runtime, findings)
        metrics = held_out_metrics(model, fits.trained.validation, test, lists, data.rows_of(Part.TEST), findings)
    else:
        findings.add("no_probability", NO_PROBABILITY)
    catalogue = catalogue_beside_champion(config, data, model, current, runtime, findings)
    metrics["test"] |= {"catalogue": catalogue.summary()} if catalogue else {}
    draft.record(metrics=metrics)
    note_losses(metrics["test"].get("ranking"), model.preparation.position, findings)
    return test, gate.decide(model, champion, test, lists, force, catalogue)


def _fair_champion(champion: Run | None, fits: Fits, data: TrainingData, runtime: Runtime) -> Run | None:
    """If the current model has seen the test rows, the one that its own gate judged stands in for it."""
    if champion is None:
        return None
    model = champion.model
    if gate.has_seen(model.training, fits.judged.training):
        model = champion.judged_model
    if model.exposure and model.exposure.signals and data.profile.good[Part.TEST]:
        from clickrank.ranking.signal_rounds import as_of_test

        model = as_of_test(model, data, runtime, fits.rounds)
    return RunInMemory(champion.folder, model)
