"""Builds the traces and axes of the report's charts, as Plotly's JSON."""

from html import escape
from textwrap import wrap
from typing import Any

import numpy as np

from clickrank.numerics.arrays import Array
from clickrank.reporting.wording import RANKERS

BLUE, ORANGE, GREEN, GREY, RED, PURPLE = "#2f6fde", "#e8890c", "#17976b", "#98a2b3", "#d6453d", "#8657d6"
PALETTE = (BLUE, ORANGE, GREEN, PURPLE, RED)
PART_COLOURS = {"train": GREY, "validation": ORANGE, "test": BLUE}
RANKER_COLOURS = dict(zip(RANKERS.values(), (BLUE, ORANGE, GREY), strict=True))
_MOST_PERIODS = 92
_PERIOD_FORMATS = {"day": "%a %-d %b %Y", "week": "the week of %-d %b %Y", "month": "%B %Y"}
_LINE_LENGTH = 30
RATE = {"tickformat": ".3~%", "hoverformat": ".3p", "rangemode": "tozero"}
WHOLE_RATE = {"tickformat": ".0%", "hoverformat": ".3p", "range": [0, 1.02], "dtick": 0.25}
COUNT = {"hoverformat": ",.0f"}


def line(name: str, x: Any, y: Any, colour: str, mode: str = "lines", dash: str = "solid") -> dict[str, Any]:
    style = {"line": {"color": colour, "width": 2, "dash": dash}, "marker": {"color": colour, "size": 6}}
    return {"type": "scatter", "mode": mode, "name": plain_label(name), "x": points(x), "y": points(y)} | style


def vertical_line(x: float, **style: Any) -> dict[str, Any]:
    return {"type": "line", "x0": x, "x1": x, "yref": "paper", "y0": 0, "y1": 1, "line": style}


def axis(title: str = "", /, **settings: Any) -> dict[str, Any]:
    return {"title": {"text": title}, **settings}


def plain_label(text: str) -> str:
    """Plotly reads tags and entities in its labels, and cuts off a line that is wider than the chart."""
    return "<br>".join(escape(part, quote=False) for part in wrap(text, _LINE_LENGTH))


def points(values: Any) -> list[Any]:
    """Converts values for JSON, and leaves a gap where a number is undefined."""
    array = np.asarray(values)
    if array.dtype.kind != "f":
        return array.tolist()
    return [float(f"{value:.7g}") if np.isfinite(value) else None for value in array]


def share(above: Any, below: Any) -> Array:
    return np.divide(above, below, out=np.full(np.shape(above), np.nan), where=np.asarray(below) > 0)


class Periods:
    """Groups days into weeks or months when there are too many days to draw."""

    def __init__(self, days: list[str]) -> None:
        dates = np.array(days, "datetime64[D]")
        mondays = dates - (dates.astype(np.int64) + 3) % 7
        choices = {"day": dates, "week": mondays, "month": dates.astype("datetime64[M]").astype(dates.dtype)}
        self.name = next((name for name, each in choices.items() if len(np.unique(each)) <= _MOST_PERIODS), "month")
        starts, self._places = np.unique(choices[self.name], return_inverse=True)
        self.starts = starts.astype(str)

    def sum(self, by_day: list[float] | Array) -> Array:
        return np.bincount(self._places, by_day, len(self.starts))

    @property
    def axis(self) -> dict[str, Any]:
        by_day = {"dtick": 86_400_000, "tickformat": "%b %d"} if len(self.starts) <= 6 and self.name == "day" else {}
        return axis(type="date", showgrid=False, hoverformat=_PERIOD_FORMATS[self.name], **by_day)
