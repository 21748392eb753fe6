"""The training rows of an all-categorical task, encoded without any of clickrank's code."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy import sparse

TARGET_GAP = 1e-4
MAX_FEATURES = 100_000


@dataclass(frozen=True)
class Problem:
    """Row i has a one at each of `indices[offsets[i]:offsets[i + 1]]`. Low indices are the most frequent."""

    offsets: np.ndarray
    indices: np.ndarray
    labels: np.ndarray
    features: int
    min_count: int
    l2: float

    @property
    def rows(self) -> int:
        return len(self.labels)

    def matrix(self, dtype: type, start: int = 0, stop: int | None = None) -> sparse.csr_matrix:
        offsets = self.offsets[start : None if stop is None else stop + 1]
        indices = np.array(self.indices[offsets[0] : offsets[-1]])
        shape = (len(offsets) - 1, self.features)
        return sparse.csr_matrix((np.ones(len(indices), dtype), indices, offsets - offsets[0]), shape)

    def save(self, folder: Path) -> None:
        for name in _ARRAYS:
            np.save(folder / f"{name}.npy", getattr(self, name))
        scalars = {name: value for name, value in vars(self).items() if name not in _ARRAYS}
        (folder / "problem.json").write_text(json.dumps(scalars))

    @classmethod
    def load(cls, folder: Path) -> "Problem":
        arrays = {name: np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in _ARRAYS}
        return cls(**arrays, **json.loads((folder / "problem.json").read_text()))


_ARRAYS = ("offsets", "indices", "labels")


def encode(files: list[Path], columns: list[str], label: str, l2: float) -> Problem:
    """One-hot, null included, with the smallest `min_count` that leaves at most MAX_FEATURES."""
    tallies = [pc.value_counts(pq.read_table(files, columns=[name])[name]) for name in columns]
    counts = np.concatenate([tally.field("counts") for tally in tallies])
    order = np.argsort(-counts, kind="stable")
    min_count = int(counts[order[MAX_FEATURES]]) + 1 if len(counts) > MAX_FEATURES else 1
    features = int(np.sum(counts >= min_count))
    ranks = np.split(np.argsort(order).astype(np.int32), np.cumsum([len(tally) for tally in tallies]))
    vocabulary = {
        name: (tally.field("values").filter(rank < features), pa.array(rank[rank < features]))
        for name, tally, rank in zip(columns, tallies, ranks, strict=False)
    }
    days = [_encode_table(pq.read_table(file), vocabulary, features) for file in files]
    lengths, indices = map(np.concatenate, zip(*days, strict=True))
    labels = pq.read_table(files, columns=[label])[label].to_numpy().astype(np.int8)
    return Problem(np.append(0, np.cumsum(lengths)), indices, labels, features, min_count, l2)


def _encode_table(
    table: pa.Table, vocabulary: dict[str, tuple[pa.Array, pa.Array]], dropped: int
) -> tuple[np.ndarray, np.ndarray]:
    columns = [
        indices.take(pc.index_in(table[name], values, skip_nulls=False)).fill_null(dropped).to_numpy()
        for name, (values, indices) in vocabulary.items()
    ]
    cells = np.sort(np.column_stack(columns), axis=1)
    kept = cells != dropped
    return kept.sum(axis=1), cells[kept]
