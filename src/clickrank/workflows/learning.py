"""From checked rows to a model: fit on train, choose on validation, and fit again on both."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clickrank.errors import ConfigError, DataError
from clickrank.evaluation.leakage import leaking_features
from clickrank.evaluation.pointwise import Evaluation, Request, evaluate
from clickrank.log.names import unique
from clickrank.log.splits import GroupSplit, Part
from clickrank.metrics.binary import best_threshold
from clickrank.model.catalogue import Ranker
from clickrank.model.exposure import Exposure
from clickrank.model.model import Model, Training
from clickrank.model.scorer import Scorer
from clickrank.ranking.exposure import DEFAULT_WEIGHT, choose_exposure, count_items, item_columns
from clickrank.storage import Location
from clickrank.training.calibrating import choose_calibration
from clickrank.training.fitting import Strength
from clickrank.training.rows import pieces_of
from clickrank.workflows.fitting import Fitted, Seed, fit_parts
from clickrank.workflows.intake import Intake
from clickrank.workflows.job import Job

_SAMPLE_CELLS = 400_000
_SAMPLE_ROWS = (5_000, 50_000)
_LOOKED_AT_ROWS = 50_000


@dataclass(frozen=True)
class Learned:
    model: Model
    first: Fitted
    """On the training rows alone."""
    final: Fitted
    validation: Evaluation | None

    def summary(self, engine: str) -> dict[str, Any]:
        scorer, each = self.model.scorer, []
        biases = np.split(scorer.original_units()[0], len(self.final.fits))
        for number, (fit, bias) in enumerate(zip(self.final.fits, biases, strict=True)):
            passes = fit.passes + (self.first.fits[number].passes if self.final is not self.first else 0)
            each.append(
                {
                    "l2": fit.strength.l2,
                    "bias": bias.item() if len(bias) == 1 else bias.tolist(),
                    "objective": fit.solution.objective,
                }
            )
            each[-1] |= {
                "passes": passes,
                "stop": fit.solution.stop,
                "gap": fit.solution.gap,
                "l2_by_feature": self.model.training.strengths[number],
            }
        summary = {
            "features": len(self.model.terms),
            "nonzero": int(np.count_nonzero(scorer.weights[:, 1:].any(axis=0))),
            **each[0],
        }
        if len(each) > 1:
            summary |= {name: sum(one[name] for one in each) for name in ("objective", "passes")}
            summary |= {
                "bias": [one["bias"] for one in each],
                "labels": dict(zip(scorer.outputs, each, strict=True)),
            }
            summary["stop"] = next((one["stop"] for one in each if one["stop"] != "converged"), "converged")
        sweeps = self.first.sweeps + (self.final.sweeps if self.final is not self.first else 0)
        return summary | {
            "search_passes": sweeps - summary["passes"],
            "engine": engine,
            "std_errors": self.model.training.std_errors,
        }


def learn(job: Job, intake: Intake, current: Model | None, checkpoints: Location | None) -> Learned:
    settings, windows = job.config.model, intake.windows
    validates = bool(intake.profile.good[Part.VALIDATION])
    refits = settings.refit and validates
    fixed = [Strength(settings.l2)] * len(job.config.log.label) if isinstance(settings.l2, float) else None
    seed = _warm_start(job, intake, current, validates)
    first = final = fit_parts(job, intake, [Part.TRAIN], fixed, seed, checkpoints, is_final=not refits)
    _refuse_divergence(job, first)
    with job.clock.stage("evaluate", "Choosing on the validation rows" if validates else "Finishing"):
        validation = _validate(job, intake, first.scorer) if validates else None
        thresholds = _thresholds(job, first.scorer, validation)
    parts = [Part.TRAIN, Part.VALIDATION] if refits else [Part.TRAIN]
    if refits:
        final = fit_parts(
            job, intake, parts, [fit.strength for fit in first.fits], first.seed, checkpoints, is_final=True
        )
    names = [feature.name for feature in final.scorer.encoder.features]
    training = Training(
        l2=tuple(fit.strength.l2 for fit in final.fits),
        strengths=tuple({names[number]: l2 for number, l2 in fit.strength.own.items()} for fit in final.fits),
        fitted_until=windows.end_of(parts[-1]),
        chosen_until=windows.end_of(Part.VALIDATION),
        end=windows.end,
        groups=(windows.split.column, windows.split.test) if isinstance(windows.split, GroupSplit) else None,
        std_errors="exact" if final.are_errors_exact else "approximate",
    )
    scorer = replace(
        final.scorer, thresholds=thresholds, calibration=validation.scorer.calibration if validation else None
    )
    exposure = _exposure(job, intake, first, validation, parts)
    model = Model(scorer, final.terms, intake.prepared.preparation, training, final.std_errors, exposure=exposure)
    return Learned(model, first, final, validation and validation.with_thresholds(thresholds))


def identities(job: Job) -> list[str]:
    return unique([job.config.log.user, job.config.log.item])


def _warm_start(job: Job, intake: Intake, current: Model | None, validates: bool) -> Seed | None:
    """Fits that only serve to choose stop short of their optimum, so their start must not know the validation rows."""
    if current is None or not job.config.model.warm_start or not any(current.training.l2):
        return None
    seen, start = current.training.fitted_until, intake.windows.end_of(Part.TRAIN)
    if validates and (seen is None or start is None or seen > start or isinstance(intake.windows.split, GroupSplit)):
        return None
    # Without a penalty the optimum need not be unique, and the start would decide which is found.
    return Seed(current.scorer, current.training.l2) if job.config.model.l2 else None


def _refuse_divergence(job: Job, fitted: Fitted) -> None:
    if any(fit.solution.stop == "diverged" for fit in fitted.fits):
        raise ConfigError(
            "Gradient descent diverged: its objective rose. Lower `model.learning_rate` from "
            f"{job.config.model.learning_rate}, "
            'move `raw` columns to `numeric`, or take `solver = "lbfgs"`.',
            "diverged",
        )


def _validate(job: Job, intake: Intake, scorer: Scorer) -> Evaluation:
    profile, settings = intake.profile, job.config.model
    clicked = int(profile.clicked_rows[Part.VALIDATION])
    size = (
        _SAMPLE_ROWS[1]
        if settings.calibration != "none"
        else np.clip(_SAMPLE_CELLS // len(scorer.encoder.columns), *_SAMPLE_ROWS)
    )
    sampling = (
        min(1.0, size / max(profile.good[Part.VALIDATION] - clicked, 1)),
        min(1.0, size / max(clicked, 1)),
    )
    pieces, request = (
        pieces_of(profile.pieces, [Part.VALIDATION])[0],
        Request(intake.reader, [Part.VALIDATION], identities(job), sampling),
    )
    validation = evaluate(intake.engine, pieces, scorer, request)
    _refuse_leaks(job, validation)
    if settings.calibration == "none":
        return validation
    sample = validation.sample
    calibration, gain = choose_calibration(
        settings.calibration, sample.logits[0], sample.labels[0].astype(float), sample.weights
    )
    verdict = (
        f"{calibration.method.capitalize()} calibration is applied" if calibration else "No calibration is applied"
    )
    job.note(
        "calibration",
        f"{verdict}: on validation rows that it had not seen, it changed the log loss by {-gain:+.5f}.",
    )
    return (
        evaluate(intake.engine, pieces, replace(scorer, calibration=calibration), request)
        if calibration
        else validation
    )


def _refuse_leaks(job: Job, validation: Evaluation) -> None:
    accepted = set(job.config.checks.accept)
    leaks = leaking_features(validation.scorer, validation.sample)
    refused = [feature for feature in leaks if not accepted & {"leakage", feature.name, *feature.columns}]
    for feature in refused or leaks:
        job.note(
            "leakage",
            f"The feature {feature.name!r} all but gives the label away: "
            f"alone, it has an AUC of {leaks[feature]:.3f} on the validation rows. "
            + (
                f'If it is filled in after the click, leave it out. If it is known before, add "{feature.name}" to '
                "`checks.accept`." * bool(refused)
            ),
        )
    if refused:
        raise DataError("\n".join(finding.message for finding in job.findings if finding.code == "leakage"), "leakage")


def _thresholds(job: Job, scorer: Scorer, validation: Evaluation | None) -> tuple[float, ...]:
    decision = job.config.decision
    if decision.threshold is not None or scorer.kind == "multinomial":
        return (0.5 if decision.threshold is None else decision.threshold,) * len(scorer.outputs)
    costs = decision.false_positive_cost, decision.false_negative_cost
    return tuple(
        best_threshold(validation.scores(output) if validation else None, *costs)
        for output in range(len(scorer.outputs))
    )


def _exposure(
    job: Job, intake: Intake, first: Fitted, validation: Evaluation | None, fitted: list[Part]
) -> Exposure | None:
    log, given = job.config.log, job.config.rank.exposure
    if not log.item:
        return None
    with job.clock.stage("evaluate", "Counting each item's recent impressions"):
        pieces, rows = pieces_of(intake.profile.pieces, [Part.TRAIN])
        candidates = [name for name in first.scorer.encoder.columns if name not in (log.user, log.position)]
        looked_at = intake.reader.read(
            pieces[int(np.argmax(rows))], unique([log.item, *candidates]), [Part.TRAIN]
        ).table[:_LOOKED_AT_ROWS]
        columns = item_columns(looked_at, log.item, candidates, intake.prepared.preparation.history)
        counts = count_items(
            intake.engine, pieces, intake.reader, [Part.TRAIN], columns, intake.windows.end_of(Part.TRAIN)
        )
        weight = None if given == "auto" else float(given)
        choice = (DEFAULT_WEIGHT * bool(log.user) if weight is None else weight), None
        if validation and log.user and first.scorer.kind != "multinomial":
            choice = choose_exposure(
                Ranker.of(first.scorer, first.terms, 0, columns), counts, validation.sample, log.user, weight
            )  # type: ignore[assignment]
        if len(fitted) > 1:
            pieces = pieces_of(intake.profile.pieces, fitted)[0]
            counts = count_items(
                intake.engine, pieces, intake.reader, fitted, columns, intake.windows.end_of(fitted[-1])
            )
    return counts.exposure(*choice)
