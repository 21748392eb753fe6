"""The user's own Great Expectations suite, which runs on the prepared rows, and a starter for one."""

import json
from collections.abc import Sequence
from typing import Any

import great_expectations as gx
from great_expectations import expectations as gxe
from pyspark.sql import DataFrame

from clickrank.errors import ConfigError
from clickrank.log.profile import Profile
from clickrank.quality.checks import Failure
from clickrank.quality.expectations import quiet_context
from clickrank.storage import Location

_COLUMN_ARGUMENTS = ("column", "column_A", "column_B")


def load_suite(file: Location) -> Any:
    quiet_context()
    try:
        stored = json.loads(file.read_bytes())
        return gx.ExpectationSuite(stored.get("name", "suite"), stored["expectations"])
    except Exception as error:  # Great Expectations raises errors of many kinds here.
        raise ConfigError(
            f"`checks.suite`: {file} is not a Great Expectations suite in JSON ({' '.join(str(error).split())[:200]}). "
            "`clickrank check --write-suite FILE` writes one to start from.",
            "config",
        ) from None


def suite_columns(suite: Any) -> list[str]:
    arguments = [expectation.configuration.kwargs for expectation in suite.expectations]
    return [
        name for own in arguments for name in [*map(own.get, _COLUMN_ARGUMENTS), *own.get("column_list", ())] if name
    ]


def run_suite(suite: Any, frame: DataFrame) -> tuple[list[dict[str, Any]], list[Failure]]:
    # With `persist` it would cache the rows for good, and a `spark_config` could restart the session.
    source = quiet_context().data_sources.add_spark("log", persist=False)
    batch = (
        source.add_dataframe_asset("prepared")
        .add_batch_definition_whole_dataframe("all")
        .get_batch({"dataframe": frame})
    )
    outcome = batch.validate(suite, result_format={"result_format": "BASIC", "partial_unexpected_count": 0})
    results, failures = [], []
    for result in outcome.results:
        expectation = result.expectation_config
        columns = ", ".join(
            str(expectation.kwargs[name]) for name in (*_COLUMN_ARGUMENTS, "column_list") if name in expectation.kwargs
        )
        name = f"{expectation.type}({columns})"
        failed = result.result.get("unexpected_count", int(not result.success))
        results.append(
            {
                "check": name,
                "measured": result.result.get("element_count", 1),
                "failed": failed,
                "success": bool(result.success),
            }
        )
        if not result.success:
            severity = getattr(expectation.severity, "value", expectation.severity)
            message = f"{name} in `checks.suite` failed: {_evidence(result)}. Correct the log, or the suite."
            failures.append(Failure("suite", message, severity == "critical"))
    return results, failures


def starter_suite(profile: Profile, columns: Sequence[str]) -> dict[str, Any]:
    """What holds in this log, with room to spare."""
    quiet_context()
    sums, rows = profile.daily.sums, profile.daily.sums["rows"].sum()
    expectations: list[Any] = [gxe.ExpectTableRowCountToBeBetween(min_value=int(rows // 2))]
    for name in columns:
        expectations.append(gxe.ExpectColumnToExist(column=name))
        if ("nulls", name) in sums and (filled := rows - sums["nulls", name].sum()):
            expectations.append(gxe.ExpectColumnValuesToNotBeNull(column=name, mostly=round(0.9 * filled / rows, 3)))
            if ("sum", name) in sums:
                mean = sums["sum", name].sum() / filled
                spread = max(sums["squares", name].sum() / filled - mean**2, 0.0) ** 0.5 + 1e-6 * abs(mean)
                expectations.append(
                    gxe.ExpectColumnMeanToBeBetween(column=name, min_value=mean - spread, max_value=mean + spread)
                )
    return gx.ExpectationSuite("clickrank", expectations).to_json_dict()


def _evidence(result: Any) -> str:
    found = result.result
    if "unexpected_count" in found:
        return f"{found['unexpected_count']:,} of {found['element_count']:,} rows"
    if "observed_value" in found:
        return f"it found {found['observed_value']!r:.200}"
    errors = [
        result.exception_info,
        *(one for one in result.exception_info.values() if isinstance(one, dict)),
    ]
    return next(
        (str(error["exception_message"])[:200] for error in errors if error.get("exception_message")),
        "it does not hold",
    )
