"""Finds the files that a path names, and the format of each."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import unquote

import pyarrow as pa

from clickrank.errors import DataError
from clickrank.redaction import redact
from clickrank.storage import Location

_ENDINGS = {"parquet": "parquet parq pq", "orc": "orc", "csv": "csv tsv", "json": "json jsonl ndjson"}
_FORMATS = {ending: format for format, endings in _ENDINGS.items() for ending in endings.split()}
_CODECS = {"gz": "gzip", "gzip": "gzip", "bz2": "bz2", "zst": "zstd", "lz4": "lz4"}
_SIGNATURES = {b"PAR1": "parquet", b"ORC": "orc", b"{": "json"}


@dataclass(frozen=True)
class LogFile:
    location: Location
    format: str | None
    size: int
    modified: int

    @property
    def partition(self) -> dict[str, str | None]:
        """The columns that its `name=value` folders give."""
        values: dict[str, str | None] = {}
        for folder in reversed(self.location.path.split("/")[:-1]):
            name, equals, value = folder.partition("=")
            if not equals:
                break
            values[unquote(name)] = None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        return dict(reversed(values.items()))

    @property
    def codec(self) -> str | None:
        return _CODECS.get(self.location.name.lower().rpartition(".")[2])

    @property
    def likely_rows(self) -> int:
        """A guess from the size, to share out work before the rows are counted."""
        return 1 + self.size // (100 if self.format in ("csv", "json") and not self.codec else 25)

    def stream(self) -> pa.NativeFile:
        return self.location.filesystem.open_input_stream(self.location.path, compression=self.codec)


def find_files(paths: Sequence[str], format: str | None) -> tuple[list[LogFile], list[Location]]:
    """The files to read, and the strays beside them that are passed over."""
    files: dict[Location, LogFile] = {}
    strays: list[Location] = []
    for path in paths:
        found = list(_visible_files(Location.of(path)))
        if not found:
            raise DataError(f"{redact(path)} matches no file that holds anything. Check the path.", "no_files")
        formats = {file.format for file in found} - {None}
        # A JSON file among files of another format describes them.
        wanted = {format} & formats or formats - {"json"} or formats or {None}
        for file in found:
            if file.format in wanted:
                files[file.location] = LogFile(file.location, format or _format_of(file), file.size, file.modified)
            else:
                strays.append(file.location)
    return list(files.values()), strays


def _visible_files(pattern: Location) -> Iterator[LogFile]:
    fixed = re.split(r"[*?\[]", pattern.path)[0]
    root = fixed if fixed == pattern.path else fixed.rpartition("/")[0]
    for match in pattern.glob():
        for location, info in match.files():
            below = location.path.removeprefix(root).split("/")
            if info.size and not any(name.startswith(("_", ".", "~$")) and "=" not in name for name in below):
                yield LogFile(location, format_by_name(location.name), info.size, info.mtime_ns or 0)


def format_by_name(name: str) -> str | None:
    endings = [ending for ending in name.lower().split(".")[1:] if ending not in _CODECS]
    return _FORMATS.get(endings[-1]) if endings else None


def _format_of(file: LogFile) -> str:
    if file.format:
        return file.format
    with reading(str(file.location)), file.stream() as stream:
        head = stream.read(4)
    return next((name for signature, name in _SIGNATURES.items() if head.startswith(signature)), "csv")


@contextmanager
def reading(file: str) -> Iterator[None]:
    """Name the file when its content cannot be read. An outage of its store is no fault of the data."""
    try:
        yield
    except (pa.ArrowInvalid, UnicodeError, OSError) as error:
        reason = str(error).splitlines()[0][:200]
        if isinstance(error, OSError) and (error.errno or re.search(r"AWS|curl|google|Azure|HDFS", reason)):
            raise
        if isinstance(error, UnicodeError) or "UTF8" in reason:
            raise DataError(
                f'{file} is not UTF-8 or UTF-16 text. Set `log.encoding`, such as "cp1252", or save it as UTF-8.',
                "encoding",
            ) from None
        raise DataError(
            f"{file} is damaged or cut short ({reason}). Write it again, or move it out of the path.",
            "damaged",
        ) from None
