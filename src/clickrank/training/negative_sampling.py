"""Corrects the bias of a model that was fitted to a sample of the non-clicks.

A rare value whose non-clicks all missed the sample gets too high a weight, and those that were drawn do not
make up for it. So the bias is set again, on a second sample that the weights were not fitted to.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from clickrank.engines.sums import total
from clickrank.glm.factors import logits_with
from clickrank.glm.losses import sigmoid
from clickrank.io.fragments import Fragment
from clickrank.models.scorer import Scorer
from clickrank.numerics.arrays import Array
from clickrank.training.encoding import Weighting, encode_fragment
from clickrank.transforms.rows.reader import RowSet


def with_corrected_bias(rows: RowSet, scorer: Scorer, fitted: Weighting) -> Scorer:
    """The correction is small, so one Newton step makes it."""
    reader, second = rows.reader, replace(fitted, draw=1)

    def measure(partition: Sequence[Fragment]) -> Iterator[dict[str, Array]]:
        weights, factors = shared.value
        for fragment in partition:
            for block in encode_fragment(reader, encoder, second, fragment):
                assert block.row_weights is not None
                probabilities = sigmoid(logits_with(factors, block.matrices, weights, len(block)))
                yield {
                    "excess": (probabilities - block.labels) @ block.row_weights,
                    "slope": (probabilities * (1 - probabilities)) @ block.row_weights,
                }

    broadcast, terms = rows.engine.broadcast, (scorer.weights, scorer.factors)
    with rows.parallelize() as partitions, broadcast(scorer.encoder) as encoder, broadcast(terms) as shared:
        sums = total(partitions, measure)
    corrected = scorer.weights.copy()
    corrected[:, 0] -= np.clip(sums["excess"] / np.maximum(sums["slope"], 1e-300), -1, 1)
    return replace(scorer, weights=corrected)
