"""Ranks a catalogue. Each user meets their exclusions in one shard, which reads the items a part at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from clickrank import cells
from clickrank.arrays import Array, KeyIndex, shard_rows
from clickrank.engine import Engine, Shared, row_shards
from clickrank.log.names import INTERNAL
from clickrank.log.originals import Originals, write_part
from clickrank.log.pieces import PIECE_ROWS, Footer, Piece
from clickrank.log.staging import write_pieces
from clickrank.model.catalogue import Catalogue, Picks, Ranker, listed
from clickrank.model.exposure import Exposure
from clickrank.model.lists import best_first
from clickrank.ranking.lists_made import list_sums
from clickrank.ranking.scoring import GoodRows
from clickrank.storage import Location
from clickrank.sums import add_up

ITEMS_AT_ONCE = 2_000_000
_PICKS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Listing:
    """The users or the items."""

    pieces: Sequence[Piece]
    good: GoodRows
    id: str
    columns: Sequence[str]
    """With the id."""
    originals: Originals
    """Of the id."""
    is_raw: bool = False
    """Pairs are prepared as a whole, so they take each side's columns as they came."""

    @property
    def key(self) -> str:
        """The column of the prepared id."""
        return f"{INTERNAL}id_{self.id}" if self.is_raw else self.id

    @property
    def rows(self) -> int:
        return sum(piece.rows for piece in self.pieces)

    def read(self, piece: Piece) -> pa.Table:
        rows, _ = self.good.read(piece, [self.id] if self.is_raw else self.columns)
        if not self.is_raw:
            return pa.table({name: cells.plain(rows.table[name]) for name in self.columns})
        raw = piece.read(self.columns, extras=False).take(rows.positions)
        return pa.table(
            {name: cells.plain(raw[name]) for name in self.columns} | {self.key: cells.plain(rows.table[self.id])}
        )

    def ids(self, table: pa.Table) -> pa.Array:
        return cells.whole(self.originals.of(table)[self.id])

    def parts(self, size: int) -> Iterator[pa.Table]:
        held: list[pa.Table] = []
        for piece in self.pieces:
            held.append(self.read(piece))
            if sum(map(len, held)) >= size or piece is self.pieces[-1]:
                yield cells.stacked(held)
                held = []


@dataclass(frozen=True)
class Audience:
    """One shard's users, with their exclusions."""

    table: pa.Table
    excluded_rows: Array
    excluded_keys: Array

    def slice(self, start: int, size: int) -> "Audience":
        own = (self.excluded_rows >= start) & (self.excluded_rows < start + size)
        return Audience(self.table.slice(start, size), self.excluded_rows[own] - start, self.excluded_keys[own])


class _Part(NamedTuple):
    catalogue: Catalogue
    ids: pa.Array
    keys: Array
    """The hashes of the ids."""


class _Best(NamedTuple):
    picks: Picks
    ids: pa.Array
    keys: Array


@dataclass(frozen=True)
class CatalogueRanking:
    users: Listing
    items: Listing
    exclusions: Sequence[Piece]

    def rank(
        self, engine: Engine, ranker: Shared[Ranker], exposure: Shared[Exposure], top: int, folder: Location
    ) -> dict[str, Any]:
        def finish(shard: int, audience: Audience) -> dict[str, Any]:
            step = max(1, _PICKS_AT_ONCE // min(top, max(self.items.rows, 1)))
            # One part of the catalogue stays ready; several are read again for each batch of users.
            ready = [*self._catalogues(ranker.value, exposure.value)] if self.items.rows <= ITEMS_AT_ONCE else None
            found = []
            for batch, start in enumerate(range(0, len(audience.table), step)):
                some = audience.slice(start, step)
                picks, ids, keys = _merged(ready or self._catalogues(ranker.value, exposure.value), some, top)
                table = listed(
                    ranker.value.scorer,
                    picks,
                    {self.users.id: self.users.ids(some.table).take(picks.users), self.items.id: ids},
                )
                write_part(folder, shard, table, batch)
                found.append(list_sums(table["rank"].to_numpy(), keys))
            return add_up(found)

        return self._by_user(engine, finish)

    def write_pairs(self, engine: Engine, folder: Location) -> tuple[list[Footer], dict[str, Any]]:
        """Every pair that is not excluded, for the columns that only Spark SQL can work out."""

        def pairs(audience: Audience) -> Iterator[pa.Table]:
            for items in self.items.parts(PIECE_ROWS):
                step, index = (
                    max(1, PIECE_ROWS // max(len(items), 1)),
                    KeyIndex(cells.key_hashes(items[self.items.key])),
                )
                for some in (audience.slice(start, step) for start in range(0, len(audience.table), step)):
                    allowed, found = (
                        np.ones((len(some.table), len(items)), bool),
                        index.find(some.excluded_keys),
                    )
                    allowed[some.excluded_rows[found >= 0], found[found >= 0]] = False
                    left, right = (
                        side.take(rows) for side, rows in zip((some.table, items), np.nonzero(allowed), strict=True)
                    )
                    yield pa.table([*left.columns, *right.columns], [*left.column_names, *right.column_names])

        sums = self._by_user(
            engine, lambda shard, audience: {"footers": write_pieces(pairs(audience), folder / str(shard))}
        )
        return sums.pop("footers", []), sums

    def _catalogues(self, ranker: Ranker, exposure: Exposure) -> Iterator[_Part]:
        for items in self.items.parts(ITEMS_AT_ONCE):
            ids, keys = self.items.ids(items), cells.key_hashes(items[self.items.key])
            yield _Part(Catalogue(ranker, items, ids, exposure.bonus(keys)), ids, keys)

    def _by_user(self, engine: Engine, finish: Callable[[int, Audience], dict[str, Any]]) -> dict[str, Any]:
        sources = [(piece, True) for piece in self.users.pieces] + [(piece, False) for piece in self.exclusions]
        rows = [piece.rows for piece, _ in sources]
        shards = max(row_shards(engine, sum(rows)), min(engine.cores, sum(rows) * self.items.rows // 10**7))

        def send(hand: Sequence[tuple[Piece, bool]]) -> Iterator[tuple[int, Any]]:
            for piece, holds_users in hand:
                if holds_users:
                    table = self.users.read(piece)
                    yield from (
                        (shard, table.take(own))
                        for shard, own in shard_rows(cells.key_hashes(table[self.users.key]), shards)
                    )
                else:
                    pairs = np.stack([*map(cells.key_hashes, piece.read([self.users.id, self.items.id]).columns)])
                    yield from ((shard, pairs[:, own]) for shard, own in shard_rows(pairs[0], shards))

        def gather(shard: int, received: list[Any]) -> dict[str, Any]:
            if not (tables := [part for part in received if isinstance(part, pa.Table)]):
                return {}
            users = cells.stacked(tables)
            pairs = np.hstack(
                [np.zeros((2, 0), np.uint64), *(part for part in received if isinstance(part, np.ndarray))]
            )
            found = KeyIndex(cells.key_hashes(users[self.users.key])).find(pairs[0])
            return finish(shard, Audience(users, found[found >= 0], pairs[1, found >= 0])) | {
                "exclusions": int((found >= 0).sum())
            }

        with engine.deal(sources, rows) as partitions:
            return add_up(partitions.exchange(send, shards, gather))


def _merged(parts: Iterable[_Part], audience: Audience, top: int) -> _Best:
    """The best of each part of the catalogue, merged as they come."""

    def best_of(part: _Part) -> _Best:
        picks = part.catalogue.top(audience.table, top, audience.excluded_rows, audience.excluded_keys)
        return _Best(picks, part.ids.take(picks.items), part.keys[picks.items])

    def better(one: _Best, other: _Best) -> _Best:
        picks = Picks(*map(np.concatenate, zip(one.picks, other.picks, strict=True)))
        ids, keys = pa.concat_arrays([one.ids, other.ids]), np.concatenate([one.keys, other.keys])
        rows, _ = best_first(picks.users, picks.scores, lambda tied: cells.ranks(ids.take(tied)), top)
        return _Best(Picks(*(values[rows] for values in picks)), ids.take(rows), keys[rows])

    return reduce(better, map(best_of, parts))
