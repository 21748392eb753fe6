"""Splits the logits of an input's rows into one share for each feature."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from clickrank.messages.summaries import OutputSummary
from clickrank.models.scorer import Scorer
from clickrank.scoring.score_rows import GoodRows, Scored
from clickrank.scoring.scoring_pipeline import ScoringPipeline
from clickrank.scoring.write_scores import open_scoring
from clickrank.transforms.rows.reader import Rows

MAX_PRINTED_ROWS = 1000


def write_shares(pipeline: ScoringPipeline, input: str, output: str, keep: Sequence[str], number: int) -> OutputSummary:
    def share_columns(scorer: Scorer, scored: Scored) -> dict[str, Any]:
        shares = scorer.explain(scored.rows.table, number)
        return {"logit": scored.logits[number]} | {f"share_{name}": share for name, share in shares.items()}

    with open_scoring(pipeline, input, output, keep) as task:
        return task.publish(task.write_rows(share_columns))


def first_shares(pipeline: ScoringPipeline, input: str, number: int) -> list[dict[str, Any]]:
    data = pipeline.open(input)
    pipeline.refuse_partial_files(data)
    if data.rows > MAX_PRINTED_ROWS:
        pipeline.findings.add(
            "first_rows",
            f"Only the first {MAX_PRINTED_ROWS:,} of {data.rows:,} rows are explained here. "
            "Give --output for all of them.",
        )
    starts = accumulate((fragment.rows for fragment in data.fragments), initial=0)
    first_rows = [start for start in starts if start < MAX_PRINTED_ROWS]
    fragments = data.fragments if pipeline.uses_other_rows else data.fragments[: len(first_rows)]
    ready = pipeline.prepare(pipeline.fixed(data.with_fragments(fragments), top_slot=False), pipeline.model.columns)
    explained: list[dict[str, Any]] = []
    for fragment, first_row in zip(ready.data.fragments, first_rows, strict=False):
        rows, sums = GoodRows(ready.reader, None).read(fragment, pipeline.model.columns)
        pipeline.account(ready, sums)
        rows = rows.where(rows.positions + first_row < MAX_PRINTED_ROWS)
        explained += _explanations(pipeline.model.scorer, rows, number, first_row)
    return explained


def _explanations(scorer: Scorer, rows: Rows, number: int, first_row: int) -> list[dict[str, Any]]:
    logits = scorer.logits(rows.table)
    shares = scorer.explain(rows.table, number)
    probabilities = scorer.probabilities(logits)[number].tolist() if scorer.has_probabilities else [None] * len(rows)
    return [
        {
            "row": int(first_row + position),
            "logit": float(logits[number, at]),
            "probability": probabilities[at],
            "shares": {name: float(share[at]) for name, share in shares.items()},
        }
        for at, position in enumerate(rows.positions)
    ]
