"""Computes every metric of single rows, such as log loss and AUC, in one scan."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from clickrank.columns import cells
from clickrank.columns.names import unique
from clickrank.engines.protocol import Broadcast
from clickrank.engines.sums import total
from clickrank.evaluation.breakdown import DETAILED_OUTPUTS, harm_sums, row_amounts, slice_sums
from clickrank.evaluation.metrics.binary import SCORE_BINS, Scores, plain, ratio
from clickrank.evaluation.served import OwnRows
from clickrank.glm.losses import Softmax, log_loss, logit
from clickrank.io.fragments import Fragment
from clickrank.models.scorer import ScoredBatch, Scorer
from clickrank.numerics.arrays import Array
from clickrank.numerics.means import Mean
from clickrank.transforms.daily_sums import ByDay, Daily
from clickrank.transforms.rows.reader import RowReader, Rows, RowSet

_FEWEST_SCORE_BINS = 2**10


@dataclass(frozen=True)
class Sample:
    """A bounded sample of rows, with as many clicks as possible. Their weights undo the sampling."""

    tables: list[pa.Table]
    logits: Array
    labels: Array
    weights: Array

    def __add__(self, other: "Sample") -> "Sample":
        pairs = ((self.logits, other.logits), (self.labels, other.labels), (self.weights, other.weights))
        return Sample(self.tables + other.tables, *map(np.hstack, pairs))

    @property
    def table(self) -> pa.Table:
        return cells.stacked(self.tables)


@dataclass(frozen=True)
class Champion:
    """The current model, with the same fragments as its transforms prepare them."""

    scorer: Broadcast[Scorer]
    rows: OwnRows


@dataclass(frozen=True)
class Request:
    identities: Sequence[str] = ()
    """Columns, such as the user's, that the sample keeps beside the model's inputs."""
    sampling: tuple[float, float] | None = None
    """The shares of rows without and with a click to bring back."""
    champion: Champion | None = None


@dataclass(frozen=True)
class Evaluation:
    """The sums over some rows from which every metric of single rows follows."""

    scorer: Scorer
    rows: int
    loss: Mean
    over_constant: Mean
    """The row-by-row excess of the loss over that of the model which always predicts the training rates."""
    by_output: dict[int, Scores]
    days: Daily
    slices: dict[int, Array]
    """These and `days` are the sums of `row_amounts`, which `GroupSums` reads."""
    unseen_counts: Array
    added_loss: Array
    confusion: Array | None = None
    """Only a multinomial model has one. It has a row for each true class, and a column for each predicted one."""
    over_champion: Mean | None = None
    sampled: Sample | None = None

    def scores(self, output: int = 0) -> Scores:
        return self.by_output[output]

    def with_thresholds(self, thresholds: tuple[float, ...]) -> "Evaluation":
        scores = {output: self.scores(output).with_threshold(one) for output, one in enumerate(thresholds)}
        return replace(self, scorer=replace(self.scorer, thresholds=thresholds), by_output=scores)

    @property
    def sample(self) -> Sample:
        assert self.sampled, "Only a request with `sampling` brings back a sample."
        return self.sampled

    def excess(self, over: Literal["constant", "champion"]) -> Mean | None:
        """Returns the paired difference in loss, if the other model scored any of the rows."""
        found = self.over_constant if over == "constant" else self.over_champion
        return found if found and found.sums[0] else None

    @property
    def unseen(self) -> dict[str, float]:
        return unseen_shares(self.scorer, self.unseen_counts)

    @property
    def harm(self) -> dict[str, float]:
        """Says for each feature how much lower the first output's loss would be without it."""
        changes = self.added_loss / self.loss.sums[0]
        return {one.name: float(change) for one, change in zip(self.scorer.features, changes, strict=True)}

    def metrics(self) -> dict[str, Any]:
        scorer = self.scorer
        each = [
            self.scores(output).metrics(rate, threshold)
            for output, (rate, threshold) in enumerate(zip(scorer.rates, scorer.thresholds, strict=True))
        ]
        if scorer.kind == "binary":
            return {"rows": self.rows, **each[0]}
        loss = self.loss.value
        constant_loss = loss - self.over_constant.value
        aucs = [one["auc"] for one in each if one["auc"] is not None]
        metrics: dict[str, Any] = {
            "rows": self.rows,
            "log_loss": loss,
            "normalized_entropy": ratio(loss, constant_loss),
            "auc": ratio(sum(aucs), len(aucs)),
            "constant": {"log_loss": constant_loss},
            "labels": dict(zip(scorer.outputs, each, strict=True)),
        }
        if (confusion := self.confusion) is not None:
            metrics |= {
                "accuracy": ratio(confusion.trace(), confusion.sum()),
                "confusion": [[*map(plain, row)] for row in confusion],
            }
        return metrics


def unseen_shares(scorer: Scorer, counts: Array) -> dict[str, float]:
    return {one.name: float(new / every) for one, (new, every) in zip(scorer.features, counts, strict=True) if every}


def evaluate(rows: RowSet, scorer: Scorer, request: Request) -> Evaluation:
    """Scans the rows once. There must be at least one."""
    with rows.engine.broadcast(scorer) as shared, rows.parallelize() as partitions:
        return Evaluation(scorer, **total(partitions, partial(_measure_partition, shared, rows.reader, request)))


def row_losses(scorer: Scorer, logits: Array, labels: Array) -> Array:
    return Softmax().losses(logits, labels) if scorer.kind == "multinomial" else log_loss(logits, labels).mean(axis=0)


def yes_or_no(scorer: Scorer, logits: Array, labels: Array) -> tuple[Array, Array]:
    """Returns each output's logits and labels. A class is treated as one against the rest."""
    if scorer.kind != "multinomial":
        return logits, labels.astype(float)
    return logit(scorer.probabilities(logits)), (labels == np.arange(len(logits))[:, None]).astype(float)


def _measure_partition(
    shared: Broadcast[Scorer], reader: RowReader, request: Request, partition: Sequence[Fragment]
) -> Iterator[dict[str, Any]]:
    """Yields each batch's sums, under the names of the fields of `Evaluation`."""
    scorer, champion = shared.value, request.champion
    columns = unique([*scorer.input_columns, *request.identities])
    for fragment in partition:
        whole = reader.read(fragment, columns, timed=True)
        if not len(whole):
            continue
        if champion:
            old = champion.scorer.value
            old_table, is_scored = champion.rows.read(fragment, old.input_columns)
        for rows in whole.batches(scorer.batches(whole.table)):
            batch = ScoredBatch(scorer, rows.table)
            weights = np.ones(len(rows)) if rows.weights is None else rows.weights
            losses = row_losses(scorer, scorer.calibrated(batch.logits), rows.labels)
            sums = _sums(scorer, batch, rows, losses, weights, ByDay(reader.days(rows)))
            if champion:
                both = is_scored[rows.positions]
                old_logits = old.calibrated(old.logits(old_table.take(rows.positions[both])))
                excess = losses[both] - row_losses(old, old_logits, rows.labels[:, both])
                sums["over_champion"] = Mean.of(excess, weights[both])
            if request.sampling:
                chances = np.array(request.sampling)[rows.labels.any(axis=0).astype(int)]
                kept = fragment.random_draws(rows.positions) < chances
                table = pa.table({name: cells.plain(rows.table[name].filter(kept)) for name in columns})
                sums["sampled"] = Sample(
                    [table], batch.logits[:, kept], rows.labels[:, kept], (weights / chances)[kept]
                )
            yield sums


def _sums(
    scorer: Scorer, batch: ScoredBatch, rows: Rows, losses: Array, weights: Array, by_day: ByDay
) -> dict[str, Any]:
    raw, logits = batch.logits, scorer.calibrated(batch.logits)
    each, clicks = yes_or_no(scorer, logits, rows.labels)
    own_losses = log_loss(each[:DETAILED_OUTPUTS], clicks[:DETAILED_OUTPUTS]) if len(each) > 1 else losses[None]
    amounts = row_amounts(weights, clicks, scorer.probabilities(raw), own_losses)
    bins = max(SCORE_BINS // len(each), _FEWEST_SCORE_BINS)
    sums = {
        "rows": len(rows),
        "loss": Mean.of(losses, weights),
        "over_constant": Mean.of(losses - _constant_losses(scorer, logits.shape, rows.labels), weights),
        "by_output": {
            at: Scores.of(each[at], clicks[at], weights, one, bins) for at, one in enumerate(scorer.thresholds)
        },
        "days": Daily(by_day.days, dict(enumerate(map(by_day.sum, amounts.T)))),
        "slices": slice_sums(scorer.features, batch, amounts),
        "unseen_counts": batch.unseen,
        "added_loss": harm_sums(
            len(scorer.features), batch, yes_or_no(scorer, raw, rows.labels)[0][0], clicks[0], weights
        ),
    }
    if scorer.kind == "multinomial":
        pairs = rows.labels[0].astype(np.int64) * len(logits) + logits.argmax(axis=0)
        sums["confusion"] = np.bincount(pairs, weights, len(logits) ** 2).reshape(len(logits), -1)
    return sums


def _constant_losses(scorer: Scorer, shape: tuple[int, ...], labels: Array) -> Array:
    """Returns the losses of the model that always predicts the training rates."""
    rates = np.array(scorer.rates)[:, None]
    logits = np.log(rates) if scorer.kind == "multinomial" else logit(rates)
    return row_losses(scorer, np.broadcast_to(logits, shape), labels)
