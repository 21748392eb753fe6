"""The section in which a reader chooses a threshold."""

from typing import Any

import numpy as np

from clickrank.reporting.html.charts import (
    GREEN,
    PART_COLOURS,
    PURPLE,
    RED,
    WHOLE_RATE,
    axis,
    line,
    share,
    vertical_line,
)
from clickrank.reporting.html.parts import Chart, Chooser, Part, Section, Table
from clickrank.reporting.html.record import Output, Record
from clickrank.reporting.wording import number, percent

_FEW_PASS = 0.002
"""The charts end where this share of the clicks and of the non-clicks is left above the threshold."""


def decisions(record: Record) -> Section:
    if record.output_noun == "class" and record.last:
        metrics = record.last
        lines = [[label, *row] for label, row in zip(metrics["labels"], metrics["confusion"], strict=True)]
        header = ["truth \\ predicted", *metrics["labels"]]
        note = f"A row is given its likeliest class, so there is no threshold. {_what_is_counted(record)}"
        return Section("Decisions", [Table(f"Confusion on the {record.last_part} rows", header, lines, note, True)])
    note = "Each label has its own best threshold, but `decision.threshold` sets one for all of them."
    by_output = [_of_label(record, one) for one in record.outputs if one.metrics]
    return Section("Decisions", note=note if record.all_outputs else "", by_output=by_output)


def _of_label(record: Record, output: Output) -> list[Part]:
    sweep, metrics = output.details["thresholds"], output.metrics[record.last_part]
    costs = record.setting("decision", "false_positive_cost"), record.setting("decision", "false_negative_cost")
    passing = np.vstack([*sweep["passing"].values()])
    is_busy = (passing > _FEW_PASS * passing[:, :1]).any(axis=0)
    end = min(1.05 * max(np.array(sweep["at"])[is_busy].max(), sweep["chosen"], sweep["best"], 1e-6), 1.0)
    marks = [vertical_line(sweep["chosen"], color=RED, dash="dot", width=2) | {"name": "this run", "showlegend": True}]
    layout = {"xaxis": axis("threshold", range=[0, end]), "shapes": marks}
    controls = sweep | {"end": end, "costs": [cost or 1 for cost in costs], "unit": record.unit}
    counts = metrics["confusion"]
    return [
        Chooser("Try a threshold", controls, f"{_rule(record, sweep)} {_what_is_counted(record)}"),
        _precision_and_recall(sweep, layout),
        _criterion(sweep, costs, layout),
        Table(
            f"Confusion on the {record.last_part} rows, at this run's threshold of {sweep['chosen']:.4g}",
            ["", "predicted click", "predicted none"],
            [["clicked", counts["tp"], counts["fn"]], ["not clicked", counts["fp"], counts["tn"]]],
            f"Precision {percent(metrics['precision'])}, recall {percent(metrics['recall'])}, "
            f"F1 {number(metrics['f1'])}. {_what_is_counted(record)}",
            is_wide=True,
        ),
    ]


def _what_is_counted(record: Record) -> str:
    return {"rows": "", "weight": "The counts are sums of weights."}.get(record.unit, "The counts are impressions.")


def _rule(record: Record, sweep: dict[str, Any]) -> str:
    has_costs, passing = record.setting("decision", "false_positive_cost"), sweep["passing"].get("validation")
    if not (passing and passing[0][0] and passing[1][0]):
        how = "follows from the costs alone" if has_costs else "is the default"
        rule = f"{how}, as there are no validation rows of both kinds to choose on"
    elif has_costs:
        rule = "has the lowest cost on the validation rows"
    else:
        scores = _f1(*np.array(passing))
        is_top = scores[sweep["at"].index(sweep["best"])] == scores.max()
        rule = "has the best F1 on the validation rows" if is_top else "is the default, as no F1 beats chance"
    if record.setting("decision", "threshold") is None:
        return f"This run's threshold, {sweep['chosen']:.4g}, {rule}."
    return f"`decision.threshold` sets {sweep['chosen']:g}. Without it the run takes {sweep['best']:.4g}, which {rule}."


def _f1(hits: Any, false_alarms: Any) -> Any:
    return share(2 * hits, hits + false_alarms + hits[0])


def _precision_and_recall(sweep: dict[str, Any], layout: dict[str, Any]) -> Chart:
    part, passing = next(iter(sweep["passing"].items()))
    hits, false_alarms = np.array(passing)
    traces = [
        line("precision", sweep["at"], share(hits, hits + false_alarms), GREEN),
        line("recall", sweep["at"], share(hits, hits[0]), PURPLE),
    ]
    return Chart(f"Precision and recall against threshold, on the {part} rows", traces, layout | {"yaxis": WHOLE_RATE})


def _criterion(sweep: dict[str, Any], costs: tuple[Any, Any], layout: dict[str, Any]) -> Chart:
    """Draws the very quantity by which training chooses, so that the curve's best point is the one that it takes."""
    curves = {}
    for part, passing in sweep["passing"].items():
        hits, false_alarms = np.array(passing)
        if costs[0]:
            curves[part] = (costs[0] * false_alarms + costs[1] * (hits[0] - hits)) / (hits[0] + false_alarms[0])
        else:
            curves[part] = _f1(hits, false_alarms)
    traces = [line(part, sweep["at"], values, PART_COLOURS[part]) for part, values in curves.items()]
    if "validation" in curves:
        best = curves["validation"][sweep["at"].index(sweep["best"])]
        marker = {"marker": {"color": PART_COLOURS["validation"], "size": 11, "symbol": "diamond"}}
        traces.append(line("best", [sweep["best"]], [best], RED, "markers") | marker)
    if not costs[0]:
        return Chart("F1 against threshold", traces, layout | {"yaxis": axis("F1", rangemode="tozero")})
    note = f"A false alarm costs {costs[0]:g}, and a missed click {costs[1]:g}."
    return Chart("Cost against threshold", traces, layout | {"yaxis": axis("mean cost", rangemode="tozero")}, note)
