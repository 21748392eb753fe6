"""A Spark DataFrame or an Arrow table as the output of `score` or `rank`, for a Python program."""

import atexit
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType, UserDefinedType

from clickrank.engines.connect.session import refuse_unreachable
from clickrank.engines.runtime import Runtime
from clickrank.io.catalog import literal_path
from clickrank.io.output import PendingOutput, whole_parts
from clickrank.messages.summaries import OutputSummary
from clickrank.storage.location import Location
from clickrank.storage.remote import RemoteLocation, beside, move_files
from clickrank.storage.temporary import temporary_folder

_PREFIX = "clickrank-frames-"


@dataclass
class ResultFrame:
    """Receives the rows of an output."""

    like: DataFrame | None = None
    """An input that is a Spark DataFrame, which makes the result one too."""
    rows: DataFrame | pa.Table | None = None


@dataclass(frozen=True)
class OutputFrame(PendingOutput):
    result: ResultFrame

    @classmethod
    def of(cls, result: ResultFrame, runtime: Runtime) -> "OutputFrame":
        return cls(runtime.folder("output").make_folder(), result)

    def publish(self, reported: Mapping[str, int], bad_rows: int) -> OutputSummary:
        parts, _ = beside(self.parts, whole_parts, self.parts, reported, bad_rows, "the result")
        if self.result.like is None:
            self.result.rows = pa.concat_tables((part.read_table() for part in parts), promote_options="permissive")
        else:
            self.result.rows = self._as_dataframe(parts, self.result.like)
        return {"path": "the result", "quarantine": None}

    def _as_dataframe(self, parts: list[Location], like: DataFrame) -> DataFrame:
        """The files must outlive the DataFrame object, since the frames that are made from it read them too."""
        spark, work = like.sparkSession, self.temporary.parent
        is_remote = isinstance(work, RemoteLocation)
        folder = folder_until_exit(work.parent, spark if is_remote else None) / work.name
        move_files({part: folder / part.name for part in parts})
        paths = [literal_path(folder / part.name) for part in parts]
        # Parquet holds such a type, MLlib's vector for one, as a plain struct.
        special = {one.name: one for one in like.schema if isinstance(one.dataType, UserDefinedType)}
        schema = StructType([special.get(one.name, one) for one in spark.read.parquet(paths[0]).schema])
        return spark.read.schema(schema).parquet(*paths)


@cache
def folder_until_exit(parent: Location, server: SparkSession | None = None) -> Location:
    """Makes a folder that is deleted when Python exits. `server` is the session through which `parent` is reached."""
    cleanup = ExitStack()

    def delete() -> None:
        with suppress(Exception):  # The session may have been stopped. A later job then sweeps the folder up.
            if server:
                refuse_unreachable(server)
            cleanup.close()

    atexit.register(delete)
    return cleanup.enter_context(temporary_folder(parent, _PREFIX))
