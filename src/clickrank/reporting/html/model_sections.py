"""The sections about the model itself: its fit and its weights."""

from itertools import chain
from typing import Any

import numpy as np

from clickrank.reporting.html.charts import BLUE, COUNT, GREEN, GREY, ORANGE, axis, line
from clickrank.reporting.html.parts import Badge, Chart, Part, Section, Span, Table
from clickrank.reporting.html.record import Output, Record
from clickrank.reporting.wording import describe_additions, describe_fit, is_constant, name_of_cross, number


def fit(record: Record) -> Section:
    if not (summary := record.manifest.get("fit")):
        return Section("Fit")
    parts: list[Part] = []
    if crosses := summary.get("crosses"):
        parts.append(_found_crosses(crosses, summary["crosses_config"]))
    if path := summary.get("factor_path"):
        chosen = {summary["factors"]: Badge("chosen", "passed")}
        lines = [[(one["rank"], chosen.get(one["rank"], "")), one["passes"], one["validation_loss"]] for one in path]
        parts.append(Table("Ranks of factors that were tried", ["rank", "passes", "validation log loss"], lines))
    note = " ".join([f"{describe_fit(summary)}.", *describe_additions(summary)])
    fits = [_of_one_fit(one) for one in record.details.get("fits", [])]
    return Section("Fit", parts, note, fits) if len(fits) > 1 else Section("Fit", [*chain(*fits), *parts], note)


def weights(record: Record) -> Section:
    outputs = [one for one in record.outputs if one.details["odds_ratios"]]
    return Section("Weights", by_output=[[_odds_ratios(record, one), _importance(one)] for one in outputs])


def _found_crosses(crosses: list[dict[str, Any]], config: str) -> Table:
    top = max(one["gain"] for one in crosses) or 1.0
    lines = [[name_of_cross(one), Span(number(one["gain"]), 0, max(one["gain"] / top, 0))] for one in crosses]
    note = "To keep these without searching again, put this under `[features]`, and turn `auto_crosses` off:"
    return Table("Crosses that were found", ["", "validation log loss saved"], lines, note, code=config)


def _of_one_fit(details: dict[str, Any]) -> list[Part]:
    traces = [
        line(
            name, np.array(trace)[:, 0], np.array(trace)[:, 1], colour, "lines+markers" if len(trace) < 40 else "lines"
        )
        for (name, trace), colour in zip(details["convergence"].items(), (GREY, BLUE), strict=False)
        if trace
    ]
    note = "Each fit starts from the one before it, so it may begin close to its optimum."
    layout = {"xaxis": axis("pass", **COUNT), "yaxis": axis("objective", hoverformat=".6~r")}
    parts: list[Part] = [Chart("Convergence", traces, layout, note)] if traces else []
    if path := [step for step in details["path"] if not is_constant(step["l2"])]:
        parts.append(_penalty_path(path))
    return parts


def _penalty_path(path: list[dict[str, Any]]) -> Chart:
    traces = []
    for name, per_column, colour, mode in (
        ("one penalty", False, ORANGE, "lines+markers"),
        ("one for each feature", True, GREEN, "markers"),
    ):
        if steps := sorted((step["l2"], step["validation_loss"]) for step in path if step["per_column"] == per_column):
            traces.append(line(name, [l2 for l2, _ in steps], [loss for _, loss in steps], colour, mode))
    scale = {"type": "log", "dtick": 1, "exponentformat": "e"} if all(step["l2"] for step in path) else {}
    layout = {"xaxis": axis("l2", hoverformat=".3~g", **scale), "yaxis": axis("validation log loss", hoverformat=".5r")}
    return Chart("Penalty path", traces, layout)


def _odds_ratios(record: Record, output: Output) -> Table:
    ratios = sorted(output.details["odds_ratios"], key=lambda one: -one["weight"])
    # An interval may be all but endless, so the estimates decide the scale.
    logs = np.log(np.clip([1.0, *(one["odds_ratio"] for one in ratios)], 1e-30, 1e30))
    margin = 0.3 * np.ptp(logs) + 0.01

    def place(ratio: float) -> float:
        return float(np.interp(np.log(max(ratio, 1e-30)), [logs.min() - margin, logs.max() + margin], [0, 1]))

    lines = []
    for one in ratios:
        value = one["odds_ratio"]
        low, high = (value if one[key] is None else one[key] for key in ("low", "high"))
        text = f"{value:.3g}" if one["low"] is None else f"{value:.3g} ({low:.3g} to {high:.3g})"
        name = one["feature"] if one["value"] is None else f"{one['feature']} = {one['value']}"
        lines.append([name, Span(text, place(low), place(high), place(value), place(1)), one["count"]])
    kind = record.manifest["fit"].get("std_errors")
    note = f"The intervals are {kind}, at 95%. " * bool(kind) + "A number's ratio is for one more unit of its column."
    return Table("Strongest odds ratios", ["", "odds ratio", "fitted rows"], lines, f"The grey line is at 1. {note}")


def _importance(output: Output) -> Table:
    features = output.details["importance"]
    top = features[0]["importance"] or 1.0
    lines = [
        [one["feature"], Span(number(one["importance"]), 0, one["importance"] / top), one["weights"]]
        for one in features
    ]
    note = "Importance is the standard deviation of a feature's share of the logit, over the fitted rows."
    return Table("Importance of each feature", ["", "importance", "weights not zero"], lines, note)
