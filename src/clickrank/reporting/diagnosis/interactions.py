"""Suggests the crosses and bins that would lower the loss of a model that did not search for them."""

import json
from collections.abc import Iterator

from clickrank.evaluation.pointwise import Evaluation
from clickrank.messages.findings import Finding
from clickrank.models.model import Model
from clickrank.training.crosses.suggest import Suggestion, suggestions

_NAMED = 3


def missed_features(model: Model, validation: Evaluation, training_weight: float) -> Iterator[Finding]:
    """The model must not have seen the validation rows."""
    found = suggestions(model, validation.scorer, validation.sample, training_weight)
    if curves := [one for one in found if len(one.columns) == 1]:
        yield _finding("curve", "a number's effect is not a straight line", "binned", curves)
    if crosses := [one for one in found if len(one.columns) > 1]:
        yield _finding("interaction", "the effect of one column depends on another", "crosses", crosses)


def _finding(code: str, what: str, key: str, found: list[Suggestion]) -> Finding:
    best, *others = found[:_NAMED]
    also = ", ".join(f"`{_toml(one)}` ({one.share:.1%})" for one in others)
    return Finding(
        code,
        f"The validation residuals show that {what}. Add `{_toml(best)}` to `features.{key}`. The validation log loss "
        f"should fall by about {best.gain:.2g}, or {best.share:.1%}." + f" Then try {also}." * bool(others),
    )


def _toml(one: Suggestion) -> str:
    return json.dumps(one.columns if len(one.columns) > 1 else one.columns[0], ensure_ascii=False)
