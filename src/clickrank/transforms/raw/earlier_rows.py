"""Cuts a log off at a time, for expressions that could otherwise see the rows after it."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from clickrank.columns import durations
from clickrank.columns.names import unique
from clickrank.config.schema import Log
from clickrank.engines.runtime import Runtime
from clickrank.io.dataset import Dataset
from clickrank.io.fragments import Fragment
from clickrank.messages.findings import Findings
from clickrank.transforms.plan.expressions import parse
from clickrank.transforms.plan.transform_plan import TransformPlan
from clickrank.transforms.preparation import Preparation
from clickrank.transforms.prepare import detect_format, prepare
from clickrank.transforms.raw.taken_rows import TakenFragment, keep_rows
from clickrank.transforms.side_tables import SideTable


def looks_at_other_rows(log: Log) -> bool:
    """Whether an expression has a window function or a subquery. Every other step looks only backwards from a row."""
    expressions = unique([*log.derive.values(), *log.label, log.where])
    return any(parse(sql).uses_other_rows for sql in expressions if not sql.isidentifier())


def rows_before(
    end: datetime, data: Dataset, preparation: Preparation, sides: Sequence[SideTable], runtime: Runtime
) -> Dataset:
    """A row without a time is kept for the quarantine. So is every row, if only exploding it gives it a time."""
    wanted, end_micros = unique([preparation.log.time]), durations.to_micros(end)
    if (plan := TransformPlan(data, preparation, sides).add(wanted)).missing:
        return data
    timed = prepare(plan, wanted, detect_format, runtime, Findings())
    time = timed.time
    assert time
    kept = keep_rows(timed.data, lambda one: (time.micros(one.read(time.columns)) < end_micros, {}), runtime)
    # With no row left, the split says what the log does cover.
    return kept.with_fragments(map(_as_logged, kept.fragments)) if kept.rows else data


def _as_logged(fragment: Fragment) -> Fragment:
    assert isinstance(fragment, TakenFragment)
    return replace(fragment, source=replace(fragment.source, sidecars=()))
