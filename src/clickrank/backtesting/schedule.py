"""Works out which nights a backtest replays, and how much of the log they need."""

from datetime import datetime, timedelta
from math import ceil

from clickrank.columns import durations
from clickrank.config import Config
from clickrank.errors import ConfigError, DataError
from clickrank.transforms.split.parts import Part
from clickrank.transforms.split.timeline import Timeline
from clickrank.transforms.split.windows import windows_of


def covering_all_nights(config: Config, days: int) -> Config:
    """Lengthens the training window, so that what the last night reads is enough for the first."""
    train = config.split.train
    if not (isinstance(train, str) and durations.is_length(train)):
        return config
    longer = f"{ceil(durations.length(train) / durations.DAY) + days}d"
    return config.model_copy(update={"split": config.split.model_copy(update={"train": longer})})


def nights_of(config: Config, timeline: Timeline, last: datetime, days: int) -> list[datetime]:
    """The nights are a day apart on the calendar, so they keep their time of day when the clocks change."""
    nights: list[datetime] = []
    while len(nights) < days and _has_training_rows(config, timeline, night := last - timedelta(days=len(nights))):
        nights.insert(0, night)
    if len(nights) < days:
        advice = f"Give --days {len(nights)}" if nights else "Choose --as-of within it"
        raise ConfigError(
            f"The log runs from {timeline.first.isoformat()} to {timeline.last.isoformat()}, so the night of "
            f"{night.isoformat()} would have no rows to train on. {advice}, or shorten `split.validation` and "
            "`split.test`.",
            "usage",
        )
    return nights


def _has_training_rows(config: Config, timeline: Timeline, night: datetime) -> bool:
    try:
        end = windows_of(config, timeline, night).end_of(Part.TRAIN)
    except DataError:  # A split that starts at a fixed time starts after this night.
        return False
    return end is not None and end > durations.to_micros(timeline.first)
