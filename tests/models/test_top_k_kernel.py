"""The search of an item index against sorting every pair, mostly on small whole numbers, which tie all the time."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from clickrank.models.top_k import index_search
from clickrank.models.top_k.index_search import IndexSearch, UserParts
from clickrank.models.top_k.item_index import ItemParts


def assert_exact(items, users, k, most=None):
    scores, numbers = IndexSearch(items, most).best(users, k)
    every = (
        items.scores + (users.weights @ items.values.T + users.vectors @ items.vectors.T) + users.own.toarray()
    ).round(11)
    for user, own in enumerate(every):
        rows = np.lexsort((items.numbers, -own))[: np.count_nonzero(own > -np.inf)]
        if most:
            taken, kinds = Counter(), items.kinds.tolist()
            rows = [row for row in rows if taken.update([kinds[row]]) or not kinds[row] or taken[kinds[row]] <= most]
        rows = np.array(rows[:k], int)
        assert numbers[user].tolist() == items.numbers[rows].tolist() + [-1] * (k - len(rows))
        assert np.abs(scores[user, : len(rows)] - own[rows]).max(initial=0) < 1e-9


def whole_numbers(random, shape, share=1.0):
    return random.integers(-2, 3, shape) * (random.random(shape) < share) * 1.0


@settings(max_examples=150)
@given(
    seed=st.integers(0, 999),
    users=st.sampled_from([1, 64, 70]),
    items=st.sampled_from([1, 30, 900]),
    k=st.sampled_from([1, 7, 200]),
    spread=st.sampled_from([1, 4, 200]),
    values=st.sampled_from([0, 2, 6]),
    rank=st.sampled_from([0, 0, 3, 9]),
    excluded=st.sampled_from([0, 0.5]),
    own=st.sampled_from([0, 0.2]),
    most=st.sampled_from([None, None, 1, 3]),
)
def test_each_user_gets_the_best_items_in_order(seed, users, items, k, spread, values, rank, excluded, own, most):
    random = np.random.default_rng(seed)
    amounts = whole_numbers(random, (items, values), 0.4)
    catalogue = ItemParts(
        scores=random.integers(0, spread, items).astype(float),
        numbers=random.permutation(items),
        values=sparse.csr_array(amounts if seed % 2 else np.abs(np.sign(amounts))),
        vectors=whole_numbers(random, (items, rank)),
        kinds=random.integers(seed % 3 > 0, 9 if seed % 5 else 200, items).astype(np.int32) * bool(most),
    )
    own = np.where(random.random((users, items)) < excluded, -np.inf, 3 * whole_numbers(random, (users, items), own))
    weights, vectors = (
        sparse.csr_array(whole_numbers(random, (users, values), 0.4)),
        whole_numbers(random, (users, rank)),
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(index_search, "_ITEMS_PER_PRODUCT", 100)
        assert_exact(catalogue, UserParts(weights, sparse.csr_array(own), vectors), k, most)


@pytest.mark.parametrize(("rank", "k"), [(0, 10), (0, 400), (20, 10), (20, 400)])
def test_real_numbers_and_vectors_that_float32_cannot_tell_apart(rank, k):
    random, items, users = np.random.default_rng(0), 6000, 300
    near = random.integers(0, 40, items)
    vectors = random.normal(size=(40, rank))[near] + random.integers(0, 3, (items, 1)) * 2e-8
    values = np.column_stack([near % 2, near % 3 == 0, random.normal(size=items) if rank == 0 else np.sqrt(near)])
    catalogue = ItemParts(
        near / 7, random.permutation(items), sparse.csr_array(values), vectors, np.zeros(items, np.int32)
    )
    # Some users have excluded the very items that a guessed cutoff counts on.
    own = np.where((random.random((users, 1)) < 0.2) & (near > 30), -np.inf, 0)
    weights = sparse.csr_array(random.normal(size=(users, 3)))
    assert_exact(catalogue, UserParts(weights, sparse.csr_array(own), random.normal(size=(users, rank))), k)
