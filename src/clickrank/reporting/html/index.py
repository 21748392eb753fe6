"""`index.html`, the page of all the runs in an output folder."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

from clickrank.reporting.html.changes import changed_settings
from clickrank.reporting.html.charts import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    RATE,
    RED,
    axis,
    line,
    plain_label,
    vertical_line,
)
from clickrank.reporting.html.parts import Chart
from clickrank.reporting.html.record import Record
from clickrank.reporting.html.templates import render
from clickrank.reporting.html.verdict import LIST_FIGURES, status_of, verdict
from clickrank.reporting.wording import RANKERS, list_metric_names, minute, number, percent

_TICKS = 4
_MARKERS = {"rejected": "x", "failed": "x", "forced": "diamond"}
_COLOURS = {"model": BLUE, "logged order": ORANGE, "popularity": GREY, "constant": GREY, "observed": GREY}
_COLOURS |= {"predicted": BLUE, "precision": GREEN, "recall": PURPLE}
_LINES = {"current": {"color": GREEN}, "refused": {"color": RED, "dash": "dot"}}
_RATES = ("click rate", "precision and recall")
_DAMAGE = (AttributeError, IndexError, KeyError, TypeError, ValueError)


@dataclass(frozen=True)
class Entry:
    run: str
    status: str = "damaged"
    verdict: str = "Its manifest cannot be read. Restore it, or delete the run's folder."
    began: str = ""
    end: str = ""
    """The end of its window of the log."""
    figures: dict[str, dict[str, float | None]] = field(default_factory=dict)
    """The lines of each chart, of which the model's is the first."""
    codes: Sequence[str] = ()
    changed: Sequence[str] = ()

    @cached_property
    def hover_text(self) -> str:
        lines = [self.status, f"data to {self.end}" if self.end else "", self.run]
        return "<br>".join(map(plain_label, filter(None, lines)))

    def figure(self, name: str) -> str:
        values = self.figures.get(name, {"": None}).values()
        return " / ".join(map(percent, values)) if name in _RATES else number(next(iter(values)))


def render_index(manifests: Mapping[str, dict[str, Any]], current: str | None, former: Sequence[str]) -> str:
    """`manifests` go from the oldest run to the newest. `former` lists the runs that have been current, in order."""
    entries = [_entry(run, manifests) for run in manifests]
    successors = dict(pairwise([*former, current or ""]))
    undone = {run for run, following in successors.items() if "" < following < run and run != current}
    names = list(dict.fromkeys(name for entry in reversed(entries) for name in entry.figures))
    shown = next((entry for entry in entries if entry.run == current), None)
    was_restored = shown and former and (current in former or shown.status not in ("published", "forced"))
    return render(
        "index.html",
        entries=entries[::-1],
        current=current,
        current_entry=shown,
        restored_after=former[-1] if was_restored else None,
        undone=undone,
        columns=[name for name in names if name != "click rate"],
        charts=[_chart(name, entries, current) for name in names],
    )


def _entry(run: str, manifests: Mapping[str, dict[str, Any]]) -> Entry:
    """One damaged manifest must not keep the page from showing the others."""
    record, entry = Record(manifests[run]), Entry(run)
    with suppress(*_DAMAGE):
        began, end = minute(record.manifest["created"]), minute(record.manifest.get("split", {}).get("end"))
        entry = Entry(run, status_of(record), verdict(record), began, end, _figures(record), record.codes)
        if before := manifests.get(record.manifest["replaces"]):
            entry = replace(entry, changed=[key for key, *_ in changed_settings(Record(before), record)])
    return entry


def _figures(record: Record) -> dict[str, dict[str, float | None]]:
    figures = {}
    for kind, lists in record.lists.items():
        for key in LIST_FIGURES[kind][: 1 if record.last else None]:
            name = "catalogue " * (kind == "catalogue") + list_metric_names(lists["k"])[key]
            figures[name] = {own: lists[ranker][key]["value"] for ranker, own in RANKERS.items() if ranker in lists}
    if "log_loss" in (test := record.test):
        figures["log loss"] = {"model": test["log_loss"], "constant": test["constant"]["log_loss"]}
        figures["AUC"] = {"model": test["auc"]}
    if "calibration" in test:
        figures["click rate"] = {key: test["calibration"][key] for key in ("predicted", "observed")}
        figures["precision and recall"] = {key: test[key] for key in ("precision", "recall")}
    return {name: {key: _as_float(value) for key, value in lines.items()} for name, lines in figures.items()}


def _as_float(value: Any) -> float | None:
    return None if value is None else float(value)


def _chart(name: str, entries: list[Entry], current: str | None) -> Chart:
    """Runs are evenly spaced, as several may have the same window."""
    measured = [(place, entry) for place, entry in enumerate(entries) if name in entry.figures]
    written: Callable[[Any], str] = percent if name in _RATES else number
    traces = []
    for key in dict.fromkeys(key for _, entry in measured for key in entry.figures[name]):
        own = [
            (place, entry, value) for place, entry in measured if (value := entry.figures[name].get(key)) is not None
        ]
        trace = line(key, [one[0] for one in own], [one[2] for one in own], _COLOURS[key], "lines+markers")
        if _COLOURS[key] not in (GREY, ORANGE):
            symbols = [_MARKERS.get(entry.status, "circle") for _, entry, _ in own]
            colours = [_COLOURS[key] if symbol == "circle" else RED for symbol in symbols]
            sizes = [7 if symbol == "circle" else 11 for symbol in symbols]
            trace["marker"] = {"symbol": symbols, "color": colours, "size": sizes, "opacity": 1}
        texts = [f"<b>{key}: {written(value)}</b><br>{entry.hover_text}" for _, entry, value in own]
        links = [f"runs/{entry.run}/report.html" for _, entry, _ in own]
        traces.append(trace | {"text": texts, "hovertemplate": "%{text}<extra></extra>", "customdata": links})
    marks = [
        vertical_line(place, width=2, **style) | {"layer": "below", "opacity": 0.6}
        for place, entry in enumerate(entries)
        if (style := _LINES.get("current" if entry.run == current else entry.status))
    ]
    ticks = range(len(entries) - 1, -1, -((len(entries) - 1) // _TICKS + 1))
    dates = {
        "tickvals": [*ticks],
        "type": "linear",
        "ticktext": [plain_label((entries[at].end or entries[at].began)[5:10]) for at in ticks],
    }
    x_axis = axis(range=[-0.5, len(entries) - 0.5], showgrid=False, **dates)
    layout = {"xaxis": x_axis, "yaxis": RATE if name in _RATES else {}, "shapes": marks, "showlegend": True}
    return Chart(f"Test {name}", traces, layout | {"height": 220})
