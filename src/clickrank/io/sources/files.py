"""A file of rows, and its format."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import BufferedIOBase

import pyarrow as pa
from isal import igzip, igzip_lib

from clickrank.errors import DataError
from clickrank.io.formats.hadoop_codecs import LZ4_FRAME, open_blocks
from clickrank.storage.location import Location

_ENDINGS = {"parquet": "parquet parq pq", "orc": "orc", "avro": "avro", "csv": "csv tsv", "json": "json jsonl ndjson"}
_FORMATS = {ending: format for format, endings in _ENDINGS.items() for ending in endings.split()}
_CODECS = {
    "gz": "gzip",
    "gzip": "gzip",
    "deflate": "zlib",
    "bz2": "bz2",
    "zst": "zstd",
    "lz4": "lz4",
    "snappy": "snappy",
}
_SIGNATURES = {b"PAR1": "parquet", b"ORC": "orc", b"Obj\x01": "avro", b"{": "json"}
_FOOTER_BYTES = 2**14
_BUFFER_BYTES = 2**16


@dataclass(frozen=True)
class LogFile:
    location: Location
    format: str | None
    size: int
    modified: int
    partition: dict[str, pa.Scalar] = field(default_factory=dict, compare=False)
    """The columns that have one value for the whole file, from its `name=value` folders or its table's metadata."""
    schema: pa.Schema | None = field(default=None, compare=False)
    """The columns that its table has now, if it is a file of a Delta, Iceberg or catalog table."""

    @property
    def codec(self) -> str | None:
        return _CODECS.get(self.location.name.lower().rpartition(".")[2])

    @property
    def likely_rows(self) -> int:
        """A guess from the size, to balance the partitions before the rows are counted."""
        if self.format in ("csv", "json"):
            return 1 + self.size // (25 if self.codec else 100)
        return 1 + max(self.size // 250, (self.size - _FOOTER_BYTES) // 25)

    def stream(self) -> pa.NativeFile:
        filesystem, path = self.location.filesystem, self.location.path
        if self.codec in ("snappy", "lz4"):
            source = filesystem.open_input_file(path)
            if source.read_at(len(LZ4_FRAME), 0) != LZ4_FRAME:
                source.seek(0)
                return _as_stream(open_blocks(source, self.codec))
            source.close()
        if self.codec == "gzip":  # ISA-L is twice as fast as pyarrow's zlib.
            return _as_stream(igzip.open(filesystem.open_input_stream(path, compression=None)))
        # Hadoop's `.deflate` is a zlib stream, which pyarrow's gzip codec recognizes.
        return filesystem.open_input_stream(path, compression="gzip" if self.codec == "zlib" else self.codec)


def _as_stream(decompressed: BufferedIOBase) -> pa.NativeFile:
    """Without a buffer of its own, pyarrow would seek to the end to learn the size."""
    return pa.input_stream(pa.PythonFile(decompressed, "r"), compression=None, buffer_size=_BUFFER_BYTES)


def format_by_name(name: str) -> str | None:
    endings = [ending for ending in name.lower().split(".")[1:] if ending not in _CODECS]
    return _FORMATS.get(endings[-1]) if endings else None


def format_of(file: LogFile) -> str:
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
    except (pa.ArrowInvalid, UnicodeError, OSError, EOFError, igzip_lib.IsalError) as error:  # type: ignore[misc]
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
