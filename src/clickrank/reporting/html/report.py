"""A run's `report.html`."""

from typing import Any

from clickrank.reporting.html import data_sections, model_sections, quality_sections
from clickrank.reporting.html.change_section import change, change_in_brief
from clickrank.reporting.html.decisions_section import decisions
from clickrank.reporting.html.record import Record
from clickrank.reporting.html.templates import render
from clickrank.reporting.html.verdict import headline_figures, status_of, stopping_codes, verdict

_SECTIONS = (
    data_sections.split,
    data_sections.checks,
    model_sections.fit,
    quality_sections.probabilities,
    decisions,
    quality_sections.breakdown,
    quality_sections.ranking,
    model_sections.weights,
    change,
)


def render_report(manifest: dict[str, Any], details: dict[str, Any], current: str | None = None) -> str:
    """A run that stopped early gets only some sections. `current` is the run that is current now.

    The report is never written again, so its links to other runs go through the page of all runs, which is.
    """
    record = Record(manifest, details)
    return render(
        "report.html",
        record=record,
        manifest=manifest,
        status=status_of(record),
        verdict=verdict(record),
        current=current,
        changed=change_in_brief(record),
        figures=headline_figures(record),
        stopping=stopping_codes(record),
        sections=[section for make in _SECTIONS if (section := make(record))],
    )
