"""On pure noise, the chance that `gain_of` reports must be no smaller than the true one."""

import numpy as np
import pytest

from clickrank.training.crosses.columns import Column
from clickrank.training.crosses.expected_gain import Totals, gain_of
from clickrank.training.crosses.residuals import Residuals

ROWS = 8000


def category(cells):
    return Column(cells + 1, cells.max() + 2)


def independent(*sizes):
    return lambda random: [category(random.integers(0, size, ROWS)) for size in sizes]


def nested(random):
    users = random.integers(0, 500, ROWS)
    return category(users), category(users % 100)


def tags_and_users(random):
    rows, tags = np.nonzero(random.random((ROWS, 8)) < 0.25)
    return Column(tags + 1, 9, None, rows), category(random.integers(0, 300, ROWS))


def number_and_users(random):
    number = Column(np.ones(ROWS, int), 2, random.exponential(size=ROWS) - 1)
    return number, category(random.integers(0, 300, ROWS))


PAIRS = [independent(2, 2), independent(5, 40), independent(300, 300), independent(4000, 10)]


@pytest.mark.parametrize(("rate", "kept"), [(0.4, 1.0), (0.01, 1.0), (0.02, 0.05)])
@pytest.mark.parametrize("pair", [*PAIRS, nested, tags_and_users, number_and_users])
def test_noise_is_not_taken_for_a_cross(pair, rate, kept):
    """`kept` is the share of the non-clicks that are in the sample."""
    random, chances = np.random.default_rng(0), []
    for _ in range(60):
        one, other = pair(random)
        clicks = random.random(ROWS) < rate / (rate + kept * (1 - rate))
        weights = np.where(clicks, 1, 1 / kept)
        residuals = Residuals(weights * (clicks - rate), weights * rate * (1 - rate))
        totals = Totals(weights.sum(), rate, 10 * weights.sum())
        chances.append(gain_of(one.cross(other), [one, other], residuals, totals).by_chance)
    assert min(chances) > 1e-4
    assert np.mean(np.array(chances) < 0.05) < 0.15
