"""Scores a piece: its good rows get predictions, and its bad ones go to quarantine."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from clickrank import cells
from clickrank.arrays import Array
from clickrank.engine import Shared
from clickrank.log.names import unique
from clickrank.log.originals import Originals, Quarantine
from clickrank.log.pieces import Piece
from clickrank.log.profile import bad_rows
from clickrank.log.reader import Reader, Rows
from clickrank.model.scorer import Scorer


@dataclass(frozen=True)
class GoodRows:
    reader: Reader
    quarantine: Quarantine | None

    def read(self, piece: Piece, columns: Sequence[str]) -> tuple[Rows, dict[str, Any]]:
        """With the sums that account for every row."""
        rows, problems, _ = self.reader.inspect(piece, columns)
        bad = problems.codes > 0
        if self.quarantine:
            self.quarantine.keep(piece, problems, bad)
        return rows.where(~bad), {"read": piece.rows, "bad": bad_rows(piece, rows, problems, bad)}


@dataclass(frozen=True)
class Scored:
    rows: Rows
    logits: Array
    sums: dict[str, Any]


@dataclass(frozen=True)
class Scoring:
    scorer: Shared[Scorer]
    good: GoodRows
    originals: Originals
    """The input's columns that go to the output."""
    made: Sequence[str] = ()
    """Joined or derived columns that go there too."""

    def score(self, piece: Piece, also: Sequence[str | None] = ()) -> Scored:
        scorer = self.scorer.value
        rows, sums = self.good.read(piece, unique([*scorer.encoder.columns, *self.originals.types, *self.made, *also]))
        unseen = np.zeros((len(scorer.encoder.features), 2), np.int64)
        return Scored(rows, scorer.logits(rows.table, unseen), sums | {"unseen": unseen})

    def kept_columns(self, piece: Piece, rows: Rows, chosen: Array | None = None) -> pa.Table:
        """As they came, even where the model was given others of the same name."""
        table = rows.table
        if hidden := [name for name in self.originals.types if piece.hides(name)]:
            own = piece.read(hidden, extras=False).take(rows.positions)
            table = pa.table({name: (own if name in hidden else table)[name] for name in table.column_names})
        table = table.select([*self.originals.types, *self.made])
        table = table if chosen is None else table.take(chosen)
        kept = self.originals.of(table)
        return pa.table(
            [*kept.columns, *(cells.plain(table[name]) for name in self.made)],
            [*kept.column_names, *self.made],
        )
