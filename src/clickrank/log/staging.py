"""Copies what cannot be read in pieces where it lies (text, ORC, huge row groups) to Parquet."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
from pyarrow import orc

from clickrank.log.csv_reader import read_csv
from clickrank.log.files import LogFile, reading
from clickrank.log.json_reader import read_json
from clickrank.log.pieces import PIECE_ROWS, Footer, read_footer
from clickrank.log.text_options import TextOptions
from clickrank.storage import Location

_PIECE_BYTES = 2**26
_PIECE_CELLS = 2**25


def stage(file: LogFile, options: TextOptions, folder: Location) -> list[Footer]:
    with reading(str(file.location)):
        return write_pieces(tables_of(file, options), folder)


def tables_of(file: LogFile, options: TextOptions) -> Iterator[pa.Table]:
    """The file's rows, a few at a time."""
    if file.format == "csv":
        yield from read_csv(file, options)
    elif file.format == "json":
        yield from read_json(file, options)
    elif file.format == "orc":
        with file.location.filesystem.open_input_file(file.location.path) as source:
            stripes = orc.ORCFile(source)
            yield from (pa.Table.from_batches([stripes.read_stripe(number)]) for number in range(stripes.nstripes))
    else:
        with file.location.open_parquet(buffer_size=2**20, pre_buffer=False) as source:
            yield from (pa.Table.from_batches([batch]) for batch in source.iter_batches(use_threads=False))


def write_pieces(tables: Iterable[pa.Table], folder: Location) -> list[Footer]:
    footers = []
    for number, table in enumerate(_regrouped(tables)):
        file = folder / f"{number}.parquet"
        file.write_table(table, row_group_size=PIECE_ROWS, write_statistics=False, store_schema=True)
        footers.append(read_footer(file))
    return footers


def _regrouped(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    held: list[pa.Table] = []
    types: dict[str, pa.DataType] = {}
    rows = size = 0
    for table in tables:
        if not table.num_columns:
            continue
        own = {field.name: field.type for field in table.schema}
        is_full = rows + len(table) > min(PIECE_ROWS, _PIECE_CELLS // len(types | own)) or size > _PIECE_BYTES
        changes_type = any(types.get(name, kind) != kind for name, kind in own.items())
        if held and (is_full or changes_type):
            yield pa.concat_tables(held, promote_options="default")
            held, types, rows, size = [], {}, 0, 0
        held.append(table)
        types |= own
        rows += len(table)
        size += table.nbytes
    if held:
        yield pa.concat_tables(held, promote_options="default")
