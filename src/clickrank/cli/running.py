"""What every command shares: its options, its output and its exit status."""

import atexit
import gc
import json
import sys
import traceback
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

import click

from clickrank import IMPORTED_AT
from clickrank.cli.terminal import progress_on_stderr
from clickrank.config import Config, load_config
from clickrank.engines.spark.failures import outage
from clickrank.errors import ClickrankError, ConfigError
from clickrank.messages import interrupts
from clickrank.messages.redaction import redact
from clickrank.messages.summaries import Summary

REJECTED, INTERRUPTED = 4, 130
_OBJECTS_PER_COLLECTION = 100_000  # At the default, collecting takes a quarter of the time of our imports.
_LONGEST_ERROR = 2000
Result = TypeVar("Result", bound=Summary)


@dataclass(frozen=True)
class Invocation:
    file: str | None
    overrides: tuple[str, ...]
    verbose: bool

    @cached_property
    def config(self) -> Config:
        return load_config(self.file, self.overrides)

    def run(self, pipeline: Callable[..., Result], **options: Any) -> Result:
        from clickrank.pipelines.run_pipeline import run_pipeline

        return run_pipeline(pipeline, self.config, began=IMPORTED_AT, verbose=self.verbose, options=options)


class Command(click.Command):
    """Refuses an option that is given twice, of which click would keep the last value."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            given = self.make_parser(ctx).parse_args(list(args))[2]
            for option in given:
                if given.count(option) > 1 and not option.multiple:
                    raise click.UsageError(f"{' / '.join(option.opts)} is given more than once. Give it once.", ctx)
            return super().parse_args(ctx, list(args))
        except click.UsageError as error:
            if "--json" not in args:
                raise
            click.echo(json.dumps(_report_error(ConfigError(error.format_message(), "usage"))))
            ctx.exit(ConfigError.exit_status)


def reporting(
    show: Callable[[Result], None], configured: bool = True
) -> Callable[[Callable[..., Result]], Callable[..., None]]:
    """Turns a function that takes an `Invocation` and returns a summary into a command."""

    def decorate(command: Callable[..., Result]) -> Callable[..., None]:
        @wraps(command)
        def run(
            as_json: bool, verbose: bool, file: str | None = None, overrides: tuple[str, ...] = (), **options: Any
        ) -> None:
            gc.set_threshold(_OBJECTS_PER_COLLECTION)
            invocation = Invocation(file, overrides, verbose)

            def work() -> Summary:
                _refuse_empty(options)
                if configured:
                    invocation.config  # noqa: B018 - a wrong config is refused before the slow imports.
                return command(invocation, **options)

            with progress_on_stderr(verbose), redirect_stdout(sys.stderr):
                summary, status = _outcome(work, verbose)
            if as_json:
                click.echo(json.dumps(summary, allow_nan=False))
            elif status in (0, REJECTED):
                show(cast(Result, summary))
            atexit.register(gc.freeze)  # Spares the interpreter a last, slow search for garbage.
            sys.exit(status)

        return _with_shared_options(run, configured)

    return decorate


def _with_shared_options(command: Callable[..., None], configured: bool) -> Callable[..., None]:
    options = [
        click.option("--verbose", "-v", is_flag=True, help="Show Spark's own log, and stack traces."),
        click.option("--json", "as_json", is_flag=True, help="Print exactly one JSON object."),
    ]
    if configured:
        overriding = "Override a config key, as in model.l2=0.01."
        options += [
            click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help=overriding),
            click.option("--config", "-c", "file", metavar="FILE.toml", help="The config."),
        ]
    for option in options:
        command = option(command)
    return command


def _refuse_empty(options: dict[str, Any]) -> None:
    for name, value in options.items():
        if value == "" or (isinstance(value, tuple) and "" in value):
            raise ConfigError(f"--{name.replace('_', '-')} is empty. Is a shell variable not set?", "usage")


def _outcome(work: Callable[[], Summary], verbose: bool) -> tuple[Summary, int]:
    try:
        interrupts.listen()
        summary = work()
        interrupts.commit()
    except (Exception, KeyboardInterrupt) as error:
        # py4j turns an interrupt in the middle of a call into an error of its own.
        if interrupts.stop_listening() or isinstance(error, KeyboardInterrupt):
            click.echo("Stopped. Nothing was published or half written.", err=True)
            return {"status": "failed", "error": "interrupted", "findings": []}, INTERRUPTED
        trace = redact(traceback.format_exc())
        known = error if isinstance(error, ClickrankError) else outage(trace)
        if isinstance(error, OSError):
            known = known or ClickrankError(f"{type(error).__name__}: {error}")
        if verbose or not known:
            click.echo(trace, err=True)
        if known:
            return _report_error(known), known.exit_status
        message = redact("".join(traceback.format_exception_only(error)).strip())
        return {"status": "failed", "error": message[:_LONGEST_ERROR], "findings": []}, 1
    if summary.get("status") == "rejected":
        reasons = [one["message"] for one in summary["findings"] if one["code"].startswith(("worse_than", "backfill"))]
        click.echo("Rejected: " + "\n".join(reasons), err=True)
        return summary, REJECTED
    return summary, 0


def _report_error(error: ClickrankError) -> Summary:
    """Prints the error, and returns the summary for --json."""
    message = redact(str(error))
    click.echo(f"{'Refused' if error.status == 'refused' else 'Error'}: {message}", err=True)
    if "path" in error.summary:
        click.echo(f"Report: {error.summary['path']}/report.html", err=True)
    findings = error.summary.get("findings", [])
    if not any(finding["code"] == error.code for finding in findings):
        findings = [*findings, {"code": error.code, "message": message}]
    return {"status": error.status, **cast(Summary, error.summary), "error": message, "findings": findings}
