"""Fits the signals' weights: a multinomial logistic model of which item a user clicks, by Newton's method."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from clickrank.numerics.arrays import Array, offsets_of

_PRIOR = {"clicks": 0.8, "nearby": 3.0, "co-clicks": 0.5, "recent co-clicks": 0.5, "niche affinity": 0.3}
"""The weights of a log that has too few clicks to learn them from. All others are 0."""
_PENALTY = 1.0
_ITEM_PENALTY_PER_USER = 0.002
"""All users choose among the same few popular items, so more users say little more about the items' signals."""
_FORBIDDING_PENALTY = 1e9
_TOP_FOCUS = 0.3
_MOST_STEPS = 50
_SMALLEST_STEP = 1e-4
_TOLERANCE = 1e-4


class Choices(NamedTuple):
    """Some users' clicks and sampled non-clicks. Each user's rows come together, and hold at least one click."""

    lengths: Array
    items: Array
    clicked: Array
    stands_for: Array
    """The number of items that each row represents, which corrects for the sampling."""
    signals: Array
    """It has the shape (rows, signals)."""

    @classmethod
    def joined(cls, parts: Sequence["Choices"]) -> "Choices":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def user_sums(self, values: Array) -> Array:
        """Gives each row the sum over its user's rows."""
        return np.add.reduceat(values, offsets_of(self.lengths)[:-1]).repeat(self.lengths)

    def log_chances(self, weights: Array) -> Array:
        """Returns the log of each row's share of its user's next click."""
        scores = self.signals @ weights.astype(np.float32) + np.log(self.stands_for)
        scores -= np.maximum.reduceat(scores, offsets_of(self.lengths)[:-1]).repeat(self.lengths)
        return scores - np.log(self.user_sums(np.exp(scores)))


def fit_weights(
    parts: Sequence[Choices], names: Sequence[str], of_items: int, unused: Sequence[str]
) -> tuple[dict[str, float], str]:
    """Returns the weights, and why the fit stopped.

    Every user counts the same. The first `of_items` signals are those that do not depend on the user.

    The `unused` signals get no weight.

    Most clicks could never reach a short list. So a second fit weighs each click by a power of the chance that the
    first gave it, which spends the weights on the top of the lists.
    """
    weights = prior = np.array([_PRIOR.get(name, 0.0) for name in names])
    stop = "no_clicks"
    if parts:
        choices = Choices.joined(parts)
        penalties = _PENALTY + _ITEM_PENALTY_PER_USER * len(choices.lengths) * (np.arange(len(names)) < of_items)
        penalties[np.isin(names, unused)] = _FORBIDDING_PENALTY
        targets = choices.clicked / choices.user_sums(choices.clicked.astype(float))
        weights, _ = _minimize(choices, targets, prior, prior, penalties)
        targets *= np.exp(_TOP_FOCUS * choices.log_chances(weights))
        weights, stop = _minimize(choices, targets * len(choices.lengths) / targets.sum(), weights, prior, penalties)
    return dict(zip(names, weights.tolist(), strict=True)) | dict.fromkeys(unused, 0.0), stop


def _minimize(choices: Choices, targets: Array, weights: Array, prior: Array, penalties: Array) -> tuple[Array, str]:
    offsets, totals = offsets_of(choices.lengths), choices.user_sums(targets).astype(np.float32)

    def evaluated(weights: Array) -> tuple[float, Array]:
        log_chances = choices.log_chances(weights)
        return penalties @ (weights - prior) ** 2 / 2 - targets @ log_chances, np.exp(log_chances, dtype=np.float32)

    loss, chances = evaluated(weights)
    for _ in range(_MOST_STEPS):
        means = sparse.csr_array((chances, np.arange(len(chances)), offsets)) @ choices.signals
        centered = choices.signals - means.repeat(choices.lengths, axis=0)
        gradient = penalties * (weights - prior) - targets.astype(np.float32) @ centered
        centered *= np.sqrt(chances * totals)[:, None]
        step, size = np.linalg.solve(centered.T @ centered + np.diag(penalties), -gradient), 1.0
        while (tried := evaluated(weights + size * step))[0] > loss and size > _SMALLEST_STEP:
            size /= 2
        weights, (loss, chances) = weights + size * step, tried
        if -gradient @ step * size < _TOLERANCE * len(choices.lengths):
            return weights, "converged"
    return weights, "max_passes"
