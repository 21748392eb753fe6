"""A log with many columns and few rows, where fixed costs are all there is to measure."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from bench.click_log import DAYS, make_day
from bench.logs.cache import cached
from bench.logs.generated import daily_task
from bench.task import Task

ROWS = 1000
COUNTS, CATEGORIES = 60, 240


def many_columns(data: Path, seed: int) -> Task:
    """A wide log's columns, repeated with the rows of each copy rotated by one more day."""
    task = daily_task(data / f"many-columns-seed{seed}", COUNTS, CATEGORIES)

    def build(out: Path) -> None:
        log = pa.concat_tables(make_day(day, ROWS // DAYS, "wide", seed)[0] for day in range(DAYS))
        columns = {task.time: log[task.time], task.label: log[task.label]}
        for names in (task.counts, task.categorical):
            sources = [log[name] for name in names if name in log.column_names]
            for j, name in enumerate(names):
                copy, source = divmod(j, len(sources))
                days = sources[source].chunks
                columns[name] = pa.chunked_array(days[copy:] + days[:copy])
        pq.write_table(pa.table(columns), out / "log.parquet")

    cached(task.path, build)
    return task
