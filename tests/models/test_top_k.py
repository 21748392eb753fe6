"""`Model.top_k` against scoring every pair."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from clickrank.errors import DataError
from clickrank.glm.factors import Factors
from clickrank.models.top_k.item_search import Catalogue
from clickrank.models.top_k.terms import ItemTerms, Users, UserTerms
from tests.fixtures.worlds import FEATURES, brute_force, people_and_things, trained
from tests.support import Project


@pytest.fixture(scope="module", params=FEATURES)
def model(request, tmp_path_factory):
    return trained(Project(tmp_path_factory.mktemp("model")), request.param).model


@settings(max_examples=15)
@given(
    seed=st.integers(0, 999),
    items=st.sampled_from([1, 8, 40, 700]),
    k=st.sampled_from([1, 3, 10, 1000]),
    excluded=st.sampled_from([0, 0.3, 1]),
    exposure=st.sampled_from([0.0, 0.7]),
)
def test_lists_equal_brute_force(model, seed, items, k, excluded, exposure):
    users, things = people_and_things(seed, 6, items)
    exclude = users[["user"]].merge(things[["item"]], how="cross").sample(frac=excluded, random_state=seed)
    label = "b" if model.scorer.kind == "multinomial" else None
    found = model.top_k(users, things, k, exclude, label, exposure).to_pandas()
    expected = brute_force(model, users, things, k, exclude, exposure)
    assert found[["user", "item", "rank"]].to_numpy().tolist() == expected[["user", "item", "rank"]].to_numpy().tolist()
    for name in ("score", "logit", "probability"):
        np.testing.assert_allclose(found[name], expected[name], atol=1e-9)


def test_new_items_tie_in_the_order_of_their_ids_as_numbers(project):
    model = trained(project, "no cross").model
    users, things = people_and_things(0, 1, 4)
    things = things.assign(item=["1000", "999", "x", "10000"], tags="a", price=1.0)
    assert model.top_k(users, things, 4)["item"].to_pylist() == ["999", "1000", "10000", "x"]
    with pytest.raises(DataError, match="repeats an id"):
        model.top_k(users, pd.concat([things, things]))


@pytest.mark.parametrize("name", ["no cross", "many crosses", "both sides at once"])
def test_lists_with_factors_equal_brute_force(project, name):
    model = trained(project, name).model
    encoder = model.scorer.encoder
    factored = [number for number, one in enumerate(encoder.features) if one.name in ("user", "item", "tags", "likes")]
    indices = np.concatenate([np.arange(encoder.starts[one] + 1, encoder.starts[one + 1]) for one in factored])
    factors = Factors(encoder.starts, indices, np.random.default_rng(0).normal(0, 0.4, (len(indices), 6)))
    model = replace(model, scorer=replace(model.scorer, factors=factors))
    users, things = people_and_things(3, 30, 300)
    found, expected = model.top_k(users, things, 25, exposure=0.3), brute_force(model, users, things, 25, None, 0.3)
    assert found["item"].to_pylist() == expected["item"].tolist()
    np.testing.assert_allclose(found["logit"], expected.logit, atol=1e-9)


@pytest.mark.parametrize("name", ["user and tags", "both sides at once"])
@pytest.mark.parametrize("rank", [0, 5])
def test_a_bonus_vectors_and_pairs_are_added_to_the_logit(project, name, rank):
    model, random = trained(project, name).model, np.random.default_rng(0)
    users, things = people_and_things(3, 30, 200)
    bonus, of_items, of_users = random.random(200), random.normal(size=(200, rank)), random.normal(size=(30, rank))
    pairs = sparse.csr_array(random.normal(0, 3, (30, 200)) * (random.random((30, 200)) < 0.1))
    terms = ItemTerms(bonus, of_items, lambda some: UserTerms(of_users[some.keys], pairs[some.keys.astype(int)]))
    items = pa.table(things)
    ids, keys = items["item"].combine_chunks(), np.arange(200, dtype=np.uint64)
    catalogue = Catalogue(model.ranker(0, things.columns), items, ids, keys, terms)
    picks = catalogue.top(Users(pa.table(users), keys[:30]), 12)

    logits = model.decision_function(users.merge(things, how="cross")).reshape(30, 200)
    scores = logits + bonus + of_users @ of_items.T + pairs.toarray()
    assert picks.items.tolist() == np.argsort(-scores)[:, :12].ravel().tolist()
    np.testing.assert_allclose(picks.scores, scores[picks.users, picks.items], atol=1e-9)
    np.testing.assert_allclose(picks.logits, logits[picks.users, picks.items], atol=1e-9)
