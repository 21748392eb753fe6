"""The sections about how well the model does on held-out rows."""

from typing import Any

import numpy as np

from clickrank.numerics.arrays import Array
from clickrank.reporting.baselines import losses, ties_and_wins
from clickrank.reporting.html.charts import (
    BLUE,
    GREY,
    PART_COLOURS,
    RANKER_COLOURS,
    RATE,
    WHOLE_RATE,
    Periods,
    axis,
    line,
    points,
    share,
)
from clickrank.reporting.html.parts import Badge, Chart, Part, Section, Table
from clickrank.reporting.html.record import Output, Record
from clickrank.reporting.wording import POLICY_NAMES, describe_lists, number, percent, ranking_table


def probabilities(record: Record) -> Section:
    return Section("Probabilities", by_output=[_curves(one) for one in record.outputs if one.metrics])


def breakdown(record: Record) -> Section:
    has_times = record.manifest.get("split", {}).get("end")
    outputs = [one for one in record.outputs if one.metrics]
    parts = [[*(_by_period(record, one) if has_times else ()), *_slices(record, one)] for one in outputs]
    return Section("Breakdown", by_output=parts)


def ranking(record: Record) -> Section:
    parts = [part for kind, lists in record.lists.items() for part in _lists(kind, lists, record.first_label)]
    if policy := record.test.get("off_policy"):
        lines = [[name, *map(percent, (policy[key] or {}).values())] for key, name in POLICY_NAMES.items()]
        note = f"The estimates rest on {policy['effective_sample_size']:,.0f} effective rows."
        title = f"Test click rate{record.first_label} if the model had chosen the items"
        parts.append(Table(title, ["", "estimate", "95% from", "to"], lines, note))
    if signals := record.manifest.get("exposure", {}).get("signals"):
        note = f"They order a catalogue of {signals['items']:,} items, and were fitted to {signals['clicks']:,} clicks."
        parts.append(Table("Signals of clicks", ["signal", "weight"], [*map(list, signals["weights"].items())], note))
    return Section("Ranking", parts)


def _lists(kind: str, lists: dict[str, Any], whose: str) -> list[Part]:
    rankers, lines = ranking_table(lists)
    names, *intervals = zip(*lines, strict=True)
    bars = [
        {"type": "bar", "name": ranker, "x": names, "y": points([one["value"] for one in column])}
        | {"marker": {"color": RANKER_COLOURS[ranker]}}
        for ranker, column in zip(rankers, intervals, strict=True)
    ]
    title = "Lists from the whole catalogue" if kind == "catalogue" else "How well the logged lists are ordered"
    note = " ".join(["With 95% intervals.", *losses(lists), *ties_and_wins(lists)])
    return [
        Chart(title + whose, bars, {"yaxis": axis(rangemode="tozero", hoverformat=".3f"), "height": 240}),
        Table(describe_lists(lists, "test"), ["", *rankers], lines, note),
    ]


def _curves(output: Output) -> list[Part]:
    calibration, roc, precision, top = [], [], [], 0.0
    for part, metrics in output.metrics.items():
        colour, curves = PART_COLOURS[part], output.details[part]["curves"]
        hits, false_alarms = np.array(curves["true_positives"]), np.array(curves["false_positives"])
        predicted, observed = (
            [one[key] for one in metrics["calibration"]["bins"]] for key in ("predicted", "observed")
        )
        recall, top = share(hits, hits[-1]), max(top, *predicted, *observed)
        calibration.append(line(part, predicted, observed, colour, "lines+markers"))
        roc.append(line(part, np.r_[0, share(false_alarms, false_alarms[-1])], np.r_[0, recall], colour))
        precision.append(line(part, recall, share(hits, hits + false_alarms), colour))
    *_, (part, last) = output.metrics.items()
    rate = last["calibration"]["observed"]
    return [
        Chart(
            "Calibration",
            [*calibration, line("perfect", [0, top], [0, top], GREY, dash="dot")],
            {"xaxis": axis("predicted", **RATE), "yaxis": axis("observed", **RATE)},
        ),
        Chart(
            f"ROC: {part} AUC {number(last['auc'])}",
            [*roc, line("chance", [0, 1], [0, 1], GREY, dash="dot")],
            {"xaxis": axis("false positive rate", **WHOLE_RATE), "yaxis": axis("recall", **WHOLE_RATE)},
        ),
        Chart(
            f"Precision and recall: {part} PR-AUC {number(last['pr_auc'])}",
            [*precision, line("chance", [0, 1], [rate, rate], GREY, dash="dot")],
            {"xaxis": axis("recall", **WHOLE_RATE), "yaxis": axis("precision", **RATE)},
        ),
    ]


def _by_period(record: Record, output: Output) -> list[Chart]:
    days = [output.details[part]["days"] for part in output.metrics]
    joined = {key: np.concatenate([each[key] for each in days]) for key in days[0]}
    parts = np.repeat([*output.metrics], [len(each["day"]) for each in days])
    periods = Periods(joined["day"].tolist())

    def mean(key: str, kept: Array | bool = True) -> Array:
        return share(periods.sum(joined[key] * kept), periods.sum(joined["weight"] * kept))

    losses = [
        line(part, periods.starts, mean("loss", parts == part), PART_COLOURS[part], "lines+markers")
        for part in output.metrics
    ]
    rates = [
        line(name, periods.starts, mean(key), colour, "lines+markers")
        for name, key, colour in (("observed", "clicks", GREY), ("predicted", "predicted", BLUE))
    ]
    rate, x_axis = "rate" if record.all_outputs else "click rate", {"xaxis": periods.axis}
    return [
        Chart(f"Log loss by {periods.name}", losses, x_axis | {"yaxis": axis("log loss", rangemode="tozero")}),
        Chart(f"{rate.capitalize()} by {periods.name}", rates, x_axis | {"yaxis": axis(rate, **RATE)}),
    ]


def _slices(record: Record, output: Output) -> list[Table]:
    if not (slices := output.details.get("slices")):
        return []
    sizes = list(dict.fromkeys(["rows", record.unit]))

    def table(title: str, key: str, note: str = "", is_wide: bool = False) -> Table:
        header, lines = ["", *sizes, "observed", "predicted", "log loss"], [_slice(one, sizes) for one in slices[key]]
        return Table(f"{title}, on the {record.last_part} rows", header, lines, note, is_wide, shown=12, long_column=0)

    note = (
        f"Of {slices['count']:,} slices of the categorical and binned features, these {len(slices['worst'])} are "
        "furthest from their predictions, measured against chance. Some slice always comes first by luck, so only "
        "those marked “off” call for a look."
    )
    tables = [
        table("Worst slices", "worst", note, is_wide=True),
        table("Slices of the features with few values", "small"),
        table("New and known users and items", "ids"),
    ]
    return [one for one in tables if one.rows]


def _slice(one: dict[str, Any], sizes: list[str]) -> list[Any]:
    name, weight = f"{one['feature']}: {one['value']}", one["weight"]
    counts = [round(one["rows"]), round(weight) if weight.is_integer() else weight][: len(sizes)]
    rates = (percent(one[key] / weight) for key in ("clicks", "predicted"))
    return [(name, Badge("off", "failed")) if one.get("wrong") else name, *counts, *rates, one["loss"] / weight]
