"""Each row's loss and its derivatives, from logits of shape (outputs, rows). None overflows."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from clickrank.glm import kernels
from clickrank.numerics.arrays import Array


def sigmoid(logits: Array) -> Array:
    small = np.exp(-np.abs(logits))
    return np.where(logits >= 0, 1.0, small) / (1 + small)


def logit(probabilities: Array | float) -> Array:
    clipped = np.clip(probabilities, 1e-15, 1 - 1e-15)
    return np.log(clipped) - np.log1p(-clipped)


def log_loss(logits: Array, clicks: Array) -> Array:
    return np.log1p(np.exp(-np.abs(logits))) + (np.maximum(logits, 0) - clicks * logits)


def log_softmax(logits: Array) -> Array:
    shifted = logits - logits.max(axis=0)
    return shifted - np.log(np.exp(shifted).sum(axis=0))


@dataclass(frozen=True)
class Terms:
    """What a pass needs of some rows. Each row is weighted."""

    loss: float
    residuals: Array  # (outputs, rows)
    curvature: Array  # (rows,)


@dataclass(frozen=True)
class Logistic:
    label: int = 0
    """Which of a block's labels is fitted."""

    def terms(self, logits: Array, labels: Array, row_weights: Array | None) -> Terms:
        residuals, curvature = np.empty_like(logits), np.empty_like(logits[0])
        clicks = labels[self.label].astype(float)
        weights = np.zeros(0) if row_weights is None else np.require(row_weights, float, ["C", "W"])
        return Terms(kernels.logistic_terms(logits[0], clicks, weights, residuals[0], curvature), residuals, curvature)

    def constant(self, rates: Array) -> Array:
        """Returns the biases of the best model without features, from each label's rate."""
        return logit(rates[self.label : self.label + 1])

    def constant_loss(self, rates: Array) -> float:
        return float(log_loss(logit(rates), rates)[self.label])


@dataclass(frozen=True)
class Softmax:
    def losses(self, logits: Array, labels: Array) -> Array:
        return -np.take_along_axis(log_softmax(logits), labels, axis=0)[0]

    def terms(self, logits: Array, labels: Array, row_weights: Array | None) -> Terms:
        """The curvature is a mean over the directions that move a probability, so one Hessian serves every class."""
        weights = 1.0 if row_weights is None else row_weights
        logarithms = log_softmax(logits)
        probabilities = np.exp(logarithms)
        return Terms(
            float(-np.sum(weights * np.take_along_axis(logarithms, labels, axis=0))),
            weights * (probabilities - (labels == np.arange(len(logits))[:, None])),
            weights * (probabilities * (1 - probabilities)).sum(axis=0) / (len(logits) - 1),
        )

    def constant(self, rates: Array) -> Array:
        logits = np.log(np.maximum(rates, 1e-15))
        return logits - logits.mean()

    def constant_loss(self, rates: Array) -> float:
        return float(-rates @ log_softmax(self.constant(rates)))


Loss: TypeAlias = Logistic | Softmax
