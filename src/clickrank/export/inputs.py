"""Finds out which columns a candidate brings, and which are joined, derived or looked up."""

from dataclasses import dataclass, replace
from datetime import datetime

import pyarrow as pa

from clickrank.columns import durations
from clickrank.columns.names import Names, unique
from clickrank.columns.times import TimeColumn
from clickrank.config import Config
from clickrank.engines.runtime import Runtime
from clickrank.errors import DataError
from clickrank.export.made_up_rows import made_up_rows
from clickrank.export.terms import Terms
from clickrank.features.inputs import feature_inputs
from clickrank.io.dataset import Dataset, Origin
from clickrank.io.fragments import read_footer
from clickrank.io.sources.discovery import find_source
from clickrank.messages.findings import Findings
from clickrank.models.model import Model
from clickrank.scoring.scoring_pipeline import ScoringPipeline
from clickrank.storage.location import Location
from clickrank.storage.remote import beside
from clickrank.transforms.plan.transform_plan import TransformPlan
from clickrank.transforms.plan.views import Views
from clickrank.transforms.sql.view import View


@dataclass(frozen=True)
class Inputs:
    pipeline: ScoringPipeline
    plan: TransformPlan
    """The steps that give the model its columns. Its data are rows such as the export will score."""
    views: dict[int, View]
    """The columns that the plan reads from those rows and from each side table."""
    log: Dataset | None
    """The whole log, if it had to be opened."""

    @property
    def model(self) -> Model:
        return self.pipeline.model

    @property
    def now(self) -> datetime:
        """The time of rows that have none."""
        return self.pipeline.now

    @property
    def current_period(self) -> int:
        """The period whose history a row without a time sees."""
        history, timezone = self.model.preparation.history, self.model.preparation.log.timezone
        assert self.pipeline.last_period is not None
        return min(int(history.period_of(durations.to_micros(self.now), timezone)[0]), self.pipeline.last_period)


def open_inputs(
    config: Config, model: Model, terms: Terms, input: str | None, as_of: str | None, derives: bool, runtime: Runtime
) -> Inputs:
    """`derives` says whether the export computes expressions. The log is read only where it is needed."""
    log, history = model.preparation.log, model.preparation.history
    is_made = any(Names(log.derive).has(name) or "." in name for name in model.columns)
    needs_rows = bool(input or log.join or history.keys or (derives and is_made))
    # An export scores every candidate that it is given, so `where` has no part in it.
    log = log.model_copy(update={"where": None} | ({} if needs_rows else {"derive": {}}))
    model = replace(model, preparation=replace(model.preparation, log=log))
    pipeline = ScoringPipeline(config, model, as_of, runtime, Findings())
    whole_log = _open_log(pipeline) if history.keys or (needs_rows and not input) else None
    if rows := pipeline.open_table(input) if input else whole_log:
        if not rows.rows:
            raise DataError(f"{rows.name} has no rows to check the export on.", "empty")
        pipeline.refuse_partial_files(rows)
        largest = max(reversed(rows.fragments), key=lambda fragment: fragment.rows)
        rows = pipeline.selected(rows.with_fragments([largest]))
    else:
        rows = dataset_of(made_up_rows(terms), runtime)
    wanted = unique([*feature_inputs(model.scorer.features, history), log.time if history.keys else None])
    plan = pipeline.transforms.plan(pipeline.fixed(rows, top_slot=False), wanted)
    plan.refuse_missing()
    time = TimeColumn(log.time, log.time_format, log.timezone) if log.time else None
    return Inputs(pipeline, plan, Views.find(plan, time, runtime).of(plan), whole_log)


def _open_log(pipeline: ScoringPipeline) -> Dataset:
    try:
        source = find_source(pipeline.config.log, pipeline.runtime, pipeline.findings)
        return pipeline.transforms.as_trained(source.only(pipeline.hints.expected).open(pipeline.hints))
    except DataError as error:
        if pipeline.model.preparation.history.keys:
            reason = "The model stores hashes of its history keys, and the export finds their text in the log."
        else:
            reason = "The export needs some rows as they come, to plan joins and expressions. Give others with --input."
        raise DataError(f"{error} {reason}", error.code) from None


def dataset_of(table: pa.Table, runtime: Runtime) -> Dataset:
    file = runtime.folder("sample") / "rows.parquet"
    file.write_table(table)
    return stored_dataset(file)


def stored_dataset(file: Location) -> Dataset:
    return Dataset.of("the sample", [Origin("the sample", [beside(file, read_footer, file)], {}, False)])
