"""Whether a new model may replace the current one."""

from typing import Any

from clickrank.evaluation.pointwise import Evaluation
from clickrank.findings import Finding
from clickrank.model.model import Training

_TOLERATED = 0.001
_STANDARD_ERRORS = 2


def compare(test: Evaluation) -> tuple[dict[str, Any], list[Finding]]:
    """The paired differences on the test rows, and the reasons to reject."""
    loss, comparisons, objections = test.sums["loss"].value, {}, []
    for key, name, called in (
        ("constant", "constant", "the constant model"),
        ("rival", "current", "the current model"),
    ):
        if excess := test.excess(key):
            theirs = loss - excess.value
            is_worse = excess.value > _TOLERATED * theirs and excess.value > _STANDARD_ERRORS * excess.error
            comparisons[name] = {
                "log_loss": theirs,
                "difference": excess.value,
                "std_error": excess.error,
                "worse": bool(is_worse),
            }
            if is_worse:
                objections.append(
                    Finding(
                        f"worse_than_{name}",
                        f"The test log loss is {loss:.5f}, and that of {called} {theirs:.5f}: "
                        f"worse by {excess.value / theirs:.2%}, or "
                        f"{excess.value / max(excess.error, 1e-12):.0f} standard errors. "
                        "Look at what changed in the log or the config; "
                        "--force publishes it anyway.",
                    )
                )
    return comparisons, objections


def backfill(current: str) -> Finding:
    return Finding(
        "backfill",
        f"The current model, {current}, has already seen these test rows, so the two cannot be compared. "
        "This run is kept; --force makes it current.",
    )


def has_seen(current: Training, new: Training) -> bool:
    """Whether the current model was fitted or tuned on the new one's test rows, which would flatter it."""
    if current.groups and new.groups:
        is_older = new.end is not None and current.end is not None and new.end < current.end
        return is_older or current.groups[0] != new.groups[0] or current.groups[1] < new.groups[1]
    if new.groups or current.chosen_until is None or new.chosen_until is None:
        return True
    return current.chosen_until > new.chosen_until
