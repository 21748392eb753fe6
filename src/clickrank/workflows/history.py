"""Adds history columns: from the log's own labels when training, and from a model's stored sums when scoring."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from clickrank.features.plan import history_columns
from clickrank.log.dataset import Dataset, Origin
from clickrank.log.history import SUMS, HistoryView
from clickrank.log.names import PIECE, ROW
from clickrank.log.pieces import Piece, read_footer
from clickrank.spark.bridge import attach, copy_to_parquet, frame_of
from clickrank.spark.history import period_sums, with_history
from clickrank.spark.session import sql_session
from clickrank.storage import Location
from clickrank.workflows.job import Job


def sum_history(job: Job, pieces: list[Piece], view: HistoryView) -> Location:
    """A folder with the sums of each key."""
    folder, rows = job.folder("history"), frame_of(sql_session(job.spark, "UTC"), pieces, view)
    for number in range(len(view.plan.keys)):
        for part, footer in enumerate(copy_to_parquet(period_sums(rows, f"key{number}"), job.folder("sums"))):
            footer.file.move((folder / str(number)).make_folder() / f"{part}.parquet")
    return folder


def add_history(job: Job, pieces: list[Piece], view: HistoryView, sums: Location, keys: Sequence[int]) -> list[Piece]:
    """`keys` are the numbers of those to look up."""
    session, plan = sql_session(job.spark, "UTC"), view.plan
    rows = frame_of(session, pieces, view).drop("clicks", "impressions")
    window = plan.periods(plan.window) if plan.window else None
    for number in keys:
        footers = [read_footer(file) for file, _ in (sums / str(number)).files()]
        stored = frame_of(session, Dataset.of(str(sums), [Origin(str(sums), footers, {}, False)]).pieces, _Sums())
        rows = with_history(rows, f"key{number}", stored, plan.periods(plan.lag), window, (f"c{number}", f"i{number}"))
    names = [name for number in keys for name in history_columns(plan.keys[number])]
    rows = rows.select(PIECE, ROW, *(f"{kind}{number}" for number in keys for kind in "ci"))
    return attach(rows.toDF(PIECE, ROW, *names), pieces, job.folder("columns"), shuffled=True)


@dataclass(frozen=True)
class _Sums:
    schema = SUMS

    def __call__(self, piece: Piece) -> pa.Table:
        return piece.read(SUMS.names)
