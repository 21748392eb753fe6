"""Works out the boundaries of the splits from the `[split]` table, `--as-of` and the log's times."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from clickrank.columns import durations
from clickrank.columns.names import Names
from clickrank.config import Config
from clickrank.errors import DataError
from clickrank.io.dataset import Dataset
from clickrank.io.fragments import Fragment
from clickrank.io.sources.pruning import Period
from clickrank.transforms.split.parts import EVERYTHING, FIRST, INSIDE, GroupSplit, Part, Split, TimeSplit
from clickrank.transforms.split.timeline import Timeline


@dataclass(frozen=True)
class Windows:
    split: Split
    period: TimeSplit
    """The boundaries in time. With a split by group, or none, all rows lie in this period's train part."""
    timeline: Timeline | None = None

    @property
    def end(self) -> int | None:
        return self.period.starts[-1] if self.timeline else None

    def end_of(self, part: Part) -> int | None:
        return self.period.starts[part + 1] if self.timeline else None

    def fragments_inside(self, log: Dataset) -> list[Fragment]:
        start, *_, end = self.period.starts
        inside = [one for one in log.fragments if not self.timeline or self.timeline.overlaps(one, start, end)]
        if not inside:
            raise self.refuse_empty(Part.TRAIN, log.name)
        return inside

    def described(self) -> dict[str, str | None]:
        """Returns the start of each split, and the end."""
        described: dict[str, str | None] = dict.fromkeys(["train", "validation", "test", "end"])
        if self.timeline:
            starts = list(self.period.starts)
            if starts[0] == FIRST:
                starts[0] = durations.to_micros(self.timeline.first)
            for name, start in zip(described, starts, strict=True):
                if self.split is self.period or name in ("train", "end"):
                    described[name] = durations.from_micros(start, self.timeline.timezone).isoformat()
        return described

    def refuse_empty(self, part: Part, log: str) -> DataError:
        name, known = part.name.lower(), self.described()
        if self.timeline is None or self.split is not self.period:
            advice = f"Raise `split.{name}`, or split by a column with more values." if part else ""
            return DataError(f"{log} has no rows for the {name} split. {advice}".strip(), "empty_window")
        following = list(known.values())[part + 1]
        return DataError(
            f"The {name} window, from {known[name]} to {following}, holds no rows. {log} runs from "
            f"{self.timeline.first.isoformat()} to {self.timeline.last.isoformat()}. Choose `split.validation`, "
            "`split.test` and --as-of within that. Sizes that are shares, such as 0.1, suit any log.",
            "empty_window",
        )


def period_to_read(config: Config, as_of: datetime | None) -> Period:
    """Returns what is known of the window before the log is opened."""
    if as_of is None or config.log.time is None:
        return Period()
    window = config.log.click_window
    end = min(durations.before(as_of, durations.length(config.log.label_delay)), closed_until(as_of, window))
    column = None if Names(config.log.derive).has(config.log.time) else config.log.time
    # The impressions just before and after the splits are read too, since a click may be theirs.
    period = Period(None, as_of if config.log.clicks else end, config.log.timezone, column, config.log.time_format)
    features = config.features
    has_shares = any(isinstance(size, float) and size for size in _sizes(config))
    needs_all_history = features.history and not features.history_window
    if config.split.train is None or has_shares or needs_all_history:
        return period
    start = durations.from_micros(_counted_back(config, end, end).starts[0], config.log.timezone)
    if features.history and features.history_window:
        start -= durations.length(features.history_window) + durations.length(features.history_lag) + timedelta(days=1)
    return replace(period, start=closed_until(start, window))


def closed_until(end: datetime, window: timedelta) -> datetime:
    """The click window of every impression before this time has closed by `end`."""
    return (end.astimezone(UTC) - window).astimezone(end.tzinfo)


def windows_of(
    config: Config, timeline: Timeline | None, as_of: datetime | None, latest_end: datetime | None = None
) -> Windows:
    period = EVERYTHING
    if timeline:
        delay = durations.length(config.log.label_delay)
        last = next(filter(None, reversed(_sizes(config))), None)
        whole_days = isinstance(last, str) and durations.is_length(last) and not durations.length(last) % durations.DAY
        whole_days &= not config.log.clicks_only  # The clicks of an unfinished day say most about the next lists.
        end = durations.before(as_of, delay) if as_of else timeline.end(whole_days, delay)
        period = _counted_back(config, min(end, latest_end or end), timeline.first)
    if reversed_parts := [part for part in INSIDE if period.starts[part] > period.starts[part + 1]]:
        raise Windows(period, period, timeline).refuse_empty(reversed_parts[0], "The log")
    pair = (str(config.log.user), str(config.log.item)) if config.split.by == "random" else None
    if group := config.split.group or pair:
        validation, test = float(config.split.size("validation")), float(config.split.size("test"))
        return Windows(GroupSplit(group, validation, test, period), period, timeline)
    return Windows(period, period, timeline)


def _counted_back(config: Config, end: datetime, first: datetime) -> TimeSplit:
    """A length, or a share of the time since `first`, is counted back from the start of the next split."""

    def start_of(size: str | float, part_end: datetime) -> datetime:
        if isinstance(size, float):
            return durations.before(part_end, timedelta(seconds=round((end - first).total_seconds() * size)))
        if durations.is_length(size):
            return durations.before(part_end, durations.length(size))
        return durations.instant(size, str(end.tzinfo))

    train, validation, test = _sizes(config)
    test_start = start_of(test, end)
    validation_start = start_of(validation, test_start)
    train_start = FIRST if train is None else durations.to_micros(start_of(train, validation_start))
    later = durations.to_micros(validation_start), durations.to_micros(test_start), durations.to_micros(end)
    return TimeSplit((train_start, *later))


def _sizes(config: Config) -> tuple[str | float | None, str | float, str | float]:
    """Returns the sizes in time of train, validation and test. Each is a length, a start time or a share."""
    split = config.split
    if split.by == "time":
        return split.train, split.size("validation"), split.size("test")
    return split.train, 0.0, 0.0
