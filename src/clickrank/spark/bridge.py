"""Between pieces and DataFrames. pyarrow does the reading and writing, so Spark needs no storage driver."""

import pickle
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import pyarrow as pa
from pyspark import TaskContext
from pyspark.errors import AnalysisException, ParseException, PythonException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from clickrank.engine import balanced
from clickrank.errors import ConfigError, DataError, suggestion
from clickrank.log.names import PIECE
from clickrank.log.pieces import Footer, Piece
from clickrank.log.recipe import DERIVED
from clickrank.log.staging import write_pieces
from clickrank.log.views import write_extras
from clickrank.storage import Location

_PARTITIONS_PER_CORE = 4
_PIECES_PER_PARTITION = 16


class PieceView(Protocol):
    @property
    def schema(self) -> pa.Schema: ...

    def __call__(self, piece: Piece) -> pa.Table: ...


def frame_of(session: SparkSession, pieces: Sequence[Piece], view: PieceView) -> DataFrame:
    hands = balanced(pieces, [piece.rows for piece in pieces], session.sparkContext.defaultParallelism)

    def read(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for number in batch["id"].to_pylist():
                for piece in hands[number]:
                    yield from view(piece).combine_chunks().to_batches()

    return session.range(len(hands), numPartitions=len(hands)).mapInArrow(read, from_arrow_schema(view.schema))


def attach(frame: DataFrame, pieces: Sequence[Piece], folder: Location, shuffled: bool) -> list[Piece]:
    """The pieces with the frame's columns added. It has a row for each of theirs."""
    if shuffled:
        cores = frame.sparkSession.sparkContext.defaultParallelism
        partitions = max(min(len(pieces), _PARTITIONS_PER_CORE * cores), len(pieces) // _PIECES_PER_PARTITION, 1)
        frame = frame.repartition(partitions, PIECE).sortWithinPartitions(PIECE)
    rows = {piece.number: piece.rows for piece in pieces}
    _in_each_partition(frame, lambda batches: list(write_extras(folder, rows, batches)))
    return [piece.with_extra(folder, frame.columns[2:]) for piece in pieces]


def copy_to_parquet(frame: DataFrame, folder: Location) -> list[Footer]:
    def write(batches: Iterable[pa.RecordBatch]) -> list[Footer]:
        task = TaskContext.get()
        assert task
        # Each attempt has its own folder, because a retry may be given other rows.
        own = folder / f"{task.partitionId():05}-{task.taskAttemptId()}"
        return write_pieces((pa.Table.from_batches([batch]) for batch in batches), own)

    return [footer for footers in _in_each_partition(frame, write) for footer in footers]


def _in_each_partition(frame: DataFrame, task: Callable[[Iterable[pa.RecordBatch]], Any]) -> list[Any]:
    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        yield pa.record_batch({"result": [pickle.dumps(task(batches))]})

    names = frame.columns
    # `mapInArrow` looks columns up by name, and would take a dot in one for a nested field.
    plain = frame.toDF(*(f"_{place}" for place in range(len(names))))
    results = plain.mapInArrow(lambda batches: run(batch.rename_columns(names) for batch in batches), "result binary")
    with refusals_from_workers():
        return [pickle.loads(row.result) for row in results.collect()]


@contextmanager
def refusals_from_workers() -> Iterator[None]:
    try:
        yield
    except PythonException as error:
        if ours := re.search(r"clickrank\.errors\.\w+: (.+)", str(error)):
            raise DataError(ours[1], "prepare") from None
        raise


@contextmanager
def blaming_config(setting: str, names: Iterable[str] = ()) -> Iterator[None]:
    try:
        yield
    except (AnalysisException, ParseException) as error:
        said = re.split(r"\n|; line \d+ pos| SQLSTATE", str(error).strip())[0]
        if unknown := re.search(r"UNRESOLVED_COLUMN.*? name (`.+?`) cannot", said):
            name = unknown[1].replace("`", "")
            raise DataError(
                f"{setting} uses {name!r}, and there is no such column. {suggestion(name, names)}", "columns"
            ) from None
        said = said.replace(DERIVED, "")
        raise ConfigError(f"Spark cannot work out {setting}: {said}", "expression") from None
