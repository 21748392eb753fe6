"""Compares two rankers list by list, and says whether one is better beyond chance."""

from collections.abc import Sequence
from typing import Any

from clickrank.numerics.arrays import Array
from clickrank.numerics.means import Mean

COMPARED = ("mrr", "ndcg")
_TOLERATED = 0.005
"""On millions of lists any difference is beyond chance, so one below this share of the metric does not count."""


def paired_sums(
    ours: dict[str, Array], theirs: dict[str, Array], compared: Sequence[str] = COMPARED
) -> dict[str, dict[str, Mean]]:
    """Both rankers have the metrics of the same lists, in the same order."""
    return {name: {"theirs": Mean.of(theirs[name]), "lead": Mean.of(ours[name] - theirs[name])} for name in compared}


def compare_lists(sums: dict[str, dict[str, Mean]], deviations: float) -> dict[str, Any]:
    """`standing` is "worse" if any metric is, else "better" if any is, else "tied". `metric` is the one to quote."""
    standings = {name: _standing(**sums[name], deviations=deviations) for name in sums}
    metric = min(sums, key=lambda name: ("worse", "better", "tied").index(standings[name]))
    figures = {
        name: {"theirs": one["theirs"].value, "difference": one["lead"].value, "std_error": one["lead"].error}
        for name, one in sums.items()
    }
    return {"standing": standings[metric], "metric": metric, "lists": int(sums[metric]["lead"].sums[0]), **figures}


def _standing(theirs: Mean, lead: Mean, deviations: float) -> str:
    """If the rankers were equally good, each list's difference could as well have the other sign.

    The total would then vary by the root of the sum of squares. Unlike a standard error, that stays right for a
    handful of lists that all happen to differ alike.
    """
    _, total, _, _, squares = lead.sums
    if total**2 <= deviations**2 * squares or abs(lead.value) <= _TOLERATED * theirs.value:
        return "tied"
    return "better" if total > 0 else "worse"
