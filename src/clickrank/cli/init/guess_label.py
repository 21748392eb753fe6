"""Finds the label, and the columns that give it away."""

import operator
import re
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from clickrank.cli.init.draft import Draft, sql_name, sql_text
from clickrank.cli.init.guess_features import is_named_as_key
from clickrank.cli.init.sampled_column import Column
from clickrank.columns import cells
from clickrank.columns.names import ByName
from clickrank.errors import DataError, listing, suggestion
from clickrank.evaluation.leakage import LEAK_AUC, telling_auc
from clickrank.numerics.arrays import Array
from clickrank.transforms.plan.expressions import names_in, quoted

_EVENTS = r"(click(ed)?|label|target|convert(ed)?|conversion|purchased?|bought|liked?|watched)"
EARLIER = r"(.*_)?(prev|previous|previously|prior|past|last|first|ever|already)_"
# From the surest name down.
_LABEL_NAMES = (
    r"((is|was|has|did)_?)?click(ed|s)?",
    r"label|target|y|class|outcome|response|reward",
    rf"(?!{EARLIER})(.*_)?{_EVENTS}(_(flag|ind|indicator|label|bool|binary|yn|or_not|item|ad|\d+(_[dhm])?))?",
)
# These describe a click, or an earlier one. They do not say whether this row was clicked.
_TRAIT_NAMES = rf"(.*_)?({_EVENTS}|mobile|desktop|tablet|new|weekend|holiday|gender|sex|male|female|bot|logged)(_.*)?"
_OUTCOME_NAMES = r"(.*_)?(rating|stars|reward|clicks?|label|target|outcome)"
_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt, "=": operator.eq}
_WITHOUT_LABEL = (
    " If the clicks are in another table, name it with --clicks. If every row is a click, give --clicks-only."
)
_MOST_CLASSES = 100
_BINS = 32
_CLASS_ROWS = 10_000
_BY_LUCK = 1e-9


@dataclass(frozen=True)
class Label:
    columns: list[str]
    """The columns that the label is computed from."""
    clicks: Array | None = None
    """1, 0 or NaN for each row, where that can be told without Spark."""
    has_classes: bool = False


def find_label(draft: Draft, columns: ByName[Column], given: str | None) -> Label:
    if given is None:
        return _guessed(draft, columns)
    if columns.has(given):
        return _from_column(draft, columns[given])
    used = [columns[name].name for name in names_in(given) if columns.has(name)]
    if not used:
        name = next(iter(names_in(given)), given)
        raise DataError(f"--label: the log has no column {name!r}. {suggestion(name, columns)}", "columns")
    clicks = _compared(given, columns[used[0]])
    caution = "so columns that give it away are found only by `train`" if clicks is None else "so it is no feature"
    draft.set("log", "label", given, f"Spark SQL on {listing(used)}, {caution}")
    return Label(used, clicks)


def named_label(columns: ByName[Column]) -> Column | None:
    """Returns the yes-or-no column whose name says that it is the label."""
    flags = _flags(columns)
    by_pattern = ([column for column in flags if column.is_named(pattern)] for pattern in _LABEL_NAMES)
    return next((named[0] for named in by_pattern if len(named) == 1), None)


def is_named_as_label(column: Column) -> bool:
    return any(map(column.is_named, _LABEL_NAMES))


def _flags(columns: ByName[Column]) -> list[Column]:
    return [column for column in columns.values() if column.distinct <= 100 and column.clicks is not None]


def may_have_label(columns: ByName[Column]) -> bool:
    return named_label(columns) is not None or any(_possible_labels(columns))


def _possible_labels(columns: ByName[Column]) -> tuple[list[Column], list[Column]]:
    """Returns the yes-or-no columns that could be the label, and the others that are named like an outcome."""
    flags = [column for column in _flags(columns) if column.distinct > 1 and could_be_label(column)]
    return flags, [column for column in columns.values() if column.is_named(_OUTCOME_NAMES) and column not in flags]


def _guessed(draft: Draft, columns: ByName[Column]) -> Label:
    if named := named_label(columns):
        draft.guess("log", "label", named.name, "from its name and its yes-or-no values")
        return Label([named.name], named.clicks)
    flags, outcomes = _possible_labels(columns)
    # Without a header there is no name to go by, and by custom the label comes first.
    is_custom = bool(flags) and flags[0].name == "c1"
    if is_custom or (len(flags) == 1 and not outcomes):
        why = "it comes first, and is yes or no" if is_custom else "it is the only yes-or-no column. Check this"
        draft.guess("log", "label", flags[0].name, why)
        return Label([flags[0].name], flags[0].clicks)
    pairs = flags or [one for one in columns.values() if one.distinct == 2 and one.kind == "text"]
    example = _threshold_example(outcomes[0]) if outcomes else pairs[0].name if pairs else "action = 'click'"
    problem = "The log seems to have no label column. If some rows are clicks, say which"
    if outcomes or flags:
        problem = f"The label is unclear. It could come from {listing(one.name for one in outcomes + flags)}. Name it"
    advice = "" if outcomes or flags else _WITHOUT_LABEL
    draft.need("log", "label", example, f'{problem}, as in --label "{example}".{advice}')
    return Label([column.name for column in outcomes or flags[:1]])


def could_be_label(flag: Column) -> bool:
    if flag.name == "c1" or is_named_as_label(flag):
        return True
    is_code = len(np.unique(flag.numbers[np.isfinite(flag.numbers)])) > 2 or is_named_as_key(flag)
    return not (is_code or flag.is_named(_TRAIT_NAMES))


def _from_column(draft: Draft, column: Column) -> Label:
    if column.clicks is not None:
        draft.set("log", "label", column.name)
        return Label([column.name], column.clicks)
    if column.distinct == 2 and column.kind == "text":
        counts = pc.value_counts(column.texts.drop_null()).to_pylist()
        rarer = min(counts, key=lambda count: count["counts"])["values"]
        draft.guess("log", "label", f"{quoted(column.name)} = {sql_text(rarer)}", "the rarer value stands for a click")
        return Label([column.name], cells.numbers(pc.equal(column.texts, rarer)))
    if column.kind == "text" and 2 < column.distinct <= _MOST_CLASSES:
        draft.set("log", "label", column.name, f"{column.distinct} classes")
        return Label([column.name], has_classes=True)
    raise DataError(
        f"--label: {column.name!r} has {column.distinct:,} different values, and a click is yes or no. "
        f'Say which count as one, as in --label "{_threshold_example(column)}".',
        "label",
    )


def _threshold_example(column: Column) -> str:
    name = sql_name(column.name)
    numbers = column.numbers[np.isfinite(column.numbers)]
    if not len(numbers):
        return f"{name} = 'click'"
    return f"{name} >= {max(np.quantile(numbers, 0.7, method='higher'), 1):g}"


def _compared(expression: str, column: Column) -> Array | None:
    """The commonest expression, a column against a number, needs no Spark."""
    parts = re.fullmatch(r"\s*(?:[\w.]+|`[^`]+`)\s*(>=|<=|>|<|=)=?\s*(-?\d+\.?\d*)\s*", expression)
    if not parts:
        return None
    return np.where(np.isfinite(column.numbers), _COMPARISONS[parts[1]](column.numbers, float(parts[2])), np.nan)


def gives_away(column: Column, clicks: Array) -> str | None:
    """Says how the column gives the label away, or returns None if it does not."""
    known = ~np.isnan(clicks)
    codes, clicks = cells.distinct(column.texts)[0][known], clicks[known]
    if len(clicks) < 2:
        return None
    unusual = clicks[codes != np.bincount(codes).argmax()]
    if len(unusual) and unusual.mean() >= 0.99 and clicks.mean() ** unusual.sum() < _BY_LUCK:
        return "it gives the label away, as it is set only in rows that were clicked"
    rows = _thinned(clicks)
    clicks = clicks[rows]
    candidates = [held_out_rates(codes[rows], clicks)]
    if column.kind in ("integer", "number"):
        numbers = np.nan_to_num(column.numbers[known][rows], nan=-np.inf)
        places = np.searchsorted(np.sort(numbers), numbers) / len(numbers)
        candidates += [held_out_rates((places * _BINS).astype(int), clicks), places, -places]
    auc = max(telling_auc(scores, clicks, np.ones(len(clicks))) for scores in candidates)
    return f"it gives the label away, with an AUC of {auc:.3f} alone" if auc >= LEAK_AUC else None


def _thinned(clicks: Array) -> Array:
    """Samples rows of each class. An AUC does not depend on the classes' sizes."""
    classes = (np.flatnonzero(clicks == value) for value in (0, 1))
    return np.concatenate([rows[:: 1 + len(rows) // _CLASS_ROWS] for rows in classes])


def held_out_rates(codes: Array, clicks: Array) -> Array:
    """For each row, the click rate of its value in the other half of the rows."""
    half = np.random.default_rng(0).random(len(codes)) < 0.5
    rates = np.empty(len(codes))
    for these in (half, ~half):
        clicked, shown = (np.bincount(codes, amounts * ~these) for amounts in (clicks, 1.0))
        rates[these] = ((clicked + clicks.mean()) / (shown + 1))[codes[these]]
    return rates
