"""Makes real catalogue lists for a sample of held-out users, and measures them beside popularity."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from clickrank.columns import durations
from clickrank.config import Config
from clickrank.engines.runtime import Runtime
from clickrank.errors import DataError
from clickrank.evaluation.given_lists import measure_lists
from clickrank.evaluation.lists import Lists
from clickrank.io.dataset import Dataset, Origin
from clickrank.io.fragments import read_footer
from clickrank.io.user_records import RecordSource
from clickrank.messages.findings import Findings
from clickrank.messages.progress import stage
from clickrank.models.model import Model
from clickrank.ranking.catalogue_inputs import CatalogueInputs, open_catalogue
from clickrank.ranking.catalogue_lists import write_lists
from clickrank.ranking.held_out_sample import HeldOutSample, draw_sample
from clickrank.ranking.list_files import list_entries
from clickrank.ranking.list_terms import list_terms
from clickrank.scoring.scoring_pipeline import ScoringPipeline
from clickrank.storage.remote import beside
from clickrank.training.training_data import TrainingData
from clickrank.transforms.raw.taken_rows import keep_rows
from clickrank.transforms.split.parts import Part

_SCORED_PAIRS = 1_000_000
"""A model that cannot be searched scores every pair, so it gets only as many users as make this many."""
_FEWEST_USERS = 20
_UNSUITED = {"bad_rows", "columns", "empty", "limit", "repeated_key", "rounded_id", "type", "unseen"}
"""The codes with which `rank` refuses users and items that do not suit a model."""


def wants_catalogue(model: Model) -> bool:
    """A re-ranker does not, nor does a model that compares the candidates of a request, or that predicts classes."""
    preparation, log = model.preparation, model.preparation.log
    is_for_given_lists = preparation.position == "logged" or preparation.context.request is not None
    return bool(log.user and log.item) and not is_for_given_lists and model.scorer.kind != "multinomial"


def measure_catalogue(
    config: Config,
    data: TrainingData,
    model: Model,
    current: Model | None,
    runtime: Runtime,
    findings: Findings,
    part: Part = Part.TEST,
) -> Lists | None:
    """The lists are made as of the start of `part`, which neither model may have seen. They go by the first label."""
    if not wants_catalogue(model):
        return None
    models = {"model": model}
    if current and wants_catalogue(current) and current.identities() == model.identities():
        models["current"] = current
    lists: dict[str, RecordSource] = {}
    with stage("evaluate", "Measuring catalogue lists for a sample of users"):
        with _noting(findings, "catalogue_not_measured", "Catalogue lists could not be made from the log's rows."):
            if sample := draw_sample(data, part, list(models.values()), runtime.folder("sample")):
                start = data.windows.end_of(Part(part - 1)) if data.windows.split is data.windows.period else None
                as_of = None if start is None else durations.from_micros(start, "UTC").isoformat()
                ranking = _SampleRanking(config, data, sample, as_of, runtime)
                lists["model"] = ranking.lists(model)
        if not lists:
            return None
        if "current" in models:
            with _noting(findings, "not_compared", "The current model's catalogue lists could not be made."):
                lists["current"] = ranking.lists(models["current"])
        return _measured(lists, ranking.sample, model.identities()[0], config.rank.k, runtime)


@contextmanager
def _noting(findings: Findings, code: str, sentence: str) -> Iterator[None]:
    """Any other error, such as an input that has changed, must fail the job, or a model would pass the gate unseen."""
    try:
        yield
    except DataError as error:
        if error.code not in _UNSUITED:
            raise
        findings.add(code, f"{sentence} {error}")


@dataclass(frozen=True)
class _SampleRanking:
    config: Config
    data: TrainingData
    sample: HeldOutSample
    as_of: str | None
    runtime: Runtime

    def lists(self, model: Model) -> RecordSource:
        # What `rank` would note about its inputs says nothing about the user's.
        pipeline = ScoringPipeline(self.config, model, self.as_of, self.runtime, Findings(), self.data.prepared.sides)
        folder = self.runtime.folder("lists")
        sums = write_lists(pipeline, self._inputs(pipeline), list_terms(pipeline), self.config.rank.k, folder)
        names = sorted(sums.get("parts", {}))
        footers = beside(folder, lambda: [read_footer(folder / name) for name in names])
        lists = Dataset.of("the lists", [Origin("the lists", footers, {}, False)])
        return list_entries(lists, *model.identities(), "rank")

    def _inputs(self, pipeline: ScoringPipeline) -> CatalogueInputs:
        users, items, seen = self.sample.users, self.sample.items, self.sample.seen
        inputs, most = open_catalogue(pipeline, users, items, seen, 0), _SCORED_PAIRS // items.rows
        if (inputs.ranker and inputs.ranker.is_split) or users.rows <= most:
            return inputs
        if most < _FEWEST_USERS:
            raise DataError(
                f"A feature needs the user and the item at once, and {items.rows:,} items are too many.", "limit"
            )
        fewer = keep_rows(users, lambda fragment: (np.arange(fragment.rows) < most, {}), self.runtime)
        return open_catalogue(pipeline, fewer, items, seen, 0)


def _measured(
    lists: dict[str, RecordSource], sample: HeldOutSample, user: str, k: int, runtime: Runtime
) -> Lists | None:
    engine = runtime.engine(sample.seen.rows + sample.clicks.rows)
    sums = measure_lists(engine, lists, sample.clicks, k, sample.seen, sample.popular)
    if not sums.get("counts", {}).get("users"):
        return None
    means, paired = sums["means"], sums["paired"]
    # The longest window wins a tie.
    window = max(reversed(sample.popular), key=lambda one: (means[one]["recall"].value, means[one]["ndcg"].value))
    leads = {"popularity": paired[window]} | ({"current": paired["current"]} if "current" in paired else {})
    about = {"items": sample.items.rows, "popularity_window": window}
    return Lists(user, k, {"model": means["model"], "popularity": means[window]}, leads, about)
