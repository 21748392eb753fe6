"""Judges the slices of held-out rows: how far each one's predicted click rate is from its observed one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import chdtri, rel_entr

from clickrank.evaluation.breakdown import SLICE_VALUES, GroupSums
from clickrank.evaluation.pointwise import Evaluation
from clickrank.glm.losses import logit, sigmoid
from clickrank.models.model import Model
from clickrank.numerics.arrays import Array

UNSEEN = "(unseen)"
_BY_CHANCE = 1e-3
"""The share of runs in which chance alone may mark a slice."""
_ODDS_OFF = np.log(1.75)
_LOSS_SHARE = 0.001
_PEERS = 8
_MEDIAN_SQUARE, _MEDIAN_ERROR = 0.455, 1.06
"""The median of the square of a standard normal variable, and the error of its estimate from one value."""
_SPREADS = np.linspace(0, 1, 51)[:, None]
_WORST, _LISTED_VALUES = 12, 34


@dataclass(frozen=True)
class Slices:
    """Each array has an element for every slice that has rows."""

    model: Model
    features: Array
    codes: Array
    sums: GroupSums
    surprise: Array
    """The square of the error, in standard deviations of chance."""
    is_wrong: Array
    """Whether the error is large, matters to the loss, is beyond chance, and stands out from the other rows'."""

    @classmethod
    def of(cls, evaluation: Evaluation, model: Model, output: int) -> "Slices | None":
        if not evaluation.slices:
            return None
        tables = evaluation.slices.values()
        features = np.repeat([*evaluation.slices], [len(table) for table in tables])
        codes, amounts = np.concatenate([np.arange(len(table)) for table in tables]), np.vstack([*tables])
        has_rows = GroupSums.of(amounts, output).weight > 0
        features, codes, sums = features[has_rows], codes[has_rows], GroupSums.of(amounts[has_rows], output)
        whole = GroupSums.of(next(iter(tables)).sum(axis=0), output)

        weight, clicks, predicted = sums.weight, sums.clicks, sums.predicted
        trials = weight if model.preparation.log.impressions else weight**2 / sums.squared_weight
        error = _log_odds_ratio(clicks, predicted, weight, weight / trials)
        elsewhere = _log_odds_ratio(
            whole.clicks - clicks, whole.predicted - predicted, np.maximum(whole.weight - weight, 0), weight / trials
        )
        rate, expected = np.clip(clicks / weight, 0, 1), np.clip(predicted / weight, 1e-12, 1 - 1e-12)
        # An error that the other rows share is the whole model's, and none of the slice's own.
        lost = np.minimum(_divergence(rate, expected), _divergence(rate, sigmoid(logit(expected) + elsewhere)))
        surprise = 2 * trials * lost
        bound = chdtri(1, _BY_CHANCE / len(weight))
        is_wrong = (np.minimum(np.abs(error), np.sign(error) * (error - elsewhere)) > _ODDS_OFF) & (surprise > bound)
        is_wrong &= weight * lost > _LOSS_SHARE * whole.loss
        for feature in np.unique(features[is_wrong]):
            own = features == feature
            is_wrong[own] &= _beside_peers(error[own], surprise[own], (trials * expected * (1 - expected))[own]) > bound
        return cls(model, features, codes, sums, surprise, is_wrong)

    def worst(self) -> list[dict[str, Any]]:
        return self._described(np.lexsort((-self.surprise, ~self.is_wrong))[:_WORST])

    def of_small_features(self) -> list[dict[str, Any]]:
        """Returns every slice of the features that have few values, beginning with the one that has fewest."""
        values = np.bincount(self.features)[self.features]
        places = np.lexsort((-self.sums.weight, self.features, values))
        return self._described(places[values[places] <= _LISTED_VALUES])

    def new_and_known(self) -> list[dict[str, Any]]:
        """Tells the users and items that training did not see from those that it did."""
        log, found = self.model.preparation.log, []
        for number, feature in enumerate(self.model.scorer.features):
            if feature.name in (log.user, log.item):
                for value, chosen in (("new", self.codes == 0), ("known", self.codes > 0)):
                    if len(places := np.flatnonzero(chosen & (self.features == number))):
                        found.append({"feature": feature.name, "value": value, **self._totals(places)})
        return found

    def _described(self, places: Array) -> list[dict[str, Any]]:
        return [
            {"feature": self.model.scorer.features[self.features[place]].name, "value": self._value(place)}
            | self._totals(place)
            | {"wrong": bool(self.is_wrong[place])}
            for place in places
        ]

    def _value(self, place: int) -> str:
        code = int(self.codes[place])
        if not 0 < code <= SLICE_VALUES:
            return "(rarer values)" if code else UNSEEN
        value = self.model.known_values(int(self.features[place]))[code - 1].as_py()
        return "(null)" if value is None else value

    def _totals(self, places: Array) -> dict[str, float]:
        return {name: float(sums[places].sum()) for name, sums in vars(self.sums).items()}


def _divergence(rate: Array, expected: Array) -> Array:
    """Returns the log loss per row that predicting `expected` adds to predicting the true `rate`."""
    return rel_entr(rate, expected) + rel_entr(1 - rate, 1 - expected)


def _log_odds_ratio(clicks: Array, predicted: Array, weight: Array, per_trial: Array) -> Array:
    """Half a trial on each side keeps the odds of a slice with no clicks finite."""
    observed, expected = logit((np.stack([clicks, predicted]) + per_trial / 2) / (weight + per_trial))
    return observed - expected


def _beside_peers(errors: Array, surprise: Array, information: Array) -> Array:
    """Lowers the surprise by as much as the feature's typical value is off too, as users' and items' rates wander.

    The spread of the values' true errors is the least one under which the median error is ordinary.
    """
    is_peer = information >= 1
    if is_peer.sum() < _PEERS:
        return surprise
    centred = errors[is_peer] - np.median(errors[is_peer])
    medians = np.median(centred**2 / (1 / information[is_peer] + _SPREADS**2), axis=1)
    ordinary = _MEDIAN_SQUARE + _MEDIAN_ERROR / np.sqrt(len(centred))
    spread = _SPREADS[min(int(np.sum(medians > ordinary)), len(_SPREADS) - 1)]
    return surprise / (1 + information * spread**2)
