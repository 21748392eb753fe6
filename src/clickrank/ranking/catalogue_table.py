"""The users or the items of a catalogue ranking."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from clickrank.columns import cells
from clickrank.columns.names import INTERNAL, unique
from clickrank.io.fragments import Fragment
from clickrank.io.originals import Originals
from clickrank.models.top_k.ordering import Limit
from clickrank.numerics.arrays import Array
from clickrank.ranking.rules import RuleColumns
from clickrank.scoring.score_rows import GoodRows

KEPT = f"{INTERNAL}kept_"
"""It precedes the name of a column that goes to the output, and that may differ from the model's of that name."""
_LIMITED = f"{INTERNAL}limited"


@dataclass(frozen=True)
class CatalogueTable:
    fragments: Sequence[Fragment]
    good: GoodRows
    id: str
    columns: Sequence[str]
    """The columns to read, including the id."""
    originals: Originals
    """The id's type in the input."""
    rules: RuleColumns
    rows: int
    """The number of rows that are good, and that the rules allow."""
    kept: Originals = field(default_factory=lambda: Originals({}))
    """The input's columns that go to the output."""
    made: Sequence[str] = ()
    """Joined or derived columns that go there too."""
    is_raw: bool = False
    """Pairs are prepared as a whole, so they take each side's columns as they came."""
    key_rules: int = cells.KEY_RULES

    def read(self, fragment: Fragment) -> pa.Table:
        rows, _ = self.good.read(fragment, unique([*([self.id] if self.is_raw else self.columns), *self.made]))
        is_allowed, limited = self.rules.read(fragment)
        rows = rows.where(is_allowed[rows.positions])
        table = fragment.read(self.columns, sidecars=False).take(rows.positions) if self.is_raw else rows.table
        columns = {name: table[name] for name in self.columns} | {self._prepared_id: rows.table[self.id]}
        columns |= {KEPT + name: rows.table[name] for name in self.made}
        if self.kept.types:
            kept = self.kept.of(fragment.read(list(self.kept.types), sidecars=False).take(rows.positions))
            columns |= {KEPT + name: kept[name] for name in kept.column_names}
        if self.rules.rules.limited:
            columns[_LIMITED] = pa.array(limited[rows.positions])
        return pa.table({name: cells.plain(column) for name, column in columns.items()})

    def parts(self, size: int) -> Iterator[pa.Table]:
        held: list[pa.Table] = []
        for fragment in self.fragments:
            held.append(self.read(fragment))
            if sum(map(len, held)) >= size or fragment is self.fragments[-1]:
                yield cells.stacked(held)
                held = []

    def ids(self, table: pa.Table) -> pa.Array:
        """Returns the ids as they are written to the output."""
        return cells.whole(self.originals.of(table)[self.id])

    def written(self, table: pa.Table) -> pa.Table:
        """Returns the columns that go to the output."""
        kept = {KEPT + name: table[KEPT + name] for name in [*self.kept.types, *self.made]}
        return pa.table({self.id: self.ids(table), **kept})

    def keys(self, table: pa.Table) -> Array:
        return cells.key_hashes(table[self._prepared_id], self.key_rules)

    def limit(self, table: pa.Table) -> Limit | None:
        return Limit(table[_LIMITED].to_numpy(), self.rules.rules.most) if self.rules.rules.limited else None

    @property
    def _prepared_id(self) -> str:
        return f"{INTERNAL}id_{self.id}" if self.is_raw else self.id
