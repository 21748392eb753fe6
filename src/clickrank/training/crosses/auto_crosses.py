"""`features.auto_crosses`: finds crosses and bins on a sample, fits them on all rows, and keeps them if they help."""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from clickrank.config import Config
from clickrank.config.schema import Features
from clickrank.evaluation.pointwise import Request, evaluate
from clickrank.features.feature import Feature
from clickrank.features.from_config import plan_features
from clickrank.messages.progress import stage
from clickrank.messages.summaries import Record
from clickrank.models.model import Model
from clickrank.numerics.blas import blas_threads
from clickrank.training.crosses.candidates import Candidate, Candidates, candidate_of, crossable_features
from clickrank.training.crosses.greedy import MOST_FOUND, WORTHWHILE, GreedySearch, Limits
from clickrank.training.crosses.sample import draw_sample
from clickrank.training.crosses.sample_fit import SampleFit
from clickrank.training.fit_weights import Fitted
from clickrank.training.fitter import Regularization, default_tolerance
from clickrank.training.penalty_search import CONSTANT_L2
from clickrank.training.training_data import TrainingData
from clickrank.transforms.split.parts import Part

_MOST_COLUMNS = 64
_BY_CHANCE = 0.01
_ROWS_PER_WEIGHT = 4
_LEAST_ROOM = 0.25
"""The share of `max_features` that crosses may always take. They then displace the rarest values of other features."""


Fit: TypeAlias = Callable[[Config, TrainingData, list[Regularization] | None], Fitted]
"""Fits the training rows. Without penalties, it takes them from the config or searches for them."""


class Searched(NamedTuple):
    """The config and the data are those for all further fits."""

    config: Config
    data: TrainingData
    fitted: Fitted
    summary: Record


@dataclass(frozen=True)
class _Found:
    gain: float
    l2: float
    cells: float


def search_crosses(config: Config, data: TrainingData, plain: Fitted, champion: Model | None, fit: Fit) -> Searched:
    """`plain` is the fit of the config's own features to the training rows."""
    with stage("search", "Searching for crosses"):
        found = _found_on_a_sample(config, data, plain.model, champion if config.model.warm_start else None)
    nothing = Searched(config, data, plain, _summary(config.features, {}))
    if not found:
        return nothing
    features = _features_of(config, data, found)
    wider = replace(data, features=[*data.features, *features.values()])
    # With many weights, a step of the solver costs as much as a pass over a larger log.
    like_rows = max(plain.model.scorer.encoder.rows, _ROWS_PER_WEIGHT * sum(one.cells for one in found.values()))
    tolerance = config.model.tolerance or default_tolerance(int(like_rows))
    settings = config.model_copy(update={"model": config.model.model_copy(update={"tolerance": tolerance})})
    crossed = fit(settings, wider, _regularization(config, plain, [found[one].l2 for one in features]))
    with stage("search", "Checking the crosses on all validation rows"):
        rows = data.rows_of(Part.VALIDATION)
        before, after = (evaluate(rows, one.model.scorer, Request()).loss.value for one in (plain, crossed))
    sweeps = plain.sweeps + crossed.sweeps
    if not before - after > WORTHWHILE * before:
        return nothing._replace(fitted=replace(plain, sweeps=sweeps))
    in_the_sample = sum(one.gain for one in found.values())
    gains = {candidate: one.gain / in_the_sample * (before - after) for candidate, one in found.items()}
    paths = [own or earlier for own, earlier in zip(crossed.paths, plain.paths, strict=True)]
    return Searched(settings, wider, replace(crossed, sweeps=sweeps, paths=paths), _summary(config.features, gains))


@blas_threads(several=False)
def _found_on_a_sample(
    config: Config, data: TrainingData, model: Model, champion: Model | None
) -> dict[Candidate, _Found]:
    """Returns them with the best first. Each label or class has a search, which starts from what the others found."""
    settings, scorer = config.features, model.scorer
    features = crossable_features(model, _MOST_COLUMNS)
    if not features or not data.profile.good[Part.VALIDATION]:
        return {}
    sample = draw_sample(data, scorer, features)
    if not sample.weights[: sample.fitted].any() or not sample.weights[sample.fitted :].any():
        return {}
    candidates = Candidates.of(model, sample.columns, len(sample.weights), settings.bins)
    room = max(settings.max_features - len(model.coefficients), int(_LEAST_ROOM * settings.max_features))
    limits = Limits(_BY_CHANCE / len(sample.logits), scorer.encoder.rows / sample.fitted, settings.min_count, room)
    fixed = config.model.l2 if isinstance(config.model.l2, float) else None
    found: dict[Candidate, _Found] = {}
    for output in range(len(sample.logits)):
        fit = SampleFit(sample, output, fixed)
        search = GreedySearch(candidates, fit, _penalties(model, candidates), limits)
        search.keep([*found])
        # The current model's crosses are judged on the rows that came after those on which they were chosen.
        chosen_until = champion.training.chosen_until if champion else None
        if champion and chosen_until and (are_new := sample.times[sample.fitted :] >= chosen_until).any():
            search.keep(candidates.among(map(candidate_of, champion.scorer.features)), are_new)
        for candidate, winner in search.search().items():
            earlier = found[candidate].gain if candidate in found else 0.0
            found[candidate] = _Found(earlier + winner.gain, fit.l2_of(winner.term), winner.cells)
    return dict(sorted(found.items(), key=lambda item: -item[1].gain)[:MOST_FOUND])


def _regularization(config: Config, plain: Fitted, own: list[float]) -> list[Regularization] | None:
    """Where each feature may have a penalty of its own, the found ones keep those that the search chose."""
    settings, chosen = config.model, plain.fits[0].regularization
    is_free = settings.l2 == "auto" and settings.per_column and not settings.l1
    if not is_free or settings.kind != "binary" or chosen.l2 == CONSTANT_L2:
        return None
    found = {number: float(f"{l2:.3g}") for number, l2 in enumerate(own, len(plain.model.scorer.features))}
    return [Regularization(chosen.l2, chosen.by_feature | found)]


def _penalties(model: Model, candidates: Candidates) -> dict[Candidate, float]:
    l2, by_feature = model.training.l2[0], model.training.strengths[0]
    usable = [one for one in model.scorer.features if set(one.columns) <= candidates.columns.keys()]
    return {one.columns: by_feature.get(one.name, l2) for one in reversed(usable)}


def _extended(settings: Features, found: Collection[Candidate]) -> Features:
    binned = [*settings.binned, *(one[0] for one in sorted(found) if len(one) == 1)]
    crosses = [*settings.crosses, *(list(one) for one in sorted(found) if len(one) > 1)]
    return settings.model_copy(update={"binned": binned, "crosses": crosses})


def _features_of(config: Config, data: TrainingData, found: Collection[Candidate]) -> dict[Candidate, Feature]:
    """They are planned from a config that names them, so pasting them into one gives the same features."""
    before, after = (
        plan_features(settings, config.log.position, {}, data.prepared.preparation)
        for settings in (config.features, _extended(config.features, found))
    )
    new = {frozenset(feature.columns): feature for feature in after if feature not in before}
    return {candidate: new[frozenset(candidate)] for candidate in sorted(found)}


def _summary(settings: Features, gains: Mapping[Candidate, float]) -> Record:
    keys = {one: "crosses" if len(one) > 1 else "binned" for one in gains}
    extended = _extended(settings, gains)
    lines = [f"{key} = {json.dumps(getattr(extended, key), ensure_ascii=False)}" for key in sorted({*keys.values()})]
    found = [{"columns": list(one), "key": keys[one], "gain": gain} for one, gain in gains.items()]
    return {"crosses": found, "crosses_config": "\n".join(lines)}
