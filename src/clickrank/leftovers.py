"""Temporary folders carry their process's name, so that those of a killed one can be swept up."""

import os
import re
import socket
import time
import uuid
import zlib

import psutil

from clickrank.storage import Location

_ABANDONED_SECONDS = 7 * 86_400
_HOST = f"{zlib.crc32(socket.gethostname().encode()):08x}"


def own_name() -> str:
    return f"{int(time.time())}-{_HOST}-{os.getpid()}-{uuid.uuid4().hex[:6]}"


def sweep(folder: Location, prefix: str = "") -> None:
    """Deletes what a dead process of this host left, and after a week what any left."""
    for child in folder.children():
        if parts := re.fullmatch(re.escape(prefix) + r"(\d{10})-([0-9a-f]{8})-(\d+)-[0-9a-f]{6}", child.name):
            is_dead = parts[2] == _HOST and not psutil.pid_exists(int(parts[3]))
            if is_dead or time.time() - int(parts[1]) > _ABANDONED_SECONDS:
                child.delete()
