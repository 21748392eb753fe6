"""Impression logs to a logistic-regression click model and ranked candidates, on Spark."""

import time
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from clickrank.api.loading import load
    from clickrank.api.training import train

__version__ = "0.2.0"
__all__ = ["load", "train"]

IMPORTED_AT = time.time()
"""It stands for the start of a command's process, whose own start time is known only to the second."""
_HOMES = {"load": "clickrank.api.loading", "train": "clickrank.api.training"}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `--help` loads no numba and `load` no pyspark.
    if name not in _HOMES:
        raise AttributeError(f"module 'clickrank' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
