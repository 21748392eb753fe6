"""Standard errors of the weights, from the curvature of the objective at its optimum."""

import numpy as np
from scipy.linalg import eigh

from clickrank.arrays import Array
from clickrank.glm.losses import Logistic
from clickrank.optim.lbfgs import Lbfgs
from clickrank.training.fitting import Fit, Fitter

_EXACT_SLOTS = 1000
_EXACT_PRODUCTS = 2e9


def standard_errors(fitter: Fitter, fit: Fit, weight: float) -> tuple[Array, bool]:
    """(outputs, slots), NaN where the data cannot tell; and whether they are exact.

    `weight` is the total of the row weights, which count as repeated rows. The approximate errors
    take the other weights as known, so they are too small for features that go together.
    """
    weights, counts = fit.solution.weights, fitter.layout.counts
    l2 = fit.strength.penalty(fitter.layout, 0.0).l2
    slots = np.flatnonzero(counts)
    products = counts.sum() ** 2 / counts[0] / 2
    is_exact = len(slots) <= _EXACT_SLOTS and products <= _EXACT_PRODUCTS and isinstance(fitter.loss, Logistic)
    variance = np.full(len(counts), np.nan)
    if is_exact:
        variance[slots] = _inverse_diagonal(fitter.objective.exact_hessian(weights, slots) + np.diag(l2[slots]))
    else:
        solver = fitter.solver
        curvature = solver.curvature if isinstance(solver, Lbfgs) else fitter.objective.at(weights, True).curvature
        assert curvature
        np.divide(1, curvature.diagonal + l2, variance, where=curvature.diagonal > 0)
    errors = np.tile(np.sqrt(variance / weight), (len(weights), 1))
    return np.where((weights == 0) & bool(fitter.settings.l1), np.nan, errors), is_exact


def _inverse_diagonal(hessian: Array) -> Array:
    scale = np.sqrt(np.maximum(hessian.diagonal(), 1e-300))
    values, vectors = eigh(hessian / np.outer(scale, scale), driver="evd")
    is_flat = values < 1e-12 * values[-1]
    variance = vectors[:, ~is_flat] ** 2 @ (1 / values[~is_flat]) / scale**2
    return np.where((vectors[:, is_flat] ** 2).sum(axis=1) > 1e-8, np.nan, variance)
