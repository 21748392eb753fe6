"""Loads and runs the user's Great Expectations suite on the prepared rows."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import great_expectations as gx
from great_expectations.expectations.expectation_configuration import ExpectationConfiguration
from great_expectations.expectations.registry import list_registered_expectation_implementations
from great_expectations.validator.exception_info import ExceptionInfo
from pyspark.sql import DataFrame

from clickrank.checks.expectations import quiet_context
from clickrank.checks.measurement import Failure, result_of
from clickrank.errors import ConfigError, suggestion
from clickrank.storage.location import Location
from clickrank.transforms.plan.expressions import names_in

_COLUMN_ARGUMENTS = ("column", "column_A", "column_B", "column_list")
_SQL_ARGUMENTS = ("row_condition", "pass_through_filter", "unexpected_rows_query")
_CONDITIONS = ("row_condition", "conditions", "other_column")
_QUOTED_CHARACTERS = 200


@quiet_context()
def load_suite(file: Location, timezone: str) -> Any:
    """Fills in the suite's parameters too. A suite would drop expectations that it cannot build, so we build them."""
    known = list_registered_expectation_implementations()
    try:
        stored = json.loads(file.read_bytes())
        expectations = []
        for configuration in (ExpectationConfiguration(**one) for one in stored["expectations"]):
            if configuration.type not in known:
                advice = suggestion(configuration.type, known)
                raise ConfigError(
                    f"`checks.suite`: {file} has the unknown expectation {configuration.type!r}. {advice}", "config"
                )
            with _process_timezone(timezone):  # A parameter may use `now()`.
                configuration.process_suite_parameters(stored.get("suite_parameters") or {})
            configuration.id = None  # An expectation with an id cannot join a new suite.
            expectations.append(configuration.to_domain_obj())
        return gx.ExpectationSuite(stored.get("name", "suite"), expectations)
    except ConfigError:
        raise
    except Exception as error:  # Great Expectations raises errors of many kinds here.
        reason = " ".join(str(error).split())[:_QUOTED_CHARACTERS]
        raise ConfigError(
            f"`checks.suite`: {file} is not a valid Great Expectations suite in JSON ({reason}). "
            "`clickrank check --write-suite FILE` writes one to start from.",
            "config",
        ) from None


def suite_columns(suite: Any) -> list[str]:
    return [name for expectation in suite.expectations for name in _columns_in(expectation.dict())]


def _columns_in(arguments: dict[str, Any]) -> Iterator[str]:
    """Yields the columns of an expectation, or of its row condition, which is SQL or a tree of comparisons."""
    for argument, value in arguments.items():
        for one in value if isinstance(value, list | tuple | set) else [value]:
            if isinstance(one, dict) and argument in (*_CONDITIONS, *_COLUMN_ARGUMENTS):
                yield from _columns_in(one)
            elif isinstance(one, str) and argument in _SQL_ARGUMENTS:
                yield from names_in(one)
            elif isinstance(one, str) and argument in (*_COLUMN_ARGUMENTS, "column_set", "name"):
                yield one


@contextmanager
def _process_timezone(timezone: str) -> Iterator[None]:
    """PySpark converts between Spark's times and Python's in the zone of the process, whatever the session's is."""
    before = os.environ.get("TZ")
    os.environ["TZ"] = timezone
    time.tzset()
    try:
        yield
    finally:
        if before is None:
            del os.environ["TZ"]
        else:
            os.environ["TZ"] = before
        time.tzset()


def run_suite(suite: Any, frame: DataFrame, timezone: str) -> tuple[list[dict[str, Any]], list[Failure]]:
    with quiet_context() as context, _process_timezone(timezone):
        # With `persist` it would cache the rows for good, and a `spark_config` could restart the session.
        asset = context.data_sources.add_spark("log", persist=False).add_dataframe_asset("prepared")
        batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": frame})
        outcome = batch.validate(suite, result_format={"result_format": "BASIC", "partial_unexpected_count": 0})
    results, failures = [], []
    for result in outcome.results:
        expectation = result.expectation_config
        name = _name_of(expectation)
        error = _error_of(result)
        success = bool(result.success) and not error
        measured = result.result.get("element_count", 1)
        failed = result.result.get("unexpected_count", int(not success))
        stops = getattr(expectation.severity, "value", expectation.severity) == "critical" or bool(error)
        results.append(result_of(name, measured, failed, "passed" if success else "failed" if stops else "warning"))
        if not success:
            what = f"could not be run: {error}" if error else f"failed: {_evidence(result)}"
            message = f"{name} in `checks.suite` {what}. Correct the log, or the suite."
            failures.append(Failure("suite", message, stops))
    return results, failures


def _name_of(expectation: Any) -> str:
    arguments = expectation.kwargs
    columns = [str(arguments[name]) for name in _COLUMN_ARGUMENTS if name in arguments]
    return f"{expectation.type}({', '.join(columns)})"


def _evidence(result: Any) -> str:
    found = result.result
    if "unexpected_count" in found:
        return f"{found['unexpected_count']:,} of {found['element_count']:,} rows"
    if "observed_value" in found:
        return f"it found {repr(found['observed_value'])[:_QUOTED_CHARACTERS]}"
    return "it does not hold"


def _error_of(result: Any) -> str | None:
    nested = [one for one in result.exception_info.values() if isinstance(one, dict | ExceptionInfo)]
    for error in [result.exception_info, *nested]:
        if error.get("raised_exception"):
            return " ".join(str(error.get("exception_message")).split())[:_QUOTED_CHARACTERS]
    return None
