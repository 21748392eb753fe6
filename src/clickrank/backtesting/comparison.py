"""Adds up the days on which two configs were served, and says which is better, by how much and how surely."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from clickrank.backtesting.served_day import ServedDay
from clickrank.engines.sums import add_up
from clickrank.evaluation.metrics.paired import compare_lists
from clickrank.messages.summaries import Record
from clickrank.numerics.arrays import Array
from clickrank.numerics.means import Z_95, Mean
from clickrank.reporting.wording import list_metric_names

SIDES = ("config", "against")
_KINDS_OF_LIST = {"ranking": "the logged lists", "catalogue": "catalogue lists"}
_TOLERATED = 1e-4
"""Two fits of one config may differ by this share of the loss, which is the solver's tolerance."""


def day_figures(day: ServedDay) -> Record:
    """Returns the log loss and the list metrics of each side that was measured."""
    figures: Record = {}
    if day.losses is not None:
        weight, *losses = day.losses.sum(axis=1).tolist()
        figures["log_loss"] = {side: loss / weight for side, loss in zip(SIDES, losses, strict=False)}
    for kind, lists in day.lists.items():
        figures[kind] = {name: {"config": mean.value} for name, mean in lists.means["model"].items()}
        for name, sums in _paired(day, kind).items():
            theirs = sums["theirs"].value
            figures[kind][name] = {"config": theirs + sums["lead"].value, "against": theirs}
    return figures


def compare_days(days: Sequence[ServedDay], k: int) -> Record:
    """`difference` is always the first config's figure less the other's. `better` names a side, or is None."""
    measures: Record = {}
    if losses := [day.losses for day in days if day.losses is not None]:
        measures["log_loss"] = _compare_losses(losses)
    for kind in _KINDS_OF_LIST:
        if paired := [sums for day in days if (sums := _paired(day, kind))]:
            measures[kind] = {"k": k, **_compare_lists(paired)}
    winners = {one["better"] for one in measures.values()} - {None}
    better = winners.pop() if len(winners) == 1 else None
    return {"better": better, "days": len(days), "rows": sum(day.rows for day in days), **measures}


def _paired(day: ServedDay, kind: str) -> dict[str, dict[str, Mean]]:
    paired = day.lists[kind].paired.get("current", {}) if kind in day.lists else {}
    return {name: sums for name, sums in paired.items() if sums["lead"].sums[0]}


def _compare_losses(days: list[Array]) -> Record:
    total = np.sum(days, axis=0)
    weights, ours, theirs = total[:, total[0] > 0]
    excess = Mean.of((ours - theirs) / weights, weights)
    deviations = float(stdtrit(max(excess.effective_size - 1, 1), 0.975))
    figures = _figures(
        float(theirs.sum() / weights.sum()), excess, deviations, [-(day[1] - day[2]).sum() for day in days]
    )
    is_clear = len(weights) > 1 and abs(excess.value) > max(deviations * excess.error, _TOLERATED * figures["against"])
    return {"better": SIDES[excess.value > 0] if is_clear else None, **figures}


def _compare_lists(days: list[dict[str, dict[str, Mean]]]) -> Record:
    total = add_up(days)
    found = compare_lists(total, Z_95)
    figures = {
        name: _figures(sums["theirs"].value, sums["lead"], Z_95, [day[name]["lead"].value for day in days])
        for name, sums in total.items()
    }
    better = {"better": "config", "worse": "against", "tied": None}[found["standing"]]
    return {"better": better, "metric": found["metric"], "lists": found["lists"], **figures}


def _figures(theirs: float, difference: Mean, deviations: float, daily_leads: Sequence[float]) -> Record:
    value, margin = difference.value, deviations * difference.error
    return {
        "config": theirs + value,
        "against": theirs,
        "difference": value,
        "std_error": difference.error,
        "low": value - margin,
        "high": value + margin,
        "days_won": {
            "config": sum(bool(one > 0) for one in daily_leads),
            "against": sum(bool(one < 0) for one in daily_leads),
        },
    }


def verdict_of(compared: Record, names: dict[str, str]) -> str:
    """It has a line for the whole, and one for each measure. `names` holds what to call each side."""
    lines, days = [], compared["days"]
    if loss := compared.get("log_loss"):
        lines.append(_sentence("log loss", loss, loss["better"], names, days))
    for kind, words in _KINDS_OF_LIST.items():
        if lists := compared.get(kind):
            name = f"{list_metric_names(lists['k'])[lists['metric']]} of {words}"
            lines.append(_sentence(name, lists[lists["metric"]], lists["better"], names, days))
    whole = "Neither config is better beyond chance."
    if compared["better"]:
        whole = f"{names[compared['better']]} is better."
    elif any(compared.get(measure, {}).get("better") for measure in ("log_loss", *_KINDS_OF_LIST)):
        whole = "Each config is better in one respect, so choose by how you serve the model."
    return "\n".join([whole, *lines])


def _sentence(metric: str, figures: Record, better: str | None, names: dict[str, str], days: int) -> str:
    gap = f"{abs(figures['difference']):.2g} ± {(figures['high'] - figures['low']) / 2:.2g}"
    if not better:
        both = " and ".join(f"{figures[side]:.4f}" for side in SIDES)
        return f"They tie in {metric}, with {both}. The difference is {gap} at 95% confidence."
    ahead, behind = figures[better], figures[SIDES[better == "config"]]
    share = f", which is {abs(ahead - behind) / behind:.1%}" if behind > 0 else ""
    return (
        f"{names[better]} leads in {metric}, with {ahead:.4f} against {behind:.4f}. The difference is {gap} at 95% "
        f"confidence{share}. It won {figures['days_won'][better]} of {days} days."
    )
