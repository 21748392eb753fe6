"""What links items to each other: each one's most co-clicked neighbours, and its low-rank vectors."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from clickrank.engines.block_cache import Encoded, cached
from clickrank.engines.protocol import Broadcast, Engine
from clickrank.engines.sums import total
from clickrank.numerics.arrays import Array, KeyIndex, uniform
from clickrank.numerics.blas import blas_threads
from clickrank.signals.clicks import ClickFiles
from clickrank.signals.histories import Histories
from clickrank.signals.kernels import Rows, largest_sums
from clickrank.transforms.split.parts import FIRST

MAX_LINKED_ITEMS = 2**18
NEIGHBOURS = 200
NEIGHBOUR_DISCOUNT = 0.2
"""A neighbour's closeness is divided by its number of users to this power."""
MAX_RANK = 256
_MAX_CLICKS = 30_000_000
"""A longer log is linked from a sample of its users."""
_MAX_NEIGHBOUR_TASKS = 16
_PASSES, _PASSES_FROM_EARLIER = 4, 2
_WEAKEST_SHARE = 1e-3
_ITEMS_WORTH_THREADS = 20_000


class Scaling(NamedTuple):
    """A click is divided by powers of its user's number of items, and of its item's number of users."""

    user_power: float
    item_power: float
    size: int
    """The most numbers that all its vectors may hold. With many items, that lowers the rank."""

    def of_items(self, users: Array) -> Array:
        """The ten more users keep a few rare items that were clicked together from looking like a strong taste."""
        return ((users + 10.0) ** -self.item_power).astype(np.float32)


SCALINGS = (Scaling(0.5, 0.5, 7_000_000), Scaling(0.25, 0.0, 4_000_000))
"""The first finds the niches of a sparse log, and the second the broad tastes of a dense one."""


class Factorization(NamedTuple):
    vectors: Array
    """The eigenvectors of the items' co-clicks, with the shape (items, rank)."""
    strengths: Array
    """Their eigenvalues, the largest first."""


@dataclass(frozen=True)
class Links:
    keys: Array
    users: Array
    """The number of users who had clicked each item."""
    neighbours: Rows
    factorizations: tuple[Factorization, ...]
    """There is one for each of `SCALINGS`."""


def link_items(
    engine: Engine, files: ClickFiles, until: int, keys: Array, users: Array, earlier: Links | None
) -> Links:
    """Links the first items of `keys`, which `users` have clicked before `until`. `earlier` only gives a start."""
    keys, users = keys[:MAX_LINKED_ITEMS], users[:MAX_LINKED_ITEMS]
    with (
        engine.broadcast(keys) as shared,
        cached(engine, [*files.rows], [*files.rows.values()], partial(_clicked, files, until, shared)) as clicks,
    ):
        return Links(keys, users, _neighbours(clicks, users), _factorizations(clicks, keys, users, earlier))


def _clicked(files: ClickFiles, until: int, keys: Broadcast[Array], shard: int) -> list[Rows]:
    """Returns the items of each user who has more than one."""
    clicks = files.read(shard).between(FIRST, until)
    users = clicks.users[KeyIndex(clicks.users).groups()[0]]
    histories = Histories.of(clicks, users[uniform(~users) < _MAX_CLICKS / files.count], KeyIndex(keys.value))
    histories = histories.take(np.flatnonzero(histories.lengths > 1))
    return [Rows(histories.offsets, histories.items, np.ones(len(histories.items), np.float32))]


def _scaled(clicked: Rows, user_power: float, of_items: Array) -> sparse.csr_array:
    lengths = np.diff(clicked.offsets)
    values = (lengths**-user_power).repeat(lengths) * of_items[clicked.columns]
    return clicked._replace(values=values.astype(np.float32)).matrix(len(of_items))


def _neighbours(clicks: Encoded, users: Array) -> Rows:
    """An item's closeness to another is the chance of reaching it through one of its users, both drawn at random.

    So a user who clicks everything says next to nothing about any two items. Each task takes every n-th item.
    """
    blocks, items = clicks.blocks, len(users)
    tasks = min(max(clicks.engine.cores, 2), _MAX_NEIGHBOUR_TASKS)

    def send(partition: Any) -> Iterator[tuple[int, sparse.csr_array]]:
        for matrix in (block.matrix(items) for block in blocks(partition)):
            for task in range(tasks):
                yield task, matrix[np.flatnonzero(matrix @ (np.arange(items) % tasks == task))]

    def finish(task: int, received: list[sparse.csr_array]) -> sparse.csr_array:
        clicked, own = Rows.of(sparse.vstack(received, format="csr")), np.arange(task, items, tasks, dtype=np.int32)
        to_users = Rows.of(_scaled(clicked, 1.0, 1 / shared.value).T.tocsr()[own])
        to_items = Rows.of(_scaled(clicked, 0.0, shared.value**-NEIGHBOUR_DISCOUNT))
        themselves = Rows(np.arange(len(own) + 1), own, to_users.values)
        wanted = to_users._replace(values=to_users.values.reshape(-1, 1))
        offsets, columns, sums = largest_sums(wanted, to_items, items, NEIGHBOURS, own[:0], themselves, False)
        return Rows(offsets, columns, sums[0]).matrix(items)

    with clicks.engine.broadcast(users) as shared:
        found = sparse.vstack(clicks.partitions.shuffle(send, tasks, finish), format="csr")
    return Rows.of(found[np.argsort(np.argsort(np.arange(items) % tasks, kind="stable"))])


def _factorizations(clicks: Encoded, keys: Array, users: Array, earlier: Links | None) -> tuple[Factorization, ...]:
    """Subspace iteration, which costs one pass over the clicks for each step."""
    blocks, found = clicks.blocks, [_start(keys, number, earlier) for number in range(len(SCALINGS))]

    def products(partition: Any) -> Iterator[dict[int, Array]]:
        counts, current = shared.value
        for block in blocks(partition):
            for number, (scaling, one) in enumerate(zip(SCALINGS, current, strict=True)):
                matrix = _scaled(block, scaling.user_power, scaling.of_items(counts))
                yield {number: matrix.T @ (matrix @ one.vectors)}

    for _ in range(_PASSES_FROM_EARLIER if earlier else _PASSES):
        with clicks.engine.broadcast((users, found)) as shared:
            sums = total(clicks.partitions, products)
        with blas_threads(several=len(keys) > _ITEMS_WORTH_THREADS):
            found = [_improved(one, sums[number]) for number, one in enumerate(found)]
    # They are stored in half precision, and a stored model must give the lists that were judged.
    return tuple(one._replace(vectors=one.vectors.astype(np.float16).astype(np.float32)) for one in found)


def _start(keys: Array, number: int, earlier: Links | None) -> Factorization:
    rank = min(MAX_RANK, len(keys), SCALINGS[number].size // len(keys))
    vectors = (np.random.default_rng(0).random((len(keys), rank), np.float32) - 0.5) * (12 / len(keys)) ** 0.5
    if not earlier:
        return Factorization(vectors, np.zeros(rank))
    known, rows = earlier.factorizations[number], KeyIndex(earlier.keys).find(keys)
    shared = min(rank, len(known.strengths))
    vectors[rows >= 0, :shared] = known.vectors[rows[rows >= 0], :shared]
    return Factorization(vectors, np.pad(known.strengths[:shared], (0, rank - shared)))


def _improved(current: Factorization, product: Array) -> Factorization:
    """A shift by a part of the weakest strength saves passes. Directions that the clicks lack are dropped."""
    shift = 0.4 * float(current.strengths[-1]) if len(current.strengths) else 0.0
    product = product - np.float32(shift) * current.vectors
    squares, rotation = np.linalg.eigh((product.T @ product).astype(float))
    sizes = np.sqrt(np.maximum(squares, 0))
    kept = np.flatnonzero(sizes > _WEAKEST_SHARE * sizes.max(initial=0))[::-1]
    return Factorization(product @ (rotation[:, kept] / sizes[kept]).astype(np.float32), sizes[kept] + shift)
