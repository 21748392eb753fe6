"""Reads Hadoop's `.snappy` and `.lz4` files, whose framing is Hadoop's own.

A file is a series of blocks. A block is its length before compression, followed by one or more chunks, each after its
own length.
"""

import io
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa

LZ4_FRAME = b"\x04\x22\x4d\x18"
"""The first bytes of what the `lz4` program writes, which pyarrow reads by itself."""
_CODECS = {"snappy": "snappy", "lz4": "lz4_raw"}
_LARGEST_BLOCK = 2**28


def open_blocks(compressed: pa.NativeFile, codec: str) -> io.BufferedReader:
    return io.BufferedReader(_Decompressed(compressed, _CODECS[codec]))


class _Decompressed(io.RawIOBase):
    def __init__(self, compressed: pa.NativeFile, codec: str) -> None:
        self._compressed, self._chunks, self._unread = compressed, _chunks(compressed, codec), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._unread = self._unread or memoryview(next(self._chunks, b""))
        length = min(len(buffer), len(self._unread))
        buffer[:length], self._unread = self._unread[:length], self._unread[length:]
        return length

    def close(self) -> None:
        self._compressed.close()
        super().close()


def _chunks(compressed: pa.NativeFile, codec: str) -> Iterator[bytes]:
    while header := compressed.read(4):
        left = _length(header)
        while left:
            length = _length(compressed.read(4))
            if len(chunk := compressed.read(length)) < length:
                raise pa.ArrowInvalid("its last block is not whole")
            plain = _decompressed(chunk, left, codec)
            left -= len(plain)
            yield plain


def _length(header: bytes) -> int:
    if len(header) < 4 or (length := int.from_bytes(header)) > _LARGEST_BLOCK:
        raise pa.ArrowInvalid("it does not consist of Hadoop's compressed blocks")
    return length


def _decompressed(chunk: bytes, most: int, codec: str) -> bytes:
    """pyarrow pads its result to the size that it is given, so the true size is the least one that it accepts."""

    def fits(size: int) -> bool:
        with suppress(OSError, pa.ArrowInvalid):
            return pa.decompress(chunk, size, codec) is not None
        return False

    size = bisect_left(range(most), True, lo=1, key=fits) if fits(most - 1) else most  # Most blocks are one chunk.
    return pa.decompress(chunk, size, codec, asbytes=True)
