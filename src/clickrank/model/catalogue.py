"""The exact best items for each user, without the cross join."""

from collections.abc import Collection, Iterator
from copy import copy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from clickrank import cells
from clickrank.arrays import Array, KeyIndex, combine, offsets_of, owners, scramble
from clickrank.features.feature import KeyedFeature
from clickrank.glm.losses import sigmoid
from clickrank.log.originals import with_columns
from clickrank.model.crosses import SplitCross, can_split, split_cross
from clickrank.model.lists import best_first
from clickrank.model.scorer import Scorer
from clickrank.model.search import TILE, Rows, Shelf, search

_PAIRS_PER_BLOCK = 500_000
_ENTRIES_PER_BLOCK = 5_000_000


class Picks(NamedTuple):
    """User by user, best first."""

    users: Array
    items: Array
    scores: Array
    logits: Array


@dataclass(frozen=True)
class Ranker:
    """A model's logit, as a user's part, an item's part, and crosses between the two."""

    scorer: Scorer
    output: int
    item_columns: frozenset[str]
    user_features: list[int]
    item_features: list[int]
    crosses: list[SplitCross]
    is_split: bool
    """False if some part of the score needs both sides at once."""

    @classmethod
    def of(cls, scorer: Scorer, terms: pa.Table, output: int, item_columns: Collection[str]) -> "Ranker":
        encoder, crosses, is_split = scorer.encoder, [], scorer.kind != "multinomial"
        sides: dict[bool, list[int]] = {False: [], True: []}
        firsts = offsets_of(np.bincount(terms["feature"].to_numpy(), minlength=len(encoder.features)))
        for number, feature in enumerate(encoder.features):
            if len(own := {name in item_columns for name in feature.columns}) == 1:
                sides[own.pop()].append(number)
            elif isinstance(feature, KeyedFeature) and can_split(feature, item_columns):
                values = cells.whole(terms["value"][firsts[number] : firsts[number + 1]])
                weights = scorer.weights[output, encoder.starts[number] + 1 : encoder.starts[number + 1]]
                crosses.append(split_cross(feature, values, weights, item_columns))
            else:
                is_split = False
        return cls(scorer, output, frozenset(item_columns), sides[False], sides[True], crosses, is_split)

    @property
    def personal_columns(self) -> set[str]:
        """The users' columns on which the order of the items depends."""
        apart = set() if self.scorer.kind == "multinomial" else {*self.user_features, *self.item_features}
        features = [one for number, one in enumerate(self.scorer.encoder.features) if number not in apart]
        return {name for feature in features for name in feature.columns} - self.item_columns

    def part(self, features: list[int], table: pa.Table) -> Array:
        logits = np.zeros(len(table))
        for number in features:
            self.scorer.encoder.encode_feature(number, table).add_product(self.scorer.weights[self.output], logits)
        return logits

    def pairs(self, users: pa.Table, user_rows: Array, items: pa.Table, item_rows: Array) -> pa.Table:
        return pa.table(
            {
                name: items[name].take(item_rows) if name in self.item_columns else users[name].take(user_rows)
                for name in self.scorer.encoder.columns
            }
        )


class Catalogue:
    """Some items, ready to be searched. `ids` orders ties, and `bonus` is added to each item's logit."""

    def __init__(self, ranker: Ranker, items: pa.Table, ids: pa.Array, bonus: Array) -> None:
        self._ranker, self._items, self._bonus = ranker, items, bonus
        self._keys, self._by_id = KeyIndex(cells.key_hashes(ids)), np.argsort(cells.ranks(ids), kind="stable")
        self._numbers = np.argsort(self._by_id)
        if ranker.is_split:
            self._logits = ranker.part(ranker.item_features, items)
            matrices = [cross.items.matrix(items) for cross in ranker.crosses]
            self._values = sparse.hstack([sparse.csr_array((len(items), 0)), *matrices], format="csr")
            self._shelf = _shelve(self._logits + bonus, self._numbers, self._values)

    def top(
        self, users: pa.Table, k: int, excluded_users: Array | None = None, excluded_keys: Array | None = None
    ) -> Picks:
        """Exclusions are pairs of a row of `users` and the hash of an item's id."""
        size, k = (len(users), len(self._items)), min(k, len(self._items))
        excluded = sparse.csr_array(size, dtype=bool)
        if excluded_users is not None and excluded_keys is not None:
            found = self._keys.find(excluded_keys)
            places = excluded_users[found >= 0], self._numbers[found[found >= 0]]
            excluded = sparse.csr_array((np.ones(len(places[0]), bool), places), shape=size)
        blocks = (self._searched if self._ranker.is_split else self._scored)(users, k, excluded) if k else []
        nothing = Picks(np.zeros(0, int), np.zeros(0, int), np.zeros(0), np.zeros(0))
        return Picks(*map(np.concatenate, zip(nothing, *blocks, strict=True)))

    def _searched(self, users: pa.Table, k: int, excluded: sparse.csr_array) -> Iterator[Picks]:
        ranker = self._ranker
        own = ranker.part(ranker.user_features, users) + ranker.scorer.weights[ranker.output, 0]
        held = [cross.users.matrix(users) for cross in ranker.crosses]
        entries = k + sum(
            ((one != 0) @ np.diff(cross.weights.indptr) for one, cross in zip(held, ranker.crosses, strict=True)),
            np.zeros(len(users)),
        )
        cuts = np.flatnonzero(np.diff(np.cumsum(entries) // _ENTRIES_PER_BLOCK, prepend=-1))
        for start, stop in zip(cuts, [*cuts[1:], len(users)], strict=False):
            tastes = [one[start:stop] @ cross.weights for one, cross in zip(held, ranker.crosses, strict=True)]
            joined = sparse.hstack([sparse.csr_array((stop - start, 0)), *tastes], format="csr")
            scores, numbers = np.full((stop - start, k), -np.inf), np.full((stop - start, k), -1)
            search(self._shelf, _rows(joined), _rows(excluded[start:stop]), scores, numbers)
            filled = numbers >= 0
            rows, items = np.repeat(np.arange(start, stop), filled.sum(axis=1)), self._by_id[numbers[filled]]
            totals = scores[filled] + own[rows]
            yield Picks(rows, items, totals, totals - self._bonus[items])

    def _scored(self, users: pa.Table, k: int, excluded: sparse.csr_array) -> Iterator[Picks]:
        """Block by block through the ordinary scorer."""
        scorer, step = self._ranker.scorer, max(1, _PAIRS_PER_BLOCK // len(self._items))
        for start in range(0, len(users), step):
            rows, numbers = np.nonzero(~excluded[start : start + step].toarray())
            items = self._by_id[numbers]
            logits = scorer.ordering(
                scorer.logits(self._ranker.pairs(users, rows + start, self._items, items)),
                self._ranker.output,
            )
            kept, _ = best_first(rows, logits + self._bonus[items], numbers.take, k)
            yield Picks(rows[kept] + start, items[kept], logits[kept] + self._bonus[items[kept]], logits[kept])

    def with_bonus(self, bonus: Array) -> "Catalogue":
        other = copy(self)
        other._bonus = bonus
        if self._ranker.is_split:
            other._shelf = _shelve(self._logits + bonus, self._numbers, self._values)
        return other


def listed(scorer: Scorer, picks: Picks, ids: dict[str, pa.Array]) -> pa.Table:
    ranks = np.arange(1, len(picks.users) + 1) - offsets_of(np.bincount(picks.users))[picks.users]
    added = {"rank": ranks.astype(np.int32), "score": picks.scores, "logit": picks.logits}
    return with_columns(pa.table(ids), added | {"probability": sigmoid(scorer.calibrated(picks.logits))})


def _shelve(scores: Array, numbers: Array, values: sparse.csr_array) -> Shelf:
    signatures = np.zeros(len(scores), np.uint64)
    np.add.at(signatures, owners(values.indptr), combine(scramble(values.indices), values.data.view(np.uint64)))
    order = np.lexsort((numbers, -scores))
    # Groups are numbered as they first appear, which is in order of their best items.
    firsts, groups = KeyIndex(signatures[order]).groups()
    shelved, entries = order[np.argsort(groups, kind="stable")], values[order[firsts]]
    ranges = np.zeros((2, values.shape[1]))
    np.minimum.at(ranges[0], entries.indices, entries.data)
    np.maximum.at(ranges[1], entries.indices, entries.data)
    owner = owners(entries.indptr)
    # Within a tile, a group's entries are kept apart, so that no addition waits for the one before it.
    spread = np.lexsort((np.arange(len(owner)) - entries.indptr[owner], owner // TILE))
    return Shelf(
        offsets_of(np.bincount(groups)),
        scores[shelved],
        numbers[shelved],
        scores[order[firsts]],
        offsets_of(np.bincount(owner // TILE, minlength=-(-len(firsts) // TILE))),
        (owner[spread] % TILE).astype(np.uint8),
        entries.indices[spread].astype(np.uint32),
        entries.data[spread],
        ranges,
        int(np.diff(entries.indptr).max(initial=0)),
    )


def _rows(matrix: sparse.csr_array) -> Rows:
    return Rows(matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data.astype(float))
