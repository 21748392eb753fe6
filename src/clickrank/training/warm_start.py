"""Where a fit starts: from another model's weights, or from a checkpoint of an earlier try."""

import time
from contextlib import suppress
from datetime import timedelta

import numpy as np
import pyarrow as pa

from clickrank.features.encoder import Encoder
from clickrank.features.feature import DenseFeature, Feature, KeyedFeature
from clickrank.features.keyed import Bins, Keyed
from clickrank.glm.factors import Factors
from clickrank.numerics.arrays import Array
from clickrank.storage.location import Location
from clickrank.training.fitter import Start


def carried_over(old: Encoder, weights: Array, new: Encoder) -> Array:
    """Returns weights that give the same logits under a new encoder. New features and values start at zero."""
    old_scale, old_center = old.units()
    scale, center = new.units()
    per_unit = weights / old_scale
    carried = np.zeros((len(weights), new.width))
    numbers = {feature.name: number for number, feature in enumerate(old.features)}
    for number, feature in enumerate(new.features):
        known = numbers.get(feature.name)
        if known is None or type(old.features[known]) is not type(feature):
            continue
        start, stop = new.starts[number], new.starts[number + 1]
        old_weights = per_unit[:, old.starts[known] : old.starts[known + 1]]
        if isinstance(feature, DenseFeature):
            size = min(old_weights.shape[1], stop - start)
            carried[:, start : start + size] = old_weights[:, :size]
        else:
            keys = _old_keys(old.features[known], feature, new.vocabularies[number].keys)
            carried[:, start + 1 : stop] = old_weights[:, old.vocabularies[known].codes(keys)]
    carried[:, 0] = weights[:, 0] - per_unit @ old_center + carried @ center
    return carried * scale


def carried_factors(old: Encoder, factors: Factors, new: Encoder) -> Factors:
    """Gives each value its vector under a new encoder. A vector's position is carried over as a weight would be."""
    places = carried_over(old, factors.places[None] + 1.0, new)[0].round().astype(np.int64) - 1
    indices = np.flatnonzero(places[1:] >= 0) + 1
    return Factors(new.starts, indices, factors.vectors[places[indices]])


def _old_keys(old: Feature, new: Feature, keys: Array) -> Array:
    """Quantiles move between fits, so a bin takes the weight of the old bin that held its middle."""
    before, now = _only_factor(old), _only_factor(new)
    if not (isinstance(before, Bins) and isinstance(now, Bins) and now.edges):
        return keys
    edges = np.array(now.edges)
    middles = np.concatenate([[np.nextafter(edges[0], -np.inf)], (edges[1:] + edges[:-1]) / 2, [edges[-1], np.nan]])
    was, is_now = (bins.tokens(pa.table({bins.column: middles})) for bins in (before, now))
    renamed = dict(zip(is_now.keys[is_now.codes].tolist(), was.keys[was.codes].tolist(), strict=True))
    return np.array([renamed.get(key, key) for key in keys.tolist()], np.uint64)


def _only_factor(feature: Feature) -> Keyed | None:
    return feature.factors[0] if isinstance(feature, KeyedFeature) and len(feature.factors) == 1 else None


class Checkpoint:
    """The latest weights of one fit. Its file is named for the run's inputs, so a rerun finds it."""

    def __init__(self, file: Location, every: timedelta) -> None:
        self._file = file
        self._every = every.total_seconds()
        self._saved = time.monotonic()

    def save(self, start: Start) -> None:
        if time.monotonic() - self._saved >= self._every:
            facts = {"l2": repr(start.l2), "steps": str(start.steps)}
            table = pa.table({"weight": start.weights.ravel()}, metadata=facts)
            with suppress(FileNotFoundError):  # A run of the same inputs has just finished, and cleared the folder.
                self._file.write_table(table, use_dictionary=False, compression="none")
            self._saved = time.monotonic()

    def load(self, shape: tuple[int, ...]) -> Start | None:
        with suppress(OSError, ValueError):  # A checkpoint only saves time: one that is gone or torn is no error.
            table = self._file.read_table()
            facts = table.schema.metadata
            return Start(table["weight"].to_numpy().reshape(shape).copy(), float(facts[b"l2"]), int(facts[b"steps"]))
        return None
