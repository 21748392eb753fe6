"""The pipeline as a `pyspark.ml` Estimator."""

from clickrank.ml.classifier import ClickClassifier
from clickrank.ml.fitted import ClickClassificationModel

__all__ = ["ClickClassificationModel", "ClickClassifier"]
