"""Opens files of any format as one dataset."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from clickrank.engine import Engine
from clickrank.log.dataset import Dataset, Origin
from clickrank.log.files import LogFile
from clickrank.log.pieces import Footer, read_footer
from clickrank.log.staging import stage
from clickrank.log.text_options import TextOptions
from clickrank.storage import Location

_LARGEST_ROW_GROUP = 5_000_000
_LARGEST_ROW_GROUP_BYTES = 2**30
_FOOTER_THREADS = 16


def footers_in_place(files: Sequence[LogFile], time: str | None) -> dict[LogFile, Footer]:
    """The files that can be read where they lie: Parquet whose row groups fit a worker's memory."""
    parquet = [file for file in files if file.format == "parquet"]
    with ThreadPoolExecutor(_FOOTER_THREADS) as threads:
        footers = list(threads.map(lambda file: read_footer(file.location, time), parquet))
    return {
        file: footer
        for file, footer in zip(parquet, footers, strict=True)
        if all(one.rows <= _LARGEST_ROW_GROUP and one.bytes <= _LARGEST_ROW_GROUP_BYTES for one in footer.row_groups)
    }


def staged(
    engine: Engine, files: Sequence[LogFile], options: TextOptions, folder: Location
) -> dict[LogFile, list[Footer]]:
    with engine.deal(list(enumerate(files)), [file.likely_rows for file in files]) as partitions:
        done = partitions.map(
            lambda hand: [(number, stage(file, options, folder / str(number))) for number, file in hand]
        )
    return {files[number]: footers for hand in done for number, footers in hand}


def dataset_of(name: str, files: Sequence[LogFile], footers: dict[LogFile, list[Footer]]) -> Dataset:
    return Dataset.of(
        name,
        (Origin(str(file.location), footers[file], file.partition, file.format in ("csv", "json")) for file in files),
    )
