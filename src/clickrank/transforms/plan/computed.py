"""What carrying out a plan gives, in Spark SQL or in Arrow."""

from typing import NamedTuple

from clickrank.columns.names import INTERNAL
from clickrank.io.fragments import Fragment
from clickrank.transforms.plan.transform_plan import ColumnSource, JoinSide
from clickrank.transforms.sql.view import carried_name


class Computed(NamedTuple):
    fragments: list[Fragment]
    unmatched: dict[str, float]
    """For each side table, the share of rows that found no match in it."""


def matched_name(step: JoinSide) -> str:
    return f"{INTERNAL}matched_{step.table}"


def output_name(source: ColumnSource) -> str:
    """The name that a joined or derived column has while the steps run."""
    return source.name if source.table is None else carried_name(source.name)
