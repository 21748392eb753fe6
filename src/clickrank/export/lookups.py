"""Reads a model's side tables and history as tables with readable keys. They come in parts, as they may be large."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clickrank.columns import cells
from clickrank.columns.names import unique
from clickrank.errors import DataError, listing
from clickrank.export.inputs import Inputs
from clickrank.io.dataset import Dataset, scan
from clickrank.io.fragments import FRAGMENT_ROWS, Fragment, sidecar_file
from clickrank.storage.location import Location
from clickrank.transforms.history.lookup import history_parts
from clickrank.transforms.plan.transform_plan import TransformPlan
from clickrank.transforms.prepare import detect_format, prepare
from clickrank.transforms.side_tables import SideTable
from clickrank.transforms.sql.view import View, carried_name, key_name

_COUNTS = """
WITH asked AS (SELECT DISTINCT key, period + delay AS period FROM sums, (SELECT UNNEST($delays) AS delay)),
counts AS (
    SELECT key, period, asks, SUM(clicks) OVER earlier AS clicks, SUM(impressions) OVER earlier AS impressions
    FROM (SELECT *, false AS asks FROM sums UNION ALL BY NAME SELECT *, true AS asks FROM asked)
    WINDOW earlier AS (PARTITION BY key ORDER BY period RANGE BETWEEN {first} PRECEDING AND {lag} PRECEDING)
),
spans AS (
    SELECT *, LEAD(period) OVER (PARTITION BY key ORDER BY period) AS until FROM counts WHERE asks AND period <= $last
)
SELECT {columns} FROM spans JOIN (SELECT DISTINCT * FROM texts) USING (key) WHERE impressions > 0 AND ({condition})
"""
"""A key's counts change only when one of its periods enters the window or leaves it."""


def side_title(side: SideTable) -> str:
    return f"side {side.join.table or side.data.name.rstrip('/').rpartition('/')[2].partition('.')[0]}"


def side_rows(inputs: Inputs, side: SideTable, view: View) -> Iterator[pa.Table]:
    """The columns are the keys, the view's carried columns and its inputs, and the time at which a version begins."""
    keys, time = [*map(key_name, side.join.on)], [view.time.name] if view.time else []
    for fragment in _with_parsed_time(inputs, side).fragments:
        rows = view.read(fragment)
        for name in [*keys, *time]:
            rows = rows.filter(pc.is_valid(rows[name]))
        yield rows.select([*keys, *map(carried_name, view.carried), *view.inputs, *time])


def _with_parsed_time(inputs: Inputs, side: SideTable) -> Dataset:
    if not (side.time and side.time.pattern):
        return side.data
    preparation, pipeline, time = inputs.model.preparation, inputs.pipeline, side.time
    log = preparation.log.model_copy(update={"time": time.name, "time_format": time.format, "derive": {}})
    plan = TransformPlan(side.data, replace(preparation, log=log), []).add([time.name])
    return prepare(plan, [time.name], detect_format, pipeline.runtime, pipeline.findings).data


def history_rows(inputs: Inputs, number: int, every_period: bool, scratch: Path) -> Iterator[pa.Table]:
    """The columns are the parts of the key, its clicks and its impressions, as a row without a time sees them.

    With `every_period`, two more say from which period and until which they hold. The latest counts have no end.
    """
    plan, history, folder = inputs.model.preparation.history, inputs.model.history, scratch / f"history-{number}"
    assert history
    key, lag, window = plan.keys[number], plan.periods(plan.lag), plan.window and plan.periods(plan.window)
    query = _COUNTS.format(
        first=lag + window - 1 if window else "UNBOUNDED",
        lag=lag,
        columns=", ".join([*_part_names(key), "clicks", "impressions", *["period", "until"] * every_period]),
        condition="true" if every_period else "until IS NULL",
    )
    delays = [lag, lag + window] if window else [lag]
    last = inputs.pipeline.last_period if every_period else inputs.current_period
    with duckdb.connect(config={"temp_directory": str(folder / "spilled")}) as database:
        for name, files in (("sums", history_parts(history, [number])), ("texts", _key_texts(inputs, key))):
            copies = [Location.of(folder / f"{name}-{place}.parquet") for place in range(len(files))]
            for file, copy in zip(files, copies, strict=True):
                copy.write_bytes(file.read_bytes())
            database.read_parquet([copy.path for copy in copies], hive_partitioning=False).create_view(name)
        [(lost,)] = database.sql("SELECT COUNT(DISTINCT key) FROM sums ANTI JOIN texts USING (key)").fetchall()
        if lost:
            raise DataError(
                f"The history of {listing(key)} has {lost:,} keys that the log no longer holds. The model stores only "
                "their hashes, so the export needs the log and the side tables that it was trained on. Restore them, "
                "or train again and then export.",
                "history_keys",
            )
        batches = database.sql(query, params={"delays": delays, "last": last}).to_arrow_reader(FRAGMENT_ROWS)
        yield batches.schema.empty_table()
        yield from (pa.Table.from_batches([batch]) for batch in batches)


def _key_texts(inputs: Inputs, key: Sequence[str]) -> list[Location]:
    """Has the tasks write the distinct keys of each fragment of the log, with their hashes."""
    assert inputs.log
    pipeline, rules = inputs.pipeline, inputs.model.preparation.key_rules
    ready, folder = pipeline.prepare(pipeline.selected(inputs.log), key), pipeline.runtime.folder("keys")

    def write(fragment: Fragment) -> dict[str, int]:
        table = fragment.read(unique(key))
        hashes, examples = np.unique(cells.joint_hashes(table, key, rules), return_index=True)
        texts = [cells.key_texts(table[name], rules).take(examples) for name in key]
        distinct = pa.table([hashes.view(np.int64), *texts], ["key", *_part_names(key)])
        sidecar_file(folder, fragment.number).write_table(distinct)
        return {}

    scan(ready.engine, ready.data.fragments, write)
    return [sidecar_file(folder, fragment.number) for fragment in ready.data.fragments]


def _part_names(key: Sequence[str]) -> list[str]:
    return [f"part_{place}" for place in range(len(key))]
