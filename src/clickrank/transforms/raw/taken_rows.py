"""Drops or repeats the rows of a dataset without copying its columns. Only the rows' positions are stored."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from clickrank.columns import cells
from clickrank.columns.names import ROW, Names
from clickrank.engines.runtime import Runtime
from clickrank.io.dataset import Dataset, scan
from clickrank.io.fragments import Fragment
from clickrank.io.staging import write_fragments
from clickrank.numerics.arrays import Array
from clickrank.storage.location import Location


@dataclass(frozen=True)
class TakenFragment(Fragment):
    """Some rows of `source`. Its own file holds their positions there, in the column `ROW`, and the columns `own`."""

    source: Fragment = field(kw_only=True)
    own: tuple[str, ...] = field(kw_only=True)

    def read(self, names: Sequence[str], sidecars: bool = True) -> pa.Table:
        own = Names(self.own)
        others = [name for name in names if not (own.has(name) or (sidecars and Fragment.hides(self, name)))]
        if not others:
            return super().read(names, sidecars)
        table = super().read([ROW, *(name for name in names if name not in others)], sidecars)
        source = replace(self.source, constants=self.constants, text_partitions=self.text_partitions)
        taken = source.read(others, sidecars).take(table[ROW])
        return pa.table({name: cells.whole((taken if name in others else table)[name]) for name in names})

    def cached_in(self, folder: Path) -> Fragment:
        return replace(self, source=self.source.cached_in(folder))

    def hides(self, name: str) -> bool:
        return super().hides(name) or self.source.hides(name)

    def recorded_nulls(self, names: Sequence[str]) -> dict[str, int]:
        return {}


@dataclass(frozen=True)
class Selection(Dataset):
    outside: int = field(kw_only=True)
    """The number of rows that were dropped."""

    @classmethod
    def of_rows(cls, data: Dataset, taken: Iterable[TakenFragment], dropped: int) -> "Selection":
        in_order = sorted(taken, key=lambda fragment: fragment.source.number)
        fragments: list[Fragment] = [replace(fragment, number=number) for number, fragment in enumerate(in_order)]
        return cls(data.name, fragments, data.columns, data.untyped, data.origins, outside=dropped_rows(data) + dropped)


def dropped_rows(data: Dataset) -> int:
    return data.outside if isinstance(data, Selection) else 0


def write_taken(source: Fragment, tables: Iterable[pa.Table], folder: Location) -> list[TakenFragment]:
    """Each table has the column `ROW`, and any new columns. Many rows make several fragments."""
    return [
        TakenFragment(
            source.number,
            footer.file,
            tuple(range(len(footer.row_groups))),
            sum(group.rows for group in footer.row_groups),
            source.origin,
            source.constants,
            text_partitions=source.text_partitions,
            source=source,
            own=tuple(footer.schema.names),
        )
        for footer in write_fragments(filter(len, tables), folder / str(source.number))
    ]


def keep_rows(
    data: Dataset, choose: Callable[[Fragment], tuple[Array, dict[str, pa.Array]]], runtime: Runtime
) -> Selection:
    """`choose` gives the mask of a fragment's rows to keep, and any new columns for all of its rows."""
    folder = runtime.folder("kept")

    def write(fragment: Fragment) -> dict[int, list[TakenFragment]]:
        is_kept, columns = choose(fragment)
        table = pa.table({ROW: np.arange(fragment.rows, dtype=np.int32), **columns})
        return {fragment.number: write_taken(fragment, [table.filter(is_kept)], folder)}

    taken = [one for some in scan(runtime.engine(data.rows), data.fragments, write).values() for one in some]
    return Selection.of_rows(data, taken, data.rows - sum(fragment.rows for fragment in taken))
