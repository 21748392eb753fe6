"""Temporary files that pass arrays to another process of this machine, which maps them without a copy.

In local mode, large values take this way around the JVM. A pass over a million weights then spends 0.1 CPU seconds
on moving them, against 0.3 through the JVM's sockets.
"""

import mmap
import os
import pickle
import struct
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

_ALIGNMENT = 64
_BYTES_WORTH_A_FILE = 2**17
_mapped: dict[Path, Any] = {}


@dataclass(frozen=True)
class MappedFile:
    file: Path

    @property
    def value(self) -> Any:
        """The value is loaded once in each process, so that what it caches lasts from task to task."""
        if self.file not in _mapped:
            unmap_deleted()
            _mapped[self.file] = load(self.file)
        return _mapped[self.file]


def unmap_deleted() -> None:
    """A deleted file takes up disk space for as long as any process has it mapped."""
    for file in list(_mapped):
        if not file.exists():
            _mapped.pop(file, None)


@contextmanager
def temporary_subfolder(parent: Path | None) -> Iterator[Path | None]:
    """Gives None if there is no parent or its disk is full. Values then go through the JVM."""
    with ExitStack() as cleanup:
        cleanup.callback(unmap_deleted)
        try:
            folder = parent and Path(cleanup.enter_context(TemporaryDirectory(dir=parent, ignore_cleanup_errors=True)))
        except OSError:
            folder = None
        yield folder


def spill(value: Any, folder: Path | None, least_bytes: int = _BYTES_WORTH_A_FILE) -> Any:
    """Returns a `MappedFile`, or the value itself if there is no folder, the value is small or the disk is full."""
    return MappedFile(file) if folder and save(value, file := folder / uuid.uuid4().hex, least_bytes) else value


def unspill(sent: Any) -> Any:
    return load(sent.file) if isinstance(sent, MappedFile) else sent


def save(value: Any, file: Path, least_bytes: int = 0) -> bool:
    """Writes the file atomically. Returns False if the value is smaller than `least_bytes` or the disk is full."""
    buffers: list[pickle.PickleBuffer] = []
    structure = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    if len(structure) + sum(buffer.raw().nbytes for buffer in buffers) < least_bytes:
        return False
    draft = file.with_suffix(f".{os.getpid()}")
    try:
        file.parent.mkdir(mode=0o700, exist_ok=True)
        with draft.open("wb") as stream:
            spans = []
            for buffer in buffers:
                stream.write(bytes(-stream.tell() % _ALIGNMENT))
                spans.append((stream.tell(), stream.write(buffer.raw())))
            index = stream.tell()
            stream.write(pickle.dumps((structure, spans)) + struct.pack("q", index))
        draft.rename(file)
    except OSError:
        draft.unlink(missing_ok=True)
        return False
    return True


def load(file: Path) -> Any:
    with file.open("rb") as stream:
        # Copy-on-write arrays count as writable, so the kernels need no second compilation for them.
        memory = memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY))
    structure, spans = pickle.loads(memory[struct.unpack("q", memory[-8:])[0] : -8])
    return pickle.loads(structure, buffers=[memory[start : start + size] for start, size in spans])
