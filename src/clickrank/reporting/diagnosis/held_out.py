"""Findings from the metrics of held-out rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import entr

from clickrank.config import Config
from clickrank.evaluation.metrics.binary import Scores, best_threshold
from clickrank.evaluation.pointwise import Evaluation
from clickrank.messages.findings import Finding
from clickrank.models.model import Model
from clickrank.numerics.means import Z_95
from clickrank.reporting.wording import relative_to

_ENOUGH_CLICKS = 100
_STANDARD_ERRORS = 3
_WIDE_GAP, _KEPT_SKILL = 0.1, 0.4
_NAMED = 3


@dataclass(frozen=True)
class HeldOut:
    name: str
    evaluation: Evaluation
    model: Model
    output: int = 0
    """The label or class that `metrics` and `rate` describe."""

    @cached_property
    def metrics(self) -> dict[str, Any]:
        scorer = self.evaluation.scorer
        return self.evaluation.scores(self.output).metrics(scorer.rates[self.output], scorer.thresholds[self.output])

    @property
    def rate(self) -> float:
        return self.metrics["calibration"]["observed"]

    @property
    def trials(self) -> float:
        """Returns the effective sample size. In an aggregated log, each impression is a trial."""
        loss = self.evaluation.loss
        return float(loss.sums[0] if self.model.preparation.log.impressions else loss.effective_size)

    @property
    def skill(self) -> float:
        """The share of the labels' entropy that the model explains."""
        return 1 - self.evaluation.loss.value / self.entropy

    @property
    def entropy(self) -> float:
        totals = np.array([self.evaluation.scores(one).totals for one in range(len(self.evaluation.scorer.outputs))])
        return entropy(totals[:, 0] / totals[:, :2].sum(axis=1), self.evaluation.scorer.kind)


def entropy(rates: Any, kind: str) -> float:
    """The loss of the best constant model."""
    rates = np.asarray(rates)
    return max(float(entr(rates).sum() if kind == "multinomial" else (entr(rates) + entr(1 - rates)).mean()), 1e-12)


def few_clicks(rows: HeldOut) -> Iterator[Finding]:
    count = round(rows.trials * min(rows.rate, 1 - rows.rate))
    if count < _ENOUGH_CLICKS:
        # Hanley and McNeil's error of an AUC of 0.5, which is the largest.
        margin = min(Z_95 * np.sqrt(1 / (12 * max(count, 1) * max(rows.rate, 1 - rows.rate))), 0.5)
        yield Finding(
            "few_clicks",
            f"The {rows.name} rows hold only about {count} {'clicks' if rows.rate <= 0.5 else 'non-clicks'}. "
            f"Chance alone moves their AUC by up to {margin:.2f}, so small differences between models, days or slices "
            f"are noise. Make `split.{rows.name}` larger, or gather more rows.",
        )


def imbalance(rows: HeldOut, validation: Scores | None, config: Config) -> Iterator[Finding]:
    accuracy, recall, scorer = rows.metrics["accuracy"], rows.metrics["recall"], rows.evaluation.scorer
    if recall is None or recall > 0.25 or accuracy < 0.8 or scorer.kind == "multinomial":
        return
    if config.decision.threshold is None and config.decision.false_positive_cost:
        return  # The user's own costs chose it.
    costs = config.decision.false_positive_cost, config.decision.false_negative_cost
    rate, chosen = scorer.rates[rows.output], scorer.thresholds[rows.output]
    better = best_threshold(validation, *costs) if validation or costs[0] else rate
    then = rows.evaluation.scores(rows.output).with_threshold(better).metrics(rate, better)
    if better < chosen and then["recall"] > recall + 0.05:
        yield Finding(
            "imbalance",
            f"On the {rows.name} rows accuracy is {accuracy:.1%}, yet the model finds {recall:.1%} of the clicks. Only "
            f"{rows.rate:.1%} of the rows are clicks, so saying no every time would score {1 - rows.rate:.1%}. "
            f"Set `decision.threshold = {better:.3g}` in place of {chosen:.3g}: it finds "
            f"{then['recall']:.0%} of them, with a precision of {then['precision']:.0%}.",
        )


def overfitting(rows: HeldOut, validation: HeldOut | None, train_loss: float, config: Config) -> Iterator[Finding]:
    """`validation` is given if `rows` are the test rows."""
    scorer, loss = rows.evaluation.scorer, rows.evaluation.loss
    skill = 1 - train_loss / entropy(scorer.rates, scorer.kind)
    noise = _STANDARD_ERRORS * loss.error / rows.entropy
    if not 0 < rows.rate < 1 or skill < _WIDE_GAP:
        return
    if skill - rows.skill < max(_WIDE_GAP, noise) or rows.skill > _KEPT_SKILL * skill:
        return
    if validation and validation.skill > (skill + rows.skill) / 2:
        cause = (
            "The model still did well on the validation rows, so the cause came later: drift, or a leak that has "
            "stopped. Check how the columns are logged, and leave out any that is filled in after the click."
        )
    else:
        penalty = "" if config.model.l2 == "auto" else 'set `model.l2 = "auto"`, '
        cause = (
            "The model has learned noise, unless the log changed where training ends. To prevent that, "
            f"{penalty}raise `features.min_count` or leave out columns with many rare values."
        )
    fitted, held_out = (relative_to(gain, "the constant model's") for gain in (skill, rows.skill))
    yield Finding(
        "overfitting",
        f"On the fitted rows the log loss is {train_loss:.4f}, which is {fitted}. On the {rows.name} rows it is "
        f"{loss.value:.4f}, which is {held_out}. {_blame(rows)} {cause}",
    )


def _blame(rows: HeldOut) -> str:
    evaluation = rows.evaluation
    harm, unseen = evaluation.harm, evaluation.unseen
    least = max(max(harm.values()) / 5, 0.002 * evaluation.loss.value)
    if harmful := [name for name in sorted(harm, key=lambda name: -harm[name]) if harm[name] > least]:
        each = ", ".join(f"{name!r} (by {harm[name]:.3f})" for name in harmful[:_NAMED])
        outputs = evaluation.scorer.outputs
        return f"{f'The loss of {outputs[0]!r}' if len(outputs) > 1 else 'That loss'} would be lower without {each}."
    if new := [name for name in sorted(unseen, key=lambda name: -unseen[name]) if unseen[name] > 0.2]:
        each = ", ".join(f"{name!r} ({unseen[name]:.0%})" for name in new[:_NAMED])
        return f"In those rows, many values are new in {each}."
    return "No one column stands out; the report shows which weigh most."
