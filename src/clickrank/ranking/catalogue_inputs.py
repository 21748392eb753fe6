"""Checks the users, the items and the exclusions, and works out which of them gives each of the model's columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from clickrank.columns.names import Names, unique
from clickrank.errors import DataError, listing, suggestion
from clickrank.io.dataset import Dataset, scan
from clickrank.io.fragments import Fragment
from clickrank.io.originals import Originals
from clickrank.io.user_records import RecordSource
from clickrank.messages.summaries import RowsSummary
from clickrank.models.top_k.ranker import Ranker
from clickrank.ranking.catalogue import CatalogueRanking, ListLayout
from clickrank.ranking.catalogue_table import KEPT, CatalogueTable
from clickrank.ranking.rules import RuleColumns, Rules
from clickrank.scoring.score_rows import GoodRows
from clickrank.scoring.scoring_pipeline import ScoringPipeline
from clickrank.scoring.write_scores import originals_of
from clickrank.storage.location import Location
from clickrank.transforms.rows.bad_rows import Quarantine
from clickrank.transforms.rows.duplicates import first_repeated

MAX_PREPARED_PAIRS = 2_000_000_000
_NO_RULES = Rules()


@dataclass(frozen=True)
class CatalogueInputs:
    ranking: CatalogueRanking
    accounts: tuple[RowsSummary, RowsSummary]
    """The counts of the users' rows, and those of the items' rows."""
    output: int
    ranker: Ranker | None
    """It is None if some column has to be prepared pair by pair."""
    pairs: Dataset | None
    """In that case, the columns of a pair."""
    pair_rules: Rules
    """In that case, the rules that apply to the pairs and not to the items."""


def open_catalogue(
    pipeline: ScoringPipeline,
    users: Dataset,
    items: Dataset,
    exclusions: RecordSource,
    output: int,
    quarantine: Location | None = None,
    rules: Rules = _NO_RULES,
    keep: Sequence[str] = (),
) -> CatalogueInputs:
    user, item = pipeline.model.identities()
    for data, name in ((users, user), (items, item)):
        refuse_missing_ids(data, [name])
        if not data.rows:
            raise DataError(f"{data.name} has no rows, so there is nothing to rank.", "empty")
    of_users, of_items = _sides(pipeline, users, items)
    pairs, pair_rules = None, Rules(rules.where if _names_users(pipeline, users, items, rules) else None)
    if pair_rules or set(pipeline.model.columns) - {*of_users, *of_items}:
        pairs, pair_rules = _pair_columns(pipeline, users, items), replace(rules, where=pair_rules.where)
        rules = Rules(None if pair_rules.where else rules.where)
        of_users = unique([user, *(name for name in users.columns if not Names([user, item]).has(name))])
        of_items = unique([item, *(name for name in items.columns if not Names([item, *of_users]).has(name))])
    keep = [name for name in keep if not Names([user, item]).has(name)]
    users_keep, items_keep = _kept_by_side(pipeline, users, items, keep)
    user_table, user_account = _checked(pipeline, users, of_users, users_keep, _NO_RULES, quarantine, 0)
    item_table, item_account = _checked(pipeline, items, of_items, items_keep, rules, quarantine, 1)
    if not item_table.rows:
        reason = f"meets --where ({rules.where})" if rules.where else "can be scored"
        raise DataError(f"No row of {items.name} {reason}, so there is nothing to rank.", "empty")
    user_table, item_table = (replace(one, is_raw=pairs is not None) for one in (user_table, item_table))
    layout = ListLayout([user, item, *(KEPT + name for name in keep)], has_logits=not pipeline.log.clicks_only)
    ranking = CatalogueRanking(user_table, item_table, layout, exclusions)
    ranker = None if pairs else pipeline.model.ranker(output, of_items)
    return CatalogueInputs(ranking, (user_account, item_account), output, ranker, pairs, pair_rules)


def open_exclusions(pipeline: ScoringPipeline, tables: Sequence[Dataset]) -> RecordSource:
    user, item = pipeline.model.identities()
    fragments: list[Fragment] = []
    for excluded in tables:
        refuse_missing_ids(excluded, [user, item])
        excluded.refuse_broken_lines(pipeline.runtime.engine(excluded.rows))
        fragments += pipeline.prepare(pipeline.for_catalogue(excluded), [user, item]).data.fragments
    return RecordSource.of_ids(fragments, user, item, pipeline.model.preparation.key_rules)


def refuse_missing_ids(data: Dataset, ids: Sequence[str]) -> None:
    for name in ids:
        if not data.fields.has(name):
            raise DataError(f"{data.name} has no column {name!r}. {suggestion(name, data.fields)}", "columns")


def _names_users(pipeline: ScoringPipeline, users: Dataset, items: Dataset, rules: Rules) -> bool:
    """Whether the condition needs a column that the items do not give, and a pair does."""
    alone, both = pipeline.for_catalogue(items), pipeline.for_catalogue(users.with_columns(items))
    return any(not pipeline.can_make(alone, name) and pipeline.can_make(both, name) for name in rules.where_names)


def _kept_by_side(
    pipeline: ScoringPipeline, users: Dataset, items: Dataset, keep: Sequence[str]
) -> tuple[list[str], list[str]]:
    kept: tuple[list[str], list[str]] = [], []
    for name in keep:
        gives = [data.fields.has(name) for data in (users, items)]
        if all(gives):
            raise DataError(f"--keep: both {users.name} and {items.name} have {name!r}. Rename one.", "columns")
        if not any(gives):
            gives = [pipeline.can_make(pipeline.for_catalogue(data), name) for data in (users, items)]
        if not any(gives):
            advice = suggestion(name, [*users.fields, *items.fields])
            raise DataError(f"--keep: neither {users.name} nor {items.name} has a column {name!r}. {advice}", "columns")
        kept[gives.index(True)].append(name)
    return kept


def _sides(pipeline: ScoringPipeline, users: Dataset, items: Dataset) -> tuple[list[str], list[str]]:
    """Returns the model's columns that the users give, and those that the items give. Each list starts with its id."""
    (user, item), log = pipeline.model.identities(), pipeline.log
    of_users, of_items = [user], [item]
    for name in (name for name in pipeline.model.columns if name not in (user, item)):
        is_in_items = items.fields.has(name) and name != log.position
        if is_in_items and users.fields.has(name):
            raise DataError(f"Both {users.name} and {items.name} have the feature {name!r}. Keep it in one.", "columns")
        if not is_in_items and pipeline.can_make(pipeline.for_catalogue(users), name):
            of_users.append(name)
        elif pipeline.can_make(pipeline.for_catalogue(items), name):
            of_items.append(name)
    return of_users, of_items


def _pair_columns(pipeline: ScoringPipeline, users: Dataset, items: Dataset) -> Dataset:
    pairs = users.with_columns(items)
    fixed = pipeline.for_catalogue(pairs)
    if missing := [name for name in pipeline.model.columns if not pipeline.can_make(fixed, name)]:
        raise DataError(
            f"Neither {users.name} nor {items.name} gives {listing(missing)}, which the model needs. "
            "Add it to one of them; if it belongs to a pair, list the pairs and use `rank --input`.",
            "columns",
        )
    if users.rows * items.rows > MAX_PREPARED_PAIRS:
        raise DataError(
            f"Some columns have to be worked out for each of {users.rows * items.rows:,} pairs, and the limit is "
            f"{MAX_PREPARED_PAIRS:,}. Rank fewer users at a time, or do without the feature or the --where that needs "
            "both sides. A cross can take the place of such a feature.",
            "limit",
        )
    return pairs


def _checked(
    pipeline: ScoringPipeline,
    data: Dataset,
    columns: list[str],
    keep: list[str],
    rules: Rules,
    folder: Location | None,
    number: int,
) -> tuple[CatalogueTable, RowsSummary]:
    """Checks and accounts for the rows once, so that the ranking can read them as often as it needs."""
    pipeline.refuse_partial_files(data)
    made = [name for name in keep if not data.fields.has(name)]
    key, ready = columns[0], pipeline.prepare(pipeline.for_catalogue(data), unique([*columns, *made]))
    quarantine = Quarantine(folder, Originals(dict(data.columns)), number) if folder else None
    key_rules = pipeline.model.preparation.key_rules
    if repeated := first_repeated(ready.engine, ready.data.fragments, [key], key_rules):
        raise DataError(f"{data.name} has {repeated[1]} rows for {repeated[0]}. Give each once.", "repeated_key")
    reader, features = replace(ready.reader, required=(key,)), pipeline.model.scorer.features
    complete = [number for number, feature in enumerate(features) if set(feature.columns) <= set(columns)]
    ruled = RuleColumns.of(pipeline, pipeline.for_catalogue(data), rules)

    def check(fragment: Fragment) -> dict[str, Any]:
        rows, sums = GoodRows(reader, quarantine).read(fragment, columns)
        allowed = int(ruled.read(fragment)[0][rows.positions].sum())
        return sums | {"unseen": scorer.value.count_unseen(rows.table, complete), "allowed": allowed}

    with ready.engine.broadcast(pipeline.model.scorer) as scorer:
        sums = scan(ready.engine, ready.data.fragments, check)
    table = CatalogueTable(
        fragments=ready.data.fragments,
        good=GoodRows(reader, None),
        id=key,
        columns=columns,
        originals=Originals({key: data.fields[key]}),
        rules=ruled,
        rows=sums["allowed"],
        kept=originals_of(pipeline, data, [name for name in keep if name not in made]),
        made=made,
        key_rules=key_rules,
    )
    return table, pipeline.account(ready, sums)
