"""Finds impressions that were logged more than once, without bringing them to the driver."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from clickrank import cells
from clickrank.arrays import Array, KeyIndex, combine, shard_rows
from clickrank.engine import Engine, row_shards
from clickrank.log.pieces import Piece, extra_file
from clickrank.log.reader import REPEATED, Reader
from clickrank.log.splits import INSIDE, Part
from clickrank.storage import Location
from clickrank.sums import add_up


@dataclass(frozen=True)
class Repeats:
    pieces: list[Piece]
    """With the copies marked that an earlier part of the split already has."""
    copies: int
    left_out: int


def find_repeats(engine: Engine, pieces: Sequence[Piece], reader: Reader, key: list[str], folder: Location) -> Repeats:
    shards = row_shards(engine, sum(piece.rows for piece in pieces))
    with engine.deal(pieces, [piece.rows for piece in pieces]) as partitions:
        found = add_up(partitions.exchange(partial(_send_keys, reader, key, shards), shards, partial(_compare, folder)))
    marked = [piece for piece in pieces if piece.number in found.get("shards", {})]
    if marked:
        with engine.deal(marked, [piece.rows for piece in marked]) as partitions:
            partitions.map(partial(_mark, folder, found["shards"]))
    pieces = [
        piece.with_extra(folder, [REPEATED]) if piece.number in found.get("shards", {}) else piece for piece in pieces
    ]
    return Repeats(pieces, found.get("copies", 0), found.get("left_out", 0))


def copy_shares(engine: Engine, pieces: Sequence[Piece], reader: Reader, columns: list[str]) -> dict[int, float]:
    """For each day, the share of its rows that equal another in their time, labels and `columns`."""
    shards = row_shards(engine, sum(piece.rows for piece in pieces))

    def send(hand: Sequence[Piece]) -> Iterator[tuple[int, Array]]:
        for piece in hand:
            rows = reader.read(piece, columns, INSIDE, timed=True)
            keys = combine(
                cells.joint_hashes(rows.table, [*columns, *reader.labels]),
                np.asarray(rows.times).view(np.uint64),
            )
            pairs = np.stack([keys.view(np.int64), reader.days(rows)])
            yield from ((shard, pairs[:, own]) for shard, own in shard_rows(keys, shards))

    def count(_: int, parts: list[Array]) -> dict[int, Array]:
        keys, days = np.hstack(parts)
        is_copy = KeyIndex(keys).first != np.arange(len(keys))
        distinct, places = np.unique(days, return_inverse=True)
        return dict(
            zip(
                distinct.tolist(),
                np.stack([np.bincount(places, is_copy), np.bincount(places)], 1),
                strict=True,
            )
        )

    with engine.deal(pieces, [piece.rows for piece in pieces]) as partitions:
        return {day: copies / rows for day, (copies, rows) in add_up(partitions.exchange(send, shards, count)).items()}


def _send_keys(reader: Reader, key: list[str], shards: int, hand: Sequence[Piece]) -> Iterator[tuple[int, Any]]:
    for piece in hand:
        rows, problems, parts = reader.inspect(piece, key)
        rows = rows.where(keep := _has_whole_key(rows.table, key) & (problems.codes == 0) & (parts != Part.OUTSIDE))
        keys, parts = cells.joint_hashes(rows.table, key), parts[keep]
        for shard, own in shard_rows(keys, shards):
            yield shard, (keys[own], parts[own], rows.positions[own] + (piece.number << 32))


def _compare(folder: Location, shard: int, received: list[Any]) -> dict[str, Any]:
    keys, parts, places = map(np.concatenate, zip(*received, strict=True))
    examples, groups = KeyIndex(keys).groups()
    earliest = np.full(len(examples), Part.OUTSIDE, np.int8)
    np.minimum.at(earliest, groups, parts)
    later = places[parts > earliest[groups]]
    if len(later):
        (folder / f"shard-{shard}.parquet").write_table(pa.table({"place": later}))
    shards = {piece: [shard] for piece in np.unique(later >> 32).tolist()}
    return {"copies": len(keys) - len(examples), "left_out": len(later), "shards": shards}


def _mark(folder: Location, shards: dict[int, list[int]], hand: Sequence[Piece]) -> None:
    for piece in hand:
        repeated = np.zeros(piece.rows, bool)
        for shard in shards[piece.number]:
            places = (folder / f"shard-{shard}.parquet").read_table()["place"].to_numpy()
            repeated[places[places >> 32 == piece.number] & 0xFFFFFFFF] = True
        extra_file(folder, piece.number).write_table(pa.table({REPEATED: repeated}))


def first_repeated(engine: Engine, pieces: Sequence[Piece], key: list[str]) -> tuple[dict[str, Any], int] | None:
    """A key that several rows have, and how many. A null matches nothing, so it is never a repeat."""
    shards = row_shards(engine, sum(piece.rows for piece in pieces))

    def send(hand: Sequence[Piece]) -> Iterator[tuple[int, Any]]:
        for piece in hand:
            table = piece.read(key)
            known = np.flatnonzero(_has_whole_key(table, key))
            keys = cells.joint_hashes(table, key)[known]
            yield from (
                (shard, (keys[own], known[own] + (piece.number << 32))) for shard, own in shard_rows(keys, shards)
            )

    def commonest(_: int, received: list[Any]) -> tuple[int, int]:
        keys, places = map(np.concatenate, zip(*received, strict=True))
        counts = np.bincount(KeyIndex(keys).first)
        return int(counts.max()), int(places[counts.argmax()])

    with engine.deal(pieces, [piece.rows for piece in pieces]) as partitions:
        count, place = max(partitions.exchange(send, shards, commonest), default=(0, 0))
    if count < 2:
        return None
    piece = next(piece for piece in pieces if piece.number == place >> 32)
    return piece.read(key).slice(place & 0xFFFFFFFF, 1).to_pylist()[0], count


def _has_whole_key(table: pa.Table, key: list[str]) -> Array:
    return np.all([~cells.is_empty(table[name]) for name in key], axis=0)
