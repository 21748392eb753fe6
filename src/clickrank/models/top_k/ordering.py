"""Puts rows in order within their lists."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from clickrank.numerics.arrays import Array, KeyIndex, combine, offsets_of, split_by

_LONG_LIST = 2000


class Limit(NamedTuple):
    """At most `most` rows of a list may share a key. The key 0 stands for null, which is not limited."""

    keys: Array
    most: int

    def take(self, rows: Array) -> "Limit":
        return Limit(self.keys[rows], self.most)


def best_first(
    lists: Array, scores: Array, tie_order: Callable[[Array], Array], top: int | None, limit: Limit | None = None
) -> tuple[Array, Array]:
    """Returns the rows to keep, list by list, and the rank of each, counted from 1.

    `lists` has each row's list number. `tie_order` gives keys to sort some rows by, and is asked only about ties.
    """
    rows = np.arange(len(scores))
    if limit:
        same_key = KeyIndex(combine(lists, limit.keys)).groups()[1]
        is_allowed = limit.keys == 0
        is_allowed[best_first(same_key, scores, tie_order, limit.most)[0]] = True
        rows = rows[is_allowed]
    if top is not None:
        rows = rows[_contenders(lists[rows], scores[rows], top)]
    keys = lists[rows].astype(np.int64) * len(rows) + np.unique(-scores[rows], return_inverse=True)[1]
    order = np.argsort(keys)
    rows, keys = rows[order], keys[order]
    same = keys[1:] == keys[:-1]
    if len(tied := np.flatnonzero(np.append(same, False) | np.insert(same, 0, False))):
        rows[tied] = rows[tied][np.lexsort((rows[tied], tie_order(rows[tied]), keys[tied]))]
    ranks = np.arange(1, len(rows) + 1) - offsets_of(np.bincount(lists[rows]))[lists[rows]]
    return (rows, ranks) if top is None else (rows[ranks <= top], ranks[ranks <= top])


def _contenders(lists: Array, scores: Array, top: int) -> Array:
    """A long list is cut down to its best by selection, so that it is never sorted."""
    is_long = np.bincount(lists) > max(_LONG_LIST, 2 * top)
    if not is_long.any():
        return np.arange(len(scores))
    short, *long = split_by((np.cumsum(is_long) * is_long)[lists], is_long.sum() + 1)
    return np.concatenate([short, *(rows[scores[rows] >= np.partition(scores[rows], -top)[-top]] for rows in long)])
