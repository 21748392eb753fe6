"""Adds history columns: from the log's own labels when training, and from a model's stored sums when scoring.

It runs on the engine and not in Spark SQL, where passing the rows through the JVM would cost more than the fit.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from clickrank.engines.partitioning import row_shards
from clickrank.engines.runtime import Runtime
from clickrank.errors import DataError
from clickrank.io.dataset import Dataset, Origin, parallelize_fragments
from clickrank.io.fragments import Fragment, locate, read_footer, sidecar_file
from clickrank.numerics.arrays import Array, combine, shard_rows
from clickrank.storage.location import Location
from clickrank.storage.remote import beside
from clickrank.storage.reserved_names import is_hidden
from clickrank.transforms.history.periods import HistoryView, history_columns
from clickrank.transforms.history.sums import Sums
from clickrank.transforms.sidecars import SCRATCH, send_to_fragments

SUMS = pa.schema({"key": pa.int64(), "period": pa.int64(), "clicks": pa.float64(), "impressions": pa.float64()})
_ANSWERS = pa.schema({"id": pa.int64(), "clicks": pa.float64(), "impressions": pa.float64()})


class _Lookups(NamedTuple):
    keys: Array
    periods: Array
    ids: Array
    """Each holds the number of the fragment that asks, and the lookup's place among that fragment's."""


def sum_history(fragments: list[Fragment], view: HistoryView, runtime: Runtime) -> Location:
    """Returns a folder with the sums of each key."""
    folder, keys = runtime.folder("history"), range(len(view.plan.keys))
    rows = sum(fragment.rows for fragment in fragments)
    engine = runtime.engine(rows)
    shards = row_shards(engine, rows)

    def send(partition: Sequence[Fragment]) -> Iterator[tuple[int, tuple[int, Sums]]]:
        # A missing file means a damaged model, so even a shard with no sums has to be written.
        yield from ((shard, (0, Sums.joined([]))) for shard in range(shards))
        for fragment in partition:
            for key, sums in enumerate(view.sums(fragment, keys)):
                yield from ((shard, (key, sums.take(some))) for shard, some in shard_rows(sums.keys, shards))

    def write(shard: int, received: list[tuple[int, Sums]]) -> None:
        for key in keys:
            hashes, *others = Sums.joined([sums for number, sums in received if number == key]).merged()
            table = pa.table([hashes.view(np.int64), *others], schema=SUMS)
            (folder / f"{key}/{shard}-of-{shards}.parquet").write_table(table, use_dictionary=SUMS.names[1:])

    with parallelize_fragments(engine, fragments) as partitions:
        partitions.shuffle(send, shards, write)
    return folder


def history_parts(sums: Location, keys: Iterable[int]) -> list[Location]:
    """Lists the files of these keys. A missing file is an error, as its keys would seem to have had no impressions."""
    parts = []
    for folder in (sums / str(key) for key in keys):
        files = [file for file, _ in folder.files() if not is_hidden(file.name)]
        # Older models number their parts without the total.
        whole = [{f"{part}{of}.parquet" for part in range(len(files))} for of in (f"-of-{len(files)}", "")]
        if not files or {file.name for file in files} not in whole:
            raise missing_history(folder)
        parts += files
    return parts


def missing_history(folder: Location) -> DataError:
    return DataError(
        f"The model's history in {folder} is missing, or a part of it is. If its run was pruned while this job used "
        "it, run the job again. Otherwise restore the files, `clickrank rollback`, or train again.",
        "damaged_model",
    )


def add_history(
    fragments: list[Fragment], view: HistoryView, sums: Location, keys: Sequence[int], runtime: Runtime
) -> list[Fragment]:
    """Returns the fragments with the history columns of the keys that have these numbers."""
    answers = _answers(fragments, view, _stored(runtime.shared(sums), keys), keys, runtime)
    names = [name for key in keys for name in history_columns(view.plan.keys[key])]
    folder = runtime.folder("columns")

    def write(own: list[Fragment], received: pa.Table) -> None:
        ids, *amounts = (column.to_numpy() for column in received.columns)
        numbers, places = locate(ids)
        for fragment in own:
            lookups, is_own = view.lookups(fragment, keys), numbers == fragment.number
            totals = np.zeros((2, sum(len(one.keys) for one in lookups)))
            totals[:, places[is_own]] = [one[is_own] for one in amounts]
            columns: list[Array] = []
            for one in lookups:
                columns.extend(totals.take(one.of_rows, axis=1))
                totals = totals[:, len(one.keys) :]
            sidecar_file(folder, fragment.number).write_table(pa.table(columns, names), **SCRATCH)

    send_to_fragments(runtime.engine(sum(one.rows for one in fragments)), answers, _ANSWERS, fragments, write)
    return [fragment.with_sidecar(folder, names) for fragment in fragments]


def _stored(sums: Location, keys: Sequence[int]) -> Sequence[Fragment]:
    footers = beside(sums, lambda: [read_footer(file) for file in history_parts(sums, keys)])
    return Dataset.of(str(sums), [Origin(str(sums), footers, {}, False)]).fragments


def _answers(
    fragments: list[Fragment], view: HistoryView, stored: Sequence[Fragment], keys: Sequence[int], runtime: Runtime
) -> list[Location]:
    """Returns files with the sums of every lookup that has any. One shuffle serves all keys."""
    items = [*((one, False) for one in fragments), *((one, True) for one in stored if one.rows)]
    sizes = [fragment.rows for fragment, _ in items]
    engine = runtime.engine(max(sum(one.rows for one in some) for some in (fragments, stored)))
    shards, folder, plan = row_shards(engine, sum(sizes) * len(keys)), runtime.folder("answers"), view.plan

    def send(partition: Sequence[tuple[Fragment, bool]]) -> Iterator[tuple[int, Sums | _Lookups]]:
        for fragment, is_stored in partition:
            part = _read_sums(fragment) if is_stored else _read_lookups(fragment, view, keys)
            for shard, rows in shard_rows(part.keys, shards):
                yield shard, type(part)(*(column[rows] for column in part))

    def answer(shard: int, received: list[Sums | _Lookups]) -> list[Location]:
        if not (asked := [part for part in received if isinstance(part, _Lookups)]):
            return []
        lookups = _Lookups(*map(np.concatenate, zip(*asked, strict=True)))
        sums = Sums.joined([part for part in received if isinstance(part, Sums)])
        window = plan.periods(plan.window) if plan.window else None
        totals = sums.earlier(lookups.keys, lookups.periods, plan.periods(plan.lag), window)
        file = folder / f"{shard}.parquet"
        file.write_table(pa.table([lookups.ids, *totals], schema=_ANSWERS).filter(totals[1] > 0), **SCRATCH)
        return [file]

    with engine.parallelize(items, sizes) as partitions:
        return [file for files in partitions.shuffle(send, shards, answer) for file in files]


def _read_sums(stored: Fragment) -> Sums:
    hashes, *others = (column.to_numpy() for column in stored.read(SUMS.names).columns)
    return Sums(_of_key(int(stored.file.parent.name), hashes.view(np.uint64)), *others)


def _read_lookups(fragment: Fragment, view: HistoryView, keys: Sequence[int]) -> _Lookups:
    lookups = view.lookups(fragment, keys)
    hashes = np.concatenate([_of_key(key, one.keys) for key, one in zip(keys, lookups, strict=True)])
    return _Lookups(hashes, np.concatenate([one.periods for one in lookups]), fragment.row_ids(np.arange(len(hashes))))


def _of_key(number: int, hashes: Array) -> Array:
    """Tells a value of one history key from the same value of another."""
    return combine(np.array([number]), hashes)
