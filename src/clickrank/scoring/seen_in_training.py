"""Finds out whether a model is being evaluated on rows that it was fitted or tuned on."""

import os
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np

from clickrank.columns import durations
from clickrank.columns.names import unique
from clickrank.config.schema import Files
from clickrank.errors import DataError
from clickrank.io.dataset import Dataset, scan
from clickrank.io.fragments import Fragment
from clickrank.io.sources.discovery import find_source
from clickrank.models.run import Run
from clickrank.scoring.scoring_pipeline import ScoringPipeline
from clickrank.transforms.split.parts import EVERYTHING, GroupSplit, Part, Split, TimeSplit

_COMPARED_BYTES = 2**16


def note_overlap(pipeline: ScoringPipeline, run: Run, path: str, data: Dataset, unseen: dict[str, float]) -> None:
    """`unseen` gives, for each feature, the share of the input's values that the model has no weight for."""
    groups, count = run.model.training.groups, 0
    with suppress(DataError):  # The metrics need neither the manifest, the times nor the groups.
        count, evidence = _count_by_split(pipeline, run, path, data)
    if not count and groups and isinstance(groups[0], str) and not _has_times(pipeline, data):
        count = round(data.rows * (1 - unseen.get(groups[0], 1)))
        evidence = f"have a {groups[0]!r} that the model was trained on"
    if count:
        pipeline.findings.add(
            "seen_in_training",
            f"{count:,} of the {data.rows:,} rows ({count / data.rows:.1%}) {evidence}, so the metrics may be "
            "too good. Evaluate on rows that the model has not seen, such as later ones.",
        )


def _has_times(pipeline: ScoringPipeline, data: Dataset) -> bool:
    return pipeline.log.time is not None and pipeline.log.time not in data.fragments[0].fixed


def _count_by_split(pipeline: ScoringPipeline, run: Run, path: str, data: Dataset) -> tuple[int, str]:
    """Splits the rows as the run split its log. Without times, only the log's own files can be recognized."""
    training, time = run.model.training, pipeline.log.time
    period, evidence = EVERYTHING, "are in the files that the model was trained on"
    if training.chosen_until is None:
        files = find_source(Files(path=[path]), pipeline.runtime, pipeline.findings).identity or []
        logged = {file["path"] for file in files if any(_is_copy(file, other) for other in run.manifest["inputs"])}
        data = data.with_fragments(fragment for fragment in data.fragments if fragment.origin in logged)
    elif _has_times(pipeline, data):
        start, end = datetime.fromisoformat(str(run.manifest["split"]["train"])), training.chosen_until
        period = TimeSplit((durations.to_micros(start), end, end, end))
        last = durations.from_micros(end, pipeline.log.timezone).isoformat()
        evidence = f"lie between {start.isoformat()} and {last}, the period that the model was trained or tuned on"
    else:
        return 0, ""
    split: Split = period
    if training.groups:
        column, test_share = training.groups
        split, evidence = GroupSplit(column, 0.0, test_share, period), f"{evidence}, and not in its test groups"
    if not data.rows:
        return 0, ""
    ready = pipeline.prepare(data, unique([time, *split.columns]))
    reader = replace(ready.reader, split=split)

    def count(fragment: Fragment) -> dict[str, Any]:
        return {"seen": np.count_nonzero(reader.inspect(fragment, [])[2] == Part.TRAIN)}

    return scan(ready.engine, ready.data.fragments, count)["seen"], evidence


def _is_copy(file: dict[str, Any], other: dict[str, Any]) -> bool:
    """Whether it is the same file, moved or not, or a local one with the other's size and last bytes."""
    path, other_path = file["path"], other["path"]
    if "size" in file and file["size"] == other.get("size"):  # A table has a snapshot, and no size.
        with suppress(OSError):
            is_same = file["modified"] == other["modified"] and os.path.basename(path) == os.path.basename(other_path)
            return is_same or (path != other_path and _tail(path) == _tail(other_path))
    return False


def _tail(path: str) -> bytes:
    with open(path, "rb") as stream:
        stream.seek(max(0, os.path.getsize(path) - _COMPARED_BYTES))
        return stream.read()
