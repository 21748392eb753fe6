"""Ranks given candidates: each list's rows meet in one shard, which sorts and writes them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from clickrank import cells
from clickrank.arrays import Array, KeyIndex, shard_rows
from clickrank.engine import Engine, Shared, row_shards
from clickrank.errors import DataError
from clickrank.log.originals import with_columns, write_part
from clickrank.log.pieces import Piece
from clickrank.model.catalogue import Picks, listed
from clickrank.model.exposure import Exposure
from clickrank.model.lists import best_first
from clickrank.ranking.lists_made import list_sums
from clickrank.ranking.scoring import Scoring
from clickrank.storage import Location
from clickrank.sums import add_up

MAX_LIST_ROWS = 100_000_000


@dataclass(frozen=True)
class _Batch:
    table: pa.Table
    keys: Array
    """Of the lists."""
    places: Array
    """In the input, which settle a tie between two rows of one item."""
    items: pa.Array
    scores: Array
    logits: Array

    def take(self, rows: Array) -> "_Batch":
        return _Batch(
            self.table.take(rows),
            self.keys[rows],
            self.places[rows],
            self.items.take(rows),
            self.scores[rows],
            self.logits[:, rows],
        )


@dataclass(frozen=True)
class CandidateRanking:
    scoring: Scoring
    by: str | None
    item: str | None
    top: int | None
    output: int
    folder: Location
    exposure: Shared[Exposure] | None = None
    """Given when the candidates are the pairs of a catalogue, whose output has its own form."""

    def run(self, engine: Engine, pieces: Sequence[Piece]) -> dict[str, Any]:
        rows = sum(piece.rows for piece in pieces)
        if self.by is None and self.top is None and rows > MAX_LIST_ROWS:
            raise DataError(
                f"One list of {rows:,} rows is over the limit of {MAX_LIST_ROWS:,}. Give --top or --by.",
                "limit",
            )
        shards = row_shards(engine, rows)
        with engine.deal(pieces, [piece.rows for piece in pieces]) as partitions:
            return add_up(partitions.exchange(lambda hand: self._send(shards, hand), shards, self._finish))

    def _send(self, shards: int, hand: Sequence[Piece]) -> Iterator[tuple[int, Any]]:
        for piece in hand:
            scored = self.scoring.score(piece, [self.by, self.item])
            table = scored.rows.table
            keys = cells.key_hashes(table[self.by]) if self.by else np.zeros(len(table), np.uint64)
            items = cells.whole(table[self.item]) if self.item else pa.nulls(len(table))
            scores = self.scoring.scorer.value.ordering(scored.logits, self.output)
            if self.exposure:
                scores = scores + self.exposure.value.bonus(cells.key_hashes(items))
            rows = self._best(keys, scores, items)[0] if self.top else np.arange(len(table))
            kept = self.scoring.kept_columns(piece, scored.rows, rows)
            kept = pa.table([*map(cells.plain, kept.columns)], kept.column_names)
            places = scored.rows.positions[rows] + (piece.number << 32)
            batch = _Batch(
                kept, keys[rows], places, cells.plain(items.take(rows)), scores[rows], scored.logits[:, rows]
            )
            yield 0, scored.sums
            for shard, own in shard_rows(batch.keys, shards) if len(rows) else [(0, rows)]:
                yield shard, batch.take(own)

    def _finish(self, shard: int, received: list[Any]) -> dict[str, Any]:
        sums = add_up(part for part in received if isinstance(part, dict))
        batches = sorted(
            (part for part in received if isinstance(part, _Batch)),
            key=lambda part: part.places.max(initial=0),
        )
        if not batches:
            return sums
        keys, scores, logits = (
            np.hstack([getattr(one, name) for one in batches]) for name in ("keys", "scores", "logits")
        )
        items = cells.whole(cells.stacked([pa.table({"item": one.items}) for one in batches])["item"])
        rows, ranks = self._best(keys, scores, items)
        table, scorer = pa.concat_tables([one.table for one in batches]).take(rows), self.scoring.scorer.value
        if self.exposure:
            picks = Picks(np.cumsum(ranks == 1), rows, scores[rows], scorer.ordering(logits[:, rows], self.output))
            table = listed(scorer, picks, dict(zip(table.column_names, table.columns, strict=True)))
        else:
            table = with_columns(table, {"rank": ranks.astype(np.int32), **scorer.columns(logits[:, rows])})
        write_part(self.folder, shard, table)
        return sums | list_sums(ranks, cells.key_hashes(items.take(rows)) if self.exposure else None)

    def _best(self, keys: Array, scores: Array, items: pa.Array) -> tuple[Array, Array]:
        return best_first(KeyIndex(keys).groups()[1], scores, lambda rows: cells.ranks(items.take(rows)), self.top)
