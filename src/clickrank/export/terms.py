"""Lists the terms of a model's logit with readable keys, and refuses a model that has others."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from clickrank.columns import cells
from clickrank.errors import ConfigError
from clickrank.features.feature import DenseFeature, Feature, KeyedFeature
from clickrank.features.keyed import Bins, Category, Entries, Hashed, Multi, Words
from clickrank.features.numeric import Scaled, Vector
from clickrank.features.tokens import factor_texts
from clickrank.models.calibration import Calibration
from clickrank.models.model import Model
from clickrank.numerics.arrays import Array

Factor: TypeAlias = Category | Bins | Multi
_NOT_EXPORTED = {Hashed: "hashed", Words: "text", Entries: "sparse", Vector: "vector"}


@dataclass(frozen=True)
class NumberTerm:
    numbers: Scaled
    weights: Array
    """One for each standardized number, and then one for a null if training had nulls."""


@dataclass(frozen=True)
class KeyedTerm:
    """A row gets the weight of each combination of keys that it holds, times `numbers` if there are any."""

    name: str
    factors: tuple[Factor, ...]
    numbers: Scaled | None
    keys: list[pa.Array]
    """For each factor, the canonical key or the bin's name that goes with each weight."""
    weights: Array
    vectors: Array | None
    """The vector that goes with each weight, if the feature takes part in low-rank interactions."""

    @property
    def has_lists(self) -> bool:
        return any(isinstance(factor, Multi) for factor in self.factors)


@dataclass(frozen=True)
class Terms:
    bias: float
    numbers: list[NumberTerm]
    keyed: list[KeyedTerm]
    calibration: Calibration | None
    key_rules: int
    columns: dict[str, Category | Multi | None]
    """Each prepared column, with the factor that reads it as keys. A column of numbers has none."""

    @classmethod
    def of(cls, model: Model) -> "Terms":
        _refuse_others(model)
        scorer, numbers, keyed = model.scorer, [], []
        columns: dict[str, Category | Multi | None] = dict.fromkeys(model.columns)
        for number, feature in enumerate(scorer.features):
            weights = scorer.weights[0, slice(*scorer.encoder.starts[number : number + 2])]
            if isinstance(feature, DenseFeature):
                numbers.append(NumberTerm(feature.numbers, weights))
                continue
            columns |= {one.column: one for one in feature.factors if isinstance(one, Category | Multi)}
            if len(weights) > 1:
                keyed.append(_keyed_term(model, number, feature, weights[1:]))
        return cls(float(scorer.weights[0, 0]), numbers, keyed, scorer.calibration, scorer.key_rules, columns)

    def known_keys(self, factor: Factor) -> pa.Array:
        """Returns the distinct keys of a factor that any term has a weight for."""
        parts = [
            keys for term in self.keyed for own, keys in zip(term.factors, term.keys, strict=True) if own == factor
        ]
        return pa.chunked_array(parts, pa.string()).unique()


def _keyed_term(model: Model, number: int, feature: KeyedFeature, weights: Array) -> KeyedTerm:
    scorer, keys = model.scorer, [cells.whole(model.known_values(number))]
    factors = tuple(one for one in feature.factors if isinstance(one, Factor))
    if len(factors) > 1:
        codes, texts = factor_texts(keys[0], len(factors))
        keys = [texts.take(own) for own in codes]
    vectors = scorer.factors.of_feature(number)[1:] if scorer.factors and number in scorer.factored_features else None
    return KeyedTerm(feature.name, factors, feature.numbers, keys, weights, vectors)


def line_segments(calibration: Calibration) -> tuple[Array, Array, Array]:
    """Returns the start, the rate there and the slope of each piece of an isotonic calibration. The last is flat."""
    starts, rates = np.array(calibration.logits), np.array(calibration.rates)
    widths = np.diff(starts)
    return starts, rates, np.append(np.divide(np.diff(rates), widths, np.zeros(len(widths)), where=widths > 0), 0.0)


def not_exported(what: str, advice: str) -> ConfigError:
    return ConfigError(f"Cannot export {what}. {advice}", "not_exportable")


def _refuse_others(model: Model) -> None:
    if model.preparation.log.clicks_only:
        raise not_exported(
            "the feature 'click_signals' of a clicks-only model (`log.clicks_only`)",
            "It is worked out from each user's clicks. Hand over the lists of `clickrank rank` instead.",
        )
    if model.scorer.kind != "binary":
        raise not_exported(f"a {model.scorer.kind} model", "An export has one logit, so it needs a binary model.")
    found = [
        f"the feature {feature.name!r} (`features.{setting}`)"
        for feature in model.scorer.features
        if (setting := _other_setting(feature))
    ]
    context = model.preparation.context
    found += [f"the features of {name!r} (`features.relative`)" for name in context.relative]
    found += [f"the features of {events.name!r} (`features.events`)" for events in context.events]
    if found:
        raise not_exported(
            ", ".join(found),
            "An export covers categories, numbers, bins, lists, crosses, history and factors. Train a model of those "
            "alone, or use `clickrank score`.",
        )


def _other_setting(feature: Feature) -> str | None:
    parts = feature.factors if isinstance(feature, KeyedFeature) else [feature.numbers.source]
    return next((_NOT_EXPORTED[type(part)] for part in parts if type(part) in _NOT_EXPORTED), None)
