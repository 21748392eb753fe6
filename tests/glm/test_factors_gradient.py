"""The interactions and their derivatives, against a sum over every pair and against finite differences."""

import itertools

import numpy as np
import pytest

from clickrank.engines.block_cache import cached
from clickrank.engines.threads import DriverEngine
from clickrank.glm.blocks import Block
from clickrank.glm.factors import Factors, Interactions
from clickrank.glm.losses import log_loss
from clickrank.glm.matrices import Dense, OneHot, Sparse
from clickrank.numerics.arrays import offsets_of
from clickrank.training.factors.objective import Parameters, derivatives, probe_sums

ROWS = 60
STARTS = np.array([1, 6, 10, 14, 20, 21])  # Three one-hot features, a list and a number.
INDICES = np.array([2, 3, 5, 7, 8, 9, 15, 16, 18])  # The third feature has no vectors, and nor have some values.


def block_and_parameters(is_weighted):
    random = np.random.default_rng(0)
    codes = np.stack([random.integers(0, size, ROWS) for size in (5, 4, 4)]).astype(np.uint8)
    lists = [15 + random.choice(5, random.integers(0, 4), replace=False) for _ in range(ROWS)]
    matrices = [
        OneHot(codes, STARTS[:3]),
        Sparse(offsets_of(np.array([*map(len, lists)])), np.concatenate(lists).astype(np.uint32), np.zeros(0)),
        Dense(random.normal(size=(1, ROWS)), np.array([20])),
    ]
    weights = random.normal(0, 0.3, (1, 21))
    weights[0, STARTS[:4]] = 0
    block = Block(matrices, random.random((1, ROWS)), random.random(ROWS) * 3 if is_weighted else None)
    return block, Parameters(weights, Factors(STARTS, INDICES, random.normal(0, 0.5, (len(INDICES), 3))))


def over_every_pair(block, factors):
    vectors, (one_hot, lists, _) = dict(zip(factors.indices, factors.vectors, strict=True)), block.matrices
    found = np.zeros(ROWS)
    for row, listed in enumerate(np.split(lists.indices, lists.offsets[1:-1])):
        present = [vectors[index] for index in one_hot.codes[:, row] + one_hot.starts if index in vectors]
        present += [vectors[index] / len(listed) ** 0.5 for index in listed if index in vectors]
        found[row] = sum(left @ right for left, right in itertools.combinations(present, 2))
    return found


def mean_loss(block, parameters):
    logits = block.logits(parameters.weights)[0] + over_every_pair(block, parameters.factors)
    return np.average(log_loss(logits, block.labels[0]), weights=block.row_weights)


def in_two_blocks(block):
    return cached(DriverEngine(), [slice(0, 25), slice(25, ROWS)], [25, 35], lambda rows: [block.take(rows)])


def test_interactions_are_the_sum_over_every_pair():
    block, parameters = block_and_parameters(False)
    found = Interactions(parameters.factors, block.matrices, ROWS).logits
    np.testing.assert_allclose(found, over_every_pair(block, parameters.factors), atol=1e-14)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_gradient_equals_finite_differences(is_weighted):
    block, parameters = block_and_parameters(is_weighted)
    with in_two_blocks(block) as data:
        found = derivatives(data, parameters)
    assert found.loss == pytest.approx(mean_loss(block, parameters), rel=1e-13)
    flat = parameters.flat()
    free = np.delete(np.arange(len(flat)), STARTS[:4])  # Code 0 has no weight.
    expected = [
        (mean_loss(block, parameters.at(flat + step)) - mean_loss(block, parameters.at(flat - step))) / 2e-6
        for step in 1e-6 * np.eye(len(flat))[free]
    ]
    np.testing.assert_allclose(found.gradient[free], expected, atol=1e-9)


def test_a_probe_has_the_gradient_of_further_dimensions_near_zero():
    block, parameters = block_and_parameters(True)
    vectors, further = parameters.factors.vectors, np.random.default_rng(1).normal(size=(len(INDICES), 2))
    wider = Parameters(parameters.weights, Factors(STARTS, INDICES, np.hstack([vectors, 1e-6 * further])))
    with in_two_blocks(block) as data:
        expected = wider.at(derivatives(data, wider).gradient).factors.vectors[:, 3:] / 1e-6
        found = probe_sums(data, parameters, Factors(STARTS, INDICES, further))
    np.testing.assert_allclose(found.gradients, expected, atol=1e-9)
