import numpy as np
import pytest

from clickrank.diagnosis.columns import Column, Residuals
from clickrank.diagnosis.gain import gain_of

ROWS = 8000


@pytest.mark.parametrize("rate", [0.4, 0.01])
@pytest.mark.parametrize("sizes", [(2, 2), (5, 40), (300, 300), (4000, 10)])
def test_noise_is_not_taken_for_a_cross(sizes, rate):
    random, chances = np.random.default_rng(0), []
    for _ in range(100):
        one, other = (Column("", random.integers(0, size, ROWS), np.ones(ROWS)) for size in sizes)
        residuals = Residuals((random.random(ROWS) < rate) - rate, np.full(ROWS, rate * (1 - rate)), ROWS, 0.5, rate)
        chances.append(gain_of(one.cross(other), [one, other], residuals, 10 * ROWS).by_chance)
    assert min(chances) > 1e-4
    assert np.mean(np.array(chances) < 0.05) < 0.12
