"""The items that each user has clicked, newest first."""

from typing import NamedTuple

import numpy as np

from clickrank.numerics.arrays import Array, KeyIndex, offsets_of, owners, take_rows
from clickrank.signals.clicks import Clicks

MAX_HISTORY = 1000
"""Co-clicks cost the square of a history's length, so only this many of a user's newest items count."""


class Histories(NamedTuple):
    offsets: Array
    items: Array
    times: Array
    repeats: Array
    """How often the user clicked the item."""

    @classmethod
    def of(cls, clicks: Clicks, users: Array, items: KeyIndex, most: int = MAX_HISTORY) -> "Histories":
        """Gives a row to each of the hashes `users`. The clicks must be in order, and unknown items are left out."""
        clicks, repeats = clicks.latest_of_each_pair()
        rows, numbers = KeyIndex(users).find(clicks.users), items.find(clicks.items)
        known = np.flatnonzero((rows >= 0) & (numbers >= 0))
        known = known[np.argsort(rows[known], kind="stable")]
        lengths = np.bincount(rows[known], minlength=len(users))
        kept = known[np.arange(len(known)) - offsets_of(lengths)[rows[known]] < most]
        return cls(offsets_of(np.minimum(lengths, most)), numbers[kept], clicks.times[kept], repeats[kept])

    @property
    def lengths(self) -> Array:
        return np.diff(self.offsets)

    @property
    def users(self) -> Array:
        return owners(self.offsets)

    @property
    def places(self) -> Array:
        """For each item, the number of its user's items that are newer."""
        return np.arange(len(self.items)) - self.offsets[:-1].repeat(self.lengths)

    def take(self, rows: Array) -> "Histories":
        offsets, entries = take_rows(self.offsets, rows)
        return Histories(offsets, self.items[entries], self.times[entries], self.repeats[entries])
