"""Finds the time column, and a split that suits the log's span."""

import math

import numpy as np
import pyarrow as pa

from clickrank.cli.init.draft import Draft
from clickrank.cli.init.sampled_column import Column
from clickrank.columns import durations
from clickrank.columns.names import ByName
from clickrank.columns.time_formats import as_iso
from clickrank.columns.times import DAY_MICROS, NO_TIME, TimeColumn, local_days
from clickrank.errors import DataError, listing, suggestion
from clickrank.numerics.arrays import Array

_SUREST_NAMES = r"((event|impression|request|log|shown|served|view)_?)?(time|timestamp|ts|datetime|date_time|at)"
_TIME_NAMES = r"(.*_)?(time|timestamp|ts|t|date|datetime|dt|day|hour|epoch|at|when)(_.*)?"
_OTHER_EVENTS = r"(.*_)?(click|clicked|birth|signup|registered|joined|release|published|updated|purchase)(_.*)?"
_SHARE = 0.1


def is_time(column: Column) -> bool:
    """Digits are a time only if the name says so too: many an id would pass for one."""
    is_named = column.is_named(_TIME_NAMES)
    return (is_named or column.kind in ("text", "native")) and bool(column.time_formats)


def find_time(
    draft: Draft, columns: ByName[Column], given: str | None, time_format: str | None, timezone: str
) -> tuple[Column | None, Array | None]:
    """Returns the time column, and each row's time if that can be parsed without Spark."""
    column = _named(columns, given) if given else _likeliest(columns)
    if column is None:
        return None, None
    if given:
        draft.set("log", "time", column.name)
    else:
        draft.guess("log", "time", column.name, "when each row happened")
    times = read_times(draft, "log", column, time_format, timezone)
    if times is not None:
        draft.set("log", "timezone", timezone, "for times without a zone, and for where days begin")
    return column, times


def read_times(draft: Draft, table: str, column: Column, time_format: str | None, timezone: str) -> Array | None:
    """Drafts the table's `time_format`. Returns None if the user has to give it."""
    fitting = [time_format] if time_format else column.time_formats
    examples = listing(column.texts.drop_null()[:2].to_pylist())
    if len(fitting) != 1:
        problem = f"can be read as {listing(fitting)}" if fitting else "are in no format that we know"
        where = "with --time-format" if table == "log" else f"in `{table}.time_format`"
        advice = f"The times in {column.name!r}, such as {examples}, {problem}. Give their format {where}."
        draft.need(table, "time_format", next(iter(fitting), "dd/MM/yyyy HH:mm"), advice)
        return None
    if time_format:
        draft.set(table, "time_format", time_format)
    elif fitting[0]:
        draft.guess(table, "time_format", fitting[0], f"it fits {examples}")
    return micros_of(column, fitting[0], timezone)


def micros_of(column: Column, time_format: str | None, timezone: str) -> Array:
    time = TimeColumn(column.name, time_format, timezone)
    values = as_iso(column.texts, time.pattern) if time.pattern else column.values
    return time.micros(pa.table({column.name: values}))


def _named(columns: ByName[Column], name: str) -> Column:
    if not columns.has(name):
        raise DataError(f"--time: the log has no column {name!r}. {suggestion(name, columns)}", "columns")
    return columns[name]


def _likeliest(columns: ByName[Column]) -> Column | None:
    def merit(column: Column) -> tuple[bool, bool, bool, int]:
        is_other = column.is_named(_OTHER_EVENTS)
        return not is_other, column.is_named(_SUREST_NAMES), column.is_named(_TIME_NAMES), column.distinct

    filled = [column for column in columns.values() if column.is_filled.mean() > 0.9]
    # A column that is plainly the time is not passed over for its format: the user is asked for that.
    times = [one for one in filled if is_time(one) or (one.is_named(_SUREST_NAMES) and one.kind == "text")]
    return max(times, key=merit, default=None)


def split_by_time(draft: Draft, times: Array | None, is_whole: bool, timezone: str) -> bool:
    """Returns False if the rows have too few different times to split by."""
    times = np.sort(times[times != NO_TIME]) if times is not None else np.zeros(0, np.int64)
    if not len(times):
        return _sizes(draft, _SHARE, "a share of the time span suits any log")
    strays = len(times) // 1000
    times = times[strays : len(times) - strays]
    days, rows = np.unique(local_days(times, timezone), return_counts=True)
    span = int(days[-1] - days[0]) + 1
    seen = f"the {'log' if is_whole else 'sample'} spans {span:,} day{'s' * (span > 1)}"
    is_daily = len(days) == span and rows[-4:-1].min(initial=len(times)) >= 100
    if is_daily and (span >= 5 or (span >= 3 and not ((times - times[0]) % DAY_MICROS).any())):
        return _sizes(draft, f"{min(7, math.ceil(span / 10))}d", seen)
    starts = times[-1] - (times[-1] - times[0]) * np.array([2 * _SHARE, _SHARE])
    parts = np.diff(np.searchsorted(times, starts), prepend=0, append=len(times))
    if parts.min() >= max(1, len(times) // 50) or (not is_whole and times[0] < times[-1]):
        return _sizes(draft, _SHARE, f"a share of the time span, as {seen}")
    distinct = np.unique(times)
    if len(distinct) < 3:
        return False
    test = np.searchsorted(distinct, times[int((1 - _SHARE) * len(times))]).clip(min=2)
    validation = np.searchsorted(distinct, times[int((1 - 2 * _SHARE) * len(times))]).clip(1, test - 1)
    for part, place in (("validation", validation), ("test", test)):
        start = durations.from_micros(int(distinct[place]), timezone).isoformat()
        draft.guess("split", part, start, "a fixed start, as the rows are spread unevenly. Move it as the log grows")
    return True


def _sizes(draft: Draft, size: str | float, why: str) -> bool:
    draft.guess("split", "validation", size, why)
    draft.set("split", "test", size, "the newest rows, on which the model is judged")
    return True
