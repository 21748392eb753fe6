"""Folders that are built once."""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path


def cached(folder: Path, build: Callable[[Path], object]) -> Path:
    """`folder`, filled by `build` unless it exists. An interrupted build is never taken for a whole one."""
    if not folder.exists():
        print(f"writing {folder}", file=sys.stderr, flush=True)
        partial = folder.with_name(f"{folder.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        build(partial)
        partial.rename(folder)
    return folder
