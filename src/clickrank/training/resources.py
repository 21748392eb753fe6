"""Estimates the memory and the scratch space that a fit will need, before it starts."""

import shutil
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

import numpy as np
import psutil

from clickrank.errors import ConfigError
from clickrank.features.encoder import Encoder
from clickrank.io.column_cache import CELL_BYTES
from clickrank.io.dataset import Dataset
from clickrank.optim.quasi_newton import pairs_kept
from clickrank.training.fitter import Layout

_WORKING_VECTORS = 14
_COEFFICIENT_BYTES = 60
_FIXED_BYTES = 2**29
_COLUMN_CACHE_SHARE = 1 / 8


def driver_bytes(width: int, outputs: int, factors: int = 0) -> int:
    """`factors` counts the numbers in all the vectors."""
    weights = width * outputs + factors
    return 8 * weights * (2 * pairs_kept(weights) + _WORKING_VECTORS) + _COEFFICIENT_BYTES * width + _FIXED_BYTES


def memory_limit() -> int:
    """Returns the memory of the machine, or of its container if that is less."""
    limit = psutil.virtual_memory().total
    for file in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limit = min(limit, int(Path(file).read_text()))
    return limit


def with_column_cache(data: Dataset, columns: int, spill_folder: Path | None) -> Dataset:
    """Caches as many fragments as leave room for the encoded rows, and as the system can hold in memory."""
    if spill_folder is None:
        return data
    room = _COLUMN_CACHE_SHARE * min(memory_limit(), shutil.disk_usage(spill_folder).free)
    sizes = accumulate(fragment.rows * columns * CELL_BYTES for fragment in data.fragments)
    return data.with_fragments(
        fragment.cached_in(spill_folder / "columns") if size <= room else fragment
        for fragment, size in zip(data.fragments, sizes, strict=True)
    )


def refuse_oversized_model(width: int, outputs: int, memory: int, result_limit: int | None) -> None:
    if (needed := driver_bytes(width, outputs)) > memory:
        raise ConfigError(
            f"A model of {width * outputs:,} weights needs about {needed / 2**30:.1f} GB on the driver, which has "
            f"{memory / 2**30:.1f} GB. Lower `features.max_features`, or give the driver's Python process more memory "
            "(`spark.driver.memoryOverhead` on YARN and Kubernetes).",
            "memory",
        )
    if result_limit and (result := 8 * width * (outputs + 1)) > result_limit:
        raise ConfigError(
            f"Each pass returns up to {result / 2**20:,.0f} MB to the driver, and `spark.driver.maxResultSize` allows "
            f"{result_limit / 2**20:,.0f} MB. Raise it, or lower `features.max_features`.",
            "memory",
        )


def factors_shortage(width: int, vectors: int, rank: int, memory: int, result_limit: int | None) -> str | None:
    """Says what the driver lacks to fit `vectors` of this rank beside the weights, if it lacks anything."""
    factors = f"Factors of rank {rank} for {vectors:,} values"
    if (needed := driver_bytes(width, 1, vectors * rank)) > memory:
        return (
            f"{factors} need about {needed / 2**30:.1f} GB on the driver, which has {memory / 2**30:.1f} GB. Give the "
            "driver's Python process more memory (`spark.driver.memoryOverhead` on YARN and Kubernetes)."
        )
    if result_limit and (result := 8 * (2 * width + vectors * (rank + 3))) > result_limit:
        return (
            f"{factors} return {result / 2**20:,.0f} MB to the driver in each pass, and `spark.driver.maxResultSize` "
            f"allows {result_limit / 2**20:,.0f} MB. Raise it."
        )
    return None


def scratch_bytes(encoder: Encoder, layout: Layout, rows: int) -> int:
    entries = np.bincount(layout.features[1:], layout.counts[1:], len(encoder.features))
    size = float(rows)
    for number, feature in enumerate(encoder.features):
        if number not in encoder.vocabularies:
            size += 8 * rows * (encoder.starts[number + 1] - encoder.starts[number])
        elif entries[number] <= rows and not feature.numbers:
            size += rows * np.min_scalar_type(len(encoder.vocabularies[number].keys)).itemsize
        else:
            size += 8 * rows + 12 * entries[number]
    return int(size)
