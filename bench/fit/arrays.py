"""Problems that are held in memory, as scikit-learn's users hold them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit

from bench.logs.every_kind import skewed

DENSE_COLUMNS, FACTORS = 100, 10
ONE_HOT_COLUMNS = 20


@dataclass(frozen=True)
class ArrayProblem:
    rows: int
    shape: str
    seed: int

    @property
    def name(self) -> str:
        return f"{self.shape}, {self.rows:,} rows, seed {self.seed}"

    @property
    def l2(self) -> float:
        """scikit-learn's default, C = 1."""
        return 1 / self.rows

    def generate(self) -> tuple[Any, np.ndarray]:
        random = np.random.default_rng(self.seed)
        X = _correlated(random, self.rows) if self.shape == "dense" else _one_hot(random, self.rows)
        logits = X @ random.normal(size=X.shape[1])
        return X, (random.random(self.rows) < expit(1.5 * (logits - logits.mean()) / logits.std() - 2)).astype(int)

    def objective(self, model: Any, X: Any, y: np.ndarray) -> float:
        loss = np.logaddexp(0, (1 - 2 * y) * model.decision_function(X)).mean()
        return float(loss + self.l2 / 2 * np.square(model.coef_).sum())


def _correlated(random: np.random.Generator, rows: int) -> np.ndarray:
    """Standardized columns that share a few factors."""
    X = random.normal(size=(rows, FACTORS)) @ random.normal(size=(FACTORS, DENSE_COLUMNS))
    X += random.normal(size=X.shape)
    X /= X.std(axis=0)
    return X


def _one_hot(random: np.random.Generator, rows: int) -> sparse.csr_array:
    sizes = np.geomspace(4, rows // 10, ONE_HOT_COLUMNS).astype(int)
    starts = np.cumsum([0, *sizes], dtype=np.int32)
    indices = np.column_stack([start + skewed(random, size, rows) for start, size in zip(starts, sizes, strict=False)])
    offsets = np.arange(0, indices.size + 1, ONE_HOT_COLUMNS, np.int32)
    return sparse.csr_array((np.ones(indices.size), indices.ravel(), offsets), (rows, starts[-1]))
