"""Finds how a run's settings and figures differ from another run's."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from clickrank.columns.names import flattened
from clickrank.config import Config
from clickrank.config.schema import section_in
from clickrank.messages.redaction import redact_settings
from clickrank.reporting.html.record import Record
from clickrank.reporting.html.verdict import LIST_FIGURES
from clickrank.reporting.wording import list_metric_names, number, percent

_SHORT_LIST = 4
_SCORES = (("log loss", "log_loss"), ("normalized entropy", "normalized_entropy"), ("AUC", "auc"), ("PR-AUC", "pr_auc"))
_LARGE_SCORE_MOVES = {"normalized_entropy": 0.03, "auc": 0.03}
_LARGE_RATE_MOVE, _LARGE_LIST_SHARE = 0.1, 0.15


@dataclass(frozen=True)
class Figure:
    value: float | None
    written: Callable[[Any], str] = number
    large_move: float = np.inf
    """A change of this size is pointed out."""


@dataclass(frozen=True)
class Move:
    name: str
    before: str
    after: str
    change: str
    is_large: bool


def changed_settings(before: Record, after: Record) -> list[list[str]]:
    """Returns each key that differs, with both values. A key that an older version lacked counts as its default."""
    if before.manifest["config"] == after.manifest["config"]:
        return []
    old, new = (_defaults() | dict(flattened(redact_settings(one.manifest["config"]))) for one in (before, after))
    pairs = {key: (_without_nulls(old.get(key)), _without_nulls(new.get(key))) for key in new | old}
    return [[key, _written(a, b), _written(b, a)] for key, (a, b) in pairs.items() if a != b]


def moves(before: Record, after: Record) -> list[Move]:
    old, new = dict(_figures(before)), dict(_figures(after))
    found = []
    for name, figure in (new | old).items():
        a, b = (figures[name].value if name in figures else None for figures in (old, new))
        step = None if a is None or b is None else b - a
        change = "" if step is None else _written_step(step, figure) if step else "same"
        found.append(Move(name, figure.written(a), figure.written(b), change, abs(step or 0) > figure.large_move))
    return found


def _written_step(step: float, figure: Figure) -> str:
    if figure.written is percent:
        return f"{100 * step:+.{1 if abs(step) >= 0.01 else 2}f} points"
    return f"{step:+,}" if isinstance(step, int) else f"{step:+.4f}"


def _figures(record: Record) -> Iterator[tuple[str, Figure]]:
    part, metrics = record.last_part, record.last
    for kind, lists in record.lists.items():
        for key, name in list_metric_names(lists["k"]).items():
            if key in ("recall", "ndcg", "mrr") and (value := lists["model"][key]["value"]) is not None:
                where = "catalogue" if kind == "catalogue" else "logged lists'"
                # The other metrics move with the lists' lengths and their numbers of clicks.
                large_move = _LARGE_LIST_SHARE * value if key == LIST_FIGURES[kind][0] else np.inf
                yield f"test {where} {name}", Figure(value, number, large_move)
    over = f", over {record.all_outputs}" if record.all_outputs else ""
    for name, key in (*_SCORES, ("accuracy", "accuracy")):
        if key in metrics:
            yield f"{part} {name}{over}", Figure(metrics[key], number, _LARGE_SCORE_MOVES.get(key, np.inf))
    if record.output_noun == "label" and "threshold" in record.manifest:
        labels = record.setting("log", "label")
        for label, threshold in zip(labels, np.ravel(record.manifest["threshold"]).tolist(), strict=False):
            whose = f" of “{label}”" if len(labels) > 1 else ""
            yield f"threshold{whose}", Figure(threshold)
            if own := metrics["labels"][label] if "labels" in metrics else metrics:
                for name in ("precision", "recall"):
                    yield f"{part} {name}{whose}", Figure(own[name], percent, _LARGE_RATE_MOVE)
                for name in ("predicted", "observed"):
                    yield f"{part} {name} rate{whose}", Figure(own["calibration"][name], percent)
    fit = record.manifest.get("fit", {})
    if "crosses" in fit:
        yield "crosses found", Figure(len(fit["crosses"]))
    for name, key in (("weights", "features"), ("weights not zero", "nonzero"), ("rank of factors", "factors")):
        if key in fit:
            yield name, Figure(fit[key])


@cache
def _defaults() -> dict[str, Any]:
    tables = {name: section_in(field.annotation) for name, field in Config.model_fields.items()}
    fields = {name: table.model_fields for name, table in tables.items() if table}
    return dict(flattened({name: {key: one.default for key, one in own.items()} for name, own in fields.items()}))


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(own) for key, own in value.items() if own is not None}
    return [*map(_without_nulls, value)] if isinstance(value, list) else value


def _written(value: Any, other: Any) -> str:
    """Of a long list, only the items that the other one lacks are written out."""
    if isinstance(value, list) and isinstance(other, list):
        own = [item for item in value if item not in other]
        if (shared := len(value) - len(own)) > _SHORT_LIST and (own or len(value) != len(other)):
            return f"{json.dumps(own, ensure_ascii=False)} and " * bool(own) + f"the {shared} that both have"
    return "not set" if value is None else json.dumps(value, ensure_ascii=False)
