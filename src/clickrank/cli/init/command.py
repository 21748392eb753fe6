"""The `init` command."""

import operator
import os
from typing import Any
from zoneinfo import available_timezones

import click
from pydantic import ValidationError

from clickrank.cli.commands import main
from clickrank.cli.running import Invocation, reporting
from clickrank.config.schema import Files
from clickrank.errors import ConfigError
from clickrank.messages.summaries import InitSummary


def _show(summary: InitSummary) -> None:
    click.echo(summary["config"].encode(), nl=False)  # TOML is UTF-8, whatever the terminal is.
    for finding in summary["findings"]:
        click.echo(f"The config does not run yet. {finding['message']}", err=True)


@main.command()
@click.argument("path", metavar="LOG", nargs=-1, required=True)
@click.option("--label", metavar="COL", help='The click column, or a Spark SQL expression such as "rating >= 4".')
@click.option("--clicks", metavar="P", help="The clicks, if they are logged apart from the impressions.")
@click.option("--clicks-only", is_flag=True, help="Every row is a click. By default this is guessed.")
@click.option("--time", metavar="COL", help="The column that says when each impression was shown.")
@click.option("--time-format", metavar="PATTERN", help="A Spark pattern, epoch_seconds or epoch_millis.")
@click.option("--timezone", metavar="ZONE", default="UTC", help="The zone of times that have none. By default, UTC.")
@click.option("--join", metavar="P", multiple=True, help="A side table that shares a key with the log. May repeat.")
@click.option(
    "--format", type=click.Choice(["parquet", "csv", "json", "orc"]), help="By default, the file names decide."
)
@click.option("--separator", metavar="CHAR", help=r"The separator of a CSV file. Write \t for a tab.")
@click.option("--columns", metavar="COLS", help="The names of a file without a header, with commas between.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark of a CSV file.")
@click.option("--encoding", metavar="NAME", help="For text that is not UTF-8 or UTF-16, such as cp1252.")
@reporting(_show, configured=False)
def init(
    _: Invocation,
    label: str | None,
    clicks: str | None,
    clicks_only: bool,
    time: str | None,
    timezone: str,
    join: tuple[str, ...],
    **options: Any,
) -> InitSummary:
    """Look at a sample of LOG (a file, a folder or a glob), and print a commented config for it.

    \b
    Examples:
      clickrank init impressions.csv > clicks.toml
      clickrank init ratings.csv --label "rating >= 4" --join movies.csv > movies.toml
      clickrank init impressions/ --clicks clicks/ > streams.toml
    """
    if timezone != "UTC" and timezone not in available_timezones():
        raise ConfigError(f'--timezone: {timezone!r} is not a time zone such as "Europe/Paris".', "usage")
    if label and clicks:
        raise ConfigError("--clicks gives the label, so leave --label out.", "usage")
    if clicks_only and (label or clicks):
        raise ConfigError("With --clicks-only every row is a click, so leave --label and --clicks out.", "usage")
    if options["separator"] == r"\t":
        options["separator"] = "\t"
    if options["columns"]:
        options["columns"] = [name.strip() for name in options["columns"].split(",")]
    try:
        source = Files(**options)
        sides = Files(path=list(join)).path if join else None
        stream = Files(path=[clicks]).path if clicks else None
    except ValidationError as error:
        problem = error.errors()[0]
        option = str(problem["loc"][0]).replace("_", "-")
        raise ConfigError(f"--{option}: {problem['msg'].removeprefix('Value error, ')}.", "usage") from None
    from clickrank.cli.init.guess_config import Given, draft_config

    given = Given(source, label, time, timezone, sides or (), stream[0] if stream else None, clicks_only)
    if not os.environ.get("SPARK_REMOTE"):  # Without a server, `init` need not import Spark.
        return draft_config(given, operator.call)
    from clickrank.io.sources.client_source import server_first

    with server_first(operator.call) as read:
        return draft_config(given, read)
