"""The terms that a catalogue's score adds to the model's logit.

score = logit + the item's bonus + the user's vector · the item's vector + the pair's own amount
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
from scipy import sparse

from clickrank.models.top_k.kernel import dots
from clickrank.numerics.arrays import Array, KeyIndex, split_by


class Records(NamedTuple):
    """Things that belong to users, such as their exclusions or their clicks, in no particular order."""

    users: Array
    """The row of each record's user."""
    fields: Array
    """An array of uint64 with the shape (fields, records). The first field is the hash of an item's id."""

    @classmethod
    def none(cls) -> "Records":
        return cls(np.zeros(0, np.int32), np.zeros((1, 0), np.uint64))

    @classmethod
    def among(cls, user_keys: Array, records: Array) -> "Records":
        """Selects the records of some users. `records` has a row of user hashes, and then the fields."""
        rows = KeyIndex(user_keys).find(records[0])
        return cls(rows[rows >= 0], records[1:, rows >= 0])

    def batches(self, users: int, size: int) -> Iterator["Records"]:
        """Yields the records of the first `size` users, then those of the next, and so on."""
        for batch, rows in enumerate(split_by(self.users // size, -(-users // size))):
            yield Records(self.users[rows] - batch * size, self.fields[:, rows])

    def rows_in(self, items: KeyIndex) -> tuple[Array, Array]:
        """Returns the rows of the users and of the items, for the items that are in the index."""
        found = items.find(self.fields[0])
        return self.users[found >= 0], found[found >= 0]


@dataclass(frozen=True)
class Users:
    table: pa.Table
    keys: Array
    """The hash of each user's id."""
    exclusions: Records = field(default_factory=Records.none)
    history: Records = field(default_factory=Records.none)

    def __len__(self) -> int:
        return len(self.keys)

    def batches(self, size: int) -> Iterator["Users"]:
        exclusions, history = self.exclusions.batches(len(self), size), self.history.batches(len(self), size)
        for start in range(0, len(self), size):
            yield Users(self.table.slice(start, size), self.keys[start : start + size], next(exclusions), next(history))


class UserTerms(NamedTuple):
    vectors: Array | None = None
    """It has the shape (users, rank), and is given if the items have vectors."""
    pairs: sparse.csr_array | None = None
    """It has the shape (users, items)."""


class ItemTerms(NamedTuple):
    bonus: Array
    vectors: Array | None = None
    """It has the shape (items, rank)."""
    for_users: Callable[[Users], UserTerms] | None = None
    """It is called with up to a few thousand users at a time, and is None if the bonus is all there is."""

    def of(self, users: Users) -> UserTerms:
        return self.for_users(users) if self.for_users else UserTerms()

    def of_pairs(self, users: UserTerms, user_rows: Array, item_rows: Array) -> Array:
        """Returns what the terms add to the logit of some pairs."""
        added = self.bonus[item_rows]
        if self.vectors is not None and users.vectors is not None:
            added = added + dots(users.vectors, user_rows, self.vectors, item_rows)
        if users.pairs is not None and len(added):
            added = added + users.pairs[user_rows, item_rows]
        return added


class ListTerms(Protocol):
    def for_items(self, keys: Array) -> ItemTerms:
        """Gives the terms for a catalogue, or for a part of one. `keys` are the hashes of the items' ids."""
