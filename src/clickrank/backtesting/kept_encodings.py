"""Keeps a night's encoded rows for the next. Its final fit has the rows that the next night's first fit will have."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, field, fields
from typing import Any

from clickrank.training.training_data import Encoding, TrainingData
from clickrank.transforms.split.parts import FIRST, Part


@dataclass(frozen=True)
class _Kept:
    identity: object
    encoding: Any
    cleanup: ExitStack


class KeptEncodings:
    """It serves one config, on a log that is prepared once."""

    def __init__(self) -> None:
        self._by_end: dict[int, _Kept] = {}

    def attached_to(self, data: TrainingData) -> TrainingData:
        """A training window that slides, or a split by group, never has the same rows twice."""
        if data.windows.split is not data.windows.period or data.windows.period.starts[0] != FIRST:
            return data
        return _KeepingData(**{one.name: getattr(data, one.name) for one in fields(data)}, kept=self)

    def encoding(
        self, data: TrainingData, parts: Sequence[Part], encode: Callable[[], AbstractContextManager[Encoding]]
    ) -> AbstractContextManager[Encoding]:
        rows, end, train_end = data.rows_of(*parts), *(data.windows.period.starts[at + 1] for at in (parts[-1], 0))
        identity = (data.features, data.engine.name, [one.number for one in rows.fragments], rows.counts)
        if (kept := self._by_end.get(end)) and kept.identity == identity:
            return nullcontext(kept.encoding)
        self.release(until=train_end)
        if end == train_end:
            return encode()
        if kept := self._by_end.pop(end, None):
            kept.cleanup.close()
        cleanup = ExitStack()
        self._by_end[end] = _Kept(identity, cleanup.enter_context(encode()), cleanup)
        return nullcontext(self._by_end[end].encoding)

    def release(self, until: int | None = None) -> None:
        for end in [end for end in self._by_end if until is None or end <= until]:
            self._by_end.pop(end).cleanup.close()


@dataclass(frozen=True)
class _KeepingData(TrainingData):
    kept: KeptEncodings = field(kw_only=True)

    def encoding(
        self, parts: Sequence[Part], encode: Callable[[], AbstractContextManager[Encoding]]
    ) -> AbstractContextManager[Encoding]:
        return self.kept.encoding(self, parts, encode)
