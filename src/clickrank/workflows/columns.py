"""Which columns some features need, and how their rows are to be read."""

from collections.abc import Sequence

import numpy as np

from clickrank import cells
from clickrank.config.schema import Log
from clickrank.errors import DataError
from clickrank.features.feature import Feature, KeyedFeature
from clickrank.features.keyed import Bins, Multi, Words
from clickrank.features.numeric import History, Product, Vector
from clickrank.log.dataset import Dataset
from clickrank.log.history import HistoryPlan
from clickrank.log.names import unique
from clickrank.log.reader import Reader
from clickrank.workflows.preparing import Prepared

MAX_VECTOR_LENGTH = 10_000


def feature_inputs(features: Sequence[Feature], history: HistoryPlan) -> list[str]:
    """The columns to prepare. History is looked up afterwards, by its keys."""
    plain = [feature for feature in features if not (feature.numbers and isinstance(feature.numbers.source, History))]
    return unique(
        [
            *(name for feature in plain for name in feature.columns),
            *(name for key in history.keys for name in key),
        ]
    )


def label_inputs(log: Log) -> list[str]:
    return unique([log.weight, log.impressions, log.propensity, log.position, log.user, log.item, log.request])


def verbatim_columns(features: Sequence[Feature]) -> list[str]:
    """Those in which a comma may part values."""
    return [factor.column for factor in _factors(features) if isinstance(factor, Multi | Words)] + list(
        _vectors(features)
    )


def reader_for(features: Sequence[Feature], prepared: Prepared, classes: tuple[str, ...] | None = None) -> Reader:
    products = [feature.numbers.source for feature in features if feature.numbers]
    numbers = [name for source in products if isinstance(source, Product) for name in source.columns]
    numbers += [factor.column for factor in _factors(features) if isinstance(factor, Bins)]
    log = prepared.preparation.log
    weight, impressions, propensity = (log.weight, log.impressions, log.propensity) if prepared.labels else (None,) * 3
    return Reader(
        prepared.time,
        prepared.labels,
        classes,
        weight,
        impressions,
        propensity,
        tuple(unique(numbers)),
        _vectors(features),
    )


def vector_length(data: Dataset, name: str) -> int:
    """The commonest."""
    lengths = np.concatenate([[0], *(np.diff(cells.vectors(sample)[0]) for sample in data.sample(name))]).astype(int)
    length = int(np.bincount(lengths, lengths > 0).argmax())
    if not 0 < length <= MAX_VECTOR_LENGTH:
        raise DataError(
            f"The vectors in {name!r} have {length:,} elements. They must have 1 to {MAX_VECTOR_LENGTH:,}.",
            "limit",
        )
    return length


def _factors(features: Sequence[Feature]) -> list[object]:
    return [factor for feature in features if isinstance(feature, KeyedFeature) for factor in feature.factors]


def _vectors(features: Sequence[Feature]) -> dict[str, int]:
    sources = [feature.numbers.source for feature in features if feature.numbers]
    return {source.column: source.length for source in sources if isinstance(source, Vector)}
