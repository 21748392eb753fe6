"""Rows that are read as hashes and sent to their user's shard: exclusions, clicks, and the entries of lists."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from clickrank.columns import cells
from clickrank.io.fragments import Fragment
from clickrank.numerics.arrays import Array, shard_rows


@dataclass(frozen=True)
class RecordSource:
    fragments: Sequence[Fragment]
    read: Callable[[Fragment], Array]
    """It runs in a task, and gives uint64 with the shape (fields, records): the user's hash, the item's, and others."""

    @classmethod
    def of_ids(cls, fragments: Sequence[Fragment], user: str, item: str, key_rules: int) -> "RecordSource":
        return cls(fragments, partial(_hashed_ids, [user, item], key_rules))

    @property
    def rows(self) -> int:
        return sum(fragment.rows for fragment in self.fragments)

    def send(self, name: str, fragment: Fragment, shards: int) -> Iterator[tuple[int, tuple[str, Array]]]:
        records = self.read(fragment)
        return ((shard, (name, records[:, rows])) for shard, rows in shard_rows(records[0], shards))


def received_records(received: Iterable[tuple[str, Any]], name: str, fields: int = 2) -> Array:
    """Joins what was sent under one name. `fields` gives the shape if nothing was."""
    return np.hstack([records for own, records in received if own == name] or [np.zeros((fields, 0), np.uint64)])


def _hashed_ids(columns: list[str], key_rules: int, fragment: Fragment) -> Array:
    return np.stack([cells.key_hashes(ids, key_rules) for ids in fragment.read(columns).columns])
