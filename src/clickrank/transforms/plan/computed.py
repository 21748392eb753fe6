"""What carrying out a plan gives, in Spark SQL or in Arrow."""

from typing import NamedTuple

from clickrank.columns.names import INTERNAL
from clickrank.io.fragments import Fragment
from clickrank.transforms.plan.transform_plan import AddEvents, ColumnSource, JoinSide
from clickrank.transforms.sql.view import carried_name


class Computed(NamedTuple):
    fragments: list[Fragment]
    unmatched: dict[str, float]
    """For each side table, the share of rows that found no match in it."""
    with_events: dict[int, float]
    """For each table of events, the share of rows that have an earlier event in it."""


def matched_name(step: JoinSide | AddEvents) -> str:
    return f"{INTERNAL}{'matched' if isinstance(step, JoinSide) else 'has_event'}_{step.table}"


def output_name(source: ColumnSource) -> str:
    """The name that a joined or derived column has while the steps run."""
    return source.name if source.table is None else carried_name(source.name)
