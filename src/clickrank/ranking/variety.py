"""Measures the variety of a set of ranked lists: their coverage of the catalogue, and their overlap."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from clickrank.messages.summaries import RankSummary
from clickrank.numerics.arrays import Array, KeyIndex


@dataclass(frozen=True)
class Appearances:
    keys: Array
    counts: Array

    @classmethod
    def of(cls, keys: Array, counts: Array | None = None) -> "Appearances":
        examples, groups = KeyIndex(keys).groups()
        return cls(keys[examples], np.bincount(groups, counts).astype(float))

    @classmethod
    def of_rows(cls, keys: Array, rows: Array) -> "Appearances":
        """The same as `of(keys[rows])`, and quicker if the rows repeat."""
        counts = np.bincount(rows, minlength=len(keys))
        return cls.of(keys[counts > 0], counts[counts > 0])

    def __add__(self, other: "Appearances") -> "Appearances":
        return Appearances.of(np.concatenate([self.keys, other.keys]), np.concatenate([self.counts, other.counts]))


def list_sums(ranks: Array, items: Appearances | None) -> dict[str, Any]:
    sums: dict[str, Any] = {"written": len(ranks), "lists": int(np.count_nonzero(ranks == 1))}
    return sums if items is None else sums | {"items": items}


def variety(sums: dict[str, Any], catalogue: int) -> RankSummary:
    """Returns the share of the catalogue that is on some list, and the mean share that two lists have in common."""
    counts, lists = sums["items"].counts if "items" in sums else np.zeros(0), sums.get("lists", 0)
    overlap = float(counts @ (counts - 1) / (counts.sum() * (lists - 1))) if lists > 1 else None
    return {"coverage": len(counts) / catalogue if catalogue else None, "overlap": overlap}
