"""Brings a bounded sample of the training and validation rows to the driver, encoded and with the model's logits."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from clickrank.columns import cells
from clickrank.columns.names import unique
from clickrank.engines.protocol import Broadcast
from clickrank.evaluation.pointwise import yes_or_no
from clickrank.glm.factors import logits_with
from clickrank.glm.matrices import Matrix, OneHot
from clickrank.io.fragments import Fragment
from clickrank.models.scorer import Scorer
from clickrank.numerics.arrays import Array, KeyIndex, combine, uniform
from clickrank.training.crosses.columns import Column
from clickrank.training.training_data import TrainingData
from clickrank.transforms.rows.reader import RowReader, Rows
from clickrank.transforms.split.parts import Part

_MOST_ROWS = 600_000
_MOST_CELLS = 20_000_000
_VALIDATION_SHARE = 1 / 3
_MOST_OUTPUTS = 8
_ODD = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Sample:
    """The training rows come first. Each class or label is one against the rest, and only the commonest are kept."""

    columns: dict[str, Column]
    logits: Array
    clicks: Array
    weights: Array
    """They undo the sampling."""
    chances: Array
    """Each row's chance of being drawn."""
    times: Array
    fitted: int
    """The number of training rows."""


@dataclass(frozen=True)
class Batch:
    matrices: list[Matrix]
    logits: Array
    clicks: Array
    weights: Array
    chances: Array
    times: Array
    draws: Array


def draw_sample(data: TrainingData, scorer: Scorer, features: Mapping[str, int]) -> Sample:
    most = min(_MOST_ROWS, _MOST_CELLS // len(features))
    held_out = min(int(data.profile.good[Part.VALIDATION]), int(most * _VALIDATION_SHARE))
    with data.engine.broadcast(scorer) as shared:
        train, validation = (
            sample_batches(data, part, size, shared, [*features.values()])
            for part, size in ((Part.TRAIN, most - held_out), (Part.VALIDATION, held_out))
        )
    batches, fitted = train + validation, sum(len(batch.draws) for batch in train)
    draws = np.concatenate([batch.draws for batch in batches])
    # In the order of their draws, the rows give the same sums however they lay in the files.
    order = np.argsort(draws + (np.arange(len(draws)) >= fitted))
    columns = {}
    for place, (name, number) in enumerate(features.items()):
        start, stop = scorer.encoder.starts[number : number + 2].tolist()
        columns[name] = _stacked([Column.of(batch.matrices[place], start, stop) for batch in batches], batches, order)
    logits, clicks, weights, chances, times = (
        np.hstack([getattr(batch, name) for batch in batches]).take(order, axis=-1)
        for name in ("logits", "clicks", "weights", "chances", "times")
    )
    return Sample(columns, logits, clicks, (weights / (weights.mean() or 1)).astype(np.float32), chances, times, fitted)


def sample_batches(
    data: TrainingData, part: Part, size: int, scorer: Broadcast[Scorer], features: list[int]
) -> list[Batch]:
    """Half of the sample is clicks, if there are that many."""
    rows, total = data.rows_of(part), int(data.profile.good[part])
    clicked = int(data.profile.clicked_rows[part])
    chances = [max(size / 2, size - other) / max(total - other, 1) for other in (clicked, total - clicked)]
    if data.profile.classes:
        chances = [size / total] * 2
    task = partial(_sample_partition, rows.reader, scorer, features, np.minimum(chances, 1.0))
    with rows.parallelize() as partitions:
        return [batch for batches in partitions.map(lambda partition: [*task(partition)]) for batch in batches]


def _sample_partition(
    reader: RowReader, shared: Broadcast[Scorer], features: list[int], chances: Array, partition: Sequence[Fragment]
) -> Iterator[Batch]:
    scorer = shared.value
    outputs = np.argsort(np.negative(scorer.rates), kind="stable")[:_MOST_OUTPUTS]
    for fragment in partition:
        whole = reader.read(fragment, unique([*scorer.input_columns, *reader.split.columns]), timed=True)
        for rows in whole.batches(scorer.batches(whole.table)):
            matrices = scorer.encoder.encode(rows.table)
            draws = _draws(rows, fragment, reader, scorer, matrices)
            chance = chances[rows.labels.any(axis=0).astype(int)]
            kept = np.flatnonzero(draws < chance)
            matrices = [matrix.take(kept) for matrix in matrices]
            logits = logits_with(scorer.factors, matrices, scorer.weights, len(kept))
            logits, clicks = yes_or_no(scorer, logits, rows.labels[:, kept])
            yield Batch(
                [matrices[number] for number in features],
                logits[outputs].astype(np.float32),
                clicks[outputs].astype(np.float32),
                (1 / chance if rows.weights is None else rows.weights / chance)[kept],
                chance[kept],
                np.zeros(len(kept), np.int64) if rows.times is None else rows.times[kept],
                draws[kept],
            )


def _draws(rows: Rows, fragment: Fragment, reader: RowReader, scorer: Scorer, matrices: list[Matrix]) -> Array:
    """Returns a number in [0, 1) for each row that depends on what the row holds, and not on where it lies."""
    keys = np.zeros(len(rows), np.uint64) if rows.times is None else rows.times.astype(np.uint64)
    for name in reader.split.columns:
        keys = combine(keys, cells.key_hashes(rows.table[name]))
    for name in (name for name in reader.numbers if name in scorer.input_columns):
        keys = combine(keys, np.nan_to_num(cells.numbers(rows.table[name]) + 0.0).view(np.uint64))
    for matrix in matrices:
        if isinstance(matrix, OneHot):
            keys *= _ODD
            keys += matrix.codes[0]
    keys = combine(keys, rows.labels[0].astype(float).view(np.uint64))
    # Only their places tell copies of a row apart. With one draw, all would be kept or none.
    is_copy = KeyIndex(keys).first != np.arange(len(keys))
    return np.where(is_copy, fragment.random_draws(rows.positions + 2**31), uniform(keys))


def _stacked(parts: list[Column], batches: list[Batch], order: Array) -> Column:
    """Joins the batches' columns, and puts the rows in the given order."""
    column = replace(parts[0], cells=np.concatenate([part.cells for part in parts]))
    if column.rows is None:
        values = None if column.values is None else np.concatenate([part.values for part in parts])[order]
        return replace(column, cells=column.cells[order], values=values)
    starts = np.cumsum([0, *(len(batch.draws) for batch in batches)])
    rows = np.argsort(order)[np.concatenate([part.rows + start for part, start in zip(parts, starts, strict=False)])]
    entries = np.argsort(rows, kind="stable")
    return replace(column, cells=column.cells[entries], rows=rows[entries])
