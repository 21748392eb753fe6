"""The parameters of the estimator and its model, each with the getter and setter that MLlib users expect."""

from collections.abc import Callable
from functools import partial
from typing import Any

from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.param.shared import (
    HasFeaturesCol,
    HasLabelCol,
    HasPredictionCol,
    HasProbabilityCol,
    HasRawPredictionCol,
    HasWeightCol,
)

COLUMN_KINDS = ("categorical", "numeric", "binned", "raw", "text", "vector", "hashed")


def _param(name: str, doc: str, convert: Callable[[Any], Any] | None = None) -> Param[Any]:
    return Param(Params._dummy(), name, doc, convert)


def _columns(kind: str) -> Param[list[str]]:
    return _param(f"{kind}Cols", f"As `features.{kind}`.", TypeConverters.toListString)


class ClickParams(HasFeaturesCol, HasLabelCol, HasWeightCol, HasPredictionCol, HasProbabilityCol, HasRawPredictionCol):
    categoricalCols = _columns("categorical")
    numericCols = _columns("numeric")
    binnedCols = _columns("binned")
    rawCols = _columns("raw")
    textCols = _columns("text")
    vectorCols = _columns("vector")
    hashedCols = _columns("hashed")
    multiCols = _param("multiCols", "As `features.multi`: array columns, or text columns with their separators.")
    crosses = _param("crosses", "As `features.crosses`.", lambda crosses: [list(cross) for cross in crosses])
    timeCol = _param("timeCol", "Validate on the latest rows by this column.", TypeConverters.toString)
    groupCol = _param("groupCol", "Validate on whole groups of this column.", TypeConverters.toString)
    validationShare = _param("validationShare", "Held out to choose the penalty and factors.", TypeConverters.toFloat)
    kind = _param("kind", '"binary" or "multinomial".', TypeConverters.toString)
    l2 = _param("l2", 'As `model.l2`: "auto", a number, or a list to choose from.')
    l1 = _param("l1", "As `model.l1`.", TypeConverters.toFloat)
    factors = _param("factors", 'As `model.factors`: a rank, "auto", or 0 for a linear model.')
    threshold = _param("threshold", "The least probability that is predicted as 1.", TypeConverters.toFloat)
    settings = _param("settings", "Other config keys, dotted, with their values.", dict)
    workDir = _param("workDir", "For temporary files; open to the driver and executors.", TypeConverters.toString)

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(**{f"{kind}Cols": [] for kind in COLUMN_KINDS}, multiCols=[], crosses=[], settings={})
        self._setDefault(validationShare=0.1, kind="binary", l2="auto", l1=0.0, factors=0, threshold=0.5)

    def __getattr__(self, accessor: str) -> Callable[..., Any]:
        """`getL2()` and `setL2(value)`, and the same for every other parameter."""
        verb, name = accessor[:3], accessor[3:4].lower() + accessor[4:]
        if verb not in ("get", "set") or not isinstance(vars(self).get(name), Param):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {accessor!r}")
        return partial(self.getOrDefault, name) if verb == "get" else lambda value: self._set(**{name: value})

    def _value(self, name: str) -> Any:
        return self.getOrDefault(name) if self.isDefined(name) else None
