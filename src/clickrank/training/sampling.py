"""Takes out of a model the excess of clicks that sampling its non-clicks leaves in it.

A rare value whose non-clicks all missed the sample gets too high a weight, and those that were drawn do not
make up for it. So the bias is set again, on a second sample that the weights were not fitted to.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from clickrank.arrays import Array
from clickrank.engine import Engine
from clickrank.glm.losses import sigmoid
from clickrank.log.pieces import Piece
from clickrank.log.reader import Reader
from clickrank.log.splits import Part
from clickrank.model.scorer import Scorer
from clickrank.sums import total
from clickrank.training.rows import Weighting, encode_piece, pieces_of


def with_true_level(
    engine: Engine, pieces: Sequence[Piece], reader: Reader, parts: Sequence[Part], scorer: Scorer, fitted: Weighting
) -> Scorer:
    """The correction is small, so one Newton step makes it."""
    second = replace(fitted, draw=1)
    with (
        engine.deal(*pieces_of(pieces, parts)) as partitions,
        engine.share(scorer.encoder) as encoder,
        engine.share(scorer.weights) as weights,
    ):

        def measure(hand: Sequence[Piece]) -> Iterator[dict[str, Array]]:
            for block in (block for piece in hand for block in encode_piece(reader, parts, encoder, second, piece)):
                assert block.row_weights is not None
                probabilities = sigmoid(block.logits(weights.value))
                yield {
                    "excess": (probabilities - block.labels) @ block.row_weights,
                    "slope": (probabilities * (1 - probabilities)) @ block.row_weights,
                }

        sums = total(partitions, measure)
    corrected = scorer.weights.copy()
    corrected[:, 0] -= np.clip(sums["excess"] / np.maximum(sums["slope"], 1e-300), -1, 1)
    return replace(scorer, weights=corrected)
