"""Finds a feature that all but determines the label on rows that the model has not seen."""

import numpy as np

from clickrank.evaluation.metrics.binary import Scores
from clickrank.evaluation.pointwise import Sample, yes_or_no
from clickrank.features.feature import Feature, KeyedFeature
from clickrank.features.numeric import Vector
from clickrank.models.scorer import ScoredBatch, Scorer
from clickrank.numerics.arrays import Array

LEAK_AUC = 0.99
_LOG_CHANCE = np.log(1e-8)
_CHECKED_OUTPUTS = 20


def leaking_features(scorer: Scorer, sample: Sample) -> dict[Feature, float]:
    """Returns each leaking feature with the AUC that its share of the logit reaches alone."""
    batch = ScoredBatch(scorer, sample.table)
    labels = yes_or_no(scorer, sample.logits, sample.labels)[1][:_CHECKED_OUTPUTS]
    aucs = np.array(
        [
            [telling_auc(share, clicks, sample.weights) for share in batch.shares(at, alone=True)]
            for at, clicks in enumerate(labels)
        ]
    )
    # One label given away is a leak; one class among many may simply be easy to tell.
    best = aucs.mean(axis=0) if scorer.kind == "multinomial" else aucs.max(axis=0)
    return {one: auc for one, auc in zip(scorer.features, best, strict=True) if auc >= LEAK_AUC and not _is_rich(one)}


def telling_auc(values: Array, labels: Array, weights: Array) -> float:
    """Returns the AUC, or 0.5 if the rows are so few that luck could have given it."""
    auc = Scores.of(values, labels, weights, 0.5).auc() or 0.5
    fewer, more = sorted([np.count_nonzero(labels), np.count_nonzero(1 - labels)])
    return auc if fewer and fewer * np.log(np.e * (1 - auc + 1 / more)) < _LOG_CHANCE else 0.5


def _is_rich(feature: Feature) -> bool:
    """A text or an embedding can predict that well without a leak, as words do for spam."""
    if isinstance(feature, KeyedFeature):
        return feature.is_text or feature.is_sparse_vector
    return isinstance(feature.numbers.source, Vector)
