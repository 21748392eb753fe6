"""Each command's summary, for a person."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

Summary = dict[str, Any]
_METRICS = {
    "log_loss": "log loss",
    "normalized_entropy": "normalized entropy",
    "auc": "AUC",
    "pr_auc": "PR-AUC",
}
_METRICS |= {"precision": "precision", "recall": "recall", "accuracy": "accuracy"}
_SHOWN_ROWS = 5


def say(line: str = "") -> None:
    Console(soft_wrap=True).print(_text(line))


def table(header: Sequence[str], rows: Iterable[Sequence[Any]], left: int = 1) -> None:
    drawn = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for place, name in enumerate(header):
        drawn.add_column(_text(name), justify="left" if place < left else "right", overflow="fold")
    for row in rows:
        drawn.add_row(*(_text(_spelled(cell)) for cell in row))
    console = Console()
    (console if console.is_terminal else Console(width=200)).print(drawn)


def _text(line: str) -> Text:
    """A log's values are neither markup nor terminal codes."""
    return Text(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "\N{REPLACEMENT CHARACTER}", line))


def _spelled(cell: Any) -> str:
    if isinstance(cell, dict):
        return f"{cell['value']:.4f} ({cell['low']:.4f} to {cell['high']:.4f})"
    if isinstance(cell, float):
        return f"{cell:.4f}" if 1e-3 <= abs(cell) < 1e5 or not cell else f"{cell:.3g}"
    return "-" if cell is None else f"{cell:,}" if isinstance(cell, int) else str(cell)


def findings(summary: Summary) -> None:
    for finding in summary.get("findings", []):
        say(f"! {finding['code']}: {finding['message']}")


def _rows(summary: Summary) -> None:
    say("Rows: " + ", ".join(f"{count:,} {name}" for name, count in summary["rows"].items()))
    if split := {name: start for name, start in summary.get("split", {}).items() if start}:
        say(
            "Split: "
            + ", ".join(f"{name} {'at' if name == 'end' else 'from'} {start}" for name, start in split.items())
        )
    for name, shares in (("Unseen", summary.get("unseen", {})), ("Unmatched", summary.get("unmatched", {}))):
        if shown := [f"{column} {share:.1%}" for column, share in shares.items() if share]:
            say(f"{name}: {', '.join(shown)}")


def _metrics(parts: dict[str, Summary]) -> None:
    if not (parts := {name: own for name, own in parts.items() if own}):
        return
    last = list(parts.values())[-1]
    columns = [*parts.values(), last["constant"]]
    table(
        ["", *parts, "constant"],
        ([name, *(own.get(key) for own in columns)] for key, name in _METRICS.items() if key in last),
    )
    if (ranking := last.get("ranking")) and ranking["lists"]:
        rankers, k = [name for name in ("model", "popularity") if name in ranking], ranking["k"]
        names = {"auc": "AUC", "ndcg": f"nDCG@{k}", "map": "MAP", "mrr": "MRR", "recall": f"recall@{k}"}
        table(
            [f"{ranking['lists']:,} lists by {ranking['by']}", *rankers],
            ([name, *(ranking[one][key] for one in rankers)] for key, name in names.items()),
        )
    if policy := last.get("off_policy"):
        names = {
            "logged": "as logged",
            "ips": "IPS",
            "snips": "self-normalized",
            "doubly_robust": "doubly robust",
        }
        table(
            ["click rate", f"from {policy['effective_sample_size']:,.0f} effective rows"],
            ([name, policy[key]] for key, name in names.items()),
        )


def checked(summary: Summary) -> None:
    say(
        f"The log passes. {sum(check['success'] for check in summary['checks'])} of {len(summary['checks'])} checks "
        "found nothing to note."
    )
    _rows(summary)
    findings(summary)


def trained(summary: Summary) -> None:
    fit = summary["fit"]
    say(f"{summary['status'].capitalize()}: run {summary['run']}, in {summary['seconds']['total']:.1f} s")
    _rows(summary)
    say(
        f"Fit: {fit['features']:,} weights, l2 {fit['l2']:.3g}, {fit['passes']} passes on {fit['engine']}, "
        f"{fit['stop']}"
    )
    _metrics(summary["metrics"])
    findings(summary)
    say(f"Report: {summary['path']}/report.html")


def evaluated(summary: Summary) -> None:
    _rows(summary)
    _metrics({summary["run"]: summary["metrics"]})
    findings(summary)


def written(summary: Summary) -> None:
    say(f"{summary['status'].capitalize()} with run {summary['run']}: {summary['path']}")
    _rows(summary)
    names = {
        "coverage": "of the catalogue is on some list",
        "overlap": "of a list is on another user's",
        "cold_users": "of the users are new",
    }
    if shares := [f"{summary[key]:.1%} {name}" for key, name in names.items() if summary.get(key) is not None]:
        say("Lists: " + "; ".join(shares))
    findings(summary)


def explained(summary: Summary) -> None:
    table(
        ["feature", "importance", "weights"],
        ([one["feature"], one["importance"], one["weights"]] for one in summary["importance"]),
    )
    keys = ("feature", "value", "odds_ratio", "low", "high", "count")
    table(
        ["feature", "value", "odds ratio", "95% from", "to", "rows"],
        ([one[key] for key in keys] for one in summary["odds_ratios"]),
        left=2,
    )
    say(f"The intervals are {summary['std_errors']}.")
    if rows := summary.get("explanations", [])[:_SHOWN_ROWS]:
        lines = [[name, *(row["shares"][name] for row in rows)] for name in rows[0]["shares"]]
        totals = [
            ["logit", *(row["logit"] for row in rows)],
            ["probability", *(f"{row['probability']:.2%}" for row in rows)],
        ]
        table(["share of the logit", *(f"row {row['row'] + 1}" for row in rows)], lines + totals)
    if "path" in summary:
        say(f"Each row's shares: {summary['path']}")
    findings(summary)


def runs(summary: Summary) -> None:
    def row(run: Summary) -> list[Any]:
        window = [(run["split"].get(name) or "-")[:16] for name in ("train", "test", "end")]
        return [
            ("* " if run["current"] else "  ") + run["run"],
            run["status"],
            *window,
            run["metrics"]["log_loss"],
            run["metrics"]["auc"],
            " ".join(dict.fromkeys(run["findings"])),
        ]

    table(
        ["run (* is current)", "verdict", "train from", "test from", "end", "log loss", "AUC", "findings"],
        map(row, summary["runs"]),
        left=5,
    )


def rolled_back(summary: Summary) -> None:
    say(f"Run {summary['run']} is now current, in place of {summary['replaces']}.")


def demonstrated(summary: Summary) -> None:
    trained(summary)
    for user, films in summary["lists"].items():
        table(
            [f"for {user}", "genres", "chance of a click"],
            ([film["title"], film["genres"], f"{film['probability']:.1%}"] for film in films),
            left=2,
        )
    say(f"Go on with: clickrank explain -c {summary['config']}")
