"""Ranks a catalogue. Each user meets their exclusions in one shard, which reads the items a part at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from clickrank.columns import cells
from clickrank.columns.names import INTERNAL
from clickrank.engines.partitioning import row_shards
from clickrank.engines.protocol import Broadcast, Engine
from clickrank.engines.sums import add_up
from clickrank.io.fragments import FRAGMENT_ROWS, Footer, Fragment
from clickrank.io.originals import write_part
from clickrank.io.staging import write_fragments
from clickrank.io.user_records import RecordSource, received_records
from clickrank.models.scorer import Scorer
from clickrank.models.top_k.item_search import Catalogue, Picks, listed
from clickrank.models.top_k.ordering import Limit, best_first
from clickrank.models.top_k.ranker import Ranker
from clickrank.models.top_k.terms import ListTerms, Records, Users
from clickrank.numerics.arrays import Array, KeyIndex, shard_rows
from clickrank.ranking.catalogue_table import KEPT, CatalogueTable
from clickrank.ranking.progress import reporting_progress
from clickrank.ranking.variety import Appearances, list_sums
from clickrank.storage.location import Location

ITEMS_AT_ONCE = 2_000_000
ADDED = f"{INTERNAL}added"
"""This column of a written pair has what the terms add to its logit."""
_PICKS_AT_ONCE = 500_000
_PICKS_FOR_ALL_PARTS = 2_000_000
_LONG_LIST = 100
_PAIRS_WORTH_A_TASK = 10_000_000

_Finish: TypeAlias = Callable[[int, Users], dict[str, Any]]


@dataclass(frozen=True)
class ListLayout:
    columns: Sequence[str]
    """The two ids, and then the columns that are kept, by the names that `CatalogueTable.written` gives them."""
    has_logits: bool

    def table(self, scorer: Scorer, picks: Picks, *sides: pa.Table) -> pa.Table:
        found = {name: side[name] for side in sides for name in side.column_names}
        return listed(scorer, picks, {name.removeprefix(KEPT): found[name] for name in self.columns}, self.has_logits)

    def writer_options(self, table: pa.Table, top: int) -> dict[str, Any]:
        """Long lists take longer to write than to find. Scores do not compress, and ids take long to look up."""
        if top < _LONG_LIST or any(pa.types.is_nested(kind) for kind in table.schema.types):
            return {}
        ours = table.column_names[len(self.columns) + 1 :]
        others = table.column_names[: -len(ours)]
        integers = [name for name in others if pa.types.is_signed_integer(table[name].type)]
        return {
            "compression": dict.fromkeys(others, "snappy") | dict.fromkeys(ours, "none"),
            "column_encoding": dict.fromkeys(integers, "DELTA_BINARY_PACKED"),
            "use_dictionary": [name for name in others if name not in integers],
            "write_statistics": [others[0]],
        }


class _Best(NamedTuple):
    picks: Picks
    items: pa.Table
    """The written columns of the rows that `picks.items` counts in. The id is the first."""
    keys: Array
    limit: Limit | None

    def only_picked(self) -> "_Best":
        rows = self.picks.items
        picks = self.picks._replace(items=np.arange(len(rows)))
        return _Best(picks, self.items.take(rows), self.keys[rows], self.limit.take(rows) if self.limit else None)


@dataclass(frozen=True)
class CatalogueRanking:
    users: CatalogueTable
    items: CatalogueTable
    layout: ListLayout
    exclusions: RecordSource
    history: RecordSource | None = None

    def rank(
        self, engine: Engine, ranker: Broadcast[Ranker], terms: Broadcast[ListTerms], top: int, folder: Location
    ) -> dict[str, Any]:
        def write_lists(shard: int, users: Users) -> dict[str, Any]:
            parts = partial(self._parts, ranker.value, terms.value)
            # A catalogue of one part stays ready; several are read again for each batch of users.
            ready = list(parts()) if self.items.rows <= ITEMS_AT_ONCE else None
            sums: dict[str, Any] = {}
            picks_at_once = _PICKS_AT_ONCE if ready else _PICKS_FOR_ALL_PARTS
            with progress.of_task(str(shard)) as advance, ThreadPoolExecutor(1) as flusher:
                for batch, some in enumerate(users.batches(max(1, picks_at_once // min(top, self.items.rows)))):
                    picks, items, keys, _ = _best_of(ready or parts(), some, top, advance)
                    sides = self.users.written(some.table).take(picks.users), items.take(picks.items)
                    table = self.layout.table(ranker.value.scorer, picks, *sides)
                    counted = list_sums(table["rank"].to_numpy(), Appearances.of_rows(keys, picks.items))
                    written = write_part(folder, shard, table, batch, **self.layout.writer_options(table, top))
                    # Publishing waits until the parts are on the disk, which can as well happen during the search.
                    flusher.submit((folder / next(iter(written["parts"]))).sync)
                    sums = add_up([sums, written, counted])
            return sums

        with reporting_progress(folder, self.users.rows * self.items.rows, "making the lists") as progress:
            return self._by_user(engine, write_lists)

    def write_pairs(
        self, engine: Engine, terms: Broadcast[ListTerms], folder: Location
    ) -> tuple[list[Footer], dict[str, Any]]:
        """Writes every pair that is not excluded, for the columns that only Spark SQL can work out."""

        def write(shard: int, users: Users) -> dict[str, Any]:
            return {"footers": write_fragments(self._pairs(users, terms.value), folder / str(shard))}

        sums = self._by_user(engine, write)
        return sums.pop("footers", []), sums

    def _parts(self, ranker: Ranker, terms: ListTerms) -> Iterator[tuple[Catalogue, pa.Table]]:
        for items in filter(len, self.items.parts(ITEMS_AT_ONCE)):
            ids, keys, limit = self.items.ids(items), self.items.keys(items), self.items.limit(items)
            yield Catalogue(ranker, items, ids, keys, terms.for_items(keys), limit), self.items.written(items)

    def _pairs(self, users: Users, terms: ListTerms) -> Iterator[pa.Table]:
        for items in filter(len, self.items.parts(FRAGMENT_ROWS)):
            keys = self.items.keys(items)
            index, added = KeyIndex(keys), terms.for_items(keys)
            for some in users.batches(max(1, FRAGMENT_ROWS // len(items))):
                allowed = np.ones((len(some), len(items)), bool)
                allowed[some.exclusions.rows_in(index)] = False
                user_rows, item_rows = np.nonzero(allowed)
                columns = [*some.table.take(user_rows).columns, *items.take(item_rows).columns]
                pairs = pa.table(columns, [*some.table.column_names, *items.column_names])
                yield pairs.append_column(ADDED, pa.array(added.of_pairs(added.of(some), user_rows, item_rows)))

    @property
    def _records(self) -> dict[str, RecordSource]:
        return {"exclusions": self.exclusions} | ({"history": self.history} if self.history else {})

    def _by_user(self, engine: Engine, finish: _Finish) -> dict[str, Any]:
        sources = [("users", fragment) for fragment in self.users.fragments]
        sources += [(name, fragment) for name, source in self._records.items() for fragment in source.fragments]
        rows = [fragment.rows for _, fragment in sources]
        busy_cores = min(engine.cores, self.users.rows * self.items.rows // _PAIRS_WORTH_A_TASK)
        shards = max(row_shards(engine, sum(rows)), busy_cores)
        with engine.parallelize(sources, rows) as partitions:
            return add_up(partitions.shuffle(partial(self._send, shards), shards, partial(self._gather, finish)))

    def _send(self, shards: int, partition: Sequence[tuple[str, Fragment]]) -> Iterator[tuple[int, tuple[str, Any]]]:
        """Users travel as tables, and their records as arrays of hashes."""
        for name, fragment in partition:
            if name == "users":
                table = self.users.read(fragment)
                for shard, rows in shard_rows(self.users.keys(table), shards):
                    yield shard, (name, table.take(rows))
            else:
                yield from self._records[name].send(name, fragment, shards)

    def _gather(self, finish: _Finish, shard: int, received: list[tuple[str, Any]]) -> dict[str, Any]:
        tables = [table for name, table in received if name == "users"]
        if not tables:
            return {}
        table = cells.stacked(tables)
        keys = self.users.keys(table)
        records = {name: Records.among(keys, received_records(received, name)) for name in self._records}
        return finish(shard, Users(table, keys, **records)) | {"exclusions": len(records["exclusions"].users)}


def _best_of(
    parts: Iterable[tuple[Catalogue, pa.Table]], users: Users, top: int, advance: Callable[[float], None]
) -> _Best:
    """Searches each part of the catalogue in turn, and merges the results as they come."""

    def merged(one: _Best, other: _Best) -> _Best:
        one, other = one.only_picked(), other.only_picked()
        picks, items = Picks.joined([one.picks, other.picks]), cells.stacked([one.items, other.items])
        limit = one.limit and other.limit and Limit(np.append(one.limit.keys, other.limit.keys), one.limit.most)
        rows, _ = best_first(picks.users, picks.scores, lambda tied: cells.ranks(items[0].take(tied)), top, limit)
        return _Best(picks.take(rows)._replace(items=rows), items, np.append(one.keys, other.keys), limit)

    found = (_Best(part.top(users, top, advance), written, part.keys, part.limit) for part, written in parts)
    return reduce(merged, found)
