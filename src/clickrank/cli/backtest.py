"""The `backtest` command."""

from functools import partial
from typing import Any

import click

from clickrank.backtesting.summary import BacktestSummary
from clickrank.cli import printing
from clickrank.cli.commands import main
from clickrank.cli.running import Invocation, reporting
from clickrank.cli.terminal import say, table
from clickrank.config import load_config
from clickrank.messages.summaries import Record

_REASONS = ("worse_than", "backfill")


def _show(summary: BacktestSummary) -> None:
    _nights("night", summary["nights"])
    if against := summary.get("against"):
        _nights(f"night of {against['config']}", against["nights"])
    _days(summary["days"])
    for line in summary.get("verdict", "").splitlines():
        say(line)
    printing.findings(summary)


def _nights(title: str, nights: list[Record]) -> None:
    figures = [_test_figures(night["metrics"].get("test", {})) for night in nights]
    names = [name for name in figures[-1] if any(one[name] is not None for one in figures)]
    rows = (
        [_short(night["as_of"]), night["status"], night.get("rows", {}).get("train"), *(own[name] for name in names)]
        for night, own in zip(nights, figures, strict=True)
    )
    table([title, "status", "training rows", *(f"test {name}" for name in names)], rows, left=2)
    for night in nights:
        reasons = [one["message"] for one in night["findings"] if one["code"].startswith(_REASONS)]
        if night["status"] != "published":
            say(f"{_short(night['as_of'])} {night['status']}: {night.get('error') or ' '.join(reasons)}")
    say("")


def _test_figures(metrics: Record) -> dict[str, Any]:
    def of_lists(kind: str, name: str) -> float | None:
        return ((metrics.get(kind) or {}).get("model", {}).get(name) or {}).get("value")

    lists = {"MRR": of_lists("ranking", "mrr"), "catalogue recall": of_lists("catalogue", "recall")}
    return {"log loss": metrics.get("log_loss"), "AUC": metrics.get("auc"), **lists}


def _days(days: list[Record]) -> None:
    columns: dict[tuple[str, str], list[float | None]] = {}
    for place, day in enumerate(days):
        lists = {"MRR": day.get("ranking", {}).get("mrr"), "catalogue recall": day.get("catalogue", {}).get("recall")}
        for name, sides in {"log loss": day.get("log_loss"), **lists}.items():
            for side, value in (sides or {}).items():
                columns.setdefault((name, side), [None] * len(days))[place] = value
    if days:
        header = [name if side == "config" else side for name, side in columns]
        rows = ([_short(day["from"]), day["rows"], *own] for day, *own in zip(days, *columns.values(), strict=True))
        table(["served from", "rows", *header], rows)


def _short(time: str) -> str:
    return time[:16].replace("T", " ")


@main.command()
@click.option("--days", type=click.IntRange(min=1), required=True, metavar="N", help="How many nights to replay.")
@click.option("--against", metavar="OTHER.toml", help="A config to compare with. --set does not change it.")
@click.option("--as-of", metavar="TIME", help="The last night. By default, the midnight after the log's last full day.")
@reporting(_show)
def backtest(invocation: Invocation, against: str | None, **options: Any) -> BacktestSummary:
    """Replay the last nights of training, and compare two configs on the days that followed. Publish nothing.

    \b
    Example:
      clickrank backtest -c clicks.toml --days 7 --against other.toml
    """
    other = load_config(against) if against else None
    name = " with ".join(filter(None, [invocation.file, "--set" if invocation.overrides else None]))
    from clickrank.pipelines.backtest import backtest

    return invocation.run(partial(backtest, against=other, names=(name, against or "")), **options)
