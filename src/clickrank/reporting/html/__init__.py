"""A run's `report.html`, and the `index.html` of all runs. Each is one file that loads nothing."""

from clickrank.reporting.html.index import render_index
from clickrank.reporting.html.report import render_report

__all__ = ["render_index", "render_report"]
