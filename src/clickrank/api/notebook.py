"""Shows a run's summary in a notebook or at Python's prompt."""

from collections.abc import Iterator, Sequence
from html import escape
from typing import Any

from clickrank.reporting.wording import describe_fit, metric_table, number, ranking_table


def summary_text(summary: dict[str, Any]) -> str:
    metrics = summary["metrics"]["test"]
    figures = [f"test {name} {number(metrics[name])}" for name in ("log_loss", "auc") if metrics.get(name) is not None]
    return f"<clickrank run {summary['run']}: {', '.join([summary['status'], *figures])}>"


def summary_html(summary: dict[str, Any]) -> str:
    """Names and values come from the user's log, so each is escaped, and kept from the notebook's MathJax."""
    rows = ", ".join(f"{count:,} {name}" for name, count in summary["rows"].items())
    findings = (f"<li><b>{escape(one['code'])}</b>: {escape(one['message'])}</li>" for one in summary["findings"])
    parts = [
        f"<p><b>{escape(summary['status'].capitalize())}</b>: run {escape(summary['run'])}</p>",
        f"<p>Rows: {escape(rows)}<br>Fit: {escape(describe_fit(summary['fit']))}</p>",
        *(_table(header, lines) for header, lines in _tables(summary["metrics"])),
        f"<ul>{''.join(findings)}</ul>",
        f"<p>Report: <code>{escape(summary['path'])}/report.html</code></p>",
    ]
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _tables(metrics: dict[str, Any]) -> Iterator[tuple[list[str], list[list[Any]]]]:
    if splits := {name: own for name, own in metrics.items() if "log_loss" in own}:
        yield metric_table(splits)
    for lists in filter(None, map(metrics["test"].get, ("ranking", "catalogue"))):
        if lists["lists"]:
            rankers, rows = ranking_table(lists)
            yield [f"{lists['lists']:,} test lists by {lists['by']}", *rankers], rows


def _table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    def line(cells: Sequence[Any], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(number(cell))}</{tag}>' for cell in cells)}</tr>"

    return (
        f"<table><thead>{line(header, 'th')}</thead><tbody>{''.join(line(row, 'td') for row in rows)}</tbody></table>"
    )
