"""Measures the models that were current after a night on the rows that came next, which none of them has seen."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from clickrank.columns import cells
from clickrank.columns.names import unique
from clickrank.config import Config
from clickrank.engines.protocol import Broadcast
from clickrank.engines.runtime import Runtime
from clickrank.evaluation.lists import Lists, evaluate_lists, list_column
from clickrank.evaluation.pointwise import row_losses
from clickrank.evaluation.served import OwnRows
from clickrank.io.dataset import scan
from clickrank.io.fragments import Fragment
from clickrank.messages.findings import Findings
from clickrank.models.model import Model
from clickrank.models.scorer import Scorer
from clickrank.numerics.arrays import Array, scramble
from clickrank.ranking.held_out_catalogue import measure_catalogue
from clickrank.ranking.signal_rounds import as_of_test
from clickrank.registry.champion import is_prepared_alike, prepare_test_rows, refuse_other_outputs, served_on_test_rows
from clickrank.training.training_data import TrainingData
from clickrank.transforms.prepare import Prepared
from clickrank.transforms.rows.reader import RowReader
from clickrank.transforms.split.parts import Part, TimeSplit
from clickrank.transforms.split.timeline import Timeline
from clickrank.transforms.split.windows import Windows

_CLUSTERS = 1024
"""One user's rows are not independent of each other. So users are hashed into clusters, whose sums are."""


@dataclass(frozen=True)
class ServedDay:
    rows: int
    losses: Array | None
    """It has a column for each cluster. The first row holds the weights, and each further one a model's loss."""
    lists: dict[str, Lists]
    """The logged lists under "ranking", and a catalogue's under "catalogue". The second model is their "current"."""


def later_rows(trained_on: TrainingData, prepared: Prepared, timeline: Timeline, period: TimeSplit) -> TrainingData:
    """Splits the log anew. Its rows are read as those of `trained_on` were."""
    reader = replace(trained_on.reader, split=period)
    fragments = [one for one in prepared.data.fragments if timeline.overlaps(one, period.starts[0], period.starts[-1])]

    def count(fragment: Fragment) -> dict[int, Array]:
        _, problems, parts = reader.inspect(fragment, [])
        return {fragment.number: np.bincount(parts[problems.codes == 0], minlength=len(Part))}

    counts = scan(trained_on.engine, fragments, count) if fragments else {}
    fragments = [replace(one, part_rows=tuple(counts[one.number].tolist())) for one in fragments]
    preparation = replace(prepared.preparation, top_position=trained_on.prepared.preparation.top_position)
    return replace(
        trained_on,
        prepared=replace(prepared, preparation=preparation),
        windows=Windows(period, period, timeline),
        reader=reader,
        profile=replace(trained_on.profile, fragments=fragments),
    )


def measure_day(
    config: Config, data: TrainingData, models: list[Model], runtime: Runtime, findings: Findings
) -> ServedDay | None:
    """Measures one model or two on the test rows. If there are earlier rows, their items make a catalogue."""
    rows, log = data.rows_of(Part.TEST), config.log
    if not rows.fragments:
        return None
    model, other = models[0], models[1] if models[1:] else None
    refuse_other_outputs(other or model, model)
    lists = {}
    if data.rows_of(Part.TRAIN).fragments:
        ours, *theirs = (as_of_test(one, data, runtime) for one in models)
        lists["catalogue"] = measure_catalogue(config, data, ours, theirs[0] if theirs else None, runtime, findings)
    sums: dict[str, Any] = {"rows": sum(rows.counts), "losses": None}
    if not log.clicks_only:
        own = [_own_rows(one, config, data, runtime, findings) for one in models]
        with rows.engine.broadcast([(one.scorer, its) for one, its in zip(models, own, strict=True)]) as shared:
            sums |= scan(rows.engine, rows.fragments, partial(_loss_sums, rows.reader, shared, log.user or log.request))
        if sums["rows"] and list_column(model):
            served = [
                served_on_test_rows(*one, config, data, runtime, findings) for one in zip(models, own, strict=True)
            ]
            lists["ranking"] = evaluate_lists(rows, model, served[0], served[1] if other else None, config.rank.k)
    return ServedDay(sums["rows"], sums["losses"], {name: one for name, one in lists.items() if one and one.count})


def _own_rows(model: Model, config: Config, data: TrainingData, runtime: Runtime, findings: Findings) -> OwnRows | None:
    """Returns None if the rows already have the model's columns."""
    if is_prepared_alike(model, replace(model, preparation=data.prepared.preparation), data.prepared.columns):
        return None
    ready = prepare_test_rows(model, config, data, runtime, findings, top_slot=False)
    return OwnRows.of(ready.data.fragments, ready.reader)


def _loss_sums(
    reader: RowReader, shared: Broadcast[list[tuple[Scorer, OwnRows | None]]], cluster: str | None, fragment: Fragment
) -> dict[str, Any]:
    """Only the rows that every model can score are counted."""
    models = shared.value
    columns = [name for scorer, own in models if own is None for name in scorer.input_columns]
    rows = reader.read(fragment, unique([*columns, cluster]))
    read = [own.read(fragment, scorer.input_columns) if own else None for scorer, own in models]
    for _, is_good in filter(None, read):
        rows = rows.where(is_good[rows.positions])
    if not len(rows):
        return {"rows": 0}
    keys = fragment.row_ids(rows.positions).astype(np.uint64)
    if cluster:
        keys = np.where(cells.is_empty(rows.table[cluster]), keys, cells.key_hashes(rows.table[cluster]))
    amounts = [np.ones(len(rows))]
    for (scorer, _), own_rows in zip(models, read, strict=True):
        logits = scorer.logits(own_rows[0].take(rows.positions) if own_rows else rows.table)
        amounts.append(row_losses(scorer, scorer.calibrated(logits), rows.labels))
    clusters, weights = (scramble(keys) % np.uint64(_CLUSTERS)).astype(np.int64), rows.weights
    weighted = amounts if weights is None else [weights * one for one in amounts]
    return {"rows": len(rows), "losses": np.stack([np.bincount(clusters, one, _CLUSTERS) for one in weighted])}
