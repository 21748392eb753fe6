"""Writes each user's list: by a search where the model allows one, and otherwise by scoring every pair."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from clickrank.columns.names import unique
from clickrank.io.dataset import Dataset, Origin
from clickrank.io.originals import Originals
from clickrank.models.top_k.ranker import Ranker
from clickrank.ranking.candidates import CandidateRanking
from clickrank.ranking.catalogue import CatalogueRanking
from clickrank.ranking.catalogue_inputs import CatalogueInputs
from clickrank.ranking.list_terms import CatalogueTerms
from clickrank.ranking.rules import RuleColumns
from clickrank.scoring.score_rows import GoodRows, Scoring
from clickrank.scoring.scoring_pipeline import ScoringPipeline
from clickrank.storage.location import Location

# How many of each are as much work as one row of a log, when it comes to choosing an engine.
_SEARCHED_PAIRS_PER_ROW, _SCORED_PAIRS_PER_ROW, _PICKS_PER_ROW, _RECORDS_PER_ROW = 100_000, 50, 500, 25
_RANK_THAT_DOUBLES_THE_WORK = 32


def write_lists(
    pipeline: ScoringPipeline, inputs: CatalogueInputs, terms: CatalogueTerms, top: int, folder: Location
) -> dict[str, Any]:
    ranking, ranker = replace(inputs.ranking, history=terms.history), inputs.ranker
    if not ranker:
        return _rank_pairs(pipeline, replace(inputs, ranking=ranking), terms, top, folder)
    moment = pipeline.for_catalogue(Dataset.of("the moment of ranking", []))
    if not terms.is_personal and all(pipeline.can_make(moment, name) for name in ranker.personal_columns):
        pipeline.findings.add(
            "same_list",
            "No feature crosses a user's column with an item's, so every user gets the same list, exclusions apart. "
            f'Add one, such as `features.crosses = [["{ranking.users.id}", "<the item\'s genre>"]]`.',
        )
    engine = pipeline.runtime.engine(_work_in_rows(ranking, top, ranker))
    with engine.broadcast(ranker) as shared_ranker, engine.broadcast(terms.terms) as shared, ExitStack() as stack:
        if ranker.scorer.rank:
            from clickrank.numerics.blas import blas_threads

            stack.enter_context(blas_threads(several=False))
        return ranking.rank(engine, shared_ranker, shared, top, folder)


def _work_in_rows(ranking: CatalogueRanking, top: int, ranker: Ranker) -> int:
    users, items = ranking.users.rows, ranking.items.rows
    searched = users * items * (1 + ranker.scorer.rank // _RANK_THAT_DOUBLES_THE_WORK) // _SEARCHED_PAIRS_PER_ROW
    pairs = searched if ranker.is_split else users * items // _SCORED_PAIRS_PER_ROW
    records = ranking.exclusions.rows + (ranking.history.rows if ranking.history else 0)
    return max(users, items, records // _RECORDS_PER_ROW, pairs, users * min(top, items) // _PICKS_PER_ROW)


def _rank_pairs(
    pipeline: ScoringPipeline, inputs: CatalogueInputs, terms: CatalogueTerms, top: int, folder: Location
) -> dict[str, Any]:
    """Some columns come from Spark SQL on both sides, so the pairs are written out and ranked as candidates."""
    assert inputs.pairs
    runtime, users, items, layout = pipeline.runtime, inputs.ranking.users, inputs.ranking.items, inputs.ranking.layout
    engine = runtime.engine(users.rows * items.rows)
    with engine.broadcast(terms.terms) as shared:
        footers, sums = inputs.ranking.write_pairs(engine, shared, runtime.folder("pairs"))
    pairs = inputs.pairs.with_fragments(Dataset.of("the pairs", [Origin("the pairs", footers, {}, False)]).fragments)
    pairs = pipeline.for_catalogue(replace(pairs, origins={}))
    ready = pipeline.prepare(pairs, unique([*pipeline.model.columns, users.id, items.id]))
    rules = RuleColumns.of(pipeline, pairs, inputs.pair_rules)
    with ready.engine.broadcast(pipeline.model.scorer) as scorer:
        originals = Originals(users.originals.types | items.originals.types)
        scoring = Scoring(scorer, GoodRows(ready.reader, None), originals, layout.columns[2:])
        ranking = CandidateRanking(scoring, users.id, items.id, top, inputs.output, folder, rules, layout)
        ranked = ranking.run(ready.engine, ready.data.fragments)
    pipeline.account(ready, {name: ranked[name] for name in ("read", "bad")})
    return sums | ranked
