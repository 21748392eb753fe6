"""Mean log loss + l2/2 * sum(w^2), in float64: the one yardstick for every peer's weights."""

import numba
import numpy as np

from bench.fit.problem import Problem


def objective(problem: Problem, coefficients: np.ndarray, penalize_bias: bool) -> tuple[float, np.ndarray]:
    """The value and its gradient. `coefficients` are the bias, then the weights."""
    coefficients = coefficients.astype(np.float64)
    bias, weights, threads = coefficients[0], coefficients[1:], numba.get_num_threads()
    loss, gradient = _sums(problem.offsets, problem.indices, problem.labels, weights, bias, threads)
    penalized = np.append(bias if penalize_bias else 0, weights)
    value = loss / problem.rows + problem.l2 / 2 * np.square(penalized).sum()
    return float(value), gradient / problem.rows + problem.l2 * penalized


@numba.njit(parallel=True, cache=True)
def _sums(
    offsets: np.ndarray, indices: np.ndarray, labels: np.ndarray, weights: np.ndarray, bias: float, parts: int
) -> tuple[float, np.ndarray]:
    loss = 0.0
    gradients = np.zeros((parts, 1 + len(weights)))
    for part in numba.prange(parts):
        gradient = gradients[part]
        for row in range(len(labels) * part // parts, len(labels) * (part + 1) // parts):
            logit = bias
            for cell in range(offsets[row], offsets[row + 1]):
                logit += weights[indices[cell]]
            odds = np.exp(logit)
            loss += np.log1p(odds) - labels[row] * logit
            residual = odds / (1 + odds) - labels[row]
            gradient[0] += residual
            for cell in range(offsets[row], offsets[row + 1]):
                gradient[1 + indices[cell]] += residual
    return loss, gradients.sum(axis=0)
