"""Prints each command's summary for a person to read."""

from operator import itemgetter
from typing import Any

from clickrank.cli.terminal import say, table
from clickrank.messages import summaries
from clickrank.messages.summaries import Record
from clickrank.reporting.baselines import losses, ties_and_wins
from clickrank.reporting.wording import (
    POLICY_NAMES,
    RANKERS,
    describe_additions,
    describe_clicks,
    describe_fit,
    describe_lists,
    label_table,
    metric_table,
    percent,
    ranking_table,
)

_SHOWN_ROWS = 5


def findings(summary: summaries.Summary) -> None:
    for finding in summary.get("findings", []):
        say(f"! {finding['code']}: {finding['message']}")


def _rows(summary: summaries.RowsSummary) -> None:
    say("Rows: " + ", ".join(f"{count:,} {name}" for name, count in summary["rows"].items()))
    for name, shares in (
        ("Input values that training did not see", summary.get("unseen", {})),
        ("Rows without a match in a side table", summary.get("unmatched", {})),
    ):
        if shown := [f"{column} {percent(share)}" for column, share in shares.items() if share]:
            say(f"{name}: {', '.join(shown)}")


def _split(summary: summaries.CheckSummary) -> None:
    _rows(summary)
    times = {name: time for name, time in summary.get("split", {}).items() if time}
    if starts := [f"{name} {'at' if name == 'end' else 'from'} {time}" for name, time in times.items()]:
        say("Split: " + ", ".join(starts))
    if clicks := summary.get("clicks"):
        say("\n".join(describe_clicks(clicks)))


def _losses(metrics: Record) -> None:
    for loss in [*losses(metrics.get("catalogue")), *losses(metrics.get("ranking"))]:
        say(loss)


def _ranking(ranking: Record | None, split: str) -> None:
    if ranking and ranking["lists"]:
        rankers, rows = ranking_table(ranking)
        table([describe_lists(ranking, split), *rankers], rows)
        for sentence in ties_and_wins(ranking):
            say(sentence)


def _metrics(splits: dict[str, Record]) -> None:
    if not (splits := {name: metrics for name, metrics in splits.items() if metrics}):
        return
    *_, (split, last) = splits.items()
    if "log_loss" in last:
        table(*metric_table(splits))
    if "labels" in last:
        table(*label_table(last, f"{split}, by {'class' if 'confusion' in last else 'label'}"))
    _ranking(last.get("catalogue"), split)
    _ranking(last.get("ranking"), split)
    if policy := last.get("off_policy"):
        header = [f"{split} click rate", f"from {policy['effective_sample_size']:,.0f} effective rows"]
        table(header, ([name, policy[key]] for key, name in POLICY_NAMES.items()))


def checked(summary: summaries.CheckSummary) -> None:
    passed = sum(check["success"] for check in summary["checks"])
    say(f"The log passes. {passed} of {len(summary['checks'])} checks found nothing to note.")
    _split(summary)
    findings(summary)


def trained(summary: summaries.TrainSummary) -> None:
    _losses(summary["metrics"]["test"])
    say(f"{summary['status'].capitalize()}: run {summary['run']}, in {summary['seconds']['total']:.1f} s")
    _split(summary)
    say(f"Fit: {describe_fit(summary['fit'])}")
    for line in describe_additions(summary["fit"]):
        say(line)
    _metrics(summary["metrics"])
    findings(summary)
    say(f"All runs: {summary['path'].rpartition('runs/')[0]}index.html")
    say(f"Report: {summary['path']}/report.html")


def evaluated(summary: summaries.TrainSummary) -> None:
    _losses(summary["metrics"])
    say(f"Evaluated run {summary['run']}")
    _rows(summary)
    _metrics({"input": summary["metrics"]})
    findings(summary)


def written(summary: summaries.OutputSummary) -> None:
    say(f"{summary['status'].capitalize()} with run {summary['run']}: {summary['path']}")
    _rows(summary)
    if summary.get("quarantine"):
        say(f"Refused rows: {summary['quarantine']}")
    names = {
        "coverage": "of the catalogue is on some list",
        "overlap": "of a list is shared with another user's, on average",
        "cold_users": "of the users are new",
    }
    if shares := [f"{share:.1%} {name}" for key, name in names.items() if (share := summary.get(key)) is not None]:
        say("Lists: " + "; ".join(shares))
    findings(summary)


def explained(summary: summaries.ExplainSummary) -> None:
    columns = ["feature", "importance", "weights"]
    table(columns, map(itemgetter(*columns), summary["importance"]))
    ratios = map(itemgetter("feature", "value", "odds_ratio", "low", "high", "count"), summary["odds_ratios"])
    table(["feature", "value", "odds ratio", "95% from", "to", "training rows"], ratios, left=2)
    say(f"The intervals are {summary['std_errors']}.")
    if rows := summary.get("explanations", [])[:_SHOWN_ROWS]:
        _shares(rows)
    if "path" in summary:
        say(f"Each row's shares: {summary['path']}")
    findings(summary)


def _shares(rows: list[Record]) -> None:
    lines = [[name, *(row["shares"][name] for row in rows)] for name in rows[0]["shares"]]
    lines.append(["logit", *(row["logit"] for row in rows)])
    if rows[0]["probability"] is not None:
        lines.append(["probability", *(f"{row['probability']:.2%}" for row in rows)])
    table(["share of the logit", *(f"row {row['row'] + 1}" for row in rows)], lines)


def compared(summary: summaries.CompareSummary) -> None:
    say("Sample: " + ", ".join(f"{count:,} {part} rows" for part, count in summary["sample"].items()))
    table(["test, ± 95%", "log loss", "AUC", "PR-AUC", "seconds"], map(_model_row, summary["models"]))
    _ranking(summary["ranking"], "test")
    say(summary["verdict"])
    findings(summary)


def _model_row(model: Record) -> list[Any]:
    intervals = [_give_or_take(model["intervals"][key]) for key in ("log_loss", "auc", "pr_auc")]
    return [model["name"], *intervals, f"{model['seconds']:.1f}"]


def _give_or_take(interval: dict[str, float] | None) -> str | None:
    return f"{interval['value']:.4f} ±{(interval['high'] - interval['low']) / 2:.3f}" if interval else None


def runs(summary: summaries.RunsSummary) -> None:
    figures = [_run_figures(run) for run in summary["runs"]]
    names = [name for name in next(iter(figures), {}) if any(own[name] is not None for own in figures)]

    def row(run: Record, own: Record) -> list[Any]:
        window = [(run["split"].get(name) or "-")[:16] for name in ("train", "test", "end")]
        name, codes = ("* " if run["current"] else "  ") + run["run"], " ".join(dict.fromkeys(run["findings"]))
        return [name, run["status"], *window, *map(own.get, names), codes]

    header = ["run (* is current)", "status", "train from", "test from", "end", *names, "findings"]
    table(header, map(row, summary["runs"], figures), left=5)
    # A table would fold a long path, which could then not be copied or clicked.
    for run in summary["runs"]:
        say(f"Report: {run['report']}")
    if summary["index"]:
        say(f"All runs: {summary['index']}")


def _run_figures(run: Record) -> Record:
    figures = {"test log loss": run["metrics"]["log_loss"], "test AUC": run["metrics"]["auc"]}
    for key, name in (("mrr", "MRR"), ("catalogue_recall", "catalogue recall")):
        figures |= {f"{ranker} {name}": run[key][ranker] for ranker in RANKERS}
    return figures


def rolled_back(summary: summaries.RunsSummary) -> None:
    say(f"Run {summary['run']} is now current, in place of {summary['replaces']}.")
    findings(summary)


def demonstrated(summary: summaries.DemoSummary) -> None:
    trained(summary)
    for user, films in summary["lists"].items():
        rows = ([film["title"], film["genres"], percent(film["probability"])] for film in films)
        table([f"best films for {user}", "genres", "chance of a click"], rows, left=2)
    say(f"Next, try: clickrank explain -c {summary['config']}")
