"""Leaves unread what is surely outside a period: `date=` folders and row groups."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

from clickrank.log.files import LogFile
from clickrank.log.pieces import Piece

# A folder's day, or a time without a zone, may be reckoned anywhere on Earth.
_ZONE_SLACK = timedelta(hours=14)
_DAY_FOLDERS = ("date", "dt", "ds", "day", "event_date")


@dataclass(frozen=True)
class Period:
    start: datetime | None = None
    end: datetime | None = None

    def files(self, files: Sequence[LogFile]) -> list[LogFile]:
        """If that would be none, all of them: the refusal can then say what the log does cover."""
        return [file for file in files if self._may_hold(_folder_times(file))] or list(files)

    def pieces(self, pieces: Sequence[Piece]) -> list[Piece]:
        return [piece for piece in pieces if self._may_hold(piece.times)] or list(pieces)

    def _may_hold(self, times: tuple[datetime, datetime] | None) -> bool:
        if times is None:
            return True
        first, last = times
        if first.tzinfo is None:
            slack = _ZONE_SLACK if self.end and self.end.utcoffset() else timedelta()
            first, last = first.replace(tzinfo=UTC) - slack, last.replace(tzinfo=UTC) + slack
        return (self.start is None or last >= self.start) and (self.end is None or first < self.end)


def _folder_times(file: LogFile) -> tuple[datetime, datetime] | None:
    folders = {name.lower(): value or "" for name, value in file.partition.items()}
    spellings = [folders.get(name, "") for name in _DAY_FOLDERS]
    spellings.append("-".join(folders.get(name, "").zfill(2) for name in ("year", "month", "day")))
    for spelling in filter(re.compile(r"\d{4}-?\d\d-?\d\d").fullmatch, spellings):
        try:
            midnight = datetime.combine(date.fromisoformat(spelling), datetime.min.time())
        except ValueError:
            continue
        return midnight, midnight + timedelta(days=1, microseconds=-1)
    return None
