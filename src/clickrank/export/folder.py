"""The folder of an export. It is written and checked on the local disk, and only then put in its place."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from clickrank.errors import ConfigError, listing
from clickrank.io.overlap import refuse_overlap
from clickrank.messages import interrupts
from clickrank.storage.location import Location
from clickrank.storage.temporary import temporary_folder

QUERY, GRAPH, SAMPLE, DESCRIPTION = "score.sql", "model.onnx", "sample.parquet", "export.json"
_LONGEST_NAME = 48  # PostgreSQL cuts names at 63 bytes.


def plain_name(text: str, taken: Iterable[str] = ()) -> str:
    """Returns a name that needs no quotes in SQL or in a shell, and is not taken."""
    name, taken = "_".join(re.findall("[a-z0-9]+", text.lower()))[:_LONGEST_NAME], set(taken)
    names = (f"{name}_{number}" if number > 1 else name for number in count(1))
    return next(free for free in names if free not in taken)


@dataclass
class Draft:
    folder: Path
    scratch: Path
    tables: dict[str, int] = field(default_factory=dict)
    """The number of rows in each table."""

    def table_file(self, name: str) -> Path:
        return self.folder / "tables" / f"{name}.parquet"

    def add_table(self, title: str, parts: Iterable[pa.Table]) -> str:
        """Writes one part or more, with only one in memory at a time. Returns the table's name."""
        name, parts = plain_name(title, self.tables), iter(parts)
        first = next(parts)
        self.table_file(name).parent.mkdir(exist_ok=True)
        with pq.ParquetWriter(self.table_file(name), first.schema) as writer:
            writer.write_table(first)
            for part in parts:
                writer.write_table(part)
        self.tables[name] = pq.read_metadata(self.table_file(name)).num_rows
        return name


@contextmanager
def open_draft() -> Iterator[Draft]:
    with temporary_folder(Location.of(tempfile.gettempdir()), "clickrank-export-") as folder:
        files, scratch = (Path((folder / name).make_folder().path) for name in ("export", "scratch"))
        yield Draft(files, scratch)


def checked_target(path: str, inputs: Iterable[str]) -> Location:
    target = Location.of(path).resolved()
    for input in inputs:
        refuse_overlap(target, target / SAMPLE, input)
    _earlier_files(target)
    return target


def publish(draft: Draft, target: Location, description: Mapping[str, Any]) -> None:
    local = Location.of(draft.folder)
    names = _file_names(local)
    (local / DESCRIPTION).write_json({**description, "files": sorted(names)})
    beside = target.is_local and (not target.exists() or os.access(target.parent.path, os.W_OK))
    with temporary_folder(target.parent if beside else target, f".{target.name}.") as temporary:
        local.copy(whole := temporary / "whole")
        whole.sync()
        earlier = _earlier_files(target)
        interrupts.commit()
        if not (beside and whole.swap(target)):
            _replace_files(whole, names, target, earlier)


def _replace_files(whole: Location, names: set[str], target: Location, earlier: set[str]) -> None:
    """The query or graph goes first and comes last, so that it never lies beside the tables of another export."""
    (target / DESCRIPTION).write_json({"files": sorted(names | earlier)})
    for name in sorted(earlier, key=lambda name: name not in (QUERY, GRAPH)):
        (target / name).delete()
    for name in [*sorted(names, key=lambda name: name in (QUERY, GRAPH)), DESCRIPTION]:
        (target / name).parent.make_folder()
        (whole / name).move(target / name)


def _earlier_files(target: Location) -> set[str]:
    """Returns the files of the export that lies there. A folder that holds anything else is refused."""
    names, ours = _file_names(target), set[str]()
    with suppress(KeyError, OSError, TypeError, ValueError):
        ours = {DESCRIPTION, *(target / DESCRIPTION).read_json()["files"]}
    if (foreign := names - ours) or target.info().is_file:
        found = f"holds {listing(sorted(foreign))}, which no export wrote" if foreign else "is a file"
        raise ConfigError(f"The output {target} {found}. Name a new or an empty folder.", "output")
    return names - {DESCRIPTION}


def _file_names(folder: Location) -> set[str]:
    skipped = (f".{folder.name}.", ".DS_Store", "lost+found")
    children = [child for child in folder.children() if not child.name.startswith(skipped)]
    return {file.path.removeprefix(f"{folder.path}/") for child in children for file, _ in child.files()}
