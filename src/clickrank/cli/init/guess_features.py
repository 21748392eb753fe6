"""Decides which columns have a role, which are features of what kind, and which are left out."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clickrank.cli.init.guess_time import is_time
from clickrank.cli.init.sampled_column import Column
from clickrank.columns import cells

_ID = r"_?(id|uuid|key|hash|idx)"
_USER = r"(user|customer|visitor|member|viewer|reader)"
_ITEM = r"(item|product|movie|film|article|video|song|track|listing|sku|creative|ad|news|book|artist|game|venue)"
_REQUEST = r"(request|visit|auction|page_?view|slate)"
_ROLE_NAMES = {
    "user": rf"(.*_)?({_USER}({_ID})?|uid)",
    "item": rf"(.*_)?{_ITEM}({_ID})?",
    "request": rf"{_REQUEST}|(.*_)?({_REQUEST}|query|search){_ID}|qid",
    "position": r"(.*_)?(position|pos|slot)|rank",
    "propensity": r"propensity(_score)?|pscore",
    "weight": r"(sample|row|instance)_weight",
}
_KEY_NAMES = (
    r"id_.*|(.*_)?((?!(bid|paid|unpaid)$)[^_]*id|key|[^_]*code|cd|idx|zip|category|type|segment|campaign|index|row|hash"
    r"|country|region|state|province|city|dma|geo|market|locale|language|lang|currency|os|browser|device|platform"
    r"|environment|channel|source|referrer|carrier|group|brand|genre|topic|section|site|domain|app|store|shop|seller"
    rf"|publisher|advertiser|author|placement|status|version|variant|{_USER}|{_ITEM})(_\d+)?"
)
_AMOUNT_NAMES = r"(?!.*id$)(.*_)?(per|by|in|on|from|since|n|num|count|total|sum|avg|mean)_.*"
_BOUND_NAMES = r"(.*_)?(start|end|created|updated)"
_INDEX_NAMES = r"c_0|unnamed_0|index_level_\d+"
_LIST_SEPARATORS = "|;,"
_NEARLY_ALL = 0.95
_FEW_VALUES = 12


@dataclass(frozen=True)
class Use:
    kind: str | None
    """A key of `[features]`, or None for a column that is left out."""
    detail: str = ""
    """Why it is left out, or the separator of a list."""


def find_roles(columns: Iterable[Column]) -> dict[str, Column]:
    roles: dict[str, Column] = {}
    for column in sorted(columns, key=lambda column: len(column.name)):
        role = role_by_name(column)
        if role and role not in roles and _can_be(role, column):
            roles[role] = column
    return {role: roles[role] for role in _ROLE_NAMES if role in roles}


def role_by_name(column: Column) -> str | None:
    return next((role for role, pattern in _ROLE_NAMES.items() if column.is_named(pattern)), None)


def _can_be(role: str, column: Column) -> bool:
    if role in ("user", "item", "request"):
        is_amount = column.is_named(_AMOUNT_NAMES)
        return column.kind in ("integer", "text") and column.distinct > 2 and not (is_amount or column.is_rounded)
    numbers = column.numbers
    if role == "propensity":
        return bool(((numbers > 0) & (numbers <= 1)).all())
    is_slot = column.kind == "integer" and 1 < column.distinct <= 1000
    return bool((np.isfinite(numbers) & (numbers >= 0)).all()) and (is_slot or role == "weight")


def use_of(column: Column, is_key: bool) -> Use:
    """`is_key` says that the column is known to hold ids."""
    if not column.distinct:
        return Use(None, "empty in every sampled row")
    if column.is_nested:
        return _use_of_array(column)
    if column.distinct == 1 and column.is_filled.all():
        return Use(None, "the same in every sampled row")
    if column.is_named(_INDEX_NAMES) and _never_repeats(column):
        return Use(None, "a row number")
    if is_time(column) or column.kind == "native" or (column.is_named(_BOUND_NAMES) and column.time_formats):
        return Use(None, "a time, whose values will not come again. Make a number of it in `log.derive`")
    if column.is_rounded and (is_key or is_named_as_key(column)):
        return Use(None, "ids that were rounded to floats. Write them as integers or text")
    if column.kind == "text" and not is_key and (use := _use_of_compound_text(column)):
        return use
    if column.is_rounded:
        return Use("binned")
    is_key = is_key or column.kind in ("text", "boolean") or (column.kind == "integer" and _holds_ids(column))
    if is_key:
        return Use(None, "a row id, as its values do not repeat") if _never_repeats(column) else Use("categorical")
    if column.kind == "integer":
        return Use("categorical" if column.distinct <= _FEW_VALUES else "binned")
    return Use("binned" if _is_long_tailed(column) else "numeric")


def is_named_as_key(column: Column) -> bool:
    """`click_region` is a code, and `clicks_per_region` is not."""
    return column.is_named(_KEY_NAMES) and not column.is_named(_AMOUNT_NAMES)


def _never_repeats(column: Column) -> bool:
    return column.distinct > max(_FEW_VALUES, _NEARLY_ALL * column.is_filled.sum())


def _holds_ids(column: Column) -> bool:
    """Whole numbers are taken for ids if they are named as keys, are huge, or rise row by row."""
    numbers = column.numbers[np.isfinite(column.numbers)]
    is_rising = _never_repeats(column) and (np.diff(numbers) > 0).mean() > _NEARLY_ALL
    return is_named_as_key(column) or np.median(np.abs(numbers)) > 1e11 or is_rising


def _is_long_tailed(column: Column) -> bool:
    low, middle, high = np.quantile(column.numbers[np.isfinite(column.numbers)], [0.01, 0.5, 0.99])
    return bool(high - middle > 20 * (middle - low) > 0)


def _use_of_array(column: Column) -> Use:
    if not cells.is_list(column.values.type) or pa.types.is_nested(column.values.type.value_type):
        return Use(None, "nested too deeply. Take a part of it in `log.derive`")
    elements = Column(column.name, cells.lists(column.glance)[1])
    return Use("vector") if column.distinct == 1 and elements.kind == "number" else Use("multi")


def _use_of_compound_text(column: Column) -> Use | None:
    """Recognizes text that holds a vector, a list or prose."""
    if column.share_matching(r"^\[[-+\d.eE,\s]*\.[-+\d.eE,\s]*\]$") > _NEARLY_ALL:
        lengths = np.diff(cells.vectors(column.glance)[0])
        return Use("vector") if np.ptp(lengths) == 0 else Use(None, "arrays of numbers, of more than one length")
    texts = cells.texts(column.glance).unique()
    for separator in _LIST_SEPARATORS:
        parts = pc.utf8_trim_whitespace(pc.split_pattern(texts, separator).flatten())
        # The values of a list come again in other cells, as the clauses of a sentence do not.
        if column.share_matching(f"[{separator}]") > 0.1 and len(parts.unique()) < 0.7 * len(parts):
            return Use("multi", separator)
    is_prose = column.distinct > 4 * _FEW_VALUES and column.share_matching(r"\S\s+\S+\s+\S") > 0.5
    return Use("text") if is_prose else None
