"""Exposure: how often the log has shown each item lately.

A click model knows only what was shown, so a barely seen item can top every list. Adding the log of its
recent impressions keeps the lists to where the model has evidence.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from clickrank.models.top_k.terms import ItemTerms
from clickrank.numerics.arrays import Array, KeyIndex

KEY, IMPRESSIONS, CLICKS = "_key", "_impressions", "_clicks"


@dataclass(frozen=True)
class Exposure:
    weight: float
    window_days: int | None
    """None means that all the training rows are counted."""
    items: pa.Table
    """Each item's `KEY`, its recent `IMPRESSIONS` and `CLICKS`, and the latest values of its columns."""

    @property
    def item_columns(self) -> list[str]:
        return [name for name in self.items.column_names if name not in (KEY, IMPRESSIONS, CLICKS)]

    def summary(self) -> dict[str, float | None]:
        return {"weight": self.weight, "window_days": self.window_days}

    def recent(self, name: str, keys: Array) -> Array:
        return np.append(self.items[name].to_numpy(), 0.0)[self._index.find(keys)]

    def bonus(self, keys: Array) -> Array:
        return self.weight * np.log1p(self.recent(IMPRESSIONS, keys))

    def for_items(self, keys: Array) -> ItemTerms:
        return ItemTerms(self.bonus(keys))

    @cached_property
    def _index(self) -> KeyIndex:
        return KeyIndex(self.items[KEY].to_numpy().view(np.uint64))
