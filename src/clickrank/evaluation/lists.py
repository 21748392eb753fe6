"""Measures how well the model orders the logged rows of each request or user.

The same scan measures the logged order, recent popularity and the current model, and pairs each with the model.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from clickrank.columns import cells
from clickrank.columns.names import unique
from clickrank.engines.partitioning import row_shards
from clickrank.engines.sums import add_up
from clickrank.evaluation.metrics.paired import compare_lists, paired_sums
from clickrank.evaluation.metrics.ranking import list_metrics
from clickrank.evaluation.served import Served
from clickrank.io.fragments import Fragment
from clickrank.messages.summaries import Record
from clickrank.models.exposure import CLICKS
from clickrank.models.model import Model
from clickrank.numerics.arrays import Array, KeyIndex, scramble, shard_rows
from clickrank.numerics.means import Mean
from clickrank.transforms.rows.reader import RowSet

_REPORTED = ["model", "logged", "popularity"]
_BASELINE_DEVIATIONS = 2
_LAST = -1e300
"""The score of a row that has no place in an order."""


@dataclass(frozen=True)
class Lists:
    by: str
    k: int
    means: dict[str, dict[str, Mean]]
    """The metrics of the model and of each baseline."""
    paired: dict[str, dict[str, dict[str, Mean]]]
    """The model's differences from each baseline, and from the "current" model."""
    about: Record = field(default_factory=dict)
    """Anything else that the summary says."""

    @property
    def count(self) -> int:
        return int(self.means["model"]["ndcg"].sums[0]) if self.means else 0

    def against(self, ranker: str, deviations: float) -> Record | None:
        """Returns None if that ranker ordered no list."""
        sums = self.paired.get(ranker)
        return compare_lists(sums, deviations) if sums and sums["ndcg"]["lead"].sums[0] else None

    def summary(self) -> Record:
        intervals = {
            ranker: {name: one.interval() for name, one in means.items()} for ranker, means in self.means.items()
        }
        against = {ranker: found for ranker in self.means if (found := self.against(ranker, _BASELINE_DEVIATIONS))}
        return {"by": self.by, "k": self.k, "lists": self.count, **self.about, **intervals, "against": against}


def list_column(model: Model) -> str | None:
    """Returns the column that makes the lists. A model that predicts classes has none."""
    log = model.preparation.log
    return None if model.scorer.kind == "multinomial" else log.request or log.user


def evaluate_lists(logged: RowSet, model: Model, served: Served, current: Served | None, k: int) -> Lists:
    """Orders by the first label. The model must have a `list_column`."""
    log, reader, shards = model.preparation.log, logged.reader, row_shards(logged.engine, sum(logged.counts))
    by, item, position = str(list_column(model)), log.item, log.position
    if any(position in fragment.fixed for fragment in logged.fragments):  # These rows came without positions.
        position = None
    models = {"model": served, "current": current} if current else {"model": served}
    columns = unique([*(name for one in models.values() for name in one.shared_columns), by, item, position])

    def send(partition: Sequence[Fragment]) -> Iterator[tuple[int, dict[str, Array]]]:
        models, exposure = shared.value
        for fragment in partition:
            rows = reader.read(fragment, columns)
            rows = rows.where(~cells.is_empty(rows.table[by]))
            key_rules = models["model"].scorer.key_rules
            keys = cells.key_hashes(rows.table[by], key_rules)
            if item:
                items = cells.key_hashes(rows.table[item], key_rules)
            else:  # In a log that names no items, each row counts as a different item.
                items = fragment.row_ids(rows.positions).astype(np.uint64)
            found = {"keys": keys, "clicked": rows.labels[0] > 0, "items": items}
            found |= {name: one.scores(fragment, rows) for name, one in models.items()}
            if position:
                found["logged"] = -cells.numbers(rows.table[position])
            if exposure:
                found["popularity"] = exposure.recent(CLICKS, items)
            for shard, taken in shard_rows(keys, shards):
                yield shard, {name: column[taken] for name, column in found.items()}

    def measure(_: int, received: list[dict[str, Array]]) -> dict[str, Any]:
        return _sums({name: np.concatenate([part[name] for part in received]) for name in received[0]}, k)

    with logged.engine.broadcast((models, model.exposure)) as shared, logged.parallelize() as partitions:
        sums = add_up(partitions.shuffle(send, shards, measure))
    return Lists(by, k, sums.get("means", {}), sums.get("paired", {}))


def _sums(columns: dict[str, Array], k: int) -> dict[str, Any]:
    lists, clicked = KeyIndex(columns["keys"]).groups()[1], columns["clicked"]
    # A tie is settled at random, so that no ranker gains from the order of the log or of the ids.
    tie_order = scramble(columns["items"] ^ columns["keys"])

    def measured(ranker: str, rows: Array | slice = slice(None)) -> dict[str, Array]:
        scores = np.nan_to_num(columns[ranker][rows], nan=_LAST)
        return list_metrics(lists[rows], scores, clicked[rows], tie_order[rows], k)

    each = {ranker: measured(ranker) for ranker in _REPORTED if ranker in columns}
    paired = {ranker: paired_sums(each["model"], theirs) for ranker, theirs in each.items() if ranker != "model"}
    if "current" in columns:
        both = ~np.isnan(columns["current"])
        paired["current"] = paired_sums(
            each["model"] if both.all() else measured("model", both), measured("current", both)
        )
    means = {ranker: {name: Mean.of(values) for name, values in metrics.items()} for ranker, metrics in each.items()}
    return {"means": means, "paired": paired}
