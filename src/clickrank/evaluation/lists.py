"""How well the model orders the logged rows of each request or user, beside recent popularity."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from clickrank import cells
from clickrank.arrays import Array, KeyIndex, scramble, shard_rows
from clickrank.engine import Engine, row_shards
from clickrank.log.names import unique
from clickrank.log.pieces import Piece
from clickrank.log.reader import Reader
from clickrank.log.splits import Part
from clickrank.metrics.ranking import list_metrics
from clickrank.model.exposure import CLICKS
from clickrank.model.model import Model
from clickrank.sums import add_up


def evaluate_lists(
    engine: Engine,
    pieces: Sequence[Piece],
    reader: Reader,
    parts: Sequence[Part],
    model: Model,
    by: str,
    k: int,
) -> dict[str, Any]:
    shards, preparation = row_shards(engine, sum(piece.rows for piece in pieces)), model.preparation
    item, position, top = preparation.log.item, preparation.log.position, preparation.top_position

    def send(hand: Sequence[Piece]) -> Iterator[tuple[int, list[Array]]]:
        scorer, exposure = shared.value
        for piece in hand:
            rows = reader.read(piece, unique([*scorer.encoder.columns, by, item]), parts)
            rows = rows.where(~cells.is_empty(rows.table[by]))
            items = (
                cells.key_hashes(rows.table[item])
                if item
                else (rows.positions + (piece.number << 32)).astype(np.uint64)
            )
            logits = scorer.logits(at_position(rows.table, position, top))[0]
            columns = [cells.key_hashes(rows.table[by]), rows.labels[0] > 0, items, logits]
            columns += [exposure.recent(CLICKS, items)] if exposure else []
            yield from ((shard, [column[own] for column in columns]) for shard, own in shard_rows(columns[0], shards))

    def measure(_: int, received: list[list[Array]]) -> dict[str, Any]:
        keys, clicked, items, *scores = map(np.concatenate, zip(*received, strict=True))
        lists = KeyIndex(keys).groups()[1]
        # A tie is settled by lot, so that neither ranker gains from the order of the log or of the ids.
        return {
            name: list_metrics(lists, own, clicked, scramble(items ^ keys), k)
            for name, own in zip(("model", "popularity"), scores, strict=False)
        }

    with (
        engine.share((model.scorer, model.exposure)) as shared,
        engine.deal(pieces, [piece.rows for piece in pieces]) as partitions,
    ):
        sums = add_up(partitions.exchange(send, shards, measure))
    lists = int(sums["model"]["auc"].sums[0]) if sums else 0
    return {"by": by, "k": k, "lists": lists} | {
        name: {metric: mean.interval() for metric, mean in own.items()} for name, own in sums.items()
    }


def at_position(table: pa.Table, column: str | None, position: float | None) -> pa.Table:
    if column not in table.column_names:
        return table
    return table.set_column(table.column_names.index(column), column, pa.repeat(position, len(table)))
