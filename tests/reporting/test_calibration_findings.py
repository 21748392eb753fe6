"""`miscalibration` and `slice` keep quiet on ordinary nights, and name real faults."""

import numpy as np
import pytest
from scipy.special import expit

from tests.support import Project, click_log

FEATURES = {"categorical": ["item", "country"], "numeric": ["price"]}
DAYS, ROWS_A_DAY = 10, 6000


def train_on(folder, change, **tables):
    """The clicks follow `change(log, logits)`. Day 9 is the test day."""
    log, random = click_log(DAYS * ROWS_A_DAY, DAYS), np.random.default_rng(3)
    shares = 1 / np.arange(3, 63)
    log = log.assign(day=log.index // ROWS_A_DAY, country=random.choice(60, len(log), p=shares / shares.sum()))
    logits = change(log, -1.3 + random.normal(0, 0.7, 26)[log.item] - 0.04 * log.price)
    log = log.assign(other=log.click, click=(random.random(len(log)) < expit(logits)).astype(int))
    tables = {"features": FEATURES, "model": {"l2": 1e-5}} | tables
    return Project(folder).train(log, "--force", **tables).findings


@pytest.mark.parametrize(
    "change",
    [
        lambda log, logits: logits + 0.35 * log.day.isin([1, 2, 8, 9]),
        lambda log, logits: logits + np.random.default_rng(0).normal(0, 0.4, (DAYS, 60))[log.day, log.country],
    ],
    ids=["a weekend", "every country wanders"],
)
def test_an_ordinary_night_has_neither(tmp_path, change):
    assert not {"miscalibration", "slice"} & set(train_on(tmp_path, change))


def test_lost_clicks_are_a_miscalibration_and_no_slice(tmp_path):
    findings = train_on(tmp_path, lambda log, logits: logits + 0.25 * log.day.isin([1, 2]) - 0.8 * (log.day == 9))
    assert "log.label_delay" in findings["miscalibration"]
    assert "slice" not in findings


def test_probabilities_that_are_too_far_apart_are_a_miscalibration(tmp_path):
    findings = train_on(tmp_path, lambda log, logits: np.where(log.day == 9, 0.4 * logits - 1.05, logits))
    assert "worst bin" in findings["miscalibration"]


def test_a_small_slice_that_is_far_off_is_named(tmp_path):
    findings = train_on(tmp_path, lambda log, logits: logits + 1.6 * ((log.day == 9) & (log.country == 7)))
    assert findings["slice"].startswith("For 'country' = '7'")
    assert findings["slice"].count("For '") == 1
    assert "miscalibration" not in findings


def test_a_fault_in_the_second_label_is_named_as_its_own(tmp_path):
    tables = {"log": {"label": ["other", "click"]}, "model": {"kind": "multilabel", "l2": 1e-5}}
    findings = train_on(tmp_path, lambda log, logits: logits + 2 * ((log.day == 9) & (log.country == 7)), **tables)
    assert findings["slice"].startswith("For 'click': For 'country' = '7'")
