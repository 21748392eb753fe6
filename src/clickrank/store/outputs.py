"""The folder that `score`, `rank` or `explain` writes. It replaces an earlier one only once it is complete."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from clickrank.errors import ConfigError, listing
from clickrank.leftovers import own_name, sweep
from clickrank.storage import Location

QUARANTINE = "_quarantine"
_MARK, _SUCCESS = "_CLICKRANK", "_SUCCESS"
_OURS = re.compile(rf"/({_MARK}|{_SUCCESS}|({QUARANTINE}/)?part-[\d-]+\.parquet|\.DS_Store)")


def refuse_foreign(target: Location) -> None:
    files = [file.path.removeprefix(target.path) for file, _ in target.files()]
    foreign = [name for name in files if f"/{_MARK}" not in files or not _OURS.fullmatch(name)]
    if not foreign:
        return
    if foreign == [""]:
        found = "is a file"
    else:
        found = f"holds {listing(name[1:] for name in foreign)}, which clickrank did not write"
    raise ConfigError(f"The output {target} {found}. Name a new or an empty folder.", "output")


@contextmanager
def replacing(target: Location) -> Iterator[Location]:
    """Gives a hidden folder beside `target` to write in."""
    if target.is_local:
        target = Location.of(os.path.realpath(target.path))
    refuse_foreign(target)
    prefix = f".{target.name}."
    sweep(target.parent, prefix)
    draft, old = (target.parent / f"{prefix}{own_name()}" for _ in range(2))
    try:
        yield draft
        for name in (_MARK, _SUCCESS):
            (draft / name).write_bytes(b"")
        refuse_foreign(target)
        if not target.is_local:
            _empty(target)
        elif target.exists():
            draft.sync()
            target.move(old)
        draft.move_folder(target, last=_SUCCESS)
    finally:
        with suppress(OSError):
            if old.exists() and not target.exists():
                old.move(target)
            draft.delete()
            old.delete()


def _empty(target: Location) -> None:
    """Without a rename, `_SUCCESS` says that the files are whole, so it goes first. The mark keeps them ours."""
    (target / _MARK).write_bytes(b"")
    for file in sorted(target.children(), key=lambda file: file.name != _SUCCESS):
        if file.name != _MARK:
            file.delete()
