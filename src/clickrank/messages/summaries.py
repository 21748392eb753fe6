"""The JSON that each command prints, and that a run stores. A command that stops early leaves keys out."""

from typing import Any, TypeAlias, TypedDict

from clickrank.messages.findings import Findings
from clickrank.messages.progress import seconds_by_stage

Record: TypeAlias = dict[str, Any]
"""A JSON object whose keys depend on the kind of model or on the log's columns, such as a set of metrics."""


class Summary(TypedDict, total=False):
    status: str
    error: str
    findings: list[dict[str, str]]
    seconds: dict[str, float]
    run: str
    path: str


class RowsSummary(Summary, total=False):
    rows: dict[str, int]
    unmatched: dict[str, float]
    unseen: dict[str, float]


class CheckSummary(RowsSummary, total=False):
    split: dict[str, str | None]
    checks: list[Record]
    clicks: Record
    details: Record


class TrainSummary(CheckSummary, total=False):
    fit: Record
    threshold: float | list[float]
    metrics: Record
    gate: dict[str, Record]
    exposure: Record


class Manifest(TrainSummary, total=False):
    created: str
    as_of: str | None
    replaces: str | None
    fingerprint: str | None
    config: Record
    inputs: list[Record]
    versions: dict[str, str]


class DemoSummary(TrainSummary, total=False):
    config: str
    ranked: str
    lists: dict[str, list[Record]]


class CompareSummary(CheckSummary, total=False):
    label: str
    sample: dict[str, int]
    models: list[Record]
    ranking: Record | None
    earns_its_keep: bool
    verdict: str


class OutputSummary(RowsSummary, total=False):
    quarantine: str | None


class RankSummary(OutputSummary, total=False):
    by: str | None
    lists: int
    coverage: float | None
    overlap: float | None
    cold_users: float | None
    exposure: Record


class ExplainSummary(OutputSummary, total=False):
    label: str
    bias: float
    std_errors: str | None
    importance: list[Record]
    odds_ratios: list[Record]
    explanations: list[Record]


class ListsSummary(RowsSummary, total=False):
    by: str
    k: int
    metrics: Record
    intervals: Record


class ExportSummary(Summary, total=False):
    format: str
    dialect: str
    inputs: dict[str, str]
    tables: dict[str, int]
    check: Record


class InitSummary(RowsSummary, total=False):
    config: str
    guesses: list[str]
    left_out: dict[str, str]


class RunsSummary(Summary, total=False):
    current: str | None
    runs: list[Record]
    index: str | None
    replaces: str | None


def findings_and_seconds(findings: Findings) -> Summary:
    return {"findings": [{"code": one.code, "message": one.message} for one in findings], "seconds": seconds_by_stage()}
