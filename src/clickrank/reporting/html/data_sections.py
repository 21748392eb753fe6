"""The sections about the log: its split and its checks."""

from collections import Counter
from typing import Any

import numpy as np

from clickrank.numerics.arrays import Array
from clickrank.reporting.html.charts import BLUE, COUNT, ORANGE, PALETTE, RATE, Periods, axis, line, points, share
from clickrank.reporting.html.parts import Badge, Chart, Part, Section, Table
from clickrank.reporting.html.record import Record
from clickrank.reporting.wording import describe_clicks, label_table, metric_table, minute, percent

_SHADES = {"validation": ORANGE, "test": BLUE}
_SHOWN_COLUMNS = 8
_HALF_DAY = np.timedelta64(12, "h")
_CHECKS = {
    "bad_rows": ("few rows are bad", ""),
    "one_class": ("the training rows hold clicks and non-clicks", ""),
    "empty_column": ("no feature is always null", "a feature"),
    "missing_day": ("no day is missing", "more days"),
    "duplicated_day": ("no day was written twice", "a day with unusually many rows"),
    "volume": ("each day has a usual number of rows", "more days"),
    "null_share": ("no column has lost most of its values", "a feature, and more days"),
    "null_drift": ("no column is null far more often than before", "a feature, and more days"),
    "range": ("no number's mean has jumped", "a number, and more days"),
    "click_rate": ("each day has a usual click rate", "more days"),
    "unseen_share": ("few values are new to the current model", "days after a current model's"),
    "distribution": ("the values are spread as the current model saw them", "days after a current model's"),
    "leakage": ("no feature gives the label away", "a fit, and labelled validation rows"),
}
"""What each built-in check verifies, and what it needs in order to run."""
_NEED_IMPRESSIONS = {"one_class", "click_rate", "leakage"}
_OUTCOMES = ["failed", "accepted", "warning", "passed", "not run"]
_OUTCOMES_NOTE = (
    "A failed check refuses the run. An accepted one failed too, but `checks.accept` names it. A warning stops nothing."
)


def split(record: Record) -> Section:
    parts: list[Part] = []
    starts, days = record.manifest.get("split", {}), record.details.get("days", {})
    if starts.get("end") and days.get("day"):
        parts.append(_timeline(record, days, starts))
    if rows := record.manifest.get("rows"):
        lines = [[name, minute(starts.get(name)), count] for name, count in rows.items()]
        note = f"The window ends at {starts['end']}." if starts.get("end") else ""
        parts.append(Table("Rows", ["", "from", "rows"], lines, note, text_columns=2))
    if held_out := record.held_out:
        note = "" if record.unit == "rows" else f"Each row counts by its {record.unit}."
        parts.append(Table("Metrics", *metric_table(held_out), note))
    if record.all_outputs:
        header, lines = label_table(record.last, record.output_noun)
        parts.append(Table(f"Each {record.output_noun}, on the {record.last_part} rows", header, lines, is_wide=True))
    clicks = record.manifest.get("clicks")
    return Section("Split and metrics", parts, " ".join(describe_clicks(clicks)) if clicks else "")


def checks(record: Record) -> Section:
    parts: list[Part] = [_checks(record)]
    unseen = record.details.get("unseen", {})
    if last := unseen.get(record.last_part):
        names = sorted(last, key=lambda name: -last[name])
        lines = [[name, *(percent(values.get(name)) for values in unseen.values())] for name in names]
        note = "A value that training did not see adds nothing to the logit."
        title = "Share of values that training did not see"
        parts.append(Table(title, ["feature", *unseen], lines, note, shown=_SHOWN_COLUMNS))
    if unmatched := record.manifest.get("unmatched"):
        lines = [[table.rpartition("/")[2], percent(values)] for table, values in unmatched.items()]
        parts.append(Table("Joins, over the whole log", ["side table", "rows without a match"], lines))
    if len((days := record.details.get("days", {})).get("day", [])) > 1:
        parts += _drift(days)
    return Section("Checks and drift", parts)


def _checks(record: Record) -> Table:
    results = record.manifest.get("checks", [])
    lines: list[list[Any]] = []
    for one in results:
        verifies = _CHECKS.get(one["check"], ("",))[0]
        lines.append([Badge(one["outcome"]), one["check"], verifies, f"{one['failed']:,} of {one['measured']:,}"])
    left_out = {one["check"] for one in results} | (
        _NEED_IMPRESSIONS if record.setting("log", "clicks_only") else set()
    )
    for code, (verifies, needs) in _CHECKS.items():
        if code not in left_out:
            lines.append([Badge("not run"), code, f"{verifies} (needs {needs})" if needs else verifies, None])
    lines.sort(key=lambda line: _OUTCOMES.index(line[0].text))
    counts = Counter(line[0].text for line in lines)
    title = "Checks: " + ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
    header = ["result", "check", "it verifies that", "out of bounds"]
    return Table(title, header, lines, _OUTCOMES_NOTE, is_wide=True, text_columns=3, shown=len(lines), long_column=2)


def _timeline(record: Record, days: dict[str, Any], starts: dict[str, str | None]) -> Chart:
    periods = Periods(days["day"])
    rows = {"type": "bar", "name": "rows", "x": points(periods.starts), "y": points(periods.sum(days["rows"]))}
    rates = share(periods.sum(days["clicks"]), periods.sum(days["weight"]))
    rate = line("click rate", periods.starts, rates, "#1d2939", "lines+markers" if len(rates) < 60 else "lines")
    # A day's bar is centred on its midnight, so the boundaries move back by as much.
    edges = {name: str(np.datetime64(start[:19]) - _HALF_DAY) for name, start in starts.items() if start}
    shades = [
        {"type": "rect", "x0": edges[name], "x1": edges[following], "yref": "paper", "y0": 0, "y1": 1}
        | {"fillcolor": _SHADES[name], "opacity": 0.2, "line": {"width": 0}, "name": name, "showlegend": True}
        for name, following in (("validation", "test"), ("test", "end"))
        if name in edges and edges[name] != edges[following]
    ]
    layout = {"xaxis": periods.axis, "yaxis": axis("rows", **COUNT), "shapes": shades}
    traces = [rows | {"marker": {"color": "#cdd5df"}}]
    if record.output_noun == "class" or record.setting("log", "clicks_only"):
        return Chart(f"Rows by {periods.name}", traces, layout, is_wide=True)
    layout["yaxis2"] = axis("click rate", overlaying="y", side="right", showgrid=False, tickmode="auto", **RATE)
    title = f"Rows and click rate{record.first_label} by {periods.name}"
    return Chart(title, [*traces, rate | {"yaxis": "y2"}], layout, is_wide=True)


def _drift(days: dict[str, Any]) -> list[Chart]:
    periods = Periods(days["day"])
    rows, nulls, means = periods.sum(days["rows"]), dict[str, Array](), dict[str, Array]()
    for kind, _, column in (name.partition(" ") for name in days):
        if kind == "nulls" and any(days[f"nulls {column}"]):
            nulls[column] = share(periods.sum(days[f"nulls {column}"]), rows)
        elif kind == "sum":
            filled = rows - periods.sum(days[f"nulls {column}"])
            sums, count = periods.sum(days[f"sum {column}"]), max(filled.sum(), 1)
            mean = sums.sum() / count
            if (variance := sum(days[f"squares {column}"]) / count - mean**2) > 0:
                means[column] = (share(sums, filled) - mean) / np.sqrt(variance)
    charts = (
        ("Missing values", nulls, axis("share of the rows", **RATE)),
        (
            "Means of the numbers",
            means,
            axis("standard deviations", hoverformat=".2f", autorangeoptions={"include": [-1, 1]}),
        ),
    )
    return [_most_moved(f"{title} by {periods.name}", periods, values, y) for title, values, y in charts if values]


def _most_moved(title: str, periods: Periods, series: dict[str, Array], y_axis: dict[str, Any]) -> Chart:
    names = sorted(series, key=lambda name: -np.ptp(np.nan_to_num(series[name])))
    traces = [line(name, periods.starts, series[name], colour) for name, colour in zip(names, PALETTE, strict=False)]
    note = f"The {len(traces)} columns of {len(names)} that moved most." if len(names) > len(traces) else ""
    return Chart(title, traces, {"xaxis": periods.axis, "yaxis": y_axis, "showlegend": True}, note)
