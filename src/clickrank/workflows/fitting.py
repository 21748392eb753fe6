"""Fits an encoder and weights to some parts of the split."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from clickrank import spans
from clickrank.arrays import Array
from clickrank.features.encoder import Encoder
from clickrank.features.feature import DenseFeature, Feature, KeyedFeature
from clickrank.features.fitting import Limits, fit_encoder
from clickrank.features.numeric import History
from clickrank.glm.losses import Logistic, Loss, Softmax
from clickrank.log.splits import Part
from clickrank.model.scorer import Scorer
from clickrank.storage import Location
from clickrank.training import resources
from clickrank.training.encoded import Encoded
from clickrank.training.fitting import Fit, Fitter, Layout, Start, Strength
from clickrank.training.rows import Weighting, encoded, pieces_of
from clickrank.training.selection import Selection
from clickrank.training.starts import Checkpoint, carried_over
from clickrank.training.uncertainty import standard_errors
from clickrank.workflows.intake import Intake
from clickrank.workflows.job import Job

_NOTABLE_SCRATCH_BYTES = 2**28


@dataclass(frozen=True)
class Seed:
    """An earlier model to start from, with the `l2` of each of its fits."""

    scorer: Scorer
    l2: Sequence[float]


@dataclass(frozen=True)
class Fitted:
    scorer: Scorer
    terms: pa.Table
    fits: list[Fit]
    """One for each label of a multilabel model, else one."""
    paths: list[list[dict[str, Any]]]
    sweeps: int
    """Over the training rows, for any penalty."""
    std_errors: Array | None
    are_errors_exact: bool

    @property
    def seed(self) -> Seed:
        return Seed(self.scorer, [fit.strength.l2 for fit in self.fits])


@dataclass(frozen=True)
class _Task:
    """One loss to minimize. A multilabel model has one for each label, on the same encoded rows."""

    loss: Loss
    constant: Array
    """The weights of the best model without features."""
    constant_loss: float
    strength: Strength | None
    warm: Start | None
    checkpoint: Location | None


def fit_parts(
    job: Job,
    intake: Intake,
    parts: Sequence[Part],
    strengths: Sequence[Strength] | None,
    seed: Seed | None,
    checkpoints: Location | None,
    is_final: bool,
) -> Fitted:
    """Without `strengths`, they are chosen on the validation rows. Only a final fit is taken to full tolerance."""
    settings, profile = job.config.model, intake.profile
    rates = profile.rates(parts)
    outputs = profile.classes or tuple(job.config.log.label)
    losses: list[Loss] = [Softmax()] if profile.classes else [Logistic(label) for label in range(len(outputs))]
    fits, paths, errors, sweeps = [], [], [], 0
    with ExitStack() as stack:
        with job.clock.stage("encode", f"Encoding the {' and '.join(part.name.lower() for part in parts)} rows"):
            encoder, terms = _fit_encoder(job, intake, parts, rates[0])
            layout = layout_of(encoder, terms)
            _check_room(job, intake, encoder, layout, len(outputs) // len(losses))
            shared = stack.enter_context(intake.engine.share(encoder))
            encode = partial(encoded, intake.engine, profile.pieces, intake.reader, encoder=shared)
            weighting = Weighting(settings.negative_rate, settings.propensity_clip)
            data = stack.enter_context(encode(parts, weighting=weighting))
            validation = None if strengths else stack.enter_context(encode([Part.VALIDATION], weighting=Weighting()))
        with job.clock.stage("fit", f"Fitting {len(terms):,} weights to {data.rows:,} rows"):
            warm = _warm_starts(job, seed, encoder, outputs)
            for number, loss in enumerate(losses):
                task = _Task(
                    loss,
                    constant=np.pad(loss.constant(rates)[:, None], ((0, 0), (0, encoder.width - 1))),
                    constant_loss=loss.constant_loss(rates),
                    strength=strengths[number] if strengths else None,
                    warm=warm[number] if warm else None,
                    checkpoint=checkpoints / f"{len(parts)}-{number}.parquet" if checkpoints else None,
                )
                fitter, start = _started(job, task, data, layout)
                fit, path = _solve(fitter, task, start, validation, is_final)
                if is_final:
                    errors.append(standard_errors(fitter, fit, profile.weight[list(parts)].sum()))
                fits.append(replace(fit, passes=fit.passes + fitter.uncounted_passes()))
                paths.append(path)
                sweeps += fitter.objective.passes
    weights = np.vstack([fit.solution.weights for fit in fits])
    scorer = Scorer(encoder, weights, settings.kind, outputs, tuple(rates.tolist()), (0.5,) * len(outputs))
    std_errors = np.vstack([own for own, _ in errors]) if errors else None
    return Fitted(scorer, terms, fits, paths, sweeps, std_errors, all(is_exact for _, is_exact in errors))


def layout_of(encoder: Encoder, terms: pa.Table) -> Layout:
    counts = np.zeros(encoder.width, np.int64)
    counts[0] = encoder.rows
    counts[encoder.term_slots()] = terms["count"].to_numpy()
    one_hots = [
        slice(encoder.starts[number] + 1, encoder.starts[number + 1])
        for number, feature in enumerate(encoder.features)
        if isinstance(feature, KeyedFeature) and feature.is_one_hot
    ]
    complete = tuple(own for own in one_hots if counts[own].sum() == encoder.rows)
    return Layout(counts, encoder.per_slot(np.arange(len(encoder.features)) + 1).astype(np.int32) - 1, complete)


def _fit_encoder(job: Job, intake: Intake, parts: Sequence[Part], click_rate: float) -> tuple[Encoder, pa.Table]:
    def with_prior(feature: Feature) -> Feature:
        if isinstance(feature, DenseFeature) and isinstance(source := feature.numbers.source, History):
            return replace(feature, numbers=replace(feature.numbers, source=replace(source, prior=float(click_rate))))
        return feature

    features = job.config.features
    limits = Limits(features.bins, features.min_count, features.max_features)
    pieces, rows = pieces_of(intake.profile.pieces, parts)
    with intake.engine.deal(pieces, rows) as partitions:
        plan = [with_prior(feature) for feature in intake.plan]
        return fit_encoder(plan, limits, partitions, partial(intake.reader.tables, parts), sum(rows))


def _check_room(job: Job, intake: Intake, encoder: Encoder, layout: Layout, outputs: int) -> None:
    resources.refuse_oversized_model(encoder.width, outputs, resources.memory_limit(), intake.engine.result_limit)
    needed = resources.scratch_bytes(encoder, layout, encoder.rows)
    if intake.engine.name != "spark" or needed <= _NOTABLE_SCRATCH_BYTES:
        return
    room = resources.scratch_room(intake.engine)
    if needed > room:
        job.note(
            "scratch",
            f"The encoded rows take about {needed / 2**30:.1f} GB, and the executors have {room / 2**30:.1f} GB of "
            "scratch space. The rest is encoded again in every pass. Point `spark.local.dir` at a larger disk.",
        )


def _warm_starts(job: Job, seed: Seed | None, encoder: Encoder, outputs: tuple[str, ...]) -> list[Start]:
    settings = job.config.model
    if seed is None or settings.solver == "gd" or (seed.scorer.kind, seed.scorer.outputs) != (settings.kind, outputs):
        return []
    weights = carried_over(seed.scorer.encoder, seed.scorer.weights, encoder)
    return [Start(own, l2) for own, l2 in zip(np.split(weights, len(seed.l2)), seed.l2, strict=True)]


def _started(job: Job, task: _Task, data: Encoded, layout: Layout) -> tuple[Fitter, Start]:
    """From a checkpoint, else an earlier model, else the constant one. Gradient descent starts at zero."""
    settings = job.config.model
    save, resumed = None, None
    if task.checkpoint:
        checkpoint = Checkpoint(task.checkpoint, spans.length(job.config.runs.checkpoint_every))
        save, resumed = checkpoint.save, checkpoint.load(task.constant.shape)
    if resumed:
        job.note("resumed", "An earlier try at this run was cut off. The fit resumed from its last checkpoint.")
    cold = Start(task.constant * (settings.solver == "lbfgs"))
    start = resumed or task.warm or cold
    fitter = Fitter(data, layout, task.loss, settings, start, save)
    # If a column has changed its unit, the old weights saturate every row, and leave no curvature to go by.
    if start is task.warm and not fitter.solver.point.loss < 2 * task.constant_loss:
        return Fitter(data, layout, task.loss, settings, cold, save), cold
    return fitter, start


def _solve(
    fitter: Fitter, task: _Task, start: Start, validation: Encoded | None, is_final: bool
) -> tuple[Fit, list[dict[str, Any]]]:
    """The fit, and the penalties that were tried for it."""
    if task.strength:
        return fitter.fit(task.strength, None if is_final else fitter.rough_tolerance), []
    assert validation
    selection = Selection(fitter, int(fitter.layout.counts[0]), validation)
    l2 = fitter.settings.l2
    fit = selection.among(l2) if isinstance(l2, list) else selection.auto(task.constant, start.l2)
    if is_final:
        fit = fitter.polish(fit)
    return fit, selection.path
