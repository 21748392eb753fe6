"""The reference solve: SciPy's L-BFGS, run until it stalls, in coordinates that make that quick."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from scipy import linalg, optimize, sparse
from threadpoolctl import threadpool_limits

from bench.fit.objective import objective
from bench.fit.problem import Problem

BLOCK_SIZE = 3000
SAMPLE_ROWS = 400_000
STALL = 1e-10  # a step that lowers the objective by less ends the solve


@dataclass(frozen=True)
class Optimum:
    """The least objective with a free bias, and with a bias that is penalized like any weight."""

    free_bias: float
    penalized_bias: float

    def save(self, folder: Path) -> None:
        (folder / "optimum.json").write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, folder: Path) -> "Optimum":
        return cls(**json.loads((folder / "optimum.json").read_text()))


def solve(problem: Problem) -> Optimum:
    whitening = _Whitening(problem)

    def minimize(start: np.ndarray, penalize_bias: bool) -> optimize.OptimizeResult:
        def evaluate(point: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = objective(problem, whitening.apply(point), penalize_bias)
            return value, whitening.apply(gradient, transposed=True)

        limits = {"ftol": STALL, "gtol": 0, "maxcor": 20}
        result = optimize.minimize(evaluate, start, jac=True, method="L-BFGS-B", options=limits)
        if not result.success:
            raise RuntimeError(f"the reference solve did not converge: {result.message}")
        return result

    with threadpool_limits(1, "blas"):  # its idle threads spin, and slow the kernel's
        free = minimize(np.zeros(1 + problem.features), penalize_bias=False)
        return Optimum(float(free.fun), float(minimize(free.x, penalize_bias=True).fun))


class _Whitening:
    """A change of variables from the constant model's Hessian: a dense block, then its diagonal."""

    def __init__(self, problem: Problem) -> None:
        rate = problem.labels.mean()
        curvature = rate * (1 - rate)
        rows = min(problem.rows, SAMPLE_ROWS)
        sample = sparse.hstack([sparse.csr_matrix(np.ones((rows, 1))), problem.matrix(np.float64, stop=rows)])
        frequent = sample[:, :BLOCK_SIZE]
        block = (frequent.T @ frequent).toarray() * curvature / rows
        self._factor = linalg.cholesky(block + problem.l2 * np.eye(len(block)))
        shares = np.maximum(sample.getnnz(axis=0) / rows, problem.min_count / problem.rows)
        self._scale = 1 / np.sqrt(curvature * shares + problem.l2)

    def apply(self, vector: np.ndarray, transposed: bool = False) -> np.ndarray:
        head = linalg.solve_triangular(self._factor, vector[:BLOCK_SIZE], int(transposed), check_finite=False)
        return np.append(head, (vector * self._scale)[BLOCK_SIZE:])
