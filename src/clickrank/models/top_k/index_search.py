"""Takes users through an item index, a block at a time. BLAS gives the dot products that the kernel bounds by."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from clickrank.models.top_k.item_index import ItemParts, as_rows, index_items, norms
from clickrank.models.top_k.kernel import LANES, Queries, Span, offer_own_items, scan_groups
from clickrank.models.top_k.shortlists import FULL_KINDS, Shortlists, finish
from clickrank.numerics.arrays import Array, uniform

_USERS_PER_PRODUCT, _ITEMS_PER_PRODUCT = 256, 4096
_PICKS_PER_BLOCK = 2**16
_LONG_LIST = 200
_SAMPLED = 1 / 32
_DEVIATIONS = 2.3
"""A cutoff that is guessed from the sample is then too high for about one user in a hundred."""
_NO_PRODUCTS = np.zeros((0, 0), np.float32)


class UserParts(NamedTuple):
    """All that the search knows of the users, row for row."""

    weights: sparse.csr_array
    """Each user's weight for each crossed value."""
    own: sparse.csr_array
    """Each user's amounts for single items, by the items' rows. Minus infinity excludes an item."""
    vectors: Array


class IndexSearch:
    """Searches some `rows` of the items, or all. A list has at most `most_per_kind` items of a kind other than 0."""

    def __init__(self, items: ItemParts, most_per_kind: int | None = None, rows: Array | None = None) -> None:
        self._items, self._most_per_kind = items, most_per_kind
        self._index, self._rows = index_items(items, np.arange(len(items.scores)) if rows is None else rows)
        self._vectors = self._index.vectors.astype(np.float32)
        self._largest_later_norm = np.maximum.accumulate(self._index.norms[::-1])[::-1]
        self._kinds = items.kinds[np.argsort(items.numbers)] if most_per_kind else items.kinds[:0]

    def best(self, users: UserParts, k: int) -> tuple[Array, Array]:
        """Returns each user's best scores in order, and those items' numbers. An empty place has the number -1."""
        count, vectors = len(users.vectors), np.ascontiguousarray(users.vectors, float)
        own = users.own[:, self._rows].tocsc().tocsr()  # Transposing twice sorts each row in linear time.
        queries = Queries(as_rows(users.weights), as_rows(own), vectors, norms(vectors), np.zeros(count))
        scores, numbers = np.full((count, k), -np.inf), np.full((count, k), -1, np.int32)
        guesses, has_amounts = self._guessed_cutoffs(users, k), bool(np.isfinite(own.data).any())
        size = _USERS_PER_PRODUCT if vectors.shape[1] else LANES * max(1, _PICKS_PER_BLOCK // (LANES * k))
        lists, lines = self._shortlists(min(size, count), k), np.zeros(users.weights.shape[1], np.uint32)
        # A list that is full above a guessed cutoff is exact. Any other is searched again without one.
        pending = np.arange(count)
        while len(pending):
            for start in range(0, len(pending), size):
                some = pending[start : start + size]
                lists.sizes[:] = lists.full_kinds[:] = 0
                lists.cutoffs[: len(some)], lists.cutoff_numbers[:] = guesses[some], 2**31 - 1
                self._search(queries, some, lists, lines, has_amounts)
                finish(lists, some, scores, numbers)
            pending = np.flatnonzero((numbers[:, -1] < 0) & (guesses > -np.inf))
            guesses[pending] = -np.inf
        return scores, numbers

    def _search(self, queries: Queries, users: Array, lists: Shortlists, lines: Array, has_amounts: bool) -> None:
        index, slots = self._index, np.arange(len(users))
        groups, rank = len(index.is_varied), self._vectors.shape[1]

        def search(span: Span) -> None:
            if has_amounts:
                offer_own_items(index, queries, span, lists, lines)
            scan_groups(index, queries, span, lists, lines)

        if not rank:
            search(Span(0, groups, users, slots, _NO_PRODUCTS))
            return
        offsets, _, amounts = queries.own
        most_own = np.array([amounts[offsets[user] : offsets[user + 1]].max(initial=0) for user in users])
        # Each span lays out the users' weights again, so it has to be long enough to be worth that.
        step = max(_ITEMS_PER_PRODUCT, 10 * int(np.mean(np.diff(queries.weights.offsets)[users])))
        for start in range(0, groups, step):
            stop, active = min(start + step, groups), users[slots]
            padded = np.zeros((-(-len(active) // LANES) * LANES, rank), np.float32)
            padded[: len(active)] = queries.vectors[active]
            search(Span(start, stop, active, slots, self._vectors[start:stop] @ padded.T))
            if stop < groups:
                product = queries.norms[active] * self._largest_later_norm[stop] * (1 + 1e-12)
                reach = index.scores[stop] + (queries.cross_bounds[active] + product) + most_own[slots]
                if not len(slots := slots[reach >= lists.cutoffs[slots]]):
                    return

    def _guessed_cutoffs(self, users: UserParts, k: int) -> Array:
        """Most of the items that enter a long shortlist would leave it again. A good first cutoff keeps them out."""
        if k < _LONG_LIST or 4 * k > len(self._rows) or self._most_per_kind or not self._sample:
            return np.full(len(users.vectors), -np.inf)
        expected = k * _SAMPLED
        return self._sample.best(users, round(expected + _DEVIATIONS * expected**0.5))[0][:, -1].copy()

    @cached_property
    def _sample(self) -> "IndexSearch | None":
        rows = self._rows[uniform(self._rows + len(self._rows)) < _SAMPLED]
        return IndexSearch(self._items, rows=rows) if len(rows) else None

    def _shortlists(self, users: int, k: int) -> Shortlists:
        return Shortlists(
            scores=np.empty((users, 2 * k)),
            numbers=np.empty((users, 2 * k), np.int32),
            sizes=np.zeros(users, np.int64),
            cutoffs=np.zeros(users),
            cutoff_numbers=np.zeros(users, np.int32),
            kinds=self._kinds,
            most_per_kind=min(self._most_per_kind or k, k),
            kind_counts=np.zeros(self._kinds.max(initial=0) + 1, np.int32),
            full_kinds=np.zeros((users, FULL_KINDS), np.int32),
            kind_cutoffs=np.zeros((users, FULL_KINDS)),
        )
