"""Ranks given candidates: each list's rows meet in one shard, which sorts and writes them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from clickrank.columns import cells
from clickrank.engines.partitioning import row_shards
from clickrank.engines.protocol import Engine, Partition
from clickrank.engines.sums import add_up
from clickrank.errors import DataError
from clickrank.io.dataset import parallelize_fragments
from clickrank.io.fragments import Fragment
from clickrank.io.originals import with_columns, write_part
from clickrank.models.top_k.item_search import Picks
from clickrank.models.top_k.ordering import Limit, best_first
from clickrank.numerics.arrays import Array, KeyIndex, shard_rows
from clickrank.ranking.catalogue import ADDED, ListLayout
from clickrank.ranking.excluded_candidates import EXCLUDED
from clickrank.ranking.progress import Progress, reporting_progress
from clickrank.ranking.rules import RuleColumns
from clickrank.ranking.variety import Appearances, list_sums
from clickrank.scoring.score_rows import Scored, Scoring
from clickrank.storage.location import Location

MAX_LIST_ROWS = 100_000_000
_SORTING_SHARE = 0.3
"""Roughly the share of the work that is left once the rows are scored."""


@dataclass(frozen=True)
class _Batch:
    fragment: int
    table: pa.Table
    keys: Array
    """The hash of each row's list."""
    items: pa.Array
    scores: Array
    logits: Array
    limited: Array
    """The hash of each row's value in the column that the rules limit."""

    @classmethod
    def joined(cls, batches: list["_Batch"]) -> "_Batch":
        """Joins them in the order of the input, which settles a tie between two rows of one item."""
        batches = sorted(batches, key=lambda batch: batch.fragment)
        return cls(
            fragment=batches[0].fragment,
            table=pa.concat_tables([batch.table for batch in batches]),
            keys=np.hstack([batch.keys for batch in batches]),
            items=cells.whole(cells.stacked([pa.table({"item": batch.items}) for batch in batches])["item"]),
            scores=np.hstack([batch.scores for batch in batches]),
            logits=np.hstack([batch.logits for batch in batches]),
            limited=np.hstack([batch.limited for batch in batches]),
        )

    def take(self, rows: Array) -> "_Batch":
        table, items = self.table.take(rows), self.items.take(rows)
        keys, scores, logits = self.keys[rows], self.scores[rows], self.logits[:, rows]
        return _Batch(self.fragment, table, keys, items, scores, logits, self.limited[rows])


@dataclass(frozen=True)
class CandidateRanking:
    scoring: Scoring
    by: str | None
    item: str | None
    top: int | None
    output: int
    folder: Location
    rules: RuleColumns
    catalogue: ListLayout | None = None
    """It is given when the candidates are the pairs of a catalogue, whose output has other columns."""

    def run(self, engine: Engine, fragments: Sequence[Fragment]) -> dict[str, Any]:
        rows = sum(fragment.rows for fragment in fragments)
        if self.by is None and self.top is None and rows > MAX_LIST_ROWS:
            raise DataError(
                f"One list of {rows:,} rows is over the limit of {MAX_LIST_ROWS:,}. Give --top or --by.",
                "limit",
            )
        shards = row_shards(engine, rows)
        with (
            parallelize_fragments(engine, fragments) as partitions,
            reporting_progress(self.folder, rows, "scoring and sorting") as progress,
        ):
            finish = partial(self._finish, progress, _SORTING_SHARE * rows / shards)
            return add_up(partitions.shuffle(partial(self._send, progress, shards), shards, finish))

    def _send(self, progress: Progress, shards: int, partition: Partition[Fragment]) -> Iterator[tuple[int, Any]]:
        """Shard 0 also gets the sums that account for the rows, and an empty batch, so that there is an output."""
        with progress.of_task(f"score-{partition.number}") as advance:
            for fragment in partition:
                is_allowed, limited = self.rules.read(fragment)
                is_excluded = np.zeros(fragment.rows, bool)
                if fragment.hides(EXCLUDED):
                    is_excluded = fragment.read([EXCLUDED])[EXCLUDED].to_numpy()
                for scored in self.scoring.batches(fragment, [self.by, self.item, ADDED if self.catalogue else None]):
                    positions = scored.rows.positions
                    allowed = np.flatnonzero(is_allowed[positions])
                    left = allowed[~is_excluded[positions[allowed]]]
                    batch = self._batch(fragment, scored, left, limited[positions])
                    dropped = {"filtered": len(positions) - len(allowed), "excluded": len(allowed) - len(left)}
                    yield 0, scored.sums | dropped
                    if not len(batch.keys):
                        yield 0, batch
                    yield from ((shard, batch.take(rows)) for shard, rows in shard_rows(batch.keys, shards))
                advance((1 - _SORTING_SHARE) * fragment.rows)

    def _batch(self, fragment: Fragment, scored: Scored, rows: Array, limited: Array) -> _Batch:
        """Returns those of the allowed `rows` that may still be among the best."""
        table = scored.rows.table
        keys = self._hashes(table[self.by]) if self.by else np.zeros(len(table), np.uint64)
        items = cells.whole(table[self.item]) if self.item else pa.nulls(len(table))
        scores = self.scoring.scorer.value.ordering(scored.logits, self.output)
        if self.catalogue:
            scores = scores + cells.numbers(table[ADDED])
        if self.top:
            rows = rows[self._best(keys[rows], scores[rows], items.take(rows), limited[rows])[0]]
        kept = self.scoring.kept_columns(fragment, scored.rows, rows)
        return _Batch(
            fragment=fragment.number,
            table=pa.table([*map(cells.plain, kept.columns)], kept.column_names),
            keys=keys[rows],
            items=cells.plain(items.take(rows)),
            scores=scores[rows],
            logits=scored.logits[:, rows],
            limited=limited[rows],
        )

    def _finish(self, progress: Progress, work: float, shard: int, received: list[Any]) -> dict[str, Any]:
        sums = add_up(part for part in received if isinstance(part, dict))
        batches = [part for part in received if isinstance(part, _Batch)]
        if not batches:
            return sums
        with progress.of_task(f"sort-{shard}") as advance:
            every = _Batch.joined(batches)
            rows, ranks = self._best(every.keys, every.scores, every.items, every.limited)
            ranked = every.take(rows)
            sums |= write_part(self.folder, shard, self._output(ranked, ranks))
            advance(work)
        return sums | list_sums(ranks, Appearances.of(self._hashes(ranked.items)) if self.catalogue else None)

    def _output(self, ranked: _Batch, ranks: Array) -> pa.Table:
        scorer, table = self.scoring.scorer.value, ranked.table
        if not self.catalogue:
            return with_columns(table, {"rank": ranks.astype(np.int32), **scorer.output_columns(ranked.logits)})
        logits = scorer.ordering(ranked.logits, self.output)
        picks = Picks(np.cumsum(ranks == 1), np.arange(len(ranks)), ranked.scores, logits)
        return self.catalogue.table(scorer, picks, table)

    def _hashes(self, ids: pa.Array | pa.ChunkedArray) -> Array:
        return cells.key_hashes(ids, self.scoring.scorer.value.key_rules)

    def _best(self, keys: Array, scores: Array, items: pa.Array, limited: Array) -> tuple[Array, Array]:
        lists, limit = KeyIndex(keys).groups()[1], Limit(limited, self.rules.rules.most)
        return best_first(
            lists, scores, lambda rows: cells.ranks(items.take(rows)), self.top, limit if limit.most else None
        )
