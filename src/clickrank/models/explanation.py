"""Summaries of a model's weights: odds ratios and feature importances."""

from typing import Any

import numpy as np

from clickrank.features.feature import DenseFeature, Feature
from clickrank.models.model import Model
from clickrank.numerics.arrays import Array
from clickrank.numerics.means import Z_95

_LARGEST_EXPONENT = 700


def odds_ratios(model: Model, output: int, most: int) -> list[dict[str, Any]]:
    """Returns the strongest effects, judged by the end of their 95% interval that is nearer to no effect.

    With factors, a value's effect includes its interactions with an average row.
    """
    scorer, coefficients, std_errors = model.scorer, model.coefficients, model.std_errors
    indices = scorer.encoder.coefficient_indices()
    standardized = (scorer.weights[output] + _interaction_moments(model)[0])[indices]
    scale = scorer.encoder.units()[0][indices]
    margins = Z_95 * (np.full(len(indices), np.nan) if std_errors is None else std_errors[output, indices])
    strength = np.abs(standardized) - np.nan_to_num(margins)
    strongest = np.argpartition(-strength, most)[:most] if len(indices) > most else np.arange(len(indices))
    strongest = strongest[np.argsort(-strength[strongest], kind="stable")]
    return [
        {
            "feature": scorer.features[coefficient["feature"]].name,
            "value": coefficient["value"],
            "weight": float(standardized[at] / scale[at]),
            "odds_ratio": _exp(standardized[at] / scale[at]),
            "low": _exp((standardized[at] - margins[at]) / scale[at]),
            "high": _exp((standardized[at] + margins[at]) / scale[at]),
            "count": coefficient["count"],
        }
        for at, coefficient in zip(strongest, coefficients.take(strongest).to_pylist(), strict=True)
    ]


def importances(model: Model, output: int) -> list[dict[str, Any]]:
    """A feature's importance is the standard deviation of its share of the logit over the training rows.

    It is worked out from the counts, as if the values that share a cell were independent.
    """
    scorer, encoder = model.scorer, model.scorer.encoder
    cuts = encoder.coefficient_offsets[1:-1]
    means, variances = (moment[encoder.coefficient_indices()] for moment in _interaction_moments(model))
    weights = np.split(scorer.weights[output, encoder.coefficient_indices()] + means / 2, cuts)
    frequencies = np.split(model.coefficients["count"].to_numpy() / encoder.rows, cuts)
    spreads = np.split(variances / 4, cuts)  # A feature's share holds half of each of its interactions.
    found: list[dict[str, Any]] = [
        {
            "feature": feature.name,
            "importance": float(np.sqrt(max(_variance(feature, part, frequency) + frequency @ spread, 0))),
            "weights": int(np.count_nonzero(part)),
        }
        for feature, part, frequency, spread in zip(encoder.features, weights, frequencies, spreads, strict=True)
    ]
    return sorted(found, key=lambda one: -one["importance"])


def _interaction_moments(model: Model) -> tuple[Array, Array]:
    """Returns, for each index, the mean and the variance of its interactions with the rest of a training row.

    The features are taken as independent, and every list as being of its average length.
    """
    encoder, factors = model.scorer.encoder, model.scorer.factors
    means, variances = np.zeros((2, encoder.width))
    if not factors:
        return means, variances
    frequencies = np.zeros(encoder.width)
    frequencies[encoder.coefficient_indices()] = model.coefficients["count"].to_numpy() / encoder.rows
    parts = []
    for number, span in zip(factors.features, factors.spans, strict=True):
        length = max(frequencies[encoder.starts[number] : encoder.starts[number + 1]].sum(), 1)
        indices, vectors = factors.indices[span], factors.vectors[span] / np.sqrt(length)
        mean = frequencies[indices] @ vectors
        covariance = (vectors.T * frequencies[indices]) @ vectors - np.outer(mean, mean) / length
        parts.append((indices, vectors, mean, covariance, length))
    whole_mean, whole_covariance = (sum(part[at] for part in parts) for at in (2, 3))
    for indices, vectors, mean, covariance, length in parts:
        means[indices] = vectors @ (whole_mean - mean / length)
        variances[indices] = np.sum(vectors @ (whole_covariance - covariance / length) * vectors, axis=1)
    return means, variances


def _variance(feature: Feature, weights: Array, frequencies: Array) -> float:
    if isinstance(feature, DenseFeature):
        spreads = np.array(feature.numbers.deviation) / feature.numbers.scale
        # The last weight may be that of "is null", which is an indicator.
        return weights**2 @ (frequencies * np.append(spreads**2, 1 - frequencies[len(spreads) :]))
    if feature.is_text:  # Each row's TF-IDF vector has a length of 1.
        return frequencies @ weights**2 / max(frequencies.sum(), 1)
    if feature.numbers:
        numbers = feature.numbers
        mean_square = ((numbers.mean - numbers.center) ** 2 + np.square(numbers.deviation)) / numbers.scale**2
        return frequencies @ weights**2 * mean_square[0]
    if frequencies.sum() > 1 + 1e-9:  # A row has several values.
        return (frequencies * (1 - frequencies)) @ weights**2
    return frequencies @ weights**2 - (frequencies @ weights) ** 2


def _exp(value: float) -> float | None:
    return None if np.isnan(value) else float(np.exp(min(value, _LARGEST_EXPONENT)))
