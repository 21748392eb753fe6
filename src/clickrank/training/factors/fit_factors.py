"""Adds factors to a linear model: once on the training rows, where validation chooses, and again in each refit."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

import numpy as np

from clickrank.config import Config
from clickrank.config.schema import Model as Settings
from clickrank.errors import ConfigError
from clickrank.features.encoder import Encoder
from clickrank.features.feature import Feature
from clickrank.glm.factors import Factors
from clickrank.messages.findings import Findings
from clickrank.messages.progress import stage
from clickrank.messages.summaries import Record
from clickrank.models.model import Model
from clickrank.numerics.arrays import Array
from clickrank.numerics.blas import blas_threads
from clickrank.training.encoding import Weighting, encoded
from clickrank.training.factors.curvature import centered
from clickrank.training.factors.descent import Candidate, fit_unguided, principal_axes
from clickrank.training.factors.objective import Parameters
from clickrank.training.factors.problem import USUAL_PENALTY, Problem, features_for_vectors
from clickrank.training.factors.rank_search import RankSearch
from clickrank.training.fit_weights import Fitted, layout_of
from clickrank.training.training_data import TrainingData
from clickrank.training.warm_start import carried_factors, carried_over
from clickrank.transforms.split.parts import Part

_REFIT_STEPS = 5


@dataclass(frozen=True)
class FactorFit:
    fitted: Fitted
    """The linear fit, with the blended model in place of its own if factors were chosen."""
    summary: Record
    chosen: Candidate | None = None
    departure: Array | None = None
    """How far the weights moved from their start when the vectors joined them."""

    def refit(self, config: Config, data: TrainingData, parts: Sequence[Part], linear: Fitted) -> Fitted:
        """Continues for a few steps on more rows, to which `linear` is fitted. Every choice of validation is kept."""
        if not self.chosen or self.departure is None:
            return linear
        old = self.fitted.model.scorer.encoder
        with _problem(config, data, parts, linear, validates=False) as problem:
            factors = _carried(problem, old, self.chosen.parameters.factors)
            weights = problem.start(factors) + carried_over(old, self.departure, problem.encoder)
            if problem.keeps_zeros:
                weights[:, 1:][linear.model.scorer.weights[:, 1:] == 0] = 0
            start = replace(self.chosen, parameters=Parameters(weights, factors))
            return replace(linear, model=_blended(problem, fit_unguided(problem, start, _REFIT_STEPS)))


def refuse_impossible_rank(settings: Settings, features: Sequence[Feature]) -> None:
    """Where there can be no factors, "auto" chooses none, and a given rank is an error."""
    if settings.factors == "auto":
        return
    if settings.kind != "binary":
        problem = f"needs a binary model, and `model.kind` is {settings.kind!r}. Train a model for each label"
    elif not features_for_vectors(features):
        problem = (
            "needs values that can interact: two features that are categorical, hashed or binned, or one under "
            "`features.multi` or `features.sparse`. Add some"
        )
    else:
        return
    raise ConfigError(f"`model.factors = {settings.factors}` {problem}, or leave `model.factors` out.", "config")


def fit_factors(
    config: Config, data: TrainingData, linear: Fitted, warm: Model | None, findings: Findings
) -> FactorFit:
    """`linear` is a fit to the training rows. `warm` is a model to start from. It has not seen the validation rows."""
    rank, validates = config.model.factors, bool(data.profile.good[Part.VALIDATION])
    if config.model.kind != "binary" or not features_for_vectors(linear.model.scorer.features):
        return FactorFit(linear, {"factors": 0})
    if rank == "auto" and not validates:
        findings.add("factors", '`model.factors = "auto"` chose none, as there are no validation rows. Give a rank.')
        return FactorFit(linear, {"factors": 0})
    with _problem(config, data, [Part.TRAIN], linear, validates) as problem:
        search, start = RankSearch(problem, findings), _warm_start(problem, warm, None if rank == "auto" else rank)
        chosen = search.auto(start) if rank == "auto" else search.fixed(rank, start)
    summary: Record = {"factors": 0, "factor_passes": problem.passes, "factor_path": search.path}
    if not chosen:
        if rank != "auto":
            findings.add("factors", "The model has no factors, because no value appears in two training rows.")
        return FactorFit(linear, summary)
    model = _blended(problem, chosen)
    summary |= {
        "factors": chosen.rank,
        "factor_features": list(model.training.factor_penalties),
        "factor_share": chosen.share,
        "factor_gain": chosen.gain and chosen.gain.value,
    }
    departure = chosen.parameters.weights - problem.start(chosen.parameters.factors)
    return FactorFit(replace(linear, model=model), summary, chosen, departure)


@contextmanager
def _problem(
    config: Config, data: TrainingData, parts: Sequence[Part], linear: Fitted, validates: bool
) -> Iterator[Problem]:
    settings, model, profile = config.model, linear.model, data.profile
    encoder = model.scorer.encoder
    l2 = linear.fits[0].regularization.penalty(layout_of(encoder, model.coefficients), 0.0).l2
    row_size = float(profile.weight[list(parts)].sum()) / encoder.rows if config.log.impressions else 1.0
    with ExitStack() as stack:
        with stage("encode", "Encoding the rows for factors"):
            shared = stack.enter_context(data.engine.broadcast(encoder))
            weighting = Weighting(settings.negative_rate, settings.propensity_clip)
            training = stack.enter_context(encoded(data.rows_of(*parts), shared, weighting))
            held_out = data.rows_of(Part.VALIDATION)
            validation = stack.enter_context(encoded(held_out, shared, Weighting())) if validates else None
        with stage("factors", f"Fitting factors to {training.rows:,} rows"), blas_threads(several=False):
            yield Problem(training, validation, model, l2, bool(settings.l1), row_size)


def _carried(problem: Problem, old: Encoder, factors: Factors) -> Factors:
    """The same features have vectors under the new encoder, and their new values start at zero."""
    factors = carried_factors(old, factors, problem.encoder)
    features = set(factors.features) & set(features_for_vectors(problem.encoder.features))
    return centered(factors.at_indices(problem.indices(features, factors.rank)), problem.frequencies)


def _warm_start(problem: Problem, warm: Model | None, rank: int | None) -> Candidate | None:
    if not warm or not (stored := warm.scorer.factors):
        return None
    factors = _carried(problem, warm.scorer.encoder, replace(stored, vectors=stored.vectors[:, :rank]))
    if not factors.vectors.any():
        return None
    penalties = [warm.training.factor_penalties.get(one.name, USUAL_PENALTY) for one in problem.encoder.features]
    return Candidate(Parameters(problem.start(factors), factors), np.array(penalties))


def _blended(problem: Problem, chosen: Candidate) -> Model:
    """A weighted mean of the two models' logits is again a model with weights and vectors."""
    model, share, factors = problem.linear, chosen.share, chosen.parameters.factors
    weights = (1 - share) * model.scorer.weights + share * chosen.parameters.weights
    factors = replace(factors, vectors=np.sqrt(share) * factors.vectors @ principal_axes(problem, factors))
    penalties = {model.scorer.features[at].name: tuple(chosen.penalties[at].tolist()) for at in factors.features}
    training = replace(model.training, std_errors="approximate", factor_penalties=penalties)
    return replace(model, scorer=replace(model.scorer, weights=weights, factors=factors), training=training)
