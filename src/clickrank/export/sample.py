"""The rows that an export is checked on, with the scores that the model gives them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from clickrank.columns import cells
from clickrank.columns.names import ByName, unique
from clickrank.columns.types import as_kind
from clickrank.errors import DataError, listing
from clickrank.export.inputs import Inputs, dataset_of
from clickrank.export.terms import not_exported
from clickrank.io.dataset import Dataset
from clickrank.io.originals import free_name
from clickrank.numerics.arrays import Array
from clickrank.transforms.plan.transform_plan import LOG, Derive

TOLERANCE = 1e-6
_ROWS = 1000
_ROWS_PER_CHANGE = 2
_UNSEEN = "un'seen\"; --\\"


@dataclass(frozen=True)
class Sample:
    rows: pa.Table
    """The columns that a candidate brings."""
    prepared: pa.Table
    """The columns that the model reads."""
    times: Array | None
    logits: Array
    probabilities: Array
    expressions: list[str]
    """The names of the derived columns."""

    def largest_difference(self, logits: Array, probabilities: Array) -> float:
        """Refuses an export whose scores are not the model's."""
        differences = np.maximum(abs(logits - self.logits), abs(probabilities - self.probabilities))
        if len(wrong := np.flatnonzero(~(differences <= TOLERANCE))):
            row = wrong[0]
            raise self.refusal(
                f"scores {len(wrong):,} of {len(logits):,} sample rows differently. For "
                f"{self.rows.slice(row, 1).to_pylist()[0]!r:.300}, it gives the logit {logits[row]:.7g} and the "
                f"probability {probabilities[row]:.7g}, and the model {self.logits[row]:.7g} and "
                f"{self.probabilities[row]:.7g}"
            )
        return float(differences.max())

    def refusal(self, problem: str) -> Exception:
        advice = "Nothing was written."
        if self.expressions:
            advice += f" The likely cause is an expression of `log.derive`: {listing(self.expressions, 20)}."
        return not_exported(f"this model, as the export {problem}", advice)

    def with_scores(self, rows: pa.Table) -> pa.Table:
        for name, scores in (("logit", self.logits), ("probability", self.probabilities)):
            rows = rows.append_column(free_name(f"expected_{name}", rows.column_names, "{}_"), pa.array(scores))
        return rows


def take_sample(inputs: Inputs) -> Sample:
    """Scores the rows as `score` would, and leaves out those that it would quarantine."""
    pipeline, model, rows = inputs.pipeline, inputs.model, _typed_rows(inputs)
    if not pipeline.uses_other_rows:  # Copies of a row would be tied in a window's order.
        rows = pa.concat_tables([rows, *_changed(rows)])
    ready = pipeline.prepare(dataset_of(rows, pipeline.runtime), model.columns)
    good = ready.reader.read(ready.data.fragments[0], model.columns)
    if not len(good) or (pipeline.uses_other_rows and len(good) < len(rows)):
        raise DataError(
            f"{len(rows) - len(good):,} of the {len(rows):,} sample rows from {inputs.plan.data.name} cannot be "
            "scored. Give good ones with --input.",
            "bad_rows",
        )
    logits = model.scorer.logits(good.table)
    return Sample(
        rows.take(good.positions),
        good.table.select(model.columns),
        good.times,
        logits[0],
        model.scorer.probabilities(logits)[0],
        [step.name for step in inputs.plan.steps.values() if isinstance(step, Derive)],
    )


def field_path(data: Dataset, name: str) -> list[str]:
    """Splits the name of a nested field into its column and the fields within it."""
    if data.columns.has(name) or not data.fields.has(name):
        return [name]
    column = max((one for one in data.columns if name.startswith(f"{one}.")), key=len)
    return [column, *name.removeprefix(f"{column}.").split(".")]


def _typed_rows(inputs: Inputs) -> pa.Table:
    """A text file's columns get the types that they had in expressions, as they would have in a database."""
    plan, data = inputs.plan, inputs.plan.data
    names = unique(field_path(data, name)[0] for name in plan.columns_read(LOG))
    table = data.fragments[0].read(names)
    table = table.take(np.arange(0, len(table), -(-len(table) // _ROWS)))
    kinds = ByName(inputs.views[LOG].inputs)
    columns = {name: cells.plain(table[name]) for name in names}
    for name in data.untyped.intersection(names):
        kind = kinds[name] if kinds.has(name) else "text"
        columns[name] = cells.tidied(columns[name]) if kind in ("text", "native") else as_kind(table[name], kind)[0]
    return pa.table(columns)


def _changed(rows: pa.Table) -> Iterator[pa.Table]:
    """Yields a few rows again with a null in one column, and with values that training is unlikely to have seen."""
    for place, field in enumerate(rows.schema):
        some = rows.slice(place * _ROWS_PER_CHANGE % len(rows), _ROWS_PER_CHANGE)
        for value in (None, *_unusual_values(field.type)):
            yield some.set_column(place, field, pa.repeat(pa.scalar(value, field.type), len(some)))


def _unusual_values(kind: pa.DataType) -> list[object]:
    if cells.is_text(kind):
        return [_UNSEEN, ""]
    if pa.types.is_signed_integer(kind) or pa.types.is_floating(kind):
        return [0, -1]
    return [[]] if pa.types.is_list(kind) else []
