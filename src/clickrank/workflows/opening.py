"""Opens what a config or an option names: files through pyarrow, and what only Spark can read through Spark."""

import re
from dataclasses import dataclass
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame

from clickrank.config.schema import Files
from clickrank.errors import ClickrankError, ConfigError, DataError, listing
from clickrank.log.dataset import Dataset, Origin
from clickrank.log.files import LogFile, find_files, format_by_name
from clickrank.log.opening import dataset_of, footers_in_place, staged
from clickrank.log.pruning import Period
from clickrank.log.text_options import ColumnHints, TextOptions
from clickrank.redaction import redact
from clickrank.spark.bridge import copy_to_parquet
from clickrank.workflows.job import Job


@dataclass(frozen=True)
class Input:
    source: Files
    files: list[LogFile] | None
    """None where pyarrow cannot reach them."""
    unreachable: str = ""
    """What pyarrow said then."""

    @property
    def name(self) -> str:
        return self.source.table or redact(", ".join(self.source.path or []))


def find_input(job: Job, source: Files, period: Period | None = None) -> Input:
    if not source.path:
        return Input(source, None)
    try:
        files, strays = find_files(source.path, source.format)
    except (ConfigError, OSError) as error:
        if all("://" not in path for path in source.path):
            raise
        return Input(source, None, str(error))
    if strays:
        job.note(
            "skipped_files",
            f"These files were passed over, as they are not of the data's format: {listing(map(str, strays))}.",
        )
    return Input(source, (period or Period()).files(files))


def identity(job: Job, found: Input) -> list[dict[str, Any]] | None:
    """Each file's path, size and time. None if that does not say whether the rows have changed."""
    files = found.files
    if files is None and found.source.table:
        frame = _frame(job, found)
        try:
            is_stored = job.spark.catalog.getTable(found.source.table).tableType in ("MANAGED", "EXTERNAL")
            files = find_files(frame.inputFiles(), "parquet")[0] if is_stored else None
        except (AnalysisException, DataError, OSError):
            return None
    if not files:
        return None
    return [{"path": str(file.location), "size": file.size, "modified": file.modified} for file in files]


def open_input(job: Job, found: Input, hints: ColumnHints, time: str | None = None, insist: bool = True) -> Dataset:
    """Unless `insist`, the source's separator is only the first to be tried."""
    source, files = found.source, found.files
    if files is None or not _executors_can_read(job, files):
        dataset = _copied_by_spark(job, found)
    else:
        footers_by_file = {file: [footer] for file, footer in footers_in_place(files, time).items()}
        if others := [file for file in files if file not in footers_by_file]:
            options = TextOptions.of(source, hints, insist)
            engine = job.engine(sum(file.likely_rows for file in others))
            footers_by_file |= staged(engine, others, options, job.folder("staged"))
        dataset = dataset_of(found.name, files, footers_by_file)
    if not dataset.columns:
        raise DataError(f"{found.name} is empty. Check the path, and whatever writes there.", "empty")
    return dataset


def _executors_can_read(job: Job, files: list[LogFile]) -> bool:
    location = files[0].location
    if location.is_local:
        return True

    def probe(_: object) -> bool:
        try:
            return location.exists()
        except OSError:
            return False

    with job.engine(sum(file.likely_rows for file in files)).deal([location], [1]) as partitions:
        return all(partitions.map(probe))


def _copied_by_spark(job: Job, found: Input) -> Dataset:
    frame = _frame(job, found)
    try:
        footers = copy_to_parquet(frame, job.folder("copy"))
    except (PySparkException, Py4JJavaError) as error:
        _refuse_damaged(found, error)
        raise
    return Dataset.of(found.name, [Origin(found.name, footers, {}, _format(found.source) in ("csv", "json"))])


def _format(source: Files) -> str:
    name = source.path[0].rpartition("/")[2] if source.path else ""
    return source.format or format_by_name(name) or "parquet"


def _frame(job: Job, found: Input) -> DataFrame:
    source = found.source
    try:
        if source.table:
            return job.spark.table(source.table)
        frame = job.spark.read.options(**_spark_options(source)).format(_format(source)).load(source.path)
        return frame.toDF(*source.columns) if source.columns else frame
    except (PySparkException, Py4JJavaError) as error:
        _refuse_damaged(found, error)
        said = str(getattr(error, "java_exception", error)).splitlines()[0]
        if found.unreachable and "PATH_NOT_FOUND" not in said:
            message = f"{found.unreachable} Spark cannot read it either: {said}"
            raise ClickrankError(redact(message), "storage") from None
        raise DataError(redact(f"Spark cannot read {found.name}: {said}"), "no_files") from None


def _refuse_damaged(found: Input, error: Exception) -> None:
    if cause := re.search(r"\[(MALFORMED|FAILED_READ_FILE|CANNOT_READ).{,300}", str(error)):
        raise DataError(redact(f"Spark cannot read {found.name}: {cause[0]}"), "damaged") from None


def _spark_options(source: Files) -> dict[str, Any]:
    # A row that does not parse fails the job, as there is no way to account for it here.
    options: dict[str, Any] = {"mode": "FAILFAST", "mergeSchema": True, "primitivesAsString": True}
    if source.encoding:
        options["encoding"] = source.encoding
    if _format(source) == "csv":
        separator = source.separator or ("\t" if ".tsv" in str(source.path) else ",")
        options |= {"header": not source.columns, "sep": separator, "multiLine": True, "enforceSchema": False}
        options |= {"quote": "" if source.quoted is False else '"', "escape": '"'}
    return options
