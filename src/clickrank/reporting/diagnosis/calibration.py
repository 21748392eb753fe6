"""Finds predicted click rates that are wrong by more than on an ordinary day: overall, bin by bin, or in a slice."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import chdtrc, stdtrit

from clickrank.config import Config
from clickrank.glm.losses import logit, sigmoid
from clickrank.messages.findings import Finding
from clickrank.numerics.arrays import Array
from clickrank.reporting.diagnosis.held_out import HeldOut
from clickrank.reporting.slices import UNSEEN, Slices
from clickrank.reporting.wording import percent
from clickrank.transforms.daily_sums import Daily

_BY_CHANCE = 1e-4
_LEAST_SHIFT, _GROSS_SHIFT = np.log(1.2), np.log(2)
_ORDINARY_DAYS = 0.995
_RECENT_DAYS, _FEWEST_DAYS = 28, 3
_BINS_OFF = 0.25
_SHIFTS = np.linspace(-8, 8, 321)
_NAMED = 3


def ordinary_shift(daily: Daily, first_held_out_day: int) -> float:
    """Returns how far the log odds of a click may move on an ordinary day, judged by the last training days.

    The log's daily sums count the first label's clicks. Other labels are taken to vary as much.
    """
    days = np.flatnonzero((daily.days < first_held_out_day) & (daily.sums["clicks"] > 0))[-_RECENT_DAYS:]
    if len(days) < _FEWEST_DAYS:
        return _LEAST_SHIFT
    weights = daily.sums["weight"][days]
    variance = np.cov(logit(daily.sums["clicks"][days] / weights), aweights=weights) * (1 + 1 / len(days))
    return float(np.clip(stdtrit(len(days) - 1, _ORDINARY_DAYS) * np.sqrt(variance), _LEAST_SHIFT, _GROSS_SHIFT))


def miscalibration(rows: HeldOut, ordinary: float, config: Config) -> Iterator[Finding]:
    calibration, rarer = rows.metrics["calibration"], min(rows.rate, 1 - rows.rate)
    if not rarer:
        return
    weight, predicted, observed = (
        np.array([one[key] for one in calibration["bins"]]) for key in ("weight", "predicted", "observed")
    )
    shares, overall = weight / weight.sum(), calibration["predicted"]
    is_shifted = abs(float(logit(rows.rate) - logit(overall))) > ordinary and _is_real(rows.trials, overall, rows.rate)
    shifted = _shifted_to(rows.rate, predicted, shares)
    is_bent = shares @ np.abs(shifted - observed) > _BINS_OFF * rarer
    if not (is_shifted or (is_bent and _is_real(shares * rows.trials, shifted, observed))):
        return
    if is_shifted:
        evidence = "That is further apart than the click rates of ordinary training days."
    else:
        worst = np.argmax(shares * np.abs(shifted - observed))
        evidence = f"But in the worst bin it predicts {predicted[worst]:.2%}, and {observed[worst]:.2%} were observed."
    yield Finding(
        "miscalibration",
        f"On the {rows.name} rows the model predicts {overall:.2%} clicks, and {rows.rate:.2%} were observed. "
        f"{evidence} {_why_miscalibrated(rows, is_shifted, config)}",
    )


def wrong_slices(rows: HeldOut) -> Iterator[Finding]:
    slices = Slices.of(rows.evaluation, rows.model, rows.output)
    if not slices or not (count := int(slices.is_wrong.sum())):
        return
    worst = slices.worst()[: min(count, _NAMED)]
    named = [
        f"For {one['feature']!r} = {one['value']!r} ({one['rows']:,.0f} {rows.name} rows) the model predicts "
        f"{percent(one['predicted'] / one['weight'])} clicks, and {percent(one['clicks'] / one['weight'])} were "
        "observed."
        for one in worst
    ]
    more = [f"{count:,} slices are this far off, and the report lists the worst."] * (count > _NAMED)
    advice = (
        "Check whether those rows are now logged differently. If the change is real and lasts, shorten `split.train`, "
        "or add the column to `features.history`."
    )
    if worst[0]["value"] == UNSEEN:
        advice = "Training did not see those values. Add features that describe them, such as their category or age."
    yield Finding("slice", " ".join([*named, *more, advice]))


def _shifted_to(rate: float, predicted: Array, shares: Array) -> Array:
    """Adds the same amount to every bin's logit, so that the bins average `rate`."""
    logits = logit(predicted)
    return sigmoid(logits + np.interp(rate, sigmoid(logits + _SHIFTS[:, None]) @ shares, _SHIFTS))


def _is_real(trials: Any, predicted: Any, observed: Any) -> bool:
    """Runs Pearson's test. One is added to each variance, as the test fires too often when few clicks are expected."""
    variances = trials * predicted * (1 - predicted) + 1
    return bool(chdtrc(np.size(trials), np.sum((trials * (predicted - observed)) ** 2 / variances)) < _BY_CHANCE)


def _why_miscalibrated(rows: HeldOut, is_shifted: bool, config: Config) -> str:
    trained, off = rows.evaluation.scorer.rates[rows.output], rows.metrics["calibration"]["predicted"] - rows.rate
    if config.model.propensity_clip:
        return "The fit is weighted by `model.propensity_clip`, so it describes other rows than the logged ones."
    sampling = " `model.negative_rate` is not the cause: the fit undoes it." * (config.model.negative_rate < 1)
    if is_shifted and (trained - rows.rate) / off > 0.5:
        return (
            f"Drift explains it: the rate in training was {trained:.2%}.{sampling} Train on a shorter `split.train`."
            + " If the older rows were sampled, set `log.weight`." * (not config.log.weight)
            + " If the newest clicks have not arrived yet, raise `log.label_delay`." * bool(off > 0)
        )
    untried = {
        '`model.calibration = "auto"`': config.model.calibration == "none" and config.model.kind == "binary",
        '`model.l2 = "auto"`': config.model.l2 != "auto",
        "`features.history`": not config.features.history and config.log.time and config.model.kind != "multinomial",
    }
    advice = " or ".join(setting for setting, applies in untried.items() if applies) or "other features"
    return f"The click rate in training, {trained:.2%}, does not explain it.{sampling} Try {advice}."
