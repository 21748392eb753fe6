"""Brings the columns that a step has computed back to the fragments that they were computed for.

`frame_of` turns fragments into a DataFrame with only the columns that a step needs, and their `row_addresses`.
`add_sidecars` stores the step's result beside each fragment, so the log's other columns are never rewritten.
`send_to_fragments` is for steps that run on the engine.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from clickrank.columns.names import FRAGMENT
from clickrank.engines.partitioning import row_shards
from clickrank.engines.protocol import Engine, Result
from clickrank.io.dataframes import in_each_partition
from clickrank.io.fragments import Fragment, locate, sidecar_file
from clickrank.numerics.arrays import split_by
from clickrank.storage.location import Location

SCRATCH = {"use_dictionary": False, "write_statistics": False}
"""The Parquet options for numbers that are read back soon."""
_PARTITIONS_PER_CORE = 2
_FRAGMENTS_PER_PARTITION = 8


def regrouped(frame: DataFrame, fragments: int, cores: int) -> DataFrame:
    """Brings the rows of each fragment together again after a shuffle."""
    partitions = max(min(fragments, _PARTITIONS_PER_CORE * cores), fragments // _FRAGMENTS_PER_PARTITION, 1)
    return frame.repartition(partitions, FRAGMENT).sortWithinPartitions(FRAGMENT)


def add_sidecars(
    frame: DataFrame,
    fragments: Sequence[Fragment],
    names: list[str],
    columns_of: Callable[[Fragment, pa.Table], Sequence[pa.ChunkedArray | np.ndarray]],
    folder: Location,
) -> list[Fragment]:
    """Returns the fragments with the columns `names`, which `columns_of` makes of a fragment's rows in the frame.

    Those rows may come in any order, but they must come together.
    """
    by_number = {fragment.number: fragment for fragment in fragments}

    def write(batches: Iterable[pa.RecordBatch]) -> None:
        for number, runs in by_fragment(batches):
            columns = columns_of(by_number[number], pa.Table.from_batches(list(runs)))
            sidecar_file(folder, number).write_table(pa.table(columns, names=names), write_statistics=False)

    in_each_partition(frame, write)
    return [fragment.with_sidecar(folder, names) for fragment in fragments]


def send_to_fragments(
    engine: Engine,
    files: Sequence[Location],
    schema: pa.Schema,
    fragments: Sequence[Fragment],
    finish: Callable[[list[Fragment], pa.Table], Result],
    width: int = 1,
) -> list[Result]:
    """Calls `finish` on groups of fragments, with the rows of `files` whose column `id` points into them.

    A row counts `width` times toward the size of a group.
    """
    shards = row_shards(engine, width * sum(fragment.rows for fragment in fragments))

    def send(partition: Sequence[Location | None]) -> Iterator[tuple[int, pa.Table]]:
        """Every shard gets a part, even an empty one, since every fragment needs its sidecar."""
        for file in partition:
            table = file.read_table() if file else schema.empty_table()
            yield from enumerate(map(table.take, split_by(locate(table["id"].to_numpy())[0] % shards, shards)))

    def receive(shard: int, received: list[pa.Table]) -> Result:
        return finish([one for one in fragments if one.number % shards == shard], pa.concat_tables(received))

    items: Sequence[Location | None] = files or [None]
    with engine.parallelize(items, [1] * len(items)) as partitions:
        return partitions.shuffle(send, shards, receive)


def by_fragment(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, Iterator[pa.RecordBatch]]]:
    """Yields each fragment's number with its rows, which must come together."""
    return groupby(_runs_of_one_fragment(batches), key=lambda run: run[FRAGMENT][0].as_py())


def _runs_of_one_fragment(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        starts = np.flatnonzero(np.diff(batch[FRAGMENT].to_numpy(), prepend=-1))
        yield from (batch[start:stop] for start, stop in zip(starts, [*starts[1:], len(batch)], strict=False))
