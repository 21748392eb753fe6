"""A check measures something for some days and columns, and says within which bounds it has to stay."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import inf

from clickrank.messages.findings import Findings
from clickrank.messages.summaries import Record

_SHOWN_PER_CHECK = 5


@dataclass(frozen=True)
class Measurement:
    value: float
    message: str
    """The user sees this if the value is out of bounds."""
    day: str | None = None
    column: str | None = None


@dataclass(frozen=True)
class Check:
    code: str
    measurements: list[Measurement]
    at_least: float = -inf
    at_most: float = inf
    stops: bool = True
    """Whether a failure stops the run, and is not only reported."""
    can_be_accepted: bool = True


@dataclass(frozen=True)
class Failure:
    code: str
    message: str
    stops: bool


def validate(checks: Sequence[Check], accepted: Collection[str]) -> tuple[list[Record], list[Failure]]:
    """Returns each check's result, and the failures. `accepted` days, columns and codes stop nothing."""
    results: list[Record] = []
    failures = []
    for check in checks:
        if not check.measurements:  # It would pass, and so only pretend.
            continue
        failed = [one for one in check.measurements if one.value < check.at_least or one.value > check.at_most]
        own = _failures(check, failed, set(accepted))
        outcome = "failed" if any(one.stops for one in own) else "accepted" if check.stops else "warning"
        results.append(result_of(check.code, len(check.measurements), len(failed), outcome if failed else "passed"))
        failures += own
    return results, failures


def result_of(name: str, measured: int, failed: int, outcome: str) -> Record:
    """`outcome` is "passed", "failed" (it stops the run), "accepted" (by `checks.accept`) or "warning"."""
    return {"check": name, "measured": measured, "failed": failed, "success": outcome == "passed", "outcome": outcome}


def with_late_checks(results: list[Record], findings: Findings, validated: bool, refusal: str | None) -> list[Record]:
    """Adds the check for leakage, which needs a fit, and the refusal's code if it names no check."""
    leaks = findings.has("leakage")
    if refusal != "leakage" and (validated or leaks):
        results = [*results, result_of("leakage", 1, int(leaks), "accepted" if leaks else "passed")]
    if refusal and refusal not in {"suite", *(one["check"] for one in results)}:
        results = [*results, result_of(refusal, 1, 1, "failed")]
    return results


def _failures(check: Check, failed: list[Measurement], accepted: set[str]) -> list[Failure]:
    """Returns the failures that stop the run, or else those that are only reported."""

    def stops(one: Measurement) -> bool:
        return check.stops and not (check.can_be_accepted and accepted & {check.code, one.day, one.column})

    def message(one: Measurement) -> str:
        if stops(one) and check.can_be_accepted:
            return f'{one.message} If that is as it should be, add "{one.day or one.column}" to `checks.accept`.'
        return one.message

    shown = [one for one in failed if stops(one)] or failed
    return [Failure(check.code, message(one), stops(one)) for one in shown[:_SHOWN_PER_CHECK]]
