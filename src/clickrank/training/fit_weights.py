"""Fits an encoder and weights to some parts of the split."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from clickrank.columns import durations
from clickrank.config import Config
from clickrank.config.schema import Features
from clickrank.engines.block_cache import Encoded
from clickrank.engines.protocol import Broadcast, Engine
from clickrank.features.encoder import Encoder
from clickrank.features.feature import DenseFeature, Feature, KeyedFeature
from clickrank.features.fit_encoder import fit_encoder
from clickrank.features.numeric import History
from clickrank.glm.losses import Logistic, Loss, Softmax
from clickrank.messages.findings import Findings
from clickrank.messages.progress import stage
from clickrank.models.model import Model, Training
from clickrank.models.scorer import Scorer
from clickrank.numerics.arrays import Array
from clickrank.storage.location import Location
from clickrank.training import resources
from clickrank.training.encoding import Weighting, encoded
from clickrank.training.fitter import Fit, Fitter, Layout, Regularization, Start
from clickrank.training.nesting import nesting_of
from clickrank.training.penalty_search import CONSTANT_L2, Selection
from clickrank.training.standard_errors import standard_errors
from clickrank.training.training_data import TrainingData
from clickrank.training.warm_start import Checkpoint, carried_over
from clickrank.transforms.rows.reader import RowSet
from clickrank.transforms.split.parts import GroupSplit, Part
from clickrank.transforms.split.windows import Windows

_NOTABLE_SCRATCH_BYTES = 2**28


@dataclass(frozen=True)
class Fitted:
    model: Model
    fits: list[Fit]
    """A multilabel model has one fit for each label. Any other has a single fit."""
    paths: list[list[dict[str, Any]]]
    sweeps: int
    """The number of passes over the training rows, for all penalties together."""


def fit_parts(
    config: Config,
    data: TrainingData,
    parts: Sequence[Part],
    penalties: Sequence[Regularization] | None,
    earlier: Model | None,
    checkpoints: Location | None,
    is_final: bool,
    findings: Findings,
) -> Fitted:
    """Without `penalties`, they are chosen on the validation rows. Only a final fit is taken to full tolerance."""
    settings, profile, rows = config.model, data.profile, data.rows_of(*parts)
    rates = profile.rates(parts)
    outputs = profile.classes or tuple(config.log.label)
    losses: list[Loss] = [Softmax()] if profile.classes else [Logistic(label) for label in range(len(outputs))]
    fits, paths, errors, sweeps = [], [], [], 0

    @contextmanager
    def encode() -> Iterator[tuple[Encoder, pa.Table, Layout, Broadcast[Encoder], Encoded]]:
        encoder, coefficients = _fit_encoder(config.features, data.features, rows, rates[0])
        layout = layout_of(encoder, coefficients)
        _check_room(rows.engine, encoder, layout, len(outputs) // len(losses), findings)
        weighting = Weighting(settings.negative_rate, settings.propensity_clip)
        with rows.engine.broadcast(encoder) as shared, encoded(rows, shared, weighting) as blocks:
            yield encoder, coefficients, layout, shared, blocks

    with ExitStack() as stack:
        with stage("encode", f"Encoding the {' and '.join(part.name.lower() for part in parts)} rows"):
            encoder, coefficients, layout, shared, blocks = stack.enter_context(data.encoding(parts, encode))
            held_out = data.rows_of(Part.VALIDATION)
            validation = None if penalties else stack.enter_context(encoded(held_out, shared, Weighting()))
        with stage("fit", f"Fitting {len(coefficients):,} weights to {blocks.rows:,} rows"):
            warm_starts = _warm_starts(config, earlier, encoder, outputs) or [None] * len(losses)
            for number, (loss, warm) in enumerate(zip(losses, warm_starts, strict=True)):
                file = checkpoints / f"{len(parts)}-{number}.parquet" if checkpoints else None
                checkpoint = Checkpoint(file, durations.length(config.runs.checkpoint_every)) if file else None
                constant = np.pad(loss.constant(rates)[:, None], ((0, 0), (0, encoder.width - 1)))
                new_fitter = partial(
                    Fitter, blocks, layout, loss, settings, save=checkpoint.save if checkpoint else None
                )
                cold = Start(constant * (settings.solver == "lbfgs"))  # Gradient descent starts at zero.
                start = _resumed(checkpoint, constant.shape, findings) or warm or cold
                fitter = new_fitter(start)
                # If a column has changed its unit, the old weights saturate every row, and leave no curvature to go by.
                if start is warm and not fitter.solver.point.loss < 2 * loss.constant_loss(rates):
                    fitter, start = new_fitter(cold), cold
                fit, path = _solve(
                    fitter, penalties[number] if penalties else None, validation, constant, start, is_final
                )
                if is_final:
                    errors.append(standard_errors(fitter, fit, profile.weight[list(parts)].sum()))
                fits.append(replace(fit, passes=fit.passes + fitter.uncounted_passes()))
                paths.append(path)
                sweeps += fitter.passes
    weights = np.vstack([*map(_weights_of, fits)])
    scorer = Scorer(encoder, weights, settings.kind, outputs, tuple(rates.tolist()), (0.5,) * len(outputs))
    std_errors = np.vstack([values for values, _ in errors]) if errors else None
    training = _training(data.windows, parts, scorer, fits, all(is_exact for _, is_exact in errors))
    return Fitted(Model(scorer, coefficients, data.prepared.preparation, training, std_errors), fits, paths, sweeps)


def _weights_of(fit: Fit) -> Array:
    """The constant model keeps only its bias. What its penalty leaves of the other weights would still order rows."""
    weights = fit.solution.weights.copy()
    if fit.regularization.l2 == CONSTANT_L2:
        weights[:, 1:] = 0
    return weights


def _training(windows: Windows, parts: Sequence[Part], scorer: Scorer, fits: list[Fit], is_exact: bool) -> Training:
    penalties = [fit.regularization for fit in fits]
    return Training(
        l2=tuple(one.l2 for one in penalties),
        strengths=tuple({scorer.features[at].name: l2 for at, l2 in one.by_feature.items()} for one in penalties),
        fitted_until=windows.end_of(parts[-1]),
        chosen_until=windows.end_of(Part.VALIDATION),
        end=windows.end,
        groups=(windows.split.column, windows.split.test) if isinstance(windows.split, GroupSplit) else None,
        std_errors="exact" if is_exact else "approximate",
    )


def layout_of(encoder: Encoder, coefficients: pa.Table) -> Layout:
    counts = np.zeros(encoder.width, np.int64)
    counts[0] = encoder.rows
    counts[encoder.coefficient_indices()] = coefficients["count"].to_numpy()
    one_hots = [
        slice(encoder.starts[number] + 1, encoder.starts[number + 1])
        for number, feature in enumerate(encoder.features)
        if isinstance(feature, KeyedFeature) and feature.is_one_hot
    ]
    complete = tuple(span for span in one_hots if counts[span].sum() == encoder.rows)
    features = encoder.per_index(np.arange(len(encoder.features)) + 1).astype(np.int32) - 1
    return Layout(counts, features, complete, nesting_of(encoder, coefficients))


def _fit_encoder(
    settings: Features, features: list[Feature], rows: RowSet, click_rate: float
) -> tuple[Encoder, pa.Table]:
    def with_prior(feature: Feature) -> Feature:
        if isinstance(feature, DenseFeature) and isinstance(source := feature.numbers.source, History):
            return replace(feature, numbers=replace(feature.numbers, source=replace(source, prior=float(click_rate))))
        return feature

    with rows.parallelize() as partitions:
        return fit_encoder([*map(with_prior, features)], settings, partitions, rows.reader.tables, sum(rows.counts))


def _check_room(engine: Engine, encoder: Encoder, layout: Layout, outputs: int, findings: Findings) -> None:
    resources.refuse_oversized_model(encoder.width, outputs, resources.memory_limit(), engine.result_limit)
    needed = resources.scratch_bytes(encoder, layout, encoder.rows)
    room = engine.free_scratch_bytes() if needed > _NOTABLE_SCRATCH_BYTES else None
    if room is not None and needed > room:
        findings.add(
            "scratch",
            f"The encoded rows take about {needed / 2**30:.1f} GB, and the executors have {room / 2**30:.1f} GB of "
            "scratch space. The rest is encoded again in every pass. Point `spark.local.dir` at a larger disk.",
        )


def _warm_starts(
    config: Config, earlier: Model | None, encoder: Encoder, outputs: tuple[str, ...]
) -> list[Start | None]:
    if earlier is None or config.model.solver == "gd":
        return []
    old, penalties = earlier.scorer, earlier.training.l2
    if (old.kind, old.outputs) != (config.model.kind, outputs):
        return []
    return [*map(Start, np.split(carried_over(old.encoder, old.weights, encoder), len(penalties)), penalties)]


def _resumed(checkpoint: Checkpoint | None, shape: tuple[int, ...], findings: Findings) -> Start | None:
    if start := checkpoint.load(shape) if checkpoint else None:
        findings.add("resumed", "An earlier try at this run was cut off. The fit resumed from its last checkpoint.")
    return start


def _solve(
    fitter: Fitter,
    given: Regularization | None,
    validation: Encoded | None,
    constant: Array,
    start: Start,
    is_final: bool,
) -> tuple[Fit, list[dict[str, Any]]]:
    """Returns the fit, and the penalties that were tried for it. `constant` is the best model without features."""
    if given:
        return fitter.fit(given, None if is_final else fitter.rough_tolerance), []
    assert validation
    selection, l2 = Selection(fitter, int(fitter.layout.counts[0]), validation), fitter.settings.l2
    fit = selection.among(l2) if isinstance(l2, list) else selection.auto(constant, start.l2)
    return fitter.polish(fit, None if is_final else fitter.rough_tolerance), selection.path
