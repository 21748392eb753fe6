"""Saves and loads a model's folder. Weights are stored per unit of the original column, and nothing is a pickle."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, FiniteFloat, ValidationError

from clickrank.errors import DataError
from clickrank.features.encoder import Encoder, numbered_coefficients
from clickrank.features.feature import Feature
from clickrank.glm.factors import Factors
from clickrank.io.sources.files import reading
from clickrank.models.calibration import Calibration
from clickrank.models.exposure import Exposure
from clickrank.models.model import Model, Training
from clickrank.models.scorer import Kind, Scorer
from clickrank.numerics.arrays import Array, offsets_of
from clickrank.storage.location import Location
from clickrank.transforms.preparation import Preparation

FORMAT_VERSION = 2


class _Encoder(BaseModel):
    features: list[Feature]
    rows: int
    terms: int
    """The number of coefficients."""


class _Exposure(BaseModel):
    weight: float
    window_days: int | None
    has_signals: bool = False


class _Description(BaseModel):
    format_version: int
    kind: Kind
    outputs: tuple[str, ...]
    bias: FiniteFloat | list[FiniteFloat]
    threshold: FiniteFloat | list[FiniteFloat]
    rates: tuple[float, ...]
    calibration: Calibration | None
    preparation: Preparation
    encoder: _Encoder
    training: Training
    exposure: _Exposure | None
    rank: int = 0
    vectors: int = 0
    """The number of values that have a vector."""


def weights_table(model: Model) -> pa.Table:
    encoder, coefficients, parts = model.scorer.encoder, model.coefficients, []
    names = pa.array([feature.name for feature in encoder.features], pa.string()).take(coefficients["feature"])
    for output, weights in enumerate(model.scorer.original_units()[1]):
        columns = {"feature": names, "value": coefficients["value"], "weight": weights, "count": coefficients["count"]}
        if model.std_errors is not None:
            errors = (model.std_errors[output] / encoder.units()[0])[encoder.coefficient_indices()]
            columns["std_error"] = pa.array(errors, mask=~np.isfinite(errors))
        if model.scorer.kind != "binary":
            columns["class"] = pa.repeat(model.scorer.outputs[output], len(coefficients))
        columns["key"] = coefficients["key"].cast(pa.int64(), safe=False)
        if model.scorer.factors:
            columns["vector"] = _vector_column(model.scorer.factors, encoder)
        parts.append(pa.table(columns))
    return pa.concat_tables(parts)


def _vector_column(factors: Factors, encoder: Encoder) -> pa.Array:
    has_vector = factors.places[encoder.coefficient_indices()] >= 0
    offsets = offsets_of(has_vector * factors.rank).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, factors.vectors.ravel(), mask=pa.array(~has_vector))


def save_model(model: Model, folder: Location) -> None:
    scorer, is_binary = model.scorer, model.scorer.kind == "binary"
    biases = scorer.original_units()[0].tolist()
    description = _Description(
        format_version=FORMAT_VERSION,
        kind=scorer.kind,
        outputs=scorer.outputs,
        bias=biases[0] if is_binary else biases,
        threshold=scorer.threshold,
        rates=scorer.rates,
        calibration=scorer.calibration,
        preparation=model.preparation.redacted(),
        encoder=_Encoder(features=list(scorer.features), rows=scorer.encoder.rows, terms=len(model.coefficients)),
        training=model.training,
        exposure=_Exposure.model_validate(model.exposure, from_attributes=True) if model.exposure else None,
        rank=scorer.rank,
        vectors=len(scorer.factors.indices) if scorer.factors else 0,
    )
    table = weights_table(model)
    repeating = [name for name in ("feature", "count", "class") if name in table.column_names]
    compression = {name: "snappy" if name in (*repeating, "value") else "none" for name in table.column_names}
    options = {"use_dictionary": repeating, "compression": compression, "write_statistics": False}
    (folder / "weights.parquet").write_table(table, **options)
    if model.exposure:
        (folder / "items.parquet").write_table(model.exposure.items)
    if model.exposure and model.exposure.signals:
        from clickrank.signals.stored import save_signals

        save_signals(model.exposure.signals, folder / "signals")
    if model.history:
        model.history.copy(folder / "history")
    (folder / "model.json").write_json(description.model_dump(mode="json"))


def load_model(folder: Location) -> Model:
    description = _read_description(folder / "model.json")
    file = folder / "weights.parquet"
    table = _read_table(file)
    try:
        coefficients = numbered_coefficients(description.encoder.features, table.slice(0, description.encoder.terms))
        scorer, std_errors = _scorer(description, coefficients, table)
    except (IndexError, KeyError, TypeError, ValueError, pa.ArrowException) as error:
        raise _damaged(file, error) from None
    scorer = replace(scorer, has_probabilities=not description.preparation.log.clicks_only)
    exposure = _exposure(description.exposure, folder) if description.exposure else None
    history = _history(folder / "history", len(description.preparation.history.keys))
    return Model(scorer, coefficients, description.preparation, description.training, std_errors, history, exposure)


def _exposure(stored: _Exposure, folder: Location) -> Exposure:
    exposure = Exposure(stored.weight, stored.window_days, _read_table(folder / "items.parquet"))
    if not stored.has_signals:
        return exposure
    from clickrank.signals.stored import load_signals

    try:
        with _reading(folder / "signals"):
            return replace(exposure, signals=load_signals(folder / "signals"))
    except (IndexError, KeyError, TypeError, ValueError) as error:
        raise _damaged(folder / "signals", error) from None


def _scorer(description: _Description, coefficients: pa.Table, table: pa.Table) -> tuple[Scorer, Array | None]:
    """Returns the scorer and its standard errors, both converted from the original units to standardized ones."""
    shape = len(description.outputs), description.encoder.terms
    weights = table["weight"].to_numpy().reshape(shape)
    features = coefficients["feature"]
    if features.null_count or (np.diff(features) < 0).any() or not np.isfinite(weights).all():
        raise ValueError("its rows are not those that model.json describes")
    stored = description.encoder
    encoder = Encoder(stored.features, coefficients, stored.rows, description.preparation.key_rules)
    scale, center = encoder.units()
    by_index, indices = np.zeros((len(weights), encoder.width)), encoder.coefficient_indices()
    by_index[:, indices] = weights
    by_index[:, 0] = np.array(description.bias) + by_index @ center
    std_errors = None
    if "std_error" in table.column_names:
        std_errors = np.zeros_like(by_index)
        std_errors[:, indices] = table["std_error"].fill_null(np.nan).to_numpy().reshape(shape) * scale[indices]
    thresholds = tuple(np.atleast_1d(description.threshold).tolist())
    kind, outputs, rates = description.kind, description.outputs, description.rates
    factors = _factors(description, encoder, table["vector"]) if description.rank else None
    scorer = Scorer(encoder, by_index * scale, kind, outputs, rates, thresholds, description.calibration, factors)
    return scorer, std_errors


def _factors(description: _Description, encoder: Encoder, column: pa.ChunkedArray) -> Factors:
    indices = encoder.coefficient_indices()[column.is_valid().to_numpy()]
    vectors = np.array(pc.list_flatten(column), float).reshape(description.vectors, description.rank)
    if len(indices) != len(vectors) or not np.isfinite(vectors).all():
        raise ValueError("its vectors are not those that model.json describes")
    return Factors(encoder.starts, indices, vectors)


def _history(folder: Location, keys: int) -> Location | None:
    """The sums are read only when rows are scored, which is too late to find one missing or cut short."""
    for sums in (folder / str(key) for key in range(keys)):
        if not (files := sums.files()):
            raise _damaged(sums, FileNotFoundError())
        for file, _ in files:
            with _reading(file):
                file.open_parquet().close()
    return folder if keys else None


def _read_table(file: Location) -> pa.Table:
    with _reading(file):
        return file.read_table()


@contextmanager
def _reading(file: Location) -> Iterator[None]:
    try:
        with reading(str(file)):
            yield
    except (DataError, FileNotFoundError) as error:
        raise _damaged(file, error.__context__ or error) from None


def _read_description(file: Location) -> _Description:
    try:
        stored = file.read_json()
        if stored["format_version"] <= FORMAT_VERSION:
            stored["preparation"] = {"key_rules": 1, **stored["preparation"]}  # The first models did not record them.
            return _Description.model_validate(stored)
    except (FileNotFoundError, KeyError, TypeError, ValidationError, ValueError) as error:
        raise _damaged(file, error) from None
    raise DataError(
        f"{file} has format version {stored['format_version']}, and this clickrank reads up to {FORMAT_VERSION}. "
        "It was written by a newer version: upgrade clickrank.",
        "format_version",
    )


def _damaged(file: Location, error: BaseException) -> DataError:
    reason = "it is missing" if isinstance(error, FileNotFoundError) else " ".join(str(error).split())[:160]
    return DataError(
        f"The model is damaged: {file} cannot be read ({reason}). Restore the file, `clickrank rollback`, or train "
        "again.",
        "damaged_model",
    )
