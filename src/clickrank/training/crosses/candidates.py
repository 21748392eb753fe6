"""Says which of a model's columns can be crossed, and which crosses and bins are left to try."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from math import prod
from typing import TypeAlias

from clickrank.columns.names import Names
from clickrank.features.feature import DenseFeature, Feature, KeyedFeature
from clickrank.features.keyed import Bins, Entries, Words
from clickrank.features.numeric import Product
from clickrank.models.explanation import importances
from clickrank.models.model import Model
from clickrank.training.crosses.columns import Column
from clickrank.transforms.plan.expressions import names_in
from clickrank.transforms.preparation import Preparation

Candidate: TypeAlias = tuple[str, ...]
"""The columns of a cross, in the model's order. A single column stands for the bins of a number."""

_LONGEST_LIST = 8
_LONGEST_CROSS = 16


def crossable_features(model: Model, most: int) -> dict[str, int]:
    """Maps each column to the number of its feature, the most important first.

    A column that is used in two ways is crossed as the first, which is how the config reads a cross.
    """
    encoder, counts = model.scorer.encoder, model.coefficients["count"].to_numpy()
    numbers: dict[str, int] = {}
    for number, feature in enumerate(encoder.features):
        if len(feature.columns) == 1:
            numbers.setdefault(feature.columns[0], number)

    def is_crossable(number: int) -> bool:
        feature = encoder.features[number]
        if isinstance(feature, DenseFeature):
            return isinstance(feature.numbers.source, Product)
        entries = counts[slice(*encoder.coefficient_offsets[number : number + 2])].sum()
        return not isinstance(feature.factors[0], Words | Entries) and entries <= _LONGEST_LIST * encoder.rows

    importance = {one["feature"]: one["importance"] for one in importances(model, 0)}
    names = sorted(numbers, key=lambda name: -importance[encoder.features[numbers[name]].name])
    return dict([(name, numbers[name]) for name in names if is_crossable(numbers[name])][:most])


def held_columns(preparation: Preparation) -> Names:
    """Returns the columns that ranking holds at one value: the position, and what is derived from it.

    Lists would be ordered by a cross's weights for the top slot alone, which have seen only a part of the rows.
    """
    log = preparation.log
    held = Names([log.position] if log.position and preparation.position == "top" else [])
    made_from = {name: names_in(sql) for name, sql in log.derive.items()} if held else {}
    while more := [name for name, inputs in made_from.items() if not held.has(name) and any(map(held.has, inputs))]:
        held = Names([*held, *more])
    return held


def candidate_of(feature: Feature) -> Candidate:
    """Returns what the search would call a feature, in any order, or nothing if it is neither a cross nor bins."""
    is_bins = isinstance(feature, KeyedFeature) and isinstance(feature.factors[0], Bins)
    return feature.columns if is_bins or len(feature.columns) > 1 else ()


@dataclass(frozen=True)
class Candidates:
    columns: Mapping[str, Column]
    """The sampled rows of each column that varies, in the model's order."""
    rows: int
    present: frozenset[frozenset[str]]
    """The crosses and bins that the model has."""
    held: Names
    bins: int

    @classmethod
    def of(cls, model: Model, columns: Mapping[str, Column], rows: int, bins: int) -> "Candidates":
        features = model.scorer.features
        in_order = dict.fromkeys(name for feature in features for name in feature.columns if name in columns)
        varying = {name: columns[name].standardized().compact() for name in in_order if columns[name].varies}
        present = [candidate_of(feature) for feature in features]
        distinct = frozenset(frozenset(one) for one in present if len(set(one)) == len(one))
        return cls(varying, rows, distinct, held_columns(model.preparation), bins)

    def curves(self) -> list[Candidate]:
        return self.among([name] for name in self.columns)

    def pairs(self) -> list[Candidate]:
        return self.among(combinations(self.columns, 2))

    def triples(self, pairs: Iterable[Iterable[str]]) -> list[Candidate]:
        """Returns each of the pairs with every other column."""
        return self.among([*pair, name] for pair in pairs for name in self.columns)

    def among(self, groups: Iterable[Iterable[str]]) -> list[Candidate]:
        """Returns the groups of columns that can be tried, each of them once."""
        places = {name: place for place, name in enumerate(self.columns)}
        known = (group for group in map(tuple, groups) if group and set(group) <= places.keys())
        ordered = (tuple(sorted(group, key=places.__getitem__)) for group in known)
        return [candidate for candidate in dict.fromkeys(ordered) if self._can_be_tried(candidate)]

    def column(self, candidate: Candidate) -> Column:
        return self.columns[candidate[0]].binned(self.bins) if len(candidate) == 1 else self.product(candidate)

    def product(self, names: Iterable[str]) -> Column:
        return reduce(Column.cross, (self.columns[name] for name in names))

    def _can_be_tried(self, candidate: Candidate) -> bool:
        columns = [self.columns[name] for name in candidate]
        numbers = sum(column.is_number for column in columns)
        if frozenset(candidate) in self.present or len(set(candidate)) < len(candidate):
            return False
        if len(candidate) == 1:
            return bool(numbers)
        # The config multiplies two numbers before it centers them, so a triple would also need their pairs.
        return (
            (len(candidate) == 2 or numbers < 2)
            and not any(map(self.held.has, candidate))
            and prod(len(column.cells) / self.rows for column in columns) <= _LONGEST_CROSS
        )
