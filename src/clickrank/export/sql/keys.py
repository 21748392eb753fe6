"""Reads values as canonical keys in a query, and writes the lookup tables that those keys are found in."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from clickrank.columns import cells
from clickrank.export.folder import Draft, plain_name
from clickrank.export.spellings import SPELLINGS, other_spellings
from clickrank.export.sql.dialects.native import NativeDialect
from clickrank.export.sql.dialects.portable import NULL_KEY
from clickrank.export.sql.query import Query

SPELLINGS_TABLE = "spellings"


class Lookup(NamedTuple):
    table: str
    keys: list[str]
    """The names of its key columns."""
    has_spellings: list[bool]
    """For each key column, whether a key of it can be written in a way that only the table of spellings knows."""


class Keys:
    def __init__(self, query: Query, draft: Draft, rules: int) -> None:
        self._query, self._draft, self._rules = query, draft, rules
        self._spellings = [SPELLINGS.empty_table()]
        self.rounded_ids: list[str] = []
        """The conditions under which the model would refuse a key."""

    def add_table(self, title: str, keys: Sequence[str], others: Sequence[str], parts: Iterable[pa.Table]) -> Lookup:
        """Each part holds the columns that `keys` name, and then the others."""
        names: list[str] = []
        for name in keys:
            names.append(plain_name(f"key {name}", names))
        has_spellings, is_native = [False] * len(keys), isinstance(self._query.dialect, NativeDialect)

        def written() -> Iterator[pa.Table]:
            for part in parts:
                texts = [cells.whole(column).cast(pa.string()) for column in part.columns[: len(keys)]]
                for place, column in enumerate(texts):
                    self._spellings.append(other_spellings(column.unique(), self._rules, whole_numbers=not is_native))
                    has_spellings[place] |= len(self._spellings[-1]) > 0
                filled = [column.fill_null(NULL_KEY) for column in texts]
                yield pa.table([*filled, *part.columns[len(keys) :]], [*names, *others])

        return Lookup(self._draft.add_table(title, written()), names, has_spellings)

    def key(self, value: str, has_spellings: bool) -> str:
        query, dialect = self._query, self._query.dialect
        text = query.let(f"{value} text", self._tidied(dialect.text(value)) if self._rules > 1 else dialect.text(value))
        key = query.let(f"{value} key", dialect.key(text, value, self._rules, may_be_time=has_spellings))
        if self._rules > 1 and (is_rounded := dialect.is_rounded_id(value)):
            self.rounded_ids.append(query.let(f"{value} rounded", is_rounded))
        if not has_spellings:
            return key
        alias = f"s{key.partition('_')[0]}"
        join = f"LEFT JOIN {SPELLINGS_TABLE} AS {alias} ON {alias}.spelling = {key}"
        return query.let(key, f"COALESCE({alias}.canonical, {key})", [join])

    def item_keys(self, text: str, has_spellings: bool, rows: str) -> str:
        """Returns a query for the distinct keys of each list, as `list_text` and `item_key`."""
        dialect = self._query.dialect
        lists = f"(SELECT DISTINCT {text} AS list_text FROM {rows}) AS lists {dialect.items('list_text')}"
        items = f"(SELECT list_text, {self._tidied(dialect.text('item'))} AS item_text FROM {lists}) AS texts"
        keys = f"SELECT list_text, {dialect.key('item_text', None, self._rules, False)} AS item_key FROM {items}"
        if not has_spellings:
            return f"SELECT DISTINCT list_text, item_key FROM ({keys}) AS item_keys"
        spelled = f"({keys}) AS item_keys LEFT JOIN {SPELLINGS_TABLE} ON spelling = item_key"
        return f"SELECT DISTINCT list_text, COALESCE(canonical, item_key) AS item_key FROM {spelled}"

    def write_spellings(self) -> None:
        if len(spellings := pa.concat_tables(self._spellings)):
            self._draft.add_table(
                SPELLINGS_TABLE, [spellings.group_by(SPELLINGS.names, use_threads=False).aggregate([])]
            )

    def _tidied(self, text: str) -> str:
        dialect = self._query.dialect
        return dialect.trimmed(dialect.composed(text) if self._rules > 1 else text)
