"""A contest's standings as a Markdown table of medians."""

from collections.abc import Sequence
from statistics import median, median_low

from bench.contest import Measurement, Standing

FIGURE_FORMATS = {"test log loss": ".5f", "gap": ".1e", "features": ",", "rows": ",", "pairs": ".0e"}


def markdown_table(standings: Sequence[Standing]) -> str:
    rows = [_row(standing, standings[0]) for standing in standings]
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, ["---"] * len(columns), *([row.get(column, "") for column in columns] for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _row(standing: Standing, baseline: Standing) -> dict[str, str]:
    row = {"contender": standing.contender.name}
    if runs := standing.runs:
        row["seconds (range)"] = _seconds_with_range(runs)
        if baseline.runs:
            row[f"÷ {baseline.contender.name}"] = f"{_seconds(runs) / _seconds(baseline.runs):.2f}"
        starts = [run.start_seconds for run in runs if run.start_seconds is not None]
        row["Spark start-up"] = f"{median(starts):.1f}" if starts else ""
        row["whole process"] = f"{_whole_seconds(runs):.1f}"
        if baseline.runs:
            row["its ratio"] = f"{_whole_seconds(runs) / _whole_seconds(baseline.runs):.2f}"
        row["peak GB"] = f"{max(run.peak_bytes for run in runs) / 1e9:.1f}"
        row["runs"] = str(len(runs))
        for name in runs[0].figures:
            row[name] = format(median_low(run.figures[name] for run in runs), FIGURE_FORMATS.get(name, ""))
    if standing.failure:
        row["failure"] = standing.failure.replace("|", r"\|")
    return row


def _seconds(runs: Sequence[Measurement]) -> float:
    return median(run.seconds for run in runs)


def _whole_seconds(runs: Sequence[Measurement]) -> float:
    return median(run.process_seconds for run in runs)


def _seconds_with_range(runs: Sequence[Measurement]) -> str:
    times = [run.seconds for run in runs]
    spread = f" ({min(times):.2f}–{max(times):.2f})" if len(runs) > 1 else ""
    return f"{_seconds(runs):.2f}{spread}"
