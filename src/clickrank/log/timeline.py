"""When a log's rows were shown, and from that the boundaries of a split by time."""

from dataclasses import dataclass
from datetime import datetime, time, timedelta
from functools import partial
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from clickrank import spans
from clickrank.arrays import Array
from clickrank.engine import Engine
from clickrank.errors import DataError
from clickrank.log.dataset import Dataset, scan
from clickrank.log.pieces import Piece
from clickrank.log.splits import FIRST, TimeSplit
from clickrank.log.times import NO_TIME, TimeColumn, date_of, local_days
from clickrank.sums import add_up

_SECOND = 10**6
_MINUTE = 60 * _SECOND
_NOON = 12
# The share of a usual day's rows that makes a day count as full.
_FULL_SHARE = 0.1
_FULL_SHARE_IF_CUT_SHORT = 0.5


@dataclass(frozen=True)
class _Stretch:
    rows: int
    first: int
    last: int

    def __add__(self, other: "_Stretch") -> "_Stretch":
        return _Stretch(self.rows + other.rows, min(self.first, other.first), max(self.last, other.last))


@dataclass(frozen=True)
class Timeline:
    days: dict[int, _Stretch]
    """In order, and without strays."""
    pieces: dict[int, _Stretch]
    timezone: str

    @classmethod
    def of(cls, engine: Engine, log: Dataset, column: TimeColumn) -> "Timeline":
        recorded = [_recorded_stretches(column, piece) for piece in log.pieces]
        unread = [piece for piece, known in zip(log.pieces, recorded, strict=True) if not known]
        found = add_up([*recorded, scan(engine, unread, partial(_stretches, column)) if unread else {}])
        if not found.get("days"):
            example = next((sample[0].as_py() for sample in log.sample(column.name)), None)
            raise DataError(
                f"No row of {log.name} has a time that can be read: {column.name!r} holds {example!r}, and the "
                f"format is {column.format or 'ISO 8601'}. Set `log.time_format` to match.",
                "time_format",
            )
        days = np.array(sorted(found["days"]))
        kept = _without_strays(days, np.array([found["days"][day].rows for day in days]))
        return cls({day: found["days"][day] for day in kept.tolist()}, found["pieces"], column.timezone)

    @property
    def first(self) -> datetime:
        return spans.from_micros(self.days[min(self.days)].first, self.timezone)

    @property
    def last(self) -> datetime:
        return spans.from_micros(self.days[max(self.days)].last, self.timezone)

    def end(self, whole_days: bool, delay: timedelta) -> datetime:
        """Just past the last row, or the midnight after the last day that is mostly there; less the delay."""
        last = spans.to_micros(self.last)
        unit = _MINUTE if delay else _SECOND
        end = spans.from_micros(last // unit * unit + unit, self.timezone)
        if whole_days:
            midnight = datetime.combine(date_of(self._last_full_day() + 1), time(), ZoneInfo(self.timezone))
            end = min(midnight, end) if delay else midnight
        return spans.before(end, delay)

    def _last_full_day(self) -> int:
        days = list(self.days)
        while len(days) > 1:
            last = self.days[days[-1]]
            usual = np.median([self.days[day].rows for day in days[-8:-1]])
            is_cut_short = spans.from_micros(last.last, self.timezone).hour < _NOON
            if last.rows >= usual * (_FULL_SHARE_IF_CUT_SHORT if is_cut_short else _FULL_SHARE):
                break
            days.pop()
        return days[-1]

    def overlaps(self, piece: Piece, start: int, end: int) -> bool:
        """Whether it has a row in the period, or one with no time, which has to be quarantined."""
        own = self.pieces.get(piece.number)
        return own is None or own.rows < piece.rows or (own.last >= start and own.first < end)


def split_back_from(
    end: datetime, first: datetime, train: str | float | None, validation: str | float, test: str | float
) -> TimeSplit:
    """Each part is a length or a share of the time from `first`, counted back, or a start of its own."""

    def start_of(size: str | float, part_end: datetime) -> datetime:
        if isinstance(size, float):
            return spans.before(part_end, timedelta(seconds=round((end - first).total_seconds() * size)))
        if spans.is_length(size):
            return spans.before(part_end, spans.length(size))
        return spans.instant(size, str(end.tzinfo))

    test_start = start_of(test, end)
    validation_start = start_of(validation, test_start)
    train_start = FIRST if train is None else spans.to_micros(start_of(train, validation_start))
    later = spans.to_micros(validation_start), spans.to_micros(test_start), spans.to_micros(end)
    return TimeSplit((train_start, *later))


def _recorded_stretches(column: TimeColumn, piece: Piece) -> dict[str, dict[int, _Stretch]]:
    """Those of a piece whose footer puts all its rows in one day. Any other has to be read."""
    if not piece.times or piece.hides(column.name):
        return {}
    ends = column.micros(pa.table({column.name: piece.times}))
    if NO_TIME in ends or len(days := set(local_days(ends, column.timezone).tolist())) > 1:
        return {}
    stretch = _Stretch(piece.rows, *ends.tolist())
    return {"days": {days.pop(): stretch}, "pieces": {piece.number: stretch}}


def _stretches(column: TimeColumn, piece: Piece) -> dict[str, dict[int, _Stretch]]:
    times = column.micros(piece.read(column.columns))
    times = np.sort(times[times != NO_TIME], kind="stable")
    if not len(times):
        return {}
    days = local_days(times, column.timezone)
    starts = np.flatnonzero(np.diff(days, prepend=days[0] - 1))
    by_day = zip(days[starts].tolist(), np.split(times, starts[1:]), strict=True)
    return {
        "days": {day: _Stretch(len(own), int(own[0]), int(own[-1])) for day, own in by_day},
        "pieces": {piece.number: _Stretch(len(times), int(times[0]), int(times[-1]))},
    }


def _without_strays(days: Array, rows: Array) -> Array:
    """Drops a few rows at either end if a long silence parts them from the rest."""
    total, through = rows.sum(), np.cumsum(rows)
    few = max(1, min(5, total // 20), total // 1000)
    first, last = np.searchsorted(through, [few + 1, total - few]).clip(max=len(days) - 1)
    if first > last:
        return days
    silences = np.flatnonzero(np.diff(days) > max(2, (days[last] - days[first]) / 4))
    before, after = silences[silences < first], silences[silences >= last]
    return days[before.max(initial=-1) + 1 : after.min(initial=len(days)) + 1]
