"""What history is summed over: whole periods, in a window that ends before the row's own period does."""

from dataclasses import dataclass
from math import gcd

import numpy as np
import pyarrow as pa

from clickrank import cells, spans
from clickrank.log.names import PIECE, ROW
from clickrank.log.pieces import Piece
from clickrank.log.reader import Reader
from clickrank.log.splits import GroupSplit, Part
from clickrank.log.times import DAY_MICROS, NO_TIME, local_micros
from clickrank.log.views import places

SUMS = pa.schema(dict.fromkeys(["key", "period"], pa.int64()) | dict.fromkeys(["clicks", "impressions"], pa.float64()))


@dataclass(frozen=True)
class HistoryPlan:
    keys: tuple[tuple[str, ...], ...] = ()
    window: str | None = None
    lag: str = "1d"

    @property
    def period_micros(self) -> int:
        return gcd(spans.length(self.lag) // spans.MICROSECOND, DAY_MICROS)

    def periods(self, length: str) -> int:
        return -(-(spans.length(length) // spans.MICROSECOND) // self.period_micros)

    def period_of(self, micros: np.ndarray | int, timezone: str) -> np.ndarray:
        return local_micros(np.atleast_1d(micros), timezone) // self.period_micros


@dataclass(frozen=True)
class HistoryView:
    """Each row's period and the hashes of its keys, with its clicks and impressions if it counts."""

    plan: HistoryPlan
    reader: Reader
    timezone: str
    default_time: int
    """For rows that have none."""
    last_period: int | None = None
    """When scoring: later rows look from here, so that their windows do not slide off the stored sums."""

    @property
    def schema(self) -> pa.Schema:
        keys = [pa.field(f"key{number}", pa.int64()) for number in range(len(self.plan.keys))]
        return pa.schema([pa.field(PIECE, pa.int32()), pa.field(ROW, pa.int32()), *keys, *list(SUMS)[1:]])

    def __call__(self, piece: Piece) -> pa.Table:
        rows, problems, parts = self.reader.inspect(piece, [name for key in self.plan.keys for name in key])
        times = np.full(piece.rows, NO_TIME) if rows.times is None else rows.times
        times = np.where(times == NO_TIME, self.default_time, times)
        impressions = clicks = np.zeros(piece.rows)
        if self.last_period is None:
            counts = (problems.codes == 0) & ((parts != Part.OUTSIDE) | (times < self.default_time))
            if isinstance(self.reader.split, GroupSplit):  # Its test rows are not later than those that are fitted.
                counts &= parts != Part.TEST
            impressions = np.where(counts, 1.0 if rows.weights is None else rows.weights, 0.0)
            clicks = impressions * rows.labels[0]
        periods = self.plan.period_of(times, self.timezone)
        periods = periods if self.last_period is None else np.minimum(periods, self.last_period)
        keys = [cells.joint_hashes(rows.table, key).view(np.int64) for key in self.plan.keys]
        return pa.table(
            [*places(piece, rows.positions).values(), *keys, periods, clicks, impressions], schema=self.schema
        )
