"""What every source of rows offers, whether it is files, a table or a streaming sink."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from clickrank.config.schema import Files
from clickrank.engines.runtime import Runtime
from clickrank.errors import DataError
from clickrank.io.dataset import Dataset
from clickrank.io.formats.text_options import ColumnHints, TextOptions
from clickrank.io.sources.listing import Identity
from clickrank.io.sources.pruning import Period
from clickrank.messages.redaction import redact


@dataclass(frozen=True)
class Source(ABC):
    settings: Files
    runtime: Runtime

    @property
    def name(self) -> str:
        return self.settings.table or redact(", ".join(self.settings.path or []))

    @property
    @abstractmethod
    def identity(self) -> Identity | None:
        """A record that changes whenever the rows do. None if the source cannot tell."""

    @property
    def version(self) -> str | None:
        """A short digest of `identity`."""
        identity = self.identity
        return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:32] if identity else None

    def within(self, period: Period) -> Self:
        """Leaves out what surely has no row in the period. Rows outside it may remain."""
        return self

    def only(self, columns: Iterable[str]) -> Self:
        """Says that no other column will be read, so that a source that copies its rows may leave the others out."""
        return self

    def latest(self, period: Period) -> datetime | None:
        """Roughly the time of its last rows, if that is cheap to tell. `period` only says how times are stored."""
        return None

    def open(self, hints: ColumnHints, time: str | None = None, insist: bool = True) -> Dataset:
        """Fragments record the range of the column `time`. Unless `insist`, the set separator is only tried first."""
        dataset = self._read(TextOptions.of(self.settings, hints, insist), time)
        if not dataset.columns:
            raise DataError(f"{self.name} is empty. Check the path, and whatever writes there.", "empty")
        return dataset

    @abstractmethod
    def _read(self, options: TextOptions, time: str | None) -> Dataset: ...
