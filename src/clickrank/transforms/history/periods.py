"""History is summed over whole periods. With a lag of one day, a row from Tuesday sees the sums up to Monday's end."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import gcd

import numpy as np

from clickrank.columns import cells, durations
from clickrank.columns.names import unique
from clickrank.columns.times import DAY_MICROS, NO_TIME, local_micros
from clickrank.io.fragments import Fragment
from clickrank.numerics.arrays import Array
from clickrank.transforms.history.sums import KeyPeriods, Sums
from clickrank.transforms.rows.reader import RowReader, Rows
from clickrank.transforms.split.parts import GroupSplit, Part


@dataclass(frozen=True)
class HistoryPlan:
    keys: tuple[tuple[str, ...], ...] = ()
    window: str | None = None
    lag: str = "1d"

    @property
    def period_micros(self) -> int:
        return gcd(durations.length(self.lag) // durations.MICROSECOND, DAY_MICROS)

    def periods(self, length: str) -> int:
        return -(-(durations.length(length) // durations.MICROSECOND) // self.period_micros)

    def period_of(self, micros: Array | int, timezone: str) -> Array:
        return local_micros(np.atleast_1d(micros), timezone) // self.period_micros


@dataclass(frozen=True)
class HistoryView:
    """Reads what a fragment adds to history, and what it asks of it. Keys are given by their numbers in the plan."""

    plan: HistoryPlan
    reader: RowReader
    timezone: str
    default_time: int
    """The time of rows that have none."""
    last_period: int | None = None
    """In scoring, later rows count as being in this period, so that their windows do not slide off the stored sums."""

    def sums(self, fragment: Fragment, keys: Sequence[int]) -> list[Sums]:
        rows, problems, parts = self.reader.inspect(fragment, self._columns(keys))
        counts = (problems.codes == 0) & ((parts != Part.OUTSIDE) | (self._times(fragment, rows) < self.default_time))
        if isinstance(self.reader.split, GroupSplit):  # Its test rows are not later than those that are fitted.
            counts &= parts != Part.TEST
        impressions = np.where(counts, 1.0 if rows.weights is None else rows.weights, 0.0)
        clicks = np.where(counts, impressions * rows.labels[0], 0.0)
        periods = self._periods(fragment, rows)
        return [Sums(self._hashes(rows, key), periods, clicks, impressions).merged() for key in keys]

    def lookups(self, fragment: Fragment, keys: Sequence[int]) -> list[KeyPeriods]:
        """Lists the keys and periods whose history the fragment needs."""
        rows = self.reader.inspect(fragment, self._columns(keys))[0]
        periods = self._periods(fragment, rows)
        return [KeyPeriods.of(self._hashes(rows, key), periods) for key in keys]

    def _columns(self, keys: Sequence[int]) -> list[str]:
        return unique([name for key in keys for name in self.plan.keys[key]])

    def _hashes(self, rows: Rows, key: int) -> Array:
        return cells.joint_hashes(rows.table, self.plan.keys[key], self.reader.key_rules)

    def _periods(self, fragment: Fragment, rows: Rows) -> Array:
        periods = self.plan.period_of(self._times(fragment, rows), self.timezone)
        return periods if self.last_period is None else np.minimum(periods, self.last_period)

    def _times(self, fragment: Fragment, rows: Rows) -> Array:
        times = np.full(fragment.rows, NO_TIME) if rows.times is None else rows.times
        return np.where(times == NO_TIME, self.default_time, times)


def history_columns(key: Sequence[str]) -> tuple[str, str]:
    name = "_".join(key)
    return f"{name}_history_clicks", f"{name}_history_impressions"
