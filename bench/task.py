"""A learning task, described once for clickrank and for the peers."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

BUCKETS_PER_LOG = 2


@dataclass(frozen=True)
class Join:
    path: Path
    on: str


@dataclass(frozen=True)
class Task:
    """With an `l2`, fit the training days once. Without, choose it on validation and fit again."""

    path: Path
    validation_start: str
    test_start: str
    categorical: list[str]
    counts: list[str] = field(default_factory=list)
    multi: dict[str, str] = field(default_factory=dict)
    format: str = "parquet"
    time: str = "ts"
    time_is_epoch: bool = False
    label: str = "label"
    join: Join | None = None
    derive: dict[str, str] = field(default_factory=dict)
    l2: float | None = None


def log_bucket(counts: np.ndarray) -> np.ndarray:
    """The usual treatment of a click log's counts: buckets of equal width on a log scale."""
    return np.floor(BUCKETS_PER_LOG * np.log1p(counts))
