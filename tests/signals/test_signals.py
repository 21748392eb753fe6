"""The signals, against dense NumPy and pandas."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, special

from clickrank.engines.threads import DriverEngine
from clickrank.numerics.arrays import scramble
from clickrank.signals import links
from clickrank.signals.clicks import ClickFiles, Clicks
from clickrank.signals.histories import MAX_HISTORY
from clickrank.signals.kernels import Rows, largest_sums
from clickrank.signals.non_clicks import choices_of, signal_names
from clickrank.signals.popularity import HOUR, WINDOWS
from clickrank.signals.rounds import Rounds
from clickrank.storage.location import Location
from tests.fixtures.taste_clicks import START, taste_clicks

DAY = 24 * HOUR
LOG = taste_clicks().assign(time=lambda log: (log.time - START) // pd.Timedelta(1, "us"))


def hashed(log):
    return Clicks(scramble(log.user.to_numpy()), scramble(log.item.to_numpy() + 10**7), log.time.to_numpy())


def rounds_of(log, folder):
    source = SimpleNamespace(rows=len(log)), lambda _: hashed(log)
    return Rounds(DriverEngine(), ClickFiles.write(DriverEngine(), [source], True, Location.of(folder)), [6 * DAY], DAY)


@pytest.fixture(scope="module")
def signals(tmp_path_factory):
    return rounds_of(LOG, tmp_path_factory.mktemp("clicks")).fitted(6 * DAY)


def clicked_matrix(signals):
    """Users with several items, by items in the signals' order."""
    clicks = hashed(LOG[LOG.time < signals.until])
    table = pd.crosstab(clicks.users, clicks.items)[signals.popularity.keys].to_numpy() > 0
    return table[table.sum(axis=1) > 1].astype(float), table.sum(axis=0)


@given(st.integers(0, 999), st.integers(1, 12), st.booleans())
def test_largest_sums_are_those_of_the_dense_product(seed, most, keeps_own):
    random = np.random.default_rng(seed)
    wanted, summed = (random.integers(1, 3, shape) * (random.random(shape) < 0.3) for shape in ((6, 10), (10, 10)))
    own = Rows.of(sparse.csr_array(wanted))
    weighted = own._replace(values=own.values.reshape(-1, 1))
    found = largest_sums(weighted, Rows.of(sparse.csr_array(summed)), 10, most, np.array([7]), own, keeps_own)
    for row, product in enumerate(wanted @ summed):
        columns, sums = found[1][slice(*found[0][row : row + 2])], found[2][0, slice(*found[0][row : row + 2])]
        mine = np.flatnonzero(wanted[row]).tolist()
        first = mine * keeps_own + [7] * (7 not in mine)
        others = np.delete(product, [*mine, 7])
        assert columns[: len(first)].tolist() == first
        assert sums.tolist() == product[columns].tolist()
        assert sorted(sums[len(first) :]) == sorted(others[others > 0])[-most:]


def test_popularity_counts_each_user_once_in_each_window(signals):
    clicks = pd.DataFrame(hashed(LOG[LOG.time < signals.until])._asdict())
    for window, counted in zip([*WINDOWS, "9999h"], signals.popularity.users, strict=True):
        length = pd.Timedelta(window.replace("m", "min").replace("d", "D")) // pd.Timedelta(1, "us")
        users = clicks[clicks.times >= signals.until - length].groupby("items").users.nunique()
        assert counted.tolist() == users.reindex(signals.popularity.keys, fill_value=0).tolist()
    assert signals.popularity.first.tolist() == clicks.groupby("items").times.min()[signals.popularity.keys].tolist()


def test_neighbours_are_the_chances_of_a_random_walk(signals):
    clicked, users = clicked_matrix(signals)
    walk = (clicked / users).T @ (clicked / clicked.sum(axis=1, keepdims=True)) * users**-links.NEIGHBOUR_DISCOUNT
    np.fill_diagonal(walk, 0)
    np.testing.assert_allclose(signals.links.neighbours.matrix(len(users)).toarray(), walk, atol=1e-6)


def test_the_strongest_directions_are_those_of_the_dense_matrix(signals):
    clicked, users = clicked_matrix(signals)
    for scaling, (vectors, strengths) in zip(links.SCALINGS, signals.links.factorizations, strict=True):
        scaled = clicked * clicked.sum(axis=1, keepdims=True) ** -scaling.user_power * scaling.of_items(users)
        _, values, directions = np.linalg.svd(scaled)
        np.testing.assert_allclose(strengths[:6], values[:6] ** 2, rtol=0.02)
        np.testing.assert_allclose(np.linalg.norm(directions[:6] @ vectors[:, :6], axis=1), 1, atol=0.01)


def test_deleting_later_clicks_changes_no_score(signals, tmp_path):
    cut = rounds_of(LOG[LOG.time < signals.until], tmp_path).fitted(signals.until)
    users, items, _ = hashed(LOG)
    assert cut.weights == signals.weights
    assert cut.of_pairs(users, items).tolist() == signals.of_pairs(users, items).tolist()


def test_sampled_non_clicks_stand_for_the_whole_catalogue(signals):
    weights, keys = np.array([signals.weights[name] for name in signal_names(signals)]), signals.popularity.keys
    users, choices = next(choices_of(signals, hashed(LOG).in_order(), 7 * DAY))
    exact = signals.of_pairs(users.repeat(len(keys)), np.tile(keys, len(users))).reshape(len(users), -1)
    scores = choices.signals @ weights
    np.testing.assert_allclose(scores, exact[np.arange(len(users)).repeat(choices.lengths), choices.items], atol=1e-4)
    assert choices.lengths.mean() < 0.6 * len(keys)
    assert choices.stands_for.sum() / len(users) == pytest.approx(len(keys), rel=0.05)
    totals = choices.user_sums(choices.stands_for * np.exp(scores))[np.cumsum(choices.lengths) - 1]
    assert np.mean(totals / np.exp(special.logsumexp(exact, axis=1))) == pytest.approx(1, abs=0.03)


def test_a_bot_counts_as_one_user_with_a_bounded_history(signals, tmp_path):
    count = 200_000
    bot = pd.DataFrame({"time": np.arange(count) * (6 * DAY // count), "user": 999, "item": np.arange(count) % 3000})
    with_bot = rounds_of(pd.concat([LOG, bot]), tmp_path)
    with_bot = replace(with_bot, moments=[6 * DAY], length=99 * DAY).fitted(6 * DAY)
    places = with_bot.index.find(signals.popularity.keys)
    assert (with_bot.popularity.users[-1, places] - signals.popularity.users[-1]).tolist() == [1] * len(places)
    assert with_bot.histories(hashed(bot).in_order(), scramble(np.array([999]))).lengths.tolist() == [MAX_HISTORY]
    assert np.diff(with_bot.links.neighbours.offsets).max() == links.NEIGHBOURS
