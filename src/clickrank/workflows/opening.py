"""Opens what a config or an option names: files through pyarrow, and what only Spark can read through Spark."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import DataFrame

from clickrank.config.schema import Files
from clickrank.errors import ConfigError, DataError, listing
from clickrank.log.dataset import Dataset, Origin
from clickrank.log.dialect import TextOptions
from clickrank.log.files import LogFile, find_files
from clickrank.log.opening import dataset_of, footers_in_place, staged
from clickrank.log.pruning import Period
from clickrank.redaction import redact
from clickrank.spark.bridge import copy_to_parquet
from clickrank.workflows.job import Job


@dataclass(frozen=True)
class Input:
    source: Files
    files: list[LogFile] | None
    """None where pyarrow cannot reach them."""

    @property
    def name(self) -> str:
        return self.source.table or redact(", ".join(self.source.path or []))


def find_input(job: Job, source: Files, period: Period | None = None) -> Input:
    if not source.path:
        return Input(source, None)
    try:
        files, strays = find_files(source.path, source.format)
    except (ConfigError, OSError):
        if all("://" not in path for path in source.path):
            raise
        return Input(source, None)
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
    return (
        [{"path": str(file.location), "size": file.size, "modified": file.modified} for file in files]
        if files
        else None
    )


def open_input(
    job: Job,
    found: Input,
    expected: Iterable[str],
    verbatim: Iterable[str] = (),
    time: str | None = None,
    insist: bool = True,
) -> Dataset:
    """`expected` names help to find a text file's header; commas in `verbatim` columns are left alone."""
    source, files = found.source, found.files
    if files is None or not _executors_can_read(job, files):
        footers = copy_to_parquet(_frame(job, found), job.folder("copy"))
        dataset = Dataset.of(found.name, [Origin(found.name, footers, {}, source.format in ("csv", "json"))])
    else:
        footers_by_file = {file: [footer] for file, footer in footers_in_place(files, time).items()}
        if others := [file for file in files if file not in footers_by_file]:
            options = TextOptions.of(source, expected, verbatim, insist)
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


def _frame(job: Job, found: Input) -> DataFrame:
    source = found.source
    try:
        if source.table:
            return job.spark.table(source.table)
        # Rows that do not parse fail the job here, as there is no way to account for them.
        reader = job.spark.read.options(header=not source.columns, sep=source.separator or ",", escape='"')
        reader = reader.options(
            multiLine=source.format == "csv", enforceSchema=False, mode="FAILFAST", mergeSchema=True
        )
        frame = reader.format(source.format or "parquet").load(source.path)
        return frame.toDF(*source.columns) if source.columns else frame
    except (AnalysisException, ParseException) as error:
        raise DataError(redact(f"Spark cannot read {found.name}: {str(error).splitlines()[0]}"), "no_files") from None
