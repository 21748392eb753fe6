"""The user's own Great Expectations suite, which runs on the prepared rows, and a starter for one."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import great_expectations as gx
from great_expectations import expectations as gxe
from pyspark.sql import DataFrame

from clickrank.arrays import Array
from clickrank.errors import ConfigError
from clickrank.log.profile import Profile
from clickrank.quality.checks import Failure
from clickrank.quality.expectations import quiet_context
from clickrank.storage import Location

_COLUMN_ARGUMENTS = ("column", "column_A", "column_B")
_QUOTED_CHARACTERS = 200
_FILLED_MARGIN = 0.9


def load_suite(file: Location) -> Any:
    quiet_context()
    try:
        stored = json.loads(file.read_bytes())
        return gx.ExpectationSuite(stored.get("name", "suite"), stored["expectations"])
    except Exception as error:  # Great Expectations raises errors of many kinds here.
        reason = " ".join(str(error).split())[:_QUOTED_CHARACTERS]
        raise ConfigError(
            f"`checks.suite`: {file} is not a Great Expectations suite in JSON ({reason}). "
            "`clickrank check --write-suite FILE` writes one to start from.",
            "config",
        ) from None


def suite_columns(suite: Any) -> list[str]:
    names: list[Any] = []
    for expectation in suite.expectations:
        arguments = expectation.configuration.kwargs
        names += [*map(arguments.get, _COLUMN_ARGUMENTS), *arguments.get("column_list", ())]
    return [name for name in names if name]


def run_suite(suite: Any, frame: DataFrame) -> tuple[list[dict[str, Any]], list[Failure]]:
    # With `persist` it would cache the rows for good, and a `spark_config` could restart the session.
    source = quiet_context().data_sources.add_spark("log", persist=False)
    asset = source.add_dataframe_asset("prepared")
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": frame})
    outcome = batch.validate(suite, result_format={"result_format": "BASIC", "partial_unexpected_count": 0})
    results, failures = [], []
    for result in outcome.results:
        expectation = result.expectation_config
        name = _name_of(expectation)
        measured = result.result.get("element_count", 1)
        failed = result.result.get("unexpected_count", int(not result.success))
        results.append({"check": name, "measured": measured, "failed": failed, "success": bool(result.success)})
        if not result.success:
            severity = getattr(expectation.severity, "value", expectation.severity)
            message = f"{name} in `checks.suite` failed: {_evidence(result)}. Correct the log, or the suite."
            failures.append(Failure("suite", message, severity == "critical"))
    return results, failures


def starter_suite(profile: Profile, columns: Sequence[str]) -> dict[str, Any]:
    """What holds in this log, with room to spare."""
    quiet_context()
    sums = profile.daily.sums
    rows = sums["rows"].sum()
    expectations: list[Any] = [gxe.ExpectTableRowCountToBeBetween(min_value=int(rows // 2))]
    for name in columns:
        expectations += _expectations_of(name, sums, rows)
    return gx.ExpectationSuite("clickrank", expectations).to_json_dict()


def _expectations_of(column: str, sums: dict[Any, Array], rows: float) -> Iterator[Any]:
    yield gxe.ExpectColumnToExist(column=column)
    filled = rows - sums["nulls", column].sum() if ("nulls", column) in sums else 0
    if not filled:
        return
    yield gxe.ExpectColumnValuesToNotBeNull(column=column, mostly=round(_FILLED_MARGIN * filled / rows, 3))
    if ("sum", column) in sums:
        mean = sums["sum", column].sum() / filled
        spread = max(sums["squares", column].sum() / filled - mean**2, 0.0) ** 0.5 + 1e-6 * abs(mean)
        yield gxe.ExpectColumnMeanToBeBetween(column=column, min_value=mean - spread, max_value=mean + spread)


def _name_of(expectation: Any) -> str:
    arguments = expectation.kwargs
    columns = [str(arguments[name]) for name in (*_COLUMN_ARGUMENTS, "column_list") if name in arguments]
    return f"{expectation.type}({', '.join(columns)})"


def _evidence(result: Any) -> str:
    found = result.result
    if "unexpected_count" in found:
        return f"{found['unexpected_count']:,} of {found['element_count']:,} rows"
    if "observed_value" in found:
        return f"it found {repr(found['observed_value'])[:_QUOTED_CHARACTERS]}"
    nested = [one for one in result.exception_info.values() if isinstance(one, dict)]
    for error in [result.exception_info, *nested]:
        if error.get("exception_message"):
            return str(error["exception_message"])[:_QUOTED_CHARACTERS]
    return "it does not hold"
