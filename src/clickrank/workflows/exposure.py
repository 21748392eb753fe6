"""Counts each item's recent impressions, and chooses how much they weigh when a whole catalogue is ranked."""

import numpy as np

from clickrank.evaluation.pointwise import Evaluation
from clickrank.log.names import unique
from clickrank.log.splits import Part
from clickrank.model.exposure import Exposure
from clickrank.model.ranker import Ranker
from clickrank.ranking.exposure import DEFAULT_WEIGHT, choose_exposure
from clickrank.ranking.item_counts import ItemCounts, count_items, item_columns
from clickrank.training.rows import pieces_of
from clickrank.workflows.fitting import Fitted
from clickrank.workflows.intake import Intake
from clickrank.workflows.job import Job

_LOOKED_AT_ROWS = 50_000


def learn_exposure(
    job: Job, intake: Intake, first: Fitted, validation: Evaluation | None, fitted: list[Part]
) -> Exposure | None:
    """The choice sees counts of the training rows only. Those that are stored are of the `fitted` parts."""
    log, given = job.config.log, job.config.rank.exposure
    if not log.item:
        return None
    with job.clock.stage("evaluate", "Counting each item's recent impressions"):
        candidates = [name for name in first.scorer.encoder.columns if name not in (log.user, log.position)]
        columns = _item_columns(intake, log.item, candidates)
        counts = _count(intake, [Part.TRAIN], columns)
        weight = None if given == "auto" else float(given)
        window = None
        if validation and log.user and first.scorer.kind != "multinomial":
            ranker = Ranker.of(first.scorer, first.terms, 0, columns)
            weight, window = choose_exposure(ranker, counts, validation.sample, log.user, weight)
        elif weight is None:
            weight = DEFAULT_WEIGHT if log.user else 0.0
        if fitted != [Part.TRAIN]:
            counts = _count(intake, fitted, columns)
    return counts.exposure(weight, window)


def _item_columns(intake: Intake, item: str, candidates: list[str]) -> list[str]:
    pieces, rows = pieces_of(intake.profile.pieces, [Part.TRAIN])
    largest = intake.reader.read(pieces[int(np.argmax(rows))], unique([item, *candidates]), [Part.TRAIN])
    return item_columns(largest.table[:_LOOKED_AT_ROWS], item, candidates, intake.prepared.preparation.history)


def _count(intake: Intake, parts: list[Part], columns: list[str]) -> ItemCounts:
    pieces = pieces_of(intake.profile.pieces, parts)[0]
    return count_items(intake.engine, pieces, intake.reader, parts, columns, intake.windows.end_of(parts[-1]))
