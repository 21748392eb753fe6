"""The names, tables and number formats that the terminal and the report share."""

from typing import Any

_METRIC_NAMES = {
    "log_loss": "log loss",
    "normalized_entropy": "normalized entropy",
    "auc": "AUC",
    "pr_auc": "PR-AUC",
    "precision": "precision",
    "recall": "recall",
    "accuracy": "accuracy",
}
POLICY_NAMES = {"logged": "as logged", "ips": "IPS", "snips": "self-normalized", "doubly_robust": "doubly robust"}
RANKERS = {"model": "model", "logged": "logged order", "popularity": "popularity"}
_CLICK_OUTCOMES = {
    "attributed": "attributed",
    "repeated": "repeated",
    "late": "late",
    "orphans": "without an impression",
}
_CONSTANT_MODEL_L2 = 1e6


def metric_table(splits: dict[str, dict[str, Any]]) -> tuple[list[str], list[list[Any]]]:
    """Returns a header and rows, with a column for each split and one for the constant model on the last split."""
    *_, (last_name, last) = splits.items()
    columns = [*splits.values(), last["constant"]]
    rows = [[name, *(column.get(key) for column in columns)] for key, name in _METRIC_NAMES.items() if key in last]
    over = (
        f"over all {len(last['labels'])} {'classes' if 'confusion' in last else 'labels'}" if "labels" in last else ""
    )
    return [over, *splits, f"constant model, {last_name}"], rows


def label_table(metrics: dict[str, Any], corner: str) -> tuple[list[str], list[list[Any]]]:
    """Returns a header, and a row for each label or class. A class is predicted when it is the likeliest."""
    rows = []
    for place, (label, own) in enumerate(metrics["labels"].items()):
        precision, recall = own["precision"], own["recall"]
        if confusion := metrics.get("confusion"):
            totals = sum(row[place] for row in confusion), sum(confusion[place])
            precision, recall = (confusion[place][place] / total if total else None for total in totals)
        rates = own["calibration"]["observed"], own["calibration"]["predicted"], precision, recall
        rows.append([label, own["log_loss"], own["auc"], own["pr_auc"], *map(percent, rates)])
    return [corner, "log loss", "AUC", "PR-AUC", "observed rate", "predicted", "precision", "recall"], rows


def ranking_table(ranking: dict[str, Any]) -> tuple[list[str], list[list[Any]]]:
    """Returns the names of the rankers, and a row of their intervals for each metric."""
    rankers = [ranker for ranker in RANKERS if ranker in ranking]
    names = {key: name for key, name in list_metric_names(ranking["k"]).items() if key in ranking["model"]}
    # In lists of at most k rows, any order has a recall of 1.
    if "items" not in ranking and all(ranking[ranker]["recall"]["value"] == 1 for ranker in rankers):
        del names["recall"]
    rows = [[name, *(ranking[ranker][key] for ranker in rankers)] for key, name in names.items()]
    return [RANKERS[ranker] for ranker in rankers], rows


def describe_lists(ranking: dict[str, Any], split: str) -> str:
    if "items" in ranking:
        return f"{ranking['lists']:,} {split} users' top {ranking['k']} of {ranking['items']:,} items"
    return f"{ranking['lists']:,} {split} lists by {ranking['by']}"


def list_metric_names(k: int) -> dict[str, str]:
    return {"auc": "AUC", "ndcg": f"nDCG@{k}", "map": "MAP", "mrr": "MRR", "recall": f"recall@{k}"}


def describe_clicks(clicks: dict[str, Any]) -> list[str]:
    """Says how a stream of clicks was matched to the impressions, and how long its clicks take."""
    counts = ", ".join(f"{clicks[key]:,} {name}" for key, name in _CLICK_OUTCOMES.items())
    lines = [f"Clicks: {clicks['clicks']:,} read, {counts}."]
    if clicks["delay_p50"] is not None:
        half, most, nearly_all = (duration(clicks[f"delay_p{share}"]) for share in (50, 90, 99))
        lines.append(f"Half of the clicks come within {half}, 90% within {most}, and 99% within {nearly_all}.")
    if clicks["lost_share"] is not None:
        lines.append(
            f"The window of {clicks['window']} loses {percent(clicks['lost_share'])} of the clicked impressions."
        )
    return lines


def minute(time: str | None) -> str:
    return (time or "")[:16].replace("T", " ")


def duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.3g} {unit}"
    return f"{seconds:.3g} s"


def is_constant(l2: float) -> bool:
    """When no penalty beats the constant model on validation, `auto` takes one that leaves only the bias."""
    return l2 >= _CONSTANT_MODEL_L2


def describe_fit(fit: dict[str, Any]) -> str:
    penalty = f"l2 {fit['l2']:.3g}"
    if fit.get("l2_by_feature"):
        penalty += ", adjusted for each feature"
    strengths = [one["l2"] for one in fit.get("labels", {"": fit}).values()]
    if len(set(strengths)) > 1:
        penalty = f"l2 from {min(strengths):.3g} to {max(strengths):.3g} by label"
    if all_zero := is_constant(min(strengths)):
        penalty = "all held at zero, as no penalty beat the constant model on validation"
    noun = "weight" if fit["features"] == 1 else "weights"
    if fit["nonzero"] < fit["features"] and not all_zero:
        noun += f" ({fit['nonzero']:,} not zero)"
    return f"{fit['features']:,} {noun}, {penalty}; {fit['passes']:,} passes on {fit['engine']}, {fit['stop']}"


def describe_additions(fit: dict[str, Any]) -> list[str]:
    """Says what the searches added to the config's features, and whether the test rows were fitted too."""
    lines = []
    if "crosses" in fit:
        found = ", ".join(f"{name_of_cross(one)} ({one['gain']:.3g})" for one in fit["crosses"])
        lead = "Crosses found, with the validation log loss that each saves"
        lines.append(f"{lead}: {found}." if found else "Crosses: none lowered the validation log loss beyond chance.")
    if rank := fit.get("factors"):
        gain = fit.get("factor_gain")
        saved = "" if gain is None else f", which lower the validation log loss by {gain:.3g}"
        lines.append(f"Factors: rank {rank} on {', '.join(fit['factor_features'])}{saved}.")
    elif rank == 0:
        lines.append("Factors: none, as no rank lowered the validation log loss beyond chance.")
    if fit.get("refit") == "all":
        lines.append("The stored model was fitted on the test rows too, after its metrics were taken without them.")
    return lines


def name_of_cross(cross: dict[str, Any]) -> str:
    return " × ".join(cross["columns"]) + " binned" * (cross["key"] == "binned")


def relative_to(gain: float, baseline: str) -> str:
    """Words a relative fall in loss so that it can follow "the loss is"."""
    if abs(gain) < 0.0005:
        return f"about the same as {baseline}"
    return f"{abs(gain):.1%} {'below' if gain > 0 else 'above'} {baseline}"


def number(value: Any) -> str:
    if isinstance(value, dict):
        return f"{value['value']:.3f} ({value['low']:.3f} to {value['high']:.3f})"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:#.4g}"
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}" if value >= 0.1 or not value else f"{value:.2%}"
