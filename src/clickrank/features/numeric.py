"""The ways in which columns become numbers: arrays of shape (dimensions, rows), with NaN for null."""

from dataclasses import dataclass
from functools import reduce
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa

from clickrank.columns import cells
from clickrank.errors import DataError, listing
from clickrank.glm.losses import logit
from clickrank.numerics.arrays import Array

_PRIOR_IMPRESSIONS = 10.0
_PRIOR_CLICKS = 2.0


@dataclass(frozen=True)
class Product:
    """One column, or the product of several."""

    columns: tuple[str, ...]
    kind: Literal["product"] = "product"

    def numbers(self, table: pa.Table) -> Array:
        return reduce(np.multiply, (cells.numbers(table[column]) for column in self.columns))[None]

    def names(self) -> list[str | None]:
        return [None]


@dataclass(frozen=True)
class Vector:
    column: str
    length: int
    kind: Literal["vector"] = "vector"

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    def numbers(self, table: pa.Table) -> Array:
        offsets, elements = cells.vectors(table[self.column])
        lengths = np.diff(offsets)
        if len(wrong := lengths[(lengths != 0) & (lengths != self.length)]):
            raise DataError(f"a row has {wrong[0]} numbers, and training had {self.length}.", "vector")
        if lengths.all():
            return elements.reshape(-1, self.length).T
        values = np.full((len(lengths), self.length), np.nan)
        values[lengths > 0] = elements.reshape(-1, self.length)
        return values.T

    def names(self) -> list[str | None]:
        return [str(place) for place in range(self.length)]


@dataclass(frozen=True)
class History:
    """A key's earlier click rate, smoothed toward the training rate, and how often it was shown."""

    columns: tuple[str, str]
    """The columns that hold the key's clicks and its impressions."""
    prior: float = 0.5
    kind: Literal["history"] = "history"

    @property
    def smoothing(self) -> float:
        """The impressions that the training rate counts for. Where clicks are rare, a few without one say little."""
        return max(_PRIOR_IMPRESSIONS, _PRIOR_CLICKS / self.prior)

    def numbers(self, table: pa.Table) -> Array:
        clicks, impressions = (np.nan_to_num(cells.numbers(table[column])) for column in self.columns)
        rate = (clicks + self.smoothing * self.prior) / (impressions + self.smoothing)
        return np.stack([logit(rate), np.log1p(impressions)])

    def names(self) -> list[str | None]:
        return ["log odds of a click", "log(1 + impressions)"]


Numeric: TypeAlias = Product | Vector | History


@dataclass(frozen=True)
class Moments:
    """Mergeable means and variances, which stay exact for large values with a small spread."""

    rows: int
    count: Array
    mean: Array
    squares: Array

    @classmethod
    def of(cls, values: Array) -> "Moments":
        known = ~np.isnan(values)
        count = known.sum(axis=1)
        mean = values.sum(axis=1, where=known) / np.maximum(count, 1)
        deviations = values - mean[:, None]
        deviations[~known] = 0
        return cls(values.shape[1], count, mean, np.einsum("ij,ij->i", deviations, deviations))

    def __add__(self, other: "Moments") -> "Moments":
        count = self.count + other.count
        step = other.mean - self.mean
        share = other.count / np.maximum(count, 1)
        squares = self.squares + other.squares + step**2 * self.count * share
        return Moments(self.rows + other.rows, count, self.mean + step * share, squares)

    @property
    def deviation(self) -> Array:
        """It is exactly 0 for a constant column, to which rounding would give a tiny spread."""
        deviation = np.sqrt(self.squares / np.maximum(self.count, 1))
        return np.where(deviation > 1e-13 * np.abs(self.mean), deviation, 0.0)


@dataclass(frozen=True)
class Scaled:
    """Numbers with their training statistics. A null takes the mean."""

    source: Numeric
    standardized: bool = True
    mean: tuple[float, ...] = ()
    deviation: tuple[float, ...] = ()
    had_nulls: bool = False

    def fitted(self, moments: Moments) -> "Scaled":
        if not np.isfinite(moments.squares).all():
            raise DataError(
                f"The numbers of {listing(self.source.columns)} are too large to standardize. "
                "Move them to `features.binned`, or take a logarithm in `log.derive`.",
                "number",
            )
        mean, deviation = tuple(moments.mean.tolist()), tuple(moments.deviation.tolist())
        return Scaled(self.source, self.standardized, mean, deviation, bool(moments.count.min() < moments.rows))

    @property
    def scale(self) -> Array:
        return np.array([deviation if self.standardized and deviation else 1.0 for deviation in self.deviation])

    @property
    def center(self) -> Array:
        return np.array(self.mean) * self.standardized

    def values(self, table: pa.Table) -> tuple[Array, Array]:
        """Returns the scaled numbers, and which rows had a null."""
        values = self.source.numbers(table)
        if np.isinf(values).any():
            raise DataError("a cell is infinite, or not a number. Correct it, or leave it empty.", "number")
        nulls = np.isnan(values)
        if nulls.any():
            values = np.where(nulls, np.array(self.mean)[:, None], values)
        scaled = values - self.center[:, None]
        scaled /= self.scale[:, None]
        return scaled, np.asarray(nulls.any(axis=0))
