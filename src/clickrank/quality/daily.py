"""Checks that compare each day with the days around it, in this log or in the current model's profile."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from clickrank.arrays import Array
from clickrank.glm.losses import logit
from clickrank.log.profile import Daily
from clickrank.log.times import date_of
from clickrank.quality.checks import Check, Measurement

_ENOUGH_ROWS = 50
_PEERS = 14
_SUSPECT_VOLUME = 1.5


@dataclass(frozen=True)
class Days:
    """Every day from the first to the last, with or without rows."""

    numbers: Array
    sums: dict[object, Array]
    judged: Array
    """In this run's window. The others are from the current model's, and serve as peers."""
    whole: Array
    """Judged, and not cut by the start or the end of the window."""

    @classmethod
    def of(cls, daily: Daily, earlier: Daily | None, window: range, whole: range) -> "Days":
        known = [
            day for day in (earlier.days.tolist() if earlier else []) if window.start - _PEERS <= day < window.start
        ]
        numbers = np.arange(min(known, default=window.start), window.stop)
        sums: dict[object, Array] = {}
        for name in daily.sums:
            sums[name] = np.zeros(len(numbers))
            for source, wanted in (
                (earlier, numbers[numbers < window.start]),
                (daily, numbers[numbers >= window.start]),
            ):
                if source and name in source.sums:
                    kept = np.isin(source.days, wanted)
                    sums[name][source.days[kept] - numbers[0]] = source.sums[name][kept]
                elif source:
                    sums[name][: len(wanted)] = np.nan
        return cls(numbers, sums, numbers >= window.start, (numbers >= whole.start) & (numbers < whole.stop))

    @property
    def rows(self) -> Array:
        return self.sums["rows"]

    @property
    def is_steady(self) -> bool:
        """In a log that comes in bursts, as one person's ratings do, an odd day is no sign of a fault."""
        present = self.rows[self.rows > 0]
        if len(present) < 3 or len(present) < 0.6 * len(self.rows):
            return False
        low, usual, high = np.percentile(present, [25, 50, 75])
        return bool(usual >= _ENOUGH_ROWS and high <= 4 * low)

    def name(self, place: int) -> str:
        return date_of(self.numbers[place]).isoformat()

    def with_peers(self, earlier_only: bool, least: int) -> Iterator[tuple[int, Array]]:
        """Each judged day that has enough rows, and the nearest others that have."""
        filled = np.flatnonzero(self.rows >= _ENOUGH_ROWS)
        for order, place in enumerate(filled):
            peers = np.concatenate(
                [
                    filled[max(order - _PEERS, 0) : order],
                    filled[order + 1 : order + 1 + _PEERS * (not earlier_only)],
                ]
            )
            if self.judged[place] and len(peers) >= least:
                yield int(place), peers

    def columns(self, quantity: str) -> list[str]:
        return [name[1] for name in self.sums if isinstance(name, tuple) and name[0] == quantity]


def volume_ratios(days: Days) -> dict[int, tuple[float, float]]:
    """For each whole day: its rows over the usual number, and that number."""
    ratios = {}
    for place in np.flatnonzero(days.whole).tolist():
        near = np.delete(days.rows[max(place - 7, 0) : place + 8], min(place, 7))
        usual = np.median(near[near > 0]) if near.any() else 0.0
        # A weekday that is always quiet, or always busy, is measured against its own kind.
        weekdays = np.delete(days.rows[place % 7 :: 7], place // 7)
        is_weekly = len(weekdays) > 0 and abs(np.median(weekdays) - days.rows[place]) <= 0.25 * days.rows[place]
        ratios[place] = (1.0 if is_weekly or not usual else days.rows[place] / usual, usual)
    return ratios


def volume_checks(days: Days, copy_shares: Callable[[list[int]], dict[int, float]]) -> list[Check]:
    """`copy_shares` scans some days for the share of rows that are copies. It runs only on suspicion."""
    ratios = volume_ratios(days)

    def message(place: int, meaning: str) -> str:
        return (
            f"{days.name(place)} has {days.rows[place]:,.0f} rows, and the days around it {ratios[place][1]:,.0f}. "
            f"{meaning}"
        )

    def measured(values: dict[int, float], meaning: str) -> list[Measurement]:
        return [
            Measurement(value, partial(message, place, meaning), days.name(place)) for place, value in values.items()
        ]

    volumes = {place: ratio for place, (ratio, _) in ratios.items()}
    excess = {}
    if suspects := [
        place for place, ratio in volumes.items() if ratio >= _SUSPECT_VOLUME or _doubles_its_kind(days, place)
    ]:
        ordinary = min(
            volumes, key=lambda place: abs(volumes[place] - 1) + (place in suspects) + (not days.rows[place])
        )
        shares = copy_shares([int(days.numbers[place]) for place in {*suspects, ordinary}])
        usual = shares.get(int(days.numbers[ordinary]), 0.0)
        excess = {
            place: (shares.get(int(days.numbers[place]), 0.0) - usual) / max(1 - usual, 0.01) for place in suspects
        }
    return [
        Check(
            "missing_day",
            measured(volumes, "The day is missing, or mostly so: wait for its files."),
            at_least=0.1,
        ),
        Check(
            "duplicated_day",
            measured(excess, "Many are exact copies, so the day was duplicated: remove the extra files."),
            at_most=0.45,
        ),
        Check("volume", measured(volumes, "Check that the day was logged as usual."), 0.25, 3.0, stops=False),
    ]


def _doubles_its_kind(days: Days, place: int) -> bool:
    """A quiet day that is logged twice looks like a busy one, but not like its neighbours or the week before."""
    return any(
        days.rows[place] >= _SUSPECT_VOLUME * days.rows[other] > 0
        for other in (place - 7, place - 1, place + 1)
        if 0 <= other < len(days.rows)
    )


def null_check(days: Days) -> Check:
    """Against earlier days only: a column that the log gained is no fault."""

    def message(place: int, column: str, share: float, usual: float) -> str:
        return (
            f"The column {column!r} is null in {share:.0%} of the rows of {days.name(place)}, and in {usual:.0%} on "
            "the days before. Check how it is logged or joined."
        )

    columns, jumps = days.columns("nulls"), []
    shares = np.array([days.sums["nulls", column] for column in columns]).reshape(len(columns), -1) / np.maximum(
        days.rows, 1
    )
    for place, peers in days.with_peers(earlier_only=True, least=1):
        for column, share, usual in zip(columns, shares[:, place], np.median(shares[:, peers], axis=1), strict=True):
            # As a share of the cells that are usually filled, where there are enough of those to tell.
            lost = (share - usual) / (1 - usual) if (1 - usual) * days.rows[place] >= _ENOUGH_ROWS / 2 else 0.0
            jumps.append(Measurement(lost, partial(message, place, column, share, usual), days.name(place), column))
    return Check("null_share", jumps, at_most=0.75)


def range_check(days: Days) -> Check:
    def message(place: int, column: str, mean: float, usual: float, spread: float) -> str:
        return (
            f"The column {column!r} averages {mean:.4g} on {days.name(place)}, and {usual:.4g} ± {spread:.2g} on the "
            "days before. Check its unit, and look for placeholders."
        )

    shifts = []
    for column in days.columns("sum"):
        counts = days.rows - days.sums["nulls", column]
        for place, peers in days.with_peers(earlier_only=True, least=3):
            if counts[place] and (count := counts[peers].sum()) >= _ENOUGH_ROWS:
                mean, usual = (
                    days.sums["sum", column][place] / counts[place],
                    days.sums["sum", column][peers].sum() / count,
                )
                spread = np.sqrt(max(days.sums["squares", column][peers].sum() / count - usual**2, 0.0))
                if spread > 1e-6 * abs(usual):  # A flag that was never set before has no range to leave.
                    shift = abs(mean - usual) / spread * (abs(mean) > 1 or abs(usual) > 1 or spread > 0.2)
                    shifts.append(
                        Measurement(
                            shift,
                            partial(message, place, column, mean, usual, spread),
                            days.name(place),
                            column,
                        )
                    )
    return Check("range", shifts, at_most=20.0)


def click_rate_check(days: Days, stops: bool) -> Check:
    def message(place: int, rate: float, usual: float) -> str:
        return (
            f"The click rate on {days.name(place)} is {rate:.2%}, and {usual:.2%} on the days around it. "
            "Check how clicks are logged; if they arrive late, set `log.label_delay`."
        )

    rates, factors = days.sums["clicks"] / np.maximum(days.sums["weight"], 1e-300), []
    for place, peers in days.with_peers(earlier_only=False, least=3):
        rate, usual = rates[place], float(np.median(rates[peers]))
        noise = np.sqrt(usual * (1 - usual) / days.rows[place] + (1.5 * np.median(np.abs(rates[peers] - usual))) ** 2)
        if 0 < usual < 1 and usual * days.rows[place] >= 10:
            factor = np.exp(abs(logit(rate) - logit(usual))) if abs(rate - usual) > 6 * noise else 1.0
            factors.append(Measurement(factor, partial(message, place, rate, usual), days.name(place)))
    return Check("click_rate", factors, at_most=3.0, stops=stops)
