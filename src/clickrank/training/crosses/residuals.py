"""What a model leaves unexplained in some rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clickrank.numerics.arrays import Array

_LOWEST_LOGIT = -60  # Its exponential still fits a float32.


@dataclass(frozen=True)
class Residuals:
    """The residuals of one output. Each array has one weighted value for each row."""

    errors: Array
    curvatures: Array

    @classmethod
    def of(cls, logits: Array, clicks: Array, weights: Array) -> "Residuals":
        probabilities = 1 / (1 + np.exp(-np.maximum(logits, _LOWEST_LOGIT)))
        return cls(weights * (clicks - probabilities), weights * probabilities * (1 - probabilities))

    @cached_property
    def dispersion(self) -> float:
        """The errors' variance for each unit of curvature. It is about 1 if no row is weighted or sampled away."""
        return float((np.square(self.errors).sum() + 1e-12) / (self.curvatures.sum() + 1e-12))
