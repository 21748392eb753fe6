"""Builds the item index that the compiled search reads."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from clickrank.models.top_k.kernel import LARGEST_VARIED_GROUP, ItemIndex, Rows
from clickrank.numerics.arrays import Array, KeyIndex, combine, offsets_of, owners, scramble


class ItemParts(NamedTuple):
    """All that the search knows of the items, row for row."""

    scores: Array
    numbers: Array
    values: sparse.csr_array
    """Each item's amount of each crossed value."""
    vectors: Array
    kinds: Array
    """The code of each item's value in a limited column, or 0."""


def index_items(items: ItemParts, rows: Array) -> tuple[ItemIndex, Array]:
    """Indexes some rows of the items. It also returns those rows in the order of the index."""
    rows = rows[np.lexsort((items.numbers[rows], -items.scores[rows]))]
    groups = np.arange(len(rows)) if items.vectors.shape[1] else _groups(items.values[rows], items.kinds[rows])
    order = np.argsort(groups, kind="stable")
    rows, groups = rows[order], groups[order].astype(np.int64)
    sizes, values = np.bincount(groups), items.values[rows].sorted_indices()
    group_offsets = offsets_of(sizes)
    shared = as_rows(values[group_offsets[:-1]])
    amount_offsets = offsets_of(sizes[owners(shared.offsets)])
    item = owners(values.indptr)
    entry = shared.offsets[groups[item]] + np.arange(len(item)) - values.indptr[item]
    amounts = np.zeros(len(item))
    amounts[amount_offsets[entry] + item - group_offsets[groups[item]]] = values.data
    least, greatest = (extreme.reduceat(amounts, amount_offsets[:-1]) for extreme in (np.minimum, np.maximum))
    vectors = np.ascontiguousarray(items.vectors[rows], float)
    index = ItemIndex(
        group_offsets=group_offsets,
        groups=groups,
        scores=items.scores[rows],
        numbers=items.numbers[rows].astype(np.int32),
        least=shared._replace(values=least),
        greatest=greatest,
        is_varied=np.bincount(owners(shared.offsets), least != greatest, len(sizes)) > 0,
        amount_offsets=amount_offsets,
        amounts=amounts,
        value_ranges=_ranges(values),
        most_entries=int(np.diff(shared.offsets).max(initial=0)),
        vectors=vectors,
        norms=norms(vectors),
    )
    return index, rows


def as_rows(matrix: sparse.csr_array) -> Rows:
    return Rows(matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data.astype(float))


def side_by_side(matrices: list[sparse.csr_array], rows: int) -> sparse.csr_array:
    return sparse.hstack([sparse.csr_array((rows, 0)), *matrices], format="csr")


def norms(vectors: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


def _groups(values: sparse.csr_array, kinds: Array) -> Array:
    """Numbers the groups as they first appear. Where the amounts of the same values vary, groups are kept small."""
    which = scramble(values.indices)
    by_amounts = _row_hashes(values, combine(which, values.data.view(np.uint64)))
    firsts, alike = KeyIndex(combine(_row_hashes(values, which), kinds.astype(np.uint64))).groups()
    is_varied = np.bincount(alike, by_amounts != by_amounts[firsts[alike]]) > 0
    places = np.argsort(np.argsort(alike, kind="stable")) - offsets_of(np.bincount(alike))[alike]
    return KeyIndex(places // LARGEST_VARIED_GROUP * is_varied[alike] * len(firsts) + alike).groups()[1]


def _row_hashes(values: sparse.csr_array, entry_hashes: Array) -> Array:
    hashes = np.zeros(values.shape[0], np.uint64)
    np.add.at(hashes, owners(values.indptr), entry_hashes)
    return hashes


def _ranges(values: sparse.csr_array) -> Array:
    ranges = np.zeros((2, values.shape[1]))
    np.minimum.at(ranges[0], values.indices, values.data)
    np.maximum.at(ranges[1], values.indices, values.data)
    return ranges
