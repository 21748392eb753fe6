"""Scores the rows of an input and writes them to an output, for `score`, `rank` and `explain`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from clickrank.columns.names import Names, unique
from clickrank.columns.types import kind_of
from clickrank.config.inputs import inputs_of
from clickrank.config.schema import Files
from clickrank.engines.sums import add_up
from clickrank.features.inputs import key_columns
from clickrank.io.dataset import Dataset, scan, tally
from clickrank.io.fragments import Fragment
from clickrank.io.originals import Originals, with_columns, write_part
from clickrank.io.output import PendingOutput, open_output
from clickrank.io.output_frame import OutputFrame, ResultFrame
from clickrank.io.output_table import open_output_table
from clickrank.io.table_names import TableName
from clickrank.messages.progress import stage
from clickrank.messages.summaries import OutputSummary
from clickrank.models.scorer import Scorer
from clickrank.scoring.arguments import Destination, Input
from clickrank.scoring.score_rows import GoodRows, Scored, Scoring
from clickrank.scoring.scoring_pipeline import Ready, ScoringPipeline
from clickrank.storage.location import Location
from clickrank.transforms.rows.bad_rows import Quarantine


@dataclass(frozen=True)
class ScoringTask:
    pipeline: ScoringPipeline
    ready: Ready
    scoring: Scoring
    output: PendingOutput

    def write_rows(self, new_columns: Callable[[Scorer, Scored], dict[str, Any]]) -> dict[Any, Any]:
        """Writes each good row with its new columns, and returns the sums to account for."""
        scoring, folder = self.scoring, self.output.parts  # Tasks must not capture `self`, which holds the engine.

        def write(fragment: Fragment) -> dict[str, Any]:
            sums = []
            for batch, scored in enumerate(scoring.batches(fragment)):
                columns = new_columns(scoring.scorer.value, scored)
                table = with_columns(scoring.kept_columns(fragment, scored.rows), columns)
                sums.append(scored.sums | write_part(folder, fragment.number, table, batch))
            return add_up(sums)

        return scan(self.ready.engine, self.ready.data.fragments, write)

    def publish(self, sums: dict[str, Any]) -> OutputSummary:
        summary = self.pipeline.account(self.ready, sums)
        return {**summary, **self.output.publish(sums.get("parts", {}), summary["rows"]["quarantined"])}


@contextmanager
def open_scoring(
    pipeline: ScoringPipeline,
    input: Input,
    output: Destination,
    keep: Sequence[str],
    also: Sequence[str | None] = (),
    top_slot: bool = False,
) -> Iterator[ScoringTask]:
    """`also` names columns that are needed if the input can give them."""
    with output_for(pipeline, output, [input]) as draft:
        with stage("prepare", "Reading the input"):
            opened = pipeline.open(input)
            pipeline.refuse_partial_files(opened)
            data = pipeline.fixed(opened, top_slot)
            given = [name for name in keep if opened.fields.has(name)] if keep else list(opened.columns)
            made = [name for name in keep if name not in given]
            extra = [name for name in unique(also) if pipeline.can_make(data, name)]
            ready = pipeline.prepare(data, unique([*pipeline.model.columns, *made, *extra]))
            originals = originals_of(pipeline, opened, given)
        with ready.engine.broadcast(pipeline.model.scorer) as scorer:
            good = GoodRows(ready.reader, Quarantine(draft.quarantine, Originals(dict(opened.columns))))
            yield ScoringTask(pipeline, ready, Scoring(scorer, good, originals, made), draft)


@contextmanager
def output_for(pipeline: ScoringPipeline, output: Destination, inputs: Sequence[Input]) -> Iterator[PendingOutput]:
    """Opens an output that is apart from `inputs`, the log and the side tables."""
    config, runtime = pipeline.config, pipeline.runtime
    if isinstance(output, ResultFrame):
        yield OutputFrame.of(output, runtime)
        return
    given = [Files(path=[one]) for one in inputs if isinstance(one, str)]
    sources = [*given, *inputs_of(config), *list(inputs_of(pipeline.log))[1:]]
    if isinstance(output, TableName):
        yield open_output_table(output, sources, Location.of(config.output) / "_quarantine", runtime)
        return
    paths = unique(path for source in sources for path in source.path or [])
    with open_output(output, paths, runtime.on_server) as pending:
        runtime.require_shared(pending.temporary, written=True)
        yield pending


def originals_of(pipeline: ScoringPipeline, data: Dataset, names: Sequence[str]) -> Originals:
    """A text file's numbers are written as numbers if none would change, and its keys as text."""
    fields = data.fields
    keys = Names(key_columns(pipeline.log, pipeline.model.scorer.features))
    texts = [name for name in names if fields.resolve(name) in data.untyped and not keys.has(name)]
    tallies = tally(pipeline.runtime.engine(data.rows), data.fragments, texts)
    kinds = {name: kind_of(sorts, lossless=True) for name, sorts in tallies.items()}
    return Originals({name: fields[name] for name in names}, kinds)
