"""`evaluate --lists`: measure any ranked lists against later clicks."""

from contextlib import suppress

from clickrank.config import Config
from clickrank.engines.runtime import Runtime
from clickrank.errors import ConfigError, DataError
from clickrank.evaluation.given_lists import measure_lists
from clickrank.io.dataset import Dataset
from clickrank.messages.findings import Findings
from clickrank.messages.progress import stage
from clickrank.messages.summaries import ListsSummary
from clickrank.ranking.catalogue_inputs import refuse_missing_ids
from clickrank.ranking.list_files import list_entries, order_column
from clickrank.registry.run_store import RunStore
from clickrank.scoring.logged_clicks import ClickReader
from clickrank.scoring.scoring_pipeline import ScoringPipeline
from clickrank.scoring.seen_in_training import note_overlap


def evaluate_lists(
    config: Config,
    runtime: Runtime,
    findings: Findings,
    lists: str,
    input: str,
    top: int | None = None,
    run: str | None = None,
    as_of: str | None = None,
) -> ListsSummary:
    log, k = config.log, top or config.rank.k
    if not (log.item and (by := log.user or log.request)):
        raise ConfigError("--lists needs `log.item`, and `log.user` or `log.request`, in the config.", "usage")
    reader = ClickReader(config, as_of, runtime, findings)
    with stage("prepare", "Reading the lists and the clicks"):
        ranked, data = reader.open_table(lists, like_the_log=False), reader.open(input)
        for table in (ranked, data):
            if not table.rows:
                raise DataError(f"{table.name} has no rows, so there is nothing to measure.", "empty")
        if log.request and ranked.fields.has(log.request) and reader.can_make(data, log.request):
            by = log.request
        refuse_missing_ids(ranked, [by, log.item])
        ranked.refuse_broken_lines(runtime.engine(ranked.rows))
        entries, logged = list_entries(ranked, by, log.item, order_column(ranked)), reader.clicks(data, by, log.item)
    with stage("evaluate", "Measuring the lists"):
        sums = measure_lists(runtime.engine(ranked.rows + data.rows), {"model": entries}, logged.clicks, k)
        means, counts = sums["means"]["model"], sums["counts"]
        if not counts["users"]:
            raise DataError(
                f"No {by!r} has both a list in {ranked.name} and a click in {data.name}, so there is nothing to "
                "measure. Check that the two write their ids alike.",
                "empty",
            )
        _note_gaps(counts, by, findings)
        _note_overlap(config, runtime, findings, input, data, run)
    return {
        "status": "evaluated",
        "by": by,
        "k": k,
        "rows": {**logged.rows, "listed": ranked.rows},
        "metrics": {name: mean.value for name, mean in means.items()} | counts,
        "intervals": {name: mean.interval() for name, mean in means.items()},
    }


def _note_gaps(counts: dict[str, int], by: str, findings: Findings) -> None:
    if missing := counts["users_without_list"]:
        findings.add(
            "no_list",
            f"{missing:,} of the {missing + counts['users']:,} values of {by!r} that have a click have no list, and "
            "are left out. Compare these metrics only with those of lists for the same ones.",
        )
    if repeated := counts["repeated_entries"]:
        findings.add(
            "repeated_entries",
            f"{repeated:,} rows repeat an item of the same list. Each takes up a place, and the item counts once. "
            f"Check that each {by!r} has only one list.",
        )


def _note_overlap(
    config: Config, runtime: Runtime, findings: Findings, input: str, data: Dataset, run: str | None
) -> None:
    """The lists may come from anywhere, but most often they are the current model's."""
    store, noted = RunStore(config.output), Findings()
    if stored := store.run(run) if run else store.usable_current(noted):
        with suppress(DataError):
            pipeline = ScoringPipeline(config, stored.model, None, runtime, noted)
            note_overlap(pipeline, stored, input, pipeline.fixed(data, top_slot=False), {})
        for one in (one for one in noted if one.code == "seen_in_training"):
            findings.add(one.code, f"If the run {stored.id} made these lists: {one.message}")
