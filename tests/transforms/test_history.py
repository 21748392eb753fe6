import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clickrank.transforms.history.sums import Sums
from tests.fixtures.oracles import reference, standardized
from tests.support import click_log


def sums_of(rows):
    keys, periods, clicks, impressions = np.array(rows, float).reshape(-1, 4).T
    return Sums(keys.astype(np.uint64), periods.astype(np.int64), clicks, impressions)


def test_merged_sums_leave_out_rows_that_do_not_count():
    merged = sums_of([(1, 0, 1, 1), (1, 0, 0, 2), (1, 1, 0, 1), (2, 0, 0, 0)]).merged()
    assert sorted(zip(*merged, strict=True)) == [(1, 0, 1, 3), (1, 1, 0, 1)]


KEYS, DAYS = st.integers(0, 3), st.integers(-3, 6)


@given(
    impressions=st.lists(st.tuples(KEYS, DAYS, st.integers(0, 1), st.integers(1, 3))),
    lookups=st.lists(st.tuples(KEYS, DAYS), min_size=1),
    lag=st.integers(1, 3),
    window=st.sampled_from([None, 1, 2]),
)
def test_a_row_sees_its_keys_window_which_ends_a_lag_before_it(impressions, lookups, lag, window):
    keys, days = np.array(lookups).T
    found = sums_of(impressions).merged().earlier(keys.astype(np.uint64), days, lag, window)
    for (key, day), sums in zip(lookups, found.T.tolist(), strict=True):
        seen = [one for one in impressions if one[0] == key and lag <= day - one[1] < lag + (window or 99)]
        assert sums == [sum(one[2] for one in seen), sum(one[3] for one in seen)]


def history_of(log, rows, key, period, periods):
    """By brute force: each row's clicks and impressions in the `periods` whole periods before its own."""
    ages = (rows.time.dt.floor(period).to_numpy("M8[s]")[:, None] - log.time.dt.floor(period).to_numpy("M8[s]")) / (
        pd.Timedelta(period).to_timedelta64()
    )
    counts = (ages > 0) & (ages <= periods)
    for column in key:
        counts &= rows[column].to_numpy()[:, None] == log[column].to_numpy()
    return counts @ log.click.to_numpy(), counts.sum(axis=1)


def features_of(clicks, impressions, rate):
    smoothed = (clicks + 10 * rate) / (impressions + 10)
    return [np.log(smoothed / (1 - smoothed)), np.log1p(impressions)]


@pytest.mark.parametrize(
    ("options", "keys", "period", "periods", "engine"),
    [
        ({}, [["user"], ["user", "item"]], "1D", np.inf, "driver"),
        ({"history_lag": "6h", "history_window": "2d"}, [["user"]], "6h", 8, "spark"),
    ],
)
def test_training_and_scoring_see_the_sums_of_earlier_periods(project, options, keys, period, periods, engine):
    log = click_log(1500, items=4)
    log.loc[::2, "user"] = "holds half the rows"
    # So few rows leave the test AUC to chance, which the gate would reject.
    project.train(log, "--force", features={"history": keys, **options}, model={"l2": 0.01, "engine": engine})
    tomorrow = log[:50].assign(time=pd.Timestamp("2026-03-07 01:00", tz="UTC"))
    rows, fitted = pd.concat([log, tomorrow]), np.flatnonzero(log.time.dt.day <= 5)
    rate = log.click[fitted].mean()
    design = np.column_stack(
        [one for key in keys for one in features_of(*history_of(log, rows, key, period, periods), rate)]
    )
    expected = reference(standardized(design[fitted]), log.click[fitted], 0.01)
    probabilities = expected.predict_proba((design - design[fitted].mean(axis=0)) / design[fitted].std(axis=0))
    scored = project.apply("score", rows.drop(columns="click"))
    assert scored.probability.to_numpy() == pytest.approx(probabilities[:, 1], abs=1e-5)


def test_test_groups_stay_out_of_the_history(project):
    log = click_log(1500, users=100)
    split = {"by": "group", "group": "user", "validation": 0.2, "test": 0.3}
    project.train(log, split=split, features={"categorical": ["user"], "history": ["item"]}, model={"l2": 0.01})
    fitted = log[log.user.isin(project.weights.value)]
    stored = pd.read_parquet(project.current / "model" / "history" / "0")
    assert len(fitted) < len(log)
    assert (stored.clicks.sum(), stored.impressions.sum()) == (fitted.click.sum(), len(fitted))
