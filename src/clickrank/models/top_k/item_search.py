"""Searches a catalogue for each user's exact best items, without a cross join."""

from collections.abc import Callable, Iterator
from copy import copy
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from clickrank.columns import cells
from clickrank.glm.losses import sigmoid
from clickrank.io.originals import with_columns
from clickrank.models.scorer import Scorer
from clickrank.models.top_k.index_search import IndexSearch, UserParts
from clickrank.models.top_k.item_index import ItemParts, side_by_side
from clickrank.models.top_k.ordering import Limit, best_first
from clickrank.models.top_k.ranker import Ranker
from clickrank.models.top_k.terms import ItemTerms, Users, UserTerms
from clickrank.numerics.arrays import Array, KeyIndex, offsets_of

_PAIRS_PER_BLOCK = 500_000
_ENTRIES_PER_BLOCK = 5_000_000
_PAIRS_PER_STEP, _FEWEST_USERS = 500_000_000, 1024
_USERS_WITH_TERMS = 2048


class Picks(NamedTuple):
    """Pairs of a user's row and an item's row. They are ordered by user, and then best first."""

    users: Array
    items: Array
    scores: Array
    logits: Array

    @classmethod
    def joined(cls, parts: list["Picks"]) -> "Picks":
        nothing = cls(np.zeros(0, int), np.zeros(0, int), np.zeros(0), np.zeros(0))
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(nothing, *parts, strict=True)))

    def take(self, rows: Array) -> "Picks":
        return Picks(*(values[rows] for values in self))

    def ranks(self) -> Array:
        sizes = np.bincount(self.users)
        return np.arange(1, len(self.users) + 1, dtype=np.int32) - offsets_of(sizes)[:-1].astype(np.int32).repeat(sizes)


class Catalogue:
    """Some items that are ready to be searched.

    `ids` order ties, and `keys` are their hashes. `terms` are added to the logit, and may be just each item's bonus.
    An item's *number* is its position in the order of the ids.
    """

    def __init__(
        self,
        ranker: Ranker,
        items: pa.Table,
        ids: pa.Array,
        keys: Array,
        terms: ItemTerms | Array,
        limit: Limit | None = None,
    ) -> None:
        self._items, self.ids, self.keys, self.limit = items, ids, keys, limit
        self._ranker, self._index = ranker, KeyIndex(keys)
        self._rows_by_number = np.argsort(cells.ranks(ids), kind="stable")
        self._numbers = np.argsort(self._rows_by_number)
        self._kinds, self._longest = np.zeros(len(keys), np.int32), len(keys)
        if limit:
            self._kinds = np.where(limit.keys == 0, 0, KeyIndex(limit.keys).groups()[1] + 1).astype(np.int32)
            sizes = np.bincount(self._kinds, minlength=1)
            self._longest = int(sizes[0] + np.minimum(sizes[1:], min(limit.most, len(keys))).sum())
        if ranker.is_split and len(keys):
            self._logits, self._factors = ranker.item_part(items)
            self._values = side_by_side([cross.items.matrix(items) for cross in ranker.crosses], len(items))
        self._set_terms(terms)

    def with_bonus(self, terms: ItemTerms | Array) -> "Catalogue":
        other = copy(self)
        other._set_terms(terms)
        return other

    def top(self, users: Users | pa.Table, k: int, advance: Callable[[float], None] = lambda pairs: None) -> Picks:
        """`advance` is told of the pairs that are done. A bare table will do for users who have no records."""
        if not isinstance(users, Users):
            users = Users(users, np.zeros(len(users), np.uint64))
        if not (k := min(k, self._longest)):
            return Picks.joined([])
        find, size = self._scored, max(1, _PAIRS_PER_BLOCK // len(self.keys))
        if self._ranker.is_split:
            find, size = self._searched, max(_FEWEST_USERS, _PAIRS_PER_STEP // len(self.keys))
        size, parts = min(size, _USERS_WITH_TERMS) if self._terms.for_users else size, []
        for batch, some in enumerate(users.batches(size)):
            found = find(some.table, k, self._terms.of(some), self._excluded(some))
            parts += [picks._replace(users=picks.users + batch * size) if batch else picks for picks in found]
            advance(len(some) * len(self.keys))
        return Picks.joined(parts)

    def _set_terms(self, terms: ItemTerms | Array) -> None:
        self._terms = terms = terms if isinstance(terms, ItemTerms) else ItemTerms(terms)
        if self._ranker.is_split and len(self.keys):
            vectors = _beside(self._factors, terms.vectors)
            parts = ItemParts(self._logits + terms.bonus, self._numbers, self._values, vectors, self._kinds)
            self._search = IndexSearch(parts, self.limit.most if self.limit else None)

    def _excluded(self, users: Users) -> sparse.csr_array:
        pairs = users.exclusions.rows_in(self._index)
        return sparse.csr_array((np.full(len(pairs[0]), -np.inf), pairs), shape=(len(users), len(self.keys)))

    def _searched(self, users: pa.Table, k: int, terms: UserTerms, excluded: sparse.csr_array) -> Iterator[Picks]:
        own = excluded if terms.pairs is None else excluded + terms.pairs
        for start, stop, weights in self._user_weights(users, k):
            logits, factors = self._ranker.user_part(users.slice(start, stop - start))
            vectors = _beside(factors, None if terms.vectors is None else terms.vectors[start:stop])
            scores, numbers = self._search.best(UserParts(weights, own[start:stop], vectors), k)
            scores += logits[:, None]
            rows, scores, numbers = np.arange(start, stop).repeat(k), scores.ravel(), numbers.ravel()
            if numbers[k - 1 :: k].min() < 0:
                rows, scores, numbers = (values[numbers >= 0] for values in (rows, scores, numbers))
            items = self._rows_by_number.take(numbers)
            yield Picks(rows, items, scores, scores - self._terms.of_pairs(terms, rows, items))

    def _user_weights(self, users: pa.Table, k: int) -> Iterator[tuple[int, int, sparse.csr_array]]:
        """Yields ranges of users that fit in memory, with their weights for the items' crossed values."""
        crosses = [(cross.users.matrix(users), cross.weights) for cross in self._ranker.crosses]
        entries = np.full(len(users), float(k + self._factors.shape[1]))
        for values, weights in crosses:
            entries += (values != 0) @ np.diff(weights.indptr)
        starts = np.flatnonzero(np.diff(np.cumsum(entries) // _ENTRIES_PER_BLOCK, prepend=-1)).tolist()
        for start, stop in pairwise([*starts, len(users)]):
            yield start, stop, side_by_side([values[start:stop] @ weights for values, weights in crosses], stop - start)

    def _scored(self, users: pa.Table, k: int, terms: UserTerms, excluded: sparse.csr_array) -> Iterator[Picks]:
        """Scores every pair, for a model whose logit cannot be split."""
        ranker, (rows, items) = self._ranker, np.nonzero(excluded.toarray() == 0)
        pairs = ranker.pairs(users, rows, self._items, items)
        logits = ranker.scorer.ordering(ranker.scorer.logits(pairs), ranker.output)
        every = Picks(rows, items, logits + self._terms.of_pairs(terms, rows, items), logits)
        limit = self.limit.take(items) if self.limit else None
        yield every.take(best_first(rows, every.scores, self._numbers[items].take, k, limit)[0])


def listed(scorer: Scorer, picks: Picks, columns: dict[str, pa.Array], with_logits: bool = True) -> pa.Table:
    """`columns` are the ids and whatever else is kept, pick for pick."""
    added = {"rank": picks.ranks(), "score": picks.scores}
    if with_logits:
        added |= {"logit": picks.logits, "probability": sigmoid(scorer.calibrated(picks.logits))}
    table = with_columns(pa.table(columns), added)
    # A column that cannot be null is twice as quick to write.
    fields = [field.with_nullable(field.name not in added) for field in table.schema]
    return pa.table(table.columns, schema=pa.schema(fields))


def _beside(factors: Array, vectors: Array | None) -> Array:
    return factors if vectors is None else np.hstack([factors, vectors])
