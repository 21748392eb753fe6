"""Crossed columns and the screen, against brute force."""

from collections import defaultdict
from itertools import product

import numpy as np
import pytest

from clickrank.columns.names import Names
from clickrank.training.crosses.candidates import Candidates
from clickrank.training.crosses.columns import Column
from clickrank.training.crosses.residuals import Residuals
from clickrank.training.crosses.screen import screen

ROWS = 300


def column(kind, random):
    if kind == "number":
        return Column(np.ones(ROWS, np.int32), 2, random.normal(size=ROWS).astype(np.float32))
    if kind == "list":
        rows, cells = np.nonzero(random.random((ROWS, 4)) < 0.4)
        return Column(cells.astype(np.int32) + 1, 5, None, rows)
    size = {"few": 4, "many": 200}[kind]
    return Column(random.integers(0, size, ROWS, np.int32), size)


def entries(one, row):
    places = [row] if one.rows is None else np.flatnonzero(one.rows == row)
    return [(one.cells[at], one.amounts[at]) for at in places if one.cells[at]]


def crossed_by_hand(left, right):
    return [
        [((a, b), x * y) for (a, x), (b, y) in product(entries(left, at), entries(right, at))] for at in range(ROWS)
    ]


@pytest.mark.parametrize("kinds", [*product(["few", "many", "list", "number"], repeat=2)], ids="-".join)
def test_a_cross_has_one_cell_for_each_pair_of_known_values(kinds):
    random = np.random.default_rng(0)
    left, right = (column(kind, random) for kind in kinds)
    cross, cells = left.cross(right), {}
    for row, expected in enumerate(crossed_by_hand(left, right)):
        for (cell, amount), (pair, wanted) in zip(entries(cross, row), expected, strict=True):
            assert cells.setdefault(pair, cell) == cell < cross.size
            assert amount == pytest.approx(wanted)
    assert len(set(cells.values())) == len(cells)


@pytest.mark.parametrize("kind", ["few", "list", "number"])
def test_the_screen_gives_what_a_newton_step_would_save_on_the_other_rows(kind):
    random, fitted = np.random.default_rng(1), 200
    left, right = column("few", random), column(kind, random)
    rows, effects = crossed_by_hand(left, right), defaultdict(lambda: random.normal(0, 3))
    logits = np.array([sum(effects[pair] * amount for pair, amount in row) for row in rows])
    residuals = Residuals.of(np.zeros(ROWS), logits + random.logistic(size=ROWS) > 0, np.ones(ROWS))

    sums, gains = defaultdict(lambda: np.zeros(2)), []
    for at in range(fitted):
        for pair, amount in rows[at]:
            sums[pair] += residuals.errors[at] * amount, residuals.curvatures[at] * amount**2
    for penalty in (1, 20):
        weight = {pair: error / (curvature + penalty) for pair, (error, curvature) in sums.items()}
        moves = [(at, weight[pair] * amount) for at in range(fitted, ROWS) for pair, amount in rows[at]]
        slope = sum(residuals.errors[at] * move for at, move in moves)
        gains.append(slope**2 / 2 / sum(residuals.curvatures[at] * move**2 for at, move in moves))

    candidates = Candidates({"a": left, "b": right}, ROWS, frozenset(), Names(), 8)
    assert screen(candidates, [("a", "b")], residuals, fitted) == [pytest.approx(max(gains), rel=1e-4)]
