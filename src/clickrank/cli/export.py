"""The `export` command."""

from typing import Any

import click

from clickrank.cli import printing
from clickrank.cli.commands import main, now, run
from clickrank.cli.running import Invocation, reporting
from clickrank.cli.terminal import say, table
from clickrank.errors import ConfigError
from clickrank.messages.summaries import ExportSummary


def _show(summary: ExportSummary) -> None:
    say(f"Exported run {summary['run']} for {summary.get('dialect', 'ONNX Runtime')}: {summary['path']}")
    table(["input", "holds"], summary["inputs"].items(), left=2)
    if summary["tables"]:
        table(["lookup table", "rows"], summary["tables"].items())
    check = summary["check"]
    say(f"On {check['rows']:,} sample rows in {check['engine']}, it is within {check['difference']:.0e} of the model.")
    printing.findings(summary)


@main.command()
@click.option("--format", required=True, type=click.Choice(["sql", "onnx"]), help="A query, or a graph to serve.")
@click.option("--output", required=True, metavar="DIR", help="The folder to write. An earlier export is replaced.")
@click.option("--dialect", metavar="NAME", help="duckdb (the default), spark, postgres, or another of sqlglot's.")
@click.option("--input", metavar="P", help="Candidates to check the export on. Their columns are not joined.")
@run
@now
@reporting(_show)
def export(invocation: Invocation, **options: Any) -> ExportSummary:
    """Write a model as a SQL query with lookup tables, or as an ONNX graph.

    \b
    Examples:
      clickrank export -c clicks.toml --format sql --dialect postgres --output exported
      clickrank export -c clicks.toml --format onnx --output exported
    """
    if options["dialect"] and options["format"] != "sql":
        raise ConfigError("--dialect goes with --format sql.", "usage")
    from clickrank.pipelines.export import export

    return invocation.run(export, **options)
