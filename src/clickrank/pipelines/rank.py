"""`rank`: put given candidates in order, or find the best of a whole catalogue for each user."""

from collections.abc import Sequence
from dataclasses import replace

from clickrank.columns.names import unique
from clickrank.config import Config
from clickrank.engines.runtime import Runtime
from clickrank.errors import DataError, suggestion
from clickrank.messages.findings import Findings
from clickrank.messages.progress import stage
from clickrank.messages.summaries import RankSummary
from clickrank.models.run import Run
from clickrank.pipelines.stored_run import stored_run
from clickrank.ranking.candidates import CandidateRanking
from clickrank.ranking.catalogue_inputs import open_catalogue, open_exclusions
from clickrank.ranking.catalogue_lists import write_lists
from clickrank.ranking.excluded_candidates import with_exclusions
from clickrank.ranking.list_terms import list_terms
from clickrank.ranking.position import note_catalogue_at_top, note_other_setting, scoring_with_positions
from clickrank.ranking.rules import RuleColumns, Rules
from clickrank.ranking.variety import variety
from clickrank.scoring.arguments import Destination, Input
from clickrank.scoring.scoring_pipeline import ScoringPipeline
from clickrank.scoring.write_scores import open_scoring, output_for


def rank_candidates(
    config: Config,
    runtime: Runtime,
    findings: Findings,
    input: Input,
    output: Destination,
    by: str | None = None,
    top: int | None = None,
    keep: Sequence[str] = (),
    label: str | None = None,
    run: str | Run | None = None,
    as_of: str | None = None,
    where: str | None = None,
    max_per: tuple[str, int] | None = None,
    exclude: Sequence[Input] = (),
) -> RankSummary:
    stored, rules = stored_run(config, run), Rules.of(where, max_per)
    pipeline = ScoringPipeline(config, rules.applied_to(stored.model), as_of, runtime, findings, by=by)
    log, number = pipeline.log, stored.model.output(label)
    note_other_setting(pipeline)
    top_slot = stored.model.preparation.position == "top"
    if exclude:
        with output_for(pipeline, output, exclude):  # It refuses an output that they would then read.
            pass
    with open_scoring(pipeline, input, output, keep, [by, log.request, log.user, log.item], top_slot) as task:
        data = task.ready.data
        if by and not pipeline.can_make(data, by):
            raise DataError(f"--by: {data.name} has no column {by!r}. {suggestion(by, data.fields)}", "columns")
        by = next((name for name in unique([by, log.request, log.user]) if pipeline.can_make(data, name)), None)
        item = log.item if log.item and pipeline.can_make(data, log.item) else None
        # The rules see the positions that the candidates came with, whatever slot they are scored in.
        as_given = data.with_fragments(replace(one, sidecars=(), fixed={}) for one in data.fragments)
        ruled = RuleColumns.of(pipeline, pipeline.fixed(as_given, top_slot=False), rules)
        fragments = with_exclusions(pipeline, data, exclude) if exclude else data.fragments
        ranking = CandidateRanking(scoring_with_positions(task), by, item, top, number, task.output.parts, ruled)
        with stage("rank", f"Ranking within each {by!r}" if by else "Ranking one list"):
            sums = ranking.run(task.ready.engine, fragments)
        summary = task.publish(sums)
    counted = {"filtered": where, "excluded": exclude, "written": True}
    summary["rows"] |= {name: sums[name] for name, applies in counted.items() if applies}
    lists: RankSummary = {"by": by, "lists": sums["lists"]}
    return {"status": "ranked", "run": stored.id, **lists, **summary}


def rank_catalogue(
    config: Config,
    runtime: Runtime,
    findings: Findings,
    users: Input,
    items: Input,
    output: Destination,
    exclude: Sequence[Input] = (),
    top: int = 10,
    keep: Sequence[str] = (),
    label: str | None = None,
    run: str | Run | None = None,
    as_of: str | None = None,
    where: str | None = None,
    max_per: tuple[str, int] | None = None,
) -> RankSummary:
    stored, rules = stored_run(config, run), Rules.of(where, max_per)
    model = rules.applied_to(stored.model)
    (user, _), number = model.identities(), model.output(label)
    pipeline = ScoringPipeline(config, model, as_of, runtime, findings)
    note_catalogue_at_top(pipeline)
    with output_for(pipeline, output, [users, items, *exclude]) as draft:
        with stage("prepare", "Reading the users and the items"):
            sides = pipeline.open_table(users), pipeline.open_table(items)
            exclusions = open_exclusions(pipeline, [pipeline.open_table(one) for one in exclude])
            inputs = open_catalogue(pipeline, *sides, exclusions, number, draft.quarantine, rules, keep)
            terms, allowed = list_terms(pipeline), inputs.ranking.items.rows
        user_rows, item_rows = (account["rows"] for account in inputs.accounts)
        with stage("rank", f"Ranking {allowed:,} items for {user_rows['scored']:,} users"):
            sums = write_lists(pipeline, inputs, terms, top, draft.parts)
        rows = {
            "users": user_rows["scored"],
            "items": item_rows["scored"],
            **({"filtered": item_rows["scored"] - allowed + sums.get("filtered", 0)} if where else {}),
            "excluded": sums.get("exclusions", 0),
            "written": sums.get("written", 0),
            "quarantined": user_rows["quarantined"] + item_rows["quarantined"],
        }
        places = draft.publish(sums.get("parts", {}), rows["quarantined"])
    unseen = inputs.accounts[1]["unseen"] | inputs.accounts[0]["unseen"]
    return {
        "status": "ranked",
        "run": stored.id,
        **places,
        "rows": rows,
        "lists": sums.get("lists", 0),
        **variety(sums, allowed),
        "cold_users": unseen.get(user),
        "exposure": terms.summary,
        "unseen": unseen,
    }
