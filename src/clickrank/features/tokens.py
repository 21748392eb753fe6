"""The values that each row holds, before a vocabulary gives them indices."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clickrank.columns import cells
from clickrank.errors import DataError
from clickrank.numerics.arrays import Array, KeyIndex, combine, hash_text, offsets_of, owners, take_rows

TIMES = " × "
_NULL = r"\N"
MAX_ROW_VALUES = 100_000


@dataclass(frozen=True)
class Tokens:
    """Tokens are dictionary-encoded, so that text is hashed and looked up once for each distinct value."""

    codes: Array
    """For each entry, its place in `keys`."""
    keys: Array
    texts_at: Callable[[Array], pa.Array]
    """Returns the text of the keys at some places. Only training needs it."""
    offsets: Array | None = None
    """Where each row's entries start. None means that each row has one entry."""
    values: Array | None = None
    """Each entry's value. None means that all are 1."""

    @classmethod
    def of(cls, codes: Array, texts: pa.Array, offsets: Array | None = None) -> "Tokens":
        return cls(codes, hash_text(texts), texts.take, offsets)

    @property
    def row_offsets(self) -> Array:
        return np.arange(len(self.codes) + 1) if self.offsets is None else self.offsets

    def take(self, rows: Array) -> "Tokens":
        offsets, taken = (None, rows) if self.offsets is None else take_rows(self.offsets, rows)
        values = None if self.values is None else self.values[taken]
        return replace(self, codes=self.codes[taken], offsets=offsets, values=values)

    def counted(self) -> "Tokens":
        """Lists each value once in a row, with the number of times that it occurred there. Nulls are dropped.

        A row's values are put in the order of their keys, so that equal cells sum to the same last bit.
        """
        offsets = self.row_offsets
        size = max(len(self.keys), 1)
        refuse_oversized(np.diff(offsets))
        _, places, ranks = np.unique(self.keys, return_index=True, return_inverse=True)
        pairs = owners(offsets) * size + ranks[self.codes]
        pairs, counts = np.unique(pairs[self.keys[self.codes] != 0], return_counts=True)
        rows, codes = pairs // size, places[pairs % size]
        offsets = offsets_of(np.bincount(rows, minlength=len(offsets) - 1))
        return replace(self, codes=codes, offsets=offsets, values=counts.astype(float))

    def as_factor(self) -> "Tokens":
        """Drops the counts, and escapes the text so that `factor_keys` can take a cross apart again."""

        def texts_at(places: Array) -> pa.Array:
            texts = pc.replace_substring(self.texts_at(places), "\\", "\\\\")
            return pc.replace_substring(texts, TIMES.strip(), "\\" + TIMES.strip()).fill_null(_NULL)

        return replace(self, texts_at=texts_at, values=None)

    def cross(self, other: "Tokens") -> "Tokens":
        """Pairs each of these values with each value of `other` in the same row."""
        offsets = None
        ours: Array | slice = slice(None)
        theirs: Array | slice = slice(None)
        if self.offsets is not None or other.offsets is not None:
            lengths = np.diff(self.row_offsets) * np.diff(other.row_offsets)
            refuse_oversized(lengths)
            offsets = offsets_of(lengths)
            spans, theirs = take_rows(other.row_offsets, owners(self.row_offsets))
            ours = owners(spans)
        pairs = paired(self, self.codes[ours], other, other.codes[theirs], TIMES)
        return replace(pairs, offsets=offsets)

    def combinations(self, size: int) -> "Tokens":
        """Returns every set of `size` values of a row, in alphabetical order. No row may hold a value twice."""
        if size == 1:
            return self
        places = np.argsort(pc.sort_indices(self.texts_at(np.arange(len(self.keys)))).to_numpy())
        offsets, rows = self.row_offsets, owners(self.row_offsets)
        codes = self.codes[np.argsort(rows * len(places) + places[self.codes])]
        sets, last = replace(self, codes=codes), np.arange(len(codes))
        followers = offsets[1:][rows] - last - 1
        for _ in range(size - 1):
            spans = offsets_of(followers[last])
            offsets = spans[offsets]
            refuse_oversized(np.diff(offsets))
            shorter = owners(spans)
            last = (last + 1 - spans[:-1])[shorter] + np.arange(len(shorter))
            sets = paired(sets, sets.codes[shorter], self, codes[last], TIMES)
        return replace(sets, offsets=offsets)


def paired(left: Tokens, left_codes: Array, right: Tokens, right_codes: Array, separator: str) -> Tokens:
    examples, codes = KeyIndex(left_codes.astype(np.int64) * len(right.keys) + right_codes).groups()
    lefts, rights = left_codes[examples], right_codes[examples]

    def texts_at(places: Array) -> pa.Array:
        halves = left.texts_at(lefts[places]), right.texts_at(rights[places])
        return pc.binary_join_element_wise(*halves, separator)

    return Tokens(codes, combine(left.keys[lefts], right.keys[rights]), texts_at)


def factor_keys(values: pa.Array, factors: int) -> Array:
    """Returns the keys of which the stored values of a cross are made, with the shape (factors, values)."""
    if factors == 1:
        return hash_text(values)[None]
    codes, texts = factor_texts(values, factors)
    return hash_text(texts)[codes]


def factor_texts(values: pa.Array, factors: int) -> tuple[Array, pa.Array]:
    """Takes the stored values of a cross apart, into codes of the shape (factors, values) and the codes' texts."""
    codes, texts = cells.distinct(pc.split_pattern(values, TIMES).flatten())
    texts = pc.if_else(pc.equal(texts, _NULL), None, pc.replace_substring_regex(texts, r"\\(.)", r"\1"))
    return codes.reshape(-1, factors).T, texts


def refuse_oversized(lengths: Array) -> None:
    if lengths.max(initial=0) > MAX_ROW_VALUES:
        raise DataError(
            f"it has {lengths.max():,} values in one row, and the limit is {MAX_ROW_VALUES:,}. "
            "Shorten the lists, or cross fewer.",
            "limit",
        )
