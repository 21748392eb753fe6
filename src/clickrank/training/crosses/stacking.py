"""Sets, on the validation rows, how much each feature of a model with found crosses counts.

A sparse cross fits its training rows almost exactly. So those rows cannot tell how far to trust it beside the other
features, nor what it means that a combination was never seen. A logistic regression on the features' shares of the
validation logits tells both, and its result is folded into the weights.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from clickrank.config.schema import Model as Settings
from clickrank.features.feature import KeyedFeature
from clickrank.glm.losses import log_loss, sigmoid
from clickrank.messages.progress import stage
from clickrank.messages.summaries import Record
from clickrank.models.model import Model
from clickrank.models.scorer import Scorer
from clickrank.numerics.arrays import Array
from clickrank.numerics.blas import blas_threads
from clickrank.training.crosses.greedy import WORTHWHILE
from clickrank.training.crosses.residuals import Residuals
from clickrank.training.crosses.sample import sample_batches
from clickrank.training.training_data import TrainingData
from clickrank.transforms.split.parts import Part

_MOST_ROWS = 200_000
_MOST_CELLS = 4_000_000
_PRIOR_PRECISION = 1.0
_LEAST_SCALE = 0.25  # A feature that the model names keeps a part in it.
_BEYOND_CHANCE = 4  # By chance, each parameter saves about half a row's variance. This asks for eight times that.


@dataclass(frozen=True)
class Stacking:
    bias: float
    scales: Array
    """What each feature's weights are multiplied by, and then the factors' interactions."""
    if_seen: dict[int, float]
    """For some crosses, what is added for a combination that has a weight."""
    gain: float

    def applied(self, model: Model) -> Model:
        scorer, encoder = model.scorer, model.scorer.encoder
        scales = encoder.per_index(self.scales[:-1])
        scales[0] = 1
        offsets = encoder.per_index(np.array([self.if_seen.get(number, 0.0) for number in range(len(scorer.features))]))
        weights = scorer.weights * scales + offsets * (scorer.weights != 0)
        weights[:, 0] += self.bias
        factors = scorer.factors and replace(scorer.factors, vectors=scorer.factors.vectors * self.scales[-1] ** 0.5)
        std_errors = None if model.std_errors is None else model.std_errors * scales
        return replace(
            model,
            scorer=replace(scorer, weights=weights, factors=factors),
            std_errors=std_errors,
            training=replace(model.training, std_errors="approximate"),
        )

    def summary(self, scorer: Scorer) -> Record:
        names = [feature.name for feature in scorer.features]
        return {
            "gain": self.gain,
            "scales": dict(zip(names, self.scales.tolist(), strict=False)),
            "factors_scale": float(self.scales[-1]),
            "if_seen": {names[number]: offset for number, offset in self.if_seen.items()},
        }


def choose_stacking(settings: Settings, data: TrainingData, scorer: Scorer) -> Stacking | None:
    """Returns None unless the gain is beyond chance. The model must not have seen the validation rows."""
    # Stacking would undo a part of a penalty, or of a weighting by propensity, that the config asks for.
    if settings.kind != "binary" or settings.l2 != "auto" or settings.propensity_clip:
        return None
    with stage("search", "Weighing the features on the validation rows"), blas_threads(several=False):
        return _best_stacking(data, scorer)


def _best_stacking(data: TrainingData, scorer: Scorer) -> Stacking | None:
    count = len(scorer.features)
    with data.engine.broadcast(scorer) as shared:
        batches = sample_batches(data, Part.VALIDATION, min(_MOST_ROWS, _MOST_CELLS // count), shared, [*range(count)])
    logits, clicks, weights = (
        np.hstack([getattr(batch, name) for batch in batches]).ravel().astype(float)
        for name in ("logits", "clicks", "weights")
    )
    shares = np.zeros((count, len(logits)))
    for batch, own in zip(batches, np.split(shares, np.cumsum([len(one.draws) for one in batches]), 1), strict=False):
        for matrix, share in zip(batch.matrices, own, strict=True):
            matrix.add_product(scorer.weights[0], share)
    interactions = (logits - scorer.weights[0, 0] - shares.sum(axis=0)) * bool(scorer.factors)
    crosses = [
        number
        for number, one in enumerate(scorer.features)
        if isinstance(one, KeyedFeature) and one.is_one_hot and len(one.factors) > 1 and not shares[number].all()
    ]
    # In units of the errors' variance, the summed loss is a log likelihood whatever the rows' weights are.
    weights /= Residuals.of(logits, clicks, weights).dispersion
    columns = np.vstack([np.ones(len(logits)), shares, interactions, shares[crosses] != 0])
    # The level that the validation rows want without stacking may be theirs alone, so it is no part of the result.
    level, before = _fit(columns[:1], logits, clicks, weights, 0)
    changes, after = _fit(columns, logits + level[0], clicks, weights, count + 1)
    if not before - after > max(_BEYOND_CHANCE * len(columns), WORTHWHILE * before):
        return None
    if_seen = dict(zip(crosses, changes[count + 2 :].tolist(), strict=True))
    return Stacking(float(changes[0]), 1 + changes[1 : count + 2], if_seen, float((before - after) / weights.sum()))


def _fit(columns: Array, logits: Array, clicks: Array, weights: Array, scales: int) -> tuple[Array, float]:
    """Returns the columns' weights and the summed loss. After the first come `scales` changes of a scale."""
    centers = columns @ weights / weights.sum()
    centers[0] = 0
    centered = columns - centers[:, None]
    units = np.sqrt(centered**2 @ Residuals.of(logits, clicks, weights).curvatures + _PRIOR_PRECISION)

    def objective(scaled: Array) -> tuple[float, Array]:
        changes = scaled / units
        moved = logits + changes @ centered
        gradient = centered @ (weights * (sigmoid(moved) - clicks)) + _PRIOR_PRECISION * changes
        return weights @ log_loss(moved, clicks) + _PRIOR_PRECISION * (changes @ changes) / 2, gradient / units

    bounds = [((_LEAST_SCALE - 1) * unit if 0 < place <= scales else None, None) for place, unit in enumerate(units)]
    best = minimize(objective, np.zeros(len(columns)), jac=True, bounds=bounds, options={"ftol": 1e-8, "maxiter": 100})
    changes = best.x / units
    changes[0] -= changes @ centers
    return changes, float(best.fun)
