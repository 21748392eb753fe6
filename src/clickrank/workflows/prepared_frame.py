"""The prepared rows of the window as a DataFrame, for the user's own expectations."""

from dataclasses import dataclass

import pyarrow as pa
from pyspark.sql import DataFrame

from clickrank import cells
from clickrank.log.kinds import kind_of, tally
from clickrank.log.names import BAD_INPUT, PIECE, ROW, ByName
from clickrank.log.pieces import Piece
from clickrank.log.reader import Reader
from clickrank.log.splits import INSIDE
from clickrank.log.views import TIME_TEXT, View
from clickrank.spark.bridge import frame_of
from clickrank.workflows.intake import Intake
from clickrank.workflows.job import Job

_OURS = [PIECE, ROW, BAD_INPUT, TIME_TEXT]


@dataclass(frozen=True)
class _GoodRows:
    view: View
    reader: Reader

    @property
    def schema(self) -> pa.Schema:
        return pa.schema(field for field in self.view.schema if field.name not in _OURS)

    def __call__(self, piece: Piece) -> pa.Table:
        table = self.view(piece).select(self.schema.names)
        return table.take(self.reader.read(piece, [], INSIDE).positions)


def prepared_frame(job: Job, intake: Intake) -> DataFrame:
    pieces, time = intake.profile.pieces, intake.reader.time
    types = ByName(intake.opened.columns)
    added = pieces[0].read([name for name in intake.columns if not types.has(name)])
    types |= {field.name: cells.value_type(field.type) for field in added.schema if field.name}
    names = [name for name in types if not time or name != types.spelling(time.name)]
    added_texts = {name for name in names if name in added.column_names and cells.is_text(types[name])}
    texts = [name for name in names if name in intake.opened.untyped or name in added_texts]
    tallies = tally(intake.engine, pieces, texts)
    kinds = {name: kind_of(sorts, lossless=name not in intake.reader.numbers) for name, sorts in tallies.items()}
    view = View(dict(types), job.config.log.timezone, {name: kinds.get(name, "native") for name in names}, time=time)
    return frame_of(job.spark, pieces, _GoodRows(view, intake.reader))
