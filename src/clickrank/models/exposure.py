"""What is added to the logit when a whole catalogue is ranked: an item's exposure, or the signals of clicks.

A click model knows only what was shown, so a barely seen item can top every list. Adding the log of its
recent impressions keeps the lists to where the model has evidence.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from scipy import sparse

from clickrank.messages.summaries import Record
from clickrank.models.top_k.terms import ItemTerms, Records, Users, UserTerms
from clickrank.numerics.arrays import Array, KeyIndex, offsets_of

if TYPE_CHECKING:
    from clickrank.signals.signals import Signals

KEY, IMPRESSIONS, CLICKS = "_key", "_impressions", "_clicks"


@dataclass(frozen=True)
class Exposure:
    weight: float
    window_days: int | None
    """None means that all the training rows are counted."""
    items: pa.Table
    """Each item's `KEY`, its recent `IMPRESSIONS` and `CLICKS`, and the latest values of its columns."""
    signals: "Signals | None" = None
    """They take the place of `weight`."""

    @classmethod
    def of_signals(cls, signals: "Signals") -> "Exposure":
        nothing = pa.table({KEY: np.zeros(0, np.int64), IMPRESSIONS: np.zeros(0), CLICKS: np.zeros(0)})
        return cls(0.0, None, nothing, signals)

    @property
    def has_signals(self) -> bool:
        return self.signals is not None

    @property
    def item_columns(self) -> list[str]:
        return [name for name in self.items.column_names if name not in (KEY, IMPRESSIONS, CLICKS)]

    def summary(self) -> Record:
        of_signals = {"weight": 0.0, "signals": self.signals.summary()} if self.signals else {}
        return {"weight": self.weight, "window_days": self.window_days, **of_signals}

    def recent(self, name: str, keys: Array) -> Array:
        return np.append(self.items[name].to_numpy(), 0.0)[self._index.find(keys)]

    def bonus(self, keys: Array) -> Array:
        return self.signals.bonus(keys) if self.signals else self.weight * np.log1p(self.recent(IMPRESSIONS, keys))

    def for_items(self, keys: Array) -> ItemTerms:
        if not self.signals:
            return ItemTerms(self.bonus(keys))
        places = KeyIndex(keys).find(self.signals.popularity.keys)
        return ItemTerms(self.bonus(keys), None, partial(_user_terms, self.signals, places, len(keys)))

    def history(self, user_keys: Array) -> Records:
        """Reads the clicks that `for_items` needs of these users."""
        return (
            Records.among(user_keys, self.signals.clicks.of_users(user_keys).records())
            if self.signals
            else Records.none()
        )

    @cached_property
    def _index(self) -> KeyIndex:
        return KeyIndex(self.items[KEY].to_numpy().view(np.uint64))


def _user_terms(signals: "Signals", places: Array, items: int, users: Users) -> UserTerms:
    """`places` has the place in the catalogue of each item that the signals know, or -1."""
    from clickrank.signals.clicks import Clicks

    rows, fields = users.history
    clicks = Clicks(users.keys[rows], fields[0], fields[-1].view(np.int64)).in_order()
    personal = signals.personal(clicks, users.keys)
    columns = places[personal.indices]
    kept = columns >= 0
    arrays = personal.data[kept], columns[kept], offsets_of(kept)[personal.indptr]
    return UserTerms(pairs=sparse.csr_array(arrays, shape=(len(users), items)))
