"""The log once it is transformed, split and profiled."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import TypeVar

from clickrank.engines.protocol import Engine
from clickrank.features.feature import Feature
from clickrank.messages.summaries import CheckSummary
from clickrank.transforms.prepare import Prepared
from clickrank.transforms.profile import Profile
from clickrank.transforms.rows.reader import RowReader, RowSet
from clickrank.transforms.split.parts import INSIDE, Part
from clickrank.transforms.split.windows import Windows

Encoding = TypeVar("Encoding")


@dataclass(frozen=True)
class TrainingData:
    engine: Engine
    prepared: Prepared
    """All the rows that were read. Some may lie before the training window, for the sake of history features."""
    features: list[Feature]
    windows: Windows
    reader: RowReader
    profile: Profile

    def rows_of(self, *parts: Part) -> RowSet:
        reader = replace(self.reader, parts=parts)
        return RowSet(self.engine, [one for one in self.profile.fragments if reader.count(one)], reader)

    def encoding(
        self, parts: Sequence[Part], encode: Callable[[], AbstractContextManager[Encoding]]
    ) -> AbstractContextManager[Encoding]:
        """`encode` encodes the rows of these parts. A backtest overrides this, to keep them for the next night."""
        return encode()

    def summary(self, rows_read: int) -> CheckSummary:
        """An exploded row counts as the rows that it became."""
        rows_read += self.prepared.added_rows
        rows = {part.name.lower(): int(self.profile.good[part]) for part in INSIDE}
        outside = rows_read - sum(rows.values()) - self.profile.quarantined
        clicks: CheckSummary = {"clicks": self.prepared.clicks} if self.prepared.clicks else {}
        return {
            "rows": {"read": rows_read, **rows, "outside": outside, "quarantined": self.profile.quarantined},
            "split": self.windows.described(),
            "unmatched": self.prepared.unmatched,
            **clicks,
            "details": {"days": self.profile.daily.to_json()},
        }
