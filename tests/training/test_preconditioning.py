"""What the solver knows of crosses, and of a sample of the rows, saves passes and leaves the optimum where it is."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from bench.click_log import make_day
from clickrank.config.schema import Features, Model
from clickrank.engines.block_cache import Encoded
from clickrank.engines.spark.rdd import SparkEngine
from clickrank.engines.threads import DriverEngine
from clickrank.features.fit_encoder import fit_encoder
from clickrank.features.from_config import plan_features
from clickrank.glm.blocks import Block, joined
from clickrank.glm.losses import Logistic, log_loss, logit
from clickrank.training import objective
from clickrank.training.fit_weights import layout_of
from clickrank.training.fitter import Fitter, Regularization, Start
from tests.fixtures.designs import random_rows

A_WHOLE_PARTITION = 16_000_000


def encode(table, row_weights=None, **features):
    settings = Features(**features)
    with DriverEngine().parallelize([table], [len(table)]) as partitions:
        plan = plan_features(settings, None, {})
        encoder, coefficients = fit_encoder(plan, settings, partitions, lambda tables, _: tables, len(table))
    labels = table["label"].to_numpy().astype(np.uint8)[None]
    return Block(encoder.encode(table), labels, row_weights), layout_of(encoder, coefficients)


def design_of(block, width):
    """It has no column for the bias."""
    rows, indices, values = map(np.concatenate, zip(*(matrix.entries() for matrix in block.matrices), strict=True))
    return sparse.csr_matrix((values, (rows, indices)), (len(block), width))


def least_objective(block, layout, l2):
    design, labels = design_of(block, len(layout.counts)), block.labels[0]
    oracle = LogisticRegression(C=1 / (l2 * block.weight), solver="newton-cg", tol=1e-7, max_iter=1000)
    oracle.fit(design, labels, block.row_weights)
    losses = log_loss(oracle.decision_function(design), labels)
    return np.average(losses, weights=block.row_weights) + l2 / 2 * np.sum(oracle.coef_**2)


def fit(block, layout, l2, tolerance, engine=None, parts=1):
    engine = engine or DriverEngine()
    blocks = [block.take(rows) for rows in np.array_split(np.arange(len(block)), parts)]
    start = np.zeros((1, len(layout.counts)))
    start[0, 0] = logit(block.labels.mean())
    with engine.parallelize(blocks, [A_WHOLE_PARTITION] * parts) as partitions:
        data = Encoded(engine, partitions, list, len(block))
        fitter = Fitter(data, layout, Logistic(), Model(tolerance=tolerance), Start(start))
        return fitter.fit(Regularization(l2)), fitter.objective


@given(seed=st.integers(0, 999), rows=st.integers(1, 70))
def test_joined_and_renumbered_blocks_hold_the_same_rows(seed, rows):
    block, design = random_rows(seed)
    random = np.random.default_rng(seed)
    kept = (random.random(design.shape[1]) < 0.6) | ~design.any(axis=0)
    kept[0] = True
    places = np.where(kept, np.cumsum(kept) - 1, -1).astype(np.int32)
    pieces = [block.take(part) for part in np.split(np.arange(len(block)), np.sort(random.integers(0, 60, 8)))]
    blocks = [piece.renumbered(places) for piece in joined(pieces, rows)]
    weights = random.normal(size=kept.sum()) * design[:, kept].any(axis=0)
    assert all(len(piece) >= rows for piece in blocks[:-1])
    np.testing.assert_allclose(np.hstack([one.logits(weights[None])[0] for one in blocks]), design[:, kept] @ weights)
    np.testing.assert_array_equal(np.hstack([one.row_weights for one in blocks]), block.row_weights)
    np.testing.assert_array_equal(np.hstack([one.labels for one in blocks]), block.labels)


@pytest.mark.parametrize("min_count", [1, 6])
def test_a_group_is_the_values_of_a_cross_that_occur_with_its_parent(min_count):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "user": random.choice(["a", "b × c", "\\N", None, *"defgh"], 300),
            "item": random.integers(0, 7, 300),
            "price": np.where(random.random(300) < 0.1, np.nan, random.random(300)),
            "label": random.integers(0, 2, 300),
        }
    )
    crosses = [["user", "item"], ["item", "price"], ["price", "item", "user"]]
    features = {"categorical": ["user", "item"], "binned": ["price"], "bins": 3, "crosses": crosses}
    block, layout = encode(pa.table(frame), min_count=min_count, **features)
    design = design_of(block, len(layout.counts)).toarray()
    together, feature = design.T @ design > 0, layout.features
    parents_of = {3: (0, 1), 4: (1, 2), 5: (3, 4)}
    expected = {
        (parent, member)
        for parent, member in np.argwhere(together).tolist()
        if feature[parent] in parents_of.get(feature[member], ())
    }
    groups, members = layout.nesting.members.nonzero()
    assert set(zip(layout.nesting.parents[groups].tolist(), members.tolist(), strict=True)) == expected


@pytest.mark.parametrize("min_count", [1, 3])
def test_crosses_reach_the_optimum_in_fewer_passes_for_their_nesting(min_count):
    random, rows = np.random.default_rng(0), 20_000
    sizes = {"item": 400, "user": 100, "hour": 6, "day": 7, "weather": 5, "place": 3}
    columns = {name: random.integers(0, size, rows) for name, size in sizes.items()}
    logits = sum(random.normal(0, 0.7, (400, size))[columns["item"], columns[name]] for name, size in sizes.items())
    table = pa.table({**columns, "label": random.logistic(size=rows) < logits})
    crosses = [["item", name] for name in sizes if name != "item"]
    block, layout = encode(table, categorical=list(sizes), crosses=crosses, min_count=min_count)
    nested, plain = (fit(block, one, 0.3 / rows, 1e-7)[0] for one in (layout, replace(layout, nesting=None)))
    assert nested.solution.objective == pytest.approx(least_objective(block, layout, 0.3 / rows), rel=1e-7)
    assert nested.passes < 0.8 * plain.passes


@pytest.fixture(scope="module")
def correlated():
    """Weighted rows with every kind of matrix, their penalty, and the least objective."""
    table, _ = make_day(0, 60_000, "ads", 3)
    features = {"categorical": [f"c{number}" for number in range(2, 27)], "numeric": ["n1", "n2"], "multi": {"c1": ","}}
    block, layout = encode(table, np.random.default_rng(0).uniform(0.5, 2, len(table)), **features)
    return block, layout, 5e-4, least_objective(block, layout, 5e-4)


@pytest.mark.parametrize("parts", [1, 300])
def test_a_sample_saves_passes_and_the_gap_stays_true(correlated, monkeypatch, parts):
    block, layout, l2, least = correlated
    _, without = fit(block, layout, l2, 1e-5)
    monkeypatch.setattr(objective, "_SAMPLED_ROWS", 0)
    found, sums = fit(block, layout, l2, 1e-5, parts=parts)
    assert -1e-9 < found.solution.objective / least - 1 <= 1e-5
    assert sums.passes < without.passes
    assert found.passes > sums.passes


def test_spark_sends_the_sample_through_its_shuffle(correlated, monkeypatch, spark):
    block, layout, l2, _ = correlated
    monkeypatch.setattr(objective, "_SAMPLED_ROWS", 0)
    on_spark, on_driver = SparkEngine(spark.sparkContext), DriverEngine()
    on_driver.cores = on_spark.cores
    first, second = (fit(block, layout, l2, 0.05, engine, parts=9)[0] for engine in (on_spark, on_driver))
    np.testing.assert_array_equal(first.solution.weights, second.solution.weights)
