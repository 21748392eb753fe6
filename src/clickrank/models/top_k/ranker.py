"""Splits a model's logit into a user's part, an item's part, and crosses between the two."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import pyarrow as pa

from clickrank.columns import cells
from clickrank.features.feature import KeyedFeature
from clickrank.models.scorer import Scorer
from clickrank.models.top_k.crosses import SplitCross, can_split, split_cross
from clickrank.numerics.arrays import Array


@dataclass(frozen=True)
class Ranker:
    scorer: Scorer
    output: int
    item_columns: frozenset[str]
    user_features: list[int]
    item_features: list[int]
    crosses: list[SplitCross]
    is_split: bool
    """False if some part of the score needs both sides at once."""

    @classmethod
    def of(
        cls, scorer: Scorer, known_values: Callable[[int], pa.ChunkedArray], output: int, item_columns: Collection[str]
    ) -> "Ranker":
        encoder = scorer.encoder
        of_users, of_items, crosses = [], [], []
        is_split = scorer.kind != "multinomial"
        for number, feature in enumerate(encoder.features):
            are_the_items = [name in item_columns for name in feature.columns]
            if all(are_the_items):
                of_items.append(number)
            elif not any(are_the_items):
                of_users.append(number)
            elif isinstance(feature, KeyedFeature) and can_split(feature, item_columns):
                values = cells.whole(known_values(number))
                weights = scorer.weights[output, encoder.starts[number] + 1 : encoder.starts[number + 1]]
                crosses.append(split_cross(feature, values, weights, item_columns, encoder.key_rules))
            else:
                is_split = False
        return cls(scorer, output, frozenset(item_columns), of_users, of_items, crosses, is_split)

    def approximate(self) -> "Ranker":
        """Leaves out the few features that need a user and an item at once, so that the fast search can be used."""
        return replace(self, is_split=True)

    @property
    def personal_columns(self) -> set[str]:
        """Returns the users' columns on which the order of the items depends."""
        apart = set() if self.scorer.kind == "multinomial" else {*self.user_features, *self.item_features}
        if (factored := set(self.scorer.factored_features)) & set(self.item_features):
            apart -= factored
        features = [one for number, one in enumerate(self.scorer.features) if number not in apart]
        return {name for feature in features for name in feature.columns} - self.item_columns

    def user_part(self, users: pa.Table) -> tuple[Array, Array]:
        """Returns the users' part, which includes the bias, and their vectors of factors."""
        logits, vectors = self._part(self.user_features, users)
        return logits + self.scorer.weights[self.output, 0], vectors

    def item_part(self, items: pa.Table) -> tuple[Array, Array]:
        return self._part(self.item_features, items)

    def pairs(self, users: pa.Table, user_rows: Array, items: pa.Table, item_rows: Array) -> pa.Table:
        """Returns the model's columns for some pairs of a user's row and an item's row."""
        sides = {True: (items, item_rows), False: (users, user_rows)}
        columns = {name: sides[name in self.item_columns] for name in self.scorer.input_columns}
        return pa.table({name: table[name].take(rows) for name, (table, rows) in columns.items()})

    def _part(self, features: list[int], table: pa.Table) -> tuple[Array, Array]:
        vectors, logits = self.scorer.interactions(features, table)
        for number in features:
            self.scorer.encoder.encode_feature(number, table).add_product(self.scorer.weights[self.output], logits)
        return logits, vectors
