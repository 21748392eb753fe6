"""The commands and their options."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import click

import clickrank
from clickrank.cli import printing
from clickrank.cli.running import Command, Invocation, reporting
from clickrank.cli.terminal import table
from clickrank.errors import ConfigError
from clickrank.io.table_names import TableName
from clickrank.messages import interrupts, summaries
from clickrank.reporting.wording import list_metric_names

Result = TypeVar("Result", bound=summaries.Summary)
_FORMATS = "NAME.csv or NAME.jsonl is one file of that format. Any other name is a folder of Parquet."


def _column_names(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> list[str]:
    names = [name.strip() for listed in given for name in listed.split(",")]
    return [name for name in dict.fromkeys(names) if name]


def _column_and_count(_context: click.Context, _option: click.Parameter, given: str | None) -> tuple[str, int] | None:
    if given is None:
        return None
    column, _, count = (part.strip() for part in given.rpartition("="))
    if not (column and count.isdecimal() and int(count)):
        raise click.BadParameter(f"{given!r} is not a column and a whole number above 0, as in brand=2.")
    return column, int(count)


def _print_evaluation(summary: Any) -> None:
    if "intervals" not in summary:
        return printing.evaluated(summary)
    names = list_metric_names(summary["k"])
    header = [f"{summary['metrics']['users']:,} lists by {summary['by']}", "mean", "95% from", "to"]
    table(header, ([names[name], *one.values()] for name, one in summary["intervals"].items()))
    return printing.findings(summary)


def _run_to_output(invocation: Invocation, pipeline: Callable[..., Result], options: dict[str, Any]) -> Result:
    """A table's name is bound here, since the option `output` would be resolved as a path."""
    name = options.pop("output_table", None)
    if bool(options.get("output")) == bool(name):
        raise ConfigError("Give either --output or --output-table.", "usage")
    if name:
        options.pop("output", None)
        pipeline = partial(pipeline, output=TableName.parse(name))
    return invocation.run(pipeline, **options)


as_of = click.option("--as-of", metavar="TIME", help="Where the log ends, in ISO 8601. Later rows are left out.")
now = click.option(
    "--as-of", metavar="TIME", help="The time of rows that have none. By default, the end of the model's log."
)
run = click.option("--run", metavar="RUN", help="The run whose model is used. By default, the current one.")
label = click.option("--label", help="The class or label to use, for a model that has several.")
output = click.option("--output", metavar="Q", help=f"Where to write. {_FORMATS}")
output_table = click.option(
    "--output-table", metavar="NAME", help="In place of --output: a table of Spark's catalog, replaced in one commit."
)
keep = click.option(
    "--keep",
    multiple=True,
    metavar="COLS",
    callback=_column_names,
    help="The columns to carry to the output, with commas between. By default, all of --input's.",
)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(clickrank.__version__, prog_name="clickrank")
def main() -> None:
    """Turn impression logs into a click model and ranked candidates, on Spark.

    \b
    Example:
      clickrank init impressions.csv > clicks.toml
      clickrank train -c clicks.toml
    """


main.command_class = Command


@main.command()
@click.argument("folder", metavar="[DIR]", default="demo")
@reporting(printing.demonstrated, configured=False)
def demo(invocation: Invocation, folder: str) -> summaries.DemoSummary:
    """Write a small log of film clicks and its config, train on it, and rank.

    \b
    Example:
      clickrank demo
    """
    from clickrank.cli.demo.run_demo import train_and_rank, write_demo

    config = write_demo(folder)
    return Invocation(config, (), invocation.verbose).run(train_and_rank, config_file=config)


@main.command()
@as_of
@click.option("--write-suite", metavar="FILE", help="Write a starter Great Expectations suite for `checks.suite`.")
@reporting(printing.checked)
def check(invocation: Invocation, **options: Any) -> summaries.CheckSummary:
    """Read and check the log. Train nothing.

    \b
    Example:
      clickrank check -c clicks.toml
    """
    from clickrank.pipelines.check import check

    return invocation.run(check, **options)


@main.command()
@as_of
@click.option("--force", is_flag=True, help="Publish the model whatever the gate says.")
@reporting(printing.trained)
def train(invocation: Invocation, **options: Any) -> summaries.TrainSummary:
    """Train a model, and publish it if it is no worse than the current one. Run it again to retrain.

    \b
    Example:
      clickrank train -c clicks.toml --as-of 2026-03-11 --set split.train=28d
    """
    from clickrank.pipelines.train import train

    return invocation.run(train, **options)


@main.command()
@click.option("--input", required=True, metavar="P", help="Labelled rows, or clicks: a file, a folder or a glob.")
@click.option("--lists", metavar="Q", help="Ranked lists from any program, to measure against the clicks in --input.")
@click.option("--top", type=click.IntRange(min=1), metavar="K", help="With --lists: how many places count (rank.k).")
@run
@now
@reporting(_print_evaluation)
def evaluate(invocation: Invocation, lists: str | None, top: int | None, **options: Any) -> summaries.Summary:
    """Measure a model on labelled rows, or ranked lists on later clicks.

    \b
    Examples:
      clickrank evaluate -c clicks.toml --input log/date=2026-03-12
      clickrank evaluate -c clicks.toml --lists ranked --input log/date=2026-03-12 --top 10
    """
    if lists:
        from clickrank.pipelines.evaluate_lists import evaluate_lists

        return invocation.run(evaluate_lists, lists=lists, top=top, **options)
    if top:
        raise ConfigError("--top needs --lists. For a model's own metrics, set `rank.k`.", "usage")
    from clickrank.pipelines.evaluate import evaluate

    return invocation.run(evaluate, **options)


@main.command()
@click.option("--input", required=True, metavar="P", help="The rows to score: a file, a folder or a glob.")
@output
@output_table
@keep
@run
@now
@reporting(printing.written)
def score(invocation: Invocation, **options: Any) -> summaries.OutputSummary:
    """Add logit, probability and prediction to each row.

    \b
    Example:
      clickrank score -c clicks.toml --input candidates.csv --output scored --keep user,item
    """
    from clickrank.pipelines.score import score

    return _run_to_output(invocation, score, options)


@main.command()
@click.option("--input", metavar="P", help="The candidates to rank.")
@click.option("--by", metavar="COL", help="The column that makes the lists. By default log.request, else log.user.")
@keep
@click.option("--users", metavar="P", help="With --items: the users to rank a whole catalogue for.")
@click.option("--items", metavar="P", help="The catalogue.")
@click.option("--exclude", multiple=True, metavar="P", help="Pairs of a user and an item to leave out. May repeat.")
@click.option("--where", metavar="SQL", help="Rank only the items, or the candidates, for which this holds.")
@click.option(
    "--max-per", metavar="COLUMN=N", callback=_column_and_count, help="At most N of a list share a value of the column."
)
@click.option(
    "--top",
    type=click.IntRange(min=1),
    metavar="K",
    help="The length of a list. By default all candidates, or 10 of a catalogue.",
)
@output
@output_table
@label
@run
@now
@reporting(printing.written)
def rank(invocation: Invocation, **options: Any) -> summaries.RankSummary:
    """Rank given candidates, or a whole catalogue for each user.

    \b
    Examples:
      clickrank rank -c clicks.toml --input candidates.csv --output ranked --top 5
      clickrank rank -c clicks.toml --users users.csv --items items.csv --exclude seen --output ranked
      clickrank rank -c clicks.toml --input offers.csv --where in_stock --max-per brand=2 --output ranked
    """
    given = {name: value for name, value in options.items() if value}
    if "input" in given and not given.keys() & {"users", "items"}:
        from clickrank.pipelines.rank import rank_candidates

        return _run_to_output(invocation, rank_candidates, given)
    if given.keys() >= {"users", "items"} and not given.keys() & {"input", "by"}:
        from clickrank.pipelines.rank import rank_catalogue

        return _run_to_output(invocation, rank_catalogue, given)
    raise ConfigError("Give either --input (with --by), or --users and --items.", "usage")


@main.command()
@click.option("--input", metavar="P", help="Rows whose logits to split by feature.")
@click.option("--output", metavar="Q", help=f"Where to write every row's shares. {_FORMATS}")
@click.option("--top", type=click.IntRange(min=1), default=20, metavar="K", help="How many odds ratios to show.")
@keep
@label
@run
@now
@reporting(printing.explained)
def explain(invocation: Invocation, **options: Any) -> summaries.ExplainSummary:
    """Show odds ratios and each feature's importance; with rows, each feature's share of their logits.

    \b
    Example:
      clickrank explain -c clicks.toml --input candidates.csv
    """
    if options["output"] and not options["input"]:
        raise ConfigError("--output needs --input: the rows to explain.", "usage")
    from clickrank.pipelines.explain import explain

    return invocation.run(explain, **options)


@main.command()
@as_of
@click.option("--run", metavar="RUN", help="Take the split, features and model settings from this run, not the config.")
@click.option(
    "--rows",
    type=click.IntRange(min=100),
    default=50_000,
    show_default=True,
    metavar="N",
    help="About the most rows to sample from each of train, validation and test.",
)
@label
@reporting(printing.compared)
def compare(invocation: Invocation, **options: Any) -> summaries.CompareSummary:
    """Compare the model with linear regression, a tree, boosted trees and an MLP. Publish nothing.

    \b
    Example:
      clickrank compare -c clicks.toml --rows 20000
    """
    from clickrank.pipelines.compare import compare

    return invocation.run(compare, **options)


@main.command()
@reporting(printing.runs)
def runs(invocation: Invocation) -> summaries.RunsSummary:
    """List the runs, with their windows, metrics and verdicts.

    \b
    Example:
      clickrank runs -c clicks.toml
    """
    from clickrank.pipelines.runs import list_runs

    return list_runs(invocation.config)


@main.command()
@click.argument("run", required=False)
@reporting(printing.rolled_back)
def rollback(invocation: Invocation, run: str | None) -> summaries.RunsSummary:
    """Make RUN current. By default, the run that was current before this one.

    \b
    Example:
      clickrank rollback -c clicks.toml
    """
    from clickrank.pipelines.runs import rollback

    interrupts.commit()
    return rollback(invocation.config, run)
