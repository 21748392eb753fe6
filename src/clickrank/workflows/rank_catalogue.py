"""`rank --users --items`: the best of a whole catalogue for each user."""

from dataclasses import replace
from typing import Any

import numpy as np

from clickrank.errors import DataError, listing, suggestion
from clickrank.log.dataset import Dataset, Origin, scan
from clickrank.log.names import unique
from clickrank.log.originals import Originals, Quarantine
from clickrank.log.pieces import Piece
from clickrank.log.repeats import first_repeated
from clickrank.model.catalogue import Ranker
from clickrank.model.exposure import Exposure
from clickrank.ranking.candidates import CandidateRanking
from clickrank.ranking.catalogue import CatalogueRanking, Listing
from clickrank.ranking.lists_made import variety
from clickrank.ranking.scoring import GoodRows, Scoring
from clickrank.storage import Location
from clickrank.store.outputs import QUARANTINE, replacing
from clickrank.store.runs import Store
from clickrank.workflows.applying import Applier
from clickrank.workflows.job import Job

MAX_PREPARED_PAIRS = 2_000_000_000
_PAIRS_PER_ROW = 2000  # A pair is this much less work than a row, when it comes to choosing an engine.


def rank_catalogue(
    job: Job,
    users: str,
    items: str,
    output: str,
    exclude: str | None = None,
    top: int = 10,
    label: str | None = None,
    run: str | None = None,
    as_of: str | None = None,
) -> dict[str, Any]:
    stored = Store(job.config.output).run(run)
    model, given = stored.model, job.config.rank.exposure
    ids, number, applier = model.identities(), model.output(label), Applier(job, model, as_of)
    exposure = model.with_exposure(None if given == "auto" else float(given))
    with replacing(Location.of(output)) as folder:
        with job.clock.stage("prepare", "Reading the users and the items"):
            opened = [applier.open(users), applier.open(items)]
            sides = _sides(applier, opened, ids)
            needs_pairs = any(name not in sides[0] + sides[1] for name in model.columns)
            if needs_pairs:
                sides = _raw_sides(applier, opened, ids)
            listings, accounts = zip(
                *(
                    _listing(applier, *one, folder, side)
                    for side, one in enumerate(zip(opened, ids, sides, strict=True))
                ),
                strict=True,
            )
            ranking = CatalogueRanking(listings[0], listings[1], _exclusions(applier, exclude, ids))
        pairs = opened[0].rows * opened[1].rows
        with job.clock.stage("rank", f"Ranking {opened[1].rows:,} items for {opened[0].rows:,} users"):
            if needs_pairs:
                sums = _rank_pairs(applier, ranking, exposure, top, number, folder, opened)
            else:
                ranker = Ranker.of(model.scorer, model.terms, number, sides[1])
                engine = job.engine(
                    max(
                        opened[0].rows * top // 10,
                        pairs // _PAIRS_PER_ROW if ranker.is_split else pairs // 10,
                        sum(piece.rows for piece in ranking.exclusions),
                    )
                )
                with engine.share(ranker) as shared_ranker, engine.share(exposure) as shared_exposure:
                    sums = ranking.rank(engine, shared_ranker, shared_exposure, top, folder)
                if not ranker.is_personal:
                    job.note(
                        "same_list",
                        "No feature crosses a user's column with an item's, so every user gets the same list, "
                        f'exclusions apart. Add one, such as `features.crosses = [["{ids[0]}", "<the item\'s '
                        'genre>"]]`.',
                    )
    unseen = accounts[1]["unseen"] | accounts[0]["unseen"]
    return {
        "status": "ranked",
        "run": stored.id,
        "path": str(Location.of(output)),
        "rows": {
            "users": accounts[0]["rows"]["scored"],
            "items": accounts[1]["rows"]["scored"],
            "excluded": sums.get("exclusions", 0),
            "written": sums.get("written", 0),
        }
        | {"quarantined": sum(account["rows"]["quarantined"] for account in accounts)},
        "lists": sums.get("lists", 0),
        **variety(sums, accounts[1]["rows"]["scored"]),
        "cold_users": unseen.get(ids[0]),
        "exposure": {"weight": exposure.weight, "window_days": exposure.window_days},
        "unseen": unseen,
        **job.summary(),
    }


def _sides(applier: Applier, opened: list[Dataset], ids: tuple[str, str]) -> list[list[str]]:
    """The model's columns that the users give, and those that the items give."""
    log, sides = applier.log, [[ids[0]], [ids[1]]]
    for data, name in zip(opened, ids, strict=True):
        if not data.fields.has(name) or not data.rows:
            raise DataError(
                f"{data.name} has no rows with the column {name!r}. {suggestion(name, data.fields)}",
                "columns",
            )
    fixed = [applier.fixed(data, top_slot=True) for data in opened]
    for name in (name for name in applier.model.columns if name not in ids):
        if name not in (log.position, log.time) and all(data.fields.has(name) for data in opened):
            raise DataError(
                f"Both {opened[0].name} and {opened[1].name} have the feature {name!r}. Keep it in one.",
                "columns",
            )
        side = (
            1
            if opened[1].fields.has(name) and name != log.position
            else next((side for side in (0, 1) if applier.can_make(fixed[side], name)), None)
        )
        if side is not None:
            sides[side].append(name)
    return sides


def _raw_sides(applier: Applier, opened: list[Dataset], ids: tuple[str, str]) -> list[list[str]]:
    """Every column of the two files, for the features that are worked out pair by pair."""
    items = [
        name
        for name in opened[1].columns
        if name == opened[1].columns.spelling(ids[1]) or not opened[0].columns.has(name)
    ]
    sides = [[name for name in opened[0].columns if name != opened[0].columns.spelling(ids[1])], items]
    sides = [
        unique([id, *(name for name in names if name != data.columns.spelling(id))])
        for id, names, data in zip(ids, sides, opened, strict=True)
    ]
    both = applier.fixed(opened[0].with_columns(opened[1]), top_slot=True)
    if missing := [name for name in applier.model.columns if not applier.can_make(both, name)]:
        raise DataError(
            f"Neither {opened[0].name} nor {opened[1].name} gives {listing(missing)}, which the model needs. "
            "Add it to one of them; "
            "if it belongs to a pair, list the pairs and use `rank --input`.",
            "columns",
        )
    if (pairs := opened[0].rows * opened[1].rows) > MAX_PREPARED_PAIRS:
        raise DataError(
            f"Some features have to be worked out for each of {pairs:,} pairs, and the limit is "
            f"{MAX_PREPARED_PAIRS:,}. "
            "Rank fewer users at a time, or put a cross in the place of the feature that needs both sides.",
            "limit",
        )
    return sides


def _listing(
    applier: Applier, opened: Dataset, id: str, columns: list[str], folder: Location, side: int
) -> tuple[Listing, dict[str, Any]]:
    """Also checks and accounts for the rows, so that the ranking itself can read them as often as it needs."""
    applier.refuse_partial_files(opened)
    ready = applier.prepare(applier.fixed(opened, top_slot=True), columns)
    if repeated := first_repeated(ready.engine, ready.data.pieces, [id]):
        raise DataError(f"{opened.name} has {repeated[1]} rows for {repeated[0]}. Give each once.", "repeated_key")
    reader, features = replace(ready.reader, required=(id,)), applier.model.scorer.encoder.features
    good = GoodRows(reader, Quarantine(folder / QUARANTINE, Originals(dict(opened.columns)), side))
    own = [number for number, feature in enumerate(features) if set(feature.columns) <= set(columns)]

    def check(piece: Piece) -> dict[str, Any]:
        rows, sums = good.read(piece, columns)
        unseen = np.zeros((len(features), 2), np.int64)
        for number in own:
            encoder.value.encode_feature(number, rows.table, unseen[number])
        return sums | {"unseen": unseen}

    with ready.engine.share(applier.model.scorer.encoder) as encoder:
        account = applier.account(ready, scan(ready.engine, ready.data.pieces, check))
    return Listing(ready.data.pieces, GoodRows(reader, None), id, columns, Originals({id: opened.fields[id]})), account


def _exclusions(applier: Applier, path: str | None, ids: tuple[str, str]) -> list[Piece]:
    if path is None:
        return []
    data = applier.open(path)
    for name in (name for name in ids if not data.fields.has(name)):
        raise DataError(f"--exclude: {data.name} has no column {name!r}. {suggestion(name, data.fields)}", "columns")
    data.refuse_broken_lines(applier.job.engine(data.rows))
    return data.pieces


def _rank_pairs(
    applier: Applier,
    ranking: CatalogueRanking,
    exposure: Exposure,
    top: int,
    output: int,
    folder: Location,
    opened: list[Dataset],
) -> dict[str, Any]:
    job, users, items = applier.job, ranking.users, ranking.items
    footers, sums = ranking.write_pairs(job.engine(opened[0].rows * opened[1].rows), job.folder("pairs"))
    pairs = (
        opened[0]
        .with_columns(opened[1])
        .with_pieces(Dataset.of("the pairs", [Origin("the pairs", footers, {}, False)]).pieces)
    )
    ready = applier.prepare(applier.fixed(pairs, top_slot=True), unique([*applier.model.columns, users.id, items.id]))
    with ready.engine.share(applier.model.scorer) as scorer, ready.engine.share(exposure) as shared:
        scoring = Scoring(
            scorer, GoodRows(ready.reader, None), Originals(users.originals.types | items.originals.types)
        )
        ranked = CandidateRanking(scoring, users.id, items.id, top, output, folder, shared).run(
            ready.engine, ready.data.pieces
        )
    applier.account(ready, {name: ranked[name] for name in ("read", "bad")})
    return sums | ranked
