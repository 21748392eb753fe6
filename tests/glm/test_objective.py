"""The kernels and the distributed sums, against dense NumPy and finite differences."""

from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.special import expit, logsumexp

from clickrank.engines.block_cache import Encoded
from clickrank.engines.spark.rdd import SparkEngine
from clickrank.engines.threads import DriverEngine
from clickrank.glm.blocks import Block
from clickrank.glm.losses import Logistic, Softmax, log_loss, sigmoid
from clickrank.glm.matrices import Sparse
from clickrank.optim.lbfgs import Lbfgs
from clickrank.optim.problem import Penalty
from clickrank.training.objective import Objective
from tests.fixtures.designs import random_rows


@contextmanager
def objective_of(engine, block, design, loss, parts=1):
    blocks = [block.take(rows) for rows in np.array_split(np.arange(len(block)), parts)]
    # Claiming many rows gives each block a partition of its own.
    with engine.parallelize(blocks, [16_000_000] * parts) as partitions:
        yield Objective(Encoded(engine, partitions, list, len(block)), loss, np.count_nonzero(design, axis=0))


def dense_loss(weights, block, design):
    logits = design @ weights.reshape(-1, design.shape[1]).T
    if logits.shape[1] == 1:
        logits = np.hstack([np.zeros_like(logits), logits])
    losses = logsumexp(logits, axis=1) - logits[np.arange(len(logits)), block.labels[0]]
    return np.average(losses, weights=block.row_weights)


@given(seed=st.integers(0, 999), one_hots=st.integers(0, 9), classes=st.sampled_from([1, 3]), parts=st.integers(1, 12))
def test_loss_and_gradient_match_finite_differences(seed, one_hots, classes, parts):
    block, design = random_rows(seed, one_hots=one_hots, classes=classes)
    weights = np.random.default_rng(seed).normal(size=(classes, design.shape[1])) * design.any(axis=0)
    with objective_of(DriverEngine(), block, design, Logistic() if classes == 1 else Softmax(), parts) as objective:
        point = objective.at(weights)
    assert point.loss == pytest.approx(dense_loss(weights, block, design), rel=1e-12)
    expected = approx_fprime(weights.ravel(), dense_loss, 1e-7, block, design)
    np.testing.assert_allclose(point.gradient.ravel(), expected, atol=1e-6)


def test_curvature_is_the_hessian():
    block, design = random_rows(1)
    weights = np.random.default_rng(1).normal(size=(1, design.shape[1])) * design.any(axis=0)
    probabilities = 1 / (1 + np.exp(-design @ weights[0]))
    hessian = design.T * (probabilities * (1 - probabilities) * block.row_weights) @ design / block.row_weights.sum()
    with objective_of(DriverEngine(), block, design, Logistic(), parts=3) as objective:
        curvature = objective.at(weights, curvature=True).curvature
    np.testing.assert_allclose(curvature.diagonal, hessian.diagonal(), atol=1e-14)
    np.testing.assert_allclose(
        curvature.block, np.tril(hessian[np.ix_(curvature.indices, curvature.indices)]), atol=1e-14
    )


def test_a_index_that_a_row_holds_twice_counts_as_their_sum():
    twice = Sparse(np.array([0, 3]), np.array([1, 2, 1], np.uint32), np.array([2.0, 7.0, 3.0]))
    design = np.array([[1.0, 5.0, 7.0]])
    with objective_of(DriverEngine(), Block([twice], np.ones((1, 1), np.uint8), None), design, Logistic()) as objective:
        lower = objective.exact_hessian(np.zeros((1, 3)), np.arange(3))
    np.testing.assert_allclose(lower, np.tril(design.T @ design) / 4)


@pytest.mark.parametrize("parts", [2, 11])
def test_spark_gives_the_drivers_sums_to_the_bit(spark, parts):
    """Two partitions send their sums to the driver; eleven add them up on the executors."""
    block, design = random_rows(2)
    weights, points = np.full((1, design.shape[1]), 0.1) * design.any(axis=0), []
    on_spark, on_driver = SparkEngine(spark.sparkContext), DriverEngine()
    on_driver.cores = on_spark.cores
    for engine in (on_driver, on_spark):
        with objective_of(engine, block, design, Logistic(), parts) as objective:
            points.append(objective.at(weights, curvature=True))
    assert points[0].loss == points[1].loss
    np.testing.assert_array_equal(points[0].gradient, points[1].gradient)
    np.testing.assert_array_equal(points[0].curvature.block, points[1].curvature.block)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("scale", [0.0, 3.0, 1000.0])
def test_the_logistic_terms_are_scipys(is_weighted, scale):
    random = np.random.default_rng(0)
    logits, shares = random.normal(0, scale, (1, 2000)), random.random((1, 2000))
    weights = random.random(2000) if is_weighted else np.ones(2000)
    terms = Logistic().terms(logits, shares, weights if is_weighted else None)
    assert terms.loss == pytest.approx(np.sum(weights * (np.logaddexp(0, logits) - shares * logits)), rel=1e-13)
    np.testing.assert_allclose(terms.residuals, weights * (expit(logits) - shares), atol=1e-15)
    np.testing.assert_allclose(terms.curvature, weights * (expit(logits) * expit(-logits))[0], atol=1e-300)


def test_a_tiny_loss_keeps_its_digits():
    terms = Logistic().terms(np.full((1, 1000), 50.0), np.ones((1, 1000), np.uint8), None)
    assert terms.loss == pytest.approx(1000 * np.exp(-50), rel=1e-12, abs=0)


def test_extreme_logits_give_finite_losses():
    logits = np.array([1000.0, -1000.0, 1000.0, -1000.0])
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        assert log_loss(logits, np.array([1, 0, 0, 1])).tolist() == [0, 0, 1000, 1000]
        assert sigmoid(logits[:2]).tolist() == [1, 0]
        assert Softmax().losses(logits.reshape(2, 2), np.array([[0, 1]])) == pytest.approx(np.log(2))


@given(seed=st.integers(0, 999), l2=st.sampled_from([0.0, 1e-3, 0.1]), l1=st.sampled_from([1e-3, 0.02]))
def test_the_solver_meets_the_conditions_of_an_optimum(seed, l2, l1):
    block, design = random_rows(seed, rows=200)
    with objective_of(DriverEngine(), block, design, Logistic()) as objective:
        solver = Lbfgs(objective, np.zeros((1, design.shape[1])), 200)
        solution = solver.minimize(Penalty.even(design.shape[1], l2, l1), 1e-12, lambda *_: None)
    weights = solution.weights[0]
    smooth = approx_fprime(weights, dense_loss, 1e-7, block, design)[1:] + l2 * weights[1:]
    is_zero = weights[1:] == 0
    assert solution.stop == "converged"
    assert np.all(np.abs(smooth[is_zero]) <= l1 + 1e-5)
    np.testing.assert_allclose(smooth[~is_zero], -l1 * np.sign(weights[1:][~is_zero]), atol=1e-5)


def test_running_out_of_passes_is_named():
    block, design = random_rows(3)
    with objective_of(DriverEngine(), block, design, Logistic()) as objective:
        solver = Lbfgs(objective, np.zeros((1, design.shape[1])), 2)
        solution = solver.minimize(Penalty.even(design.shape[1], 1e-3), 1e-12, lambda *_: None)
    assert (solution.stop, objective.passes) == ("max_passes", 2)
