"""Drafts the whole config of a log."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from clickrank.cli.init.draft import Draft
from clickrank.cli.init.guess_clicks import Timed, draft_clicks
from clickrank.cli.init.guess_clicks_only import draft_clicks_only
from clickrank.cli.init.guess_events import SESSION_NAMES, draft_events
from clickrank.cli.init.guess_features import Use, find_roles, use_of
from clickrank.cli.init.guess_joins import joined_columns
from clickrank.cli.init.guess_label import Label, find_label, gives_away
from clickrank.cli.init.guess_lists import Exploded, describes_the_click, explode, find_lists, label_of_items
from clickrank.cli.init.guess_position import draft_position
from clickrank.cli.init.guess_time import find_time, micros_of, split_by_time
from clickrank.cli.init.sample import Sample, rows_with_keys, take_sample
from clickrank.cli.init.sampled_column import Column, columns_of
from clickrank.columns.names import ByName, folded
from clickrank.config.schema import CLICKED, SOURCE_ROW, Files
from clickrank.io.formats.text_options import ColumnHints, TextOptions
from clickrank.messages.summaries import InitSummary
from clickrank.numerics.arrays import Array
from clickrank.storage.location import Location
from clickrank.transforms.plan.expressions import quoted

_KINDS = {
    "categorical": "ids and names: one weight for each value",
    "numeric": "measurements: one weight each",
    "binned": "counts and long-tailed numbers: one weight for each quantile",
    "multi": "lists, each with its separator",
    "text": "prose: one weight for each word",
    "vector": "arrays of numbers of one length",
}
_AMOUNTS = ("numeric", "binned")
_ENOUGH_GROUPS = 100
_NEEDLESS = Use(None, "not needed, as the lists are made from the clicks themselves")

Reader: TypeAlias = Callable[..., Any]
"""Calls a function that opens files with its arguments, in the place where the files are."""


@dataclass(frozen=True)
class Given:
    """What the user has said. Everything else is guessed from a sample."""

    source: Files
    label: str | None
    time: str | None
    timezone: str
    joins: Sequence[str]
    clicks: str | None
    clicks_only: bool


def draft_config(given: Given, read: Reader) -> InitSummary:
    draft, source = Draft(), given.source
    assert source.path
    sample: Sample = read(take_sample, source.path, source.format, TextOptions.of(source, ColumnHints()))
    draft.set("", "output", _output(source.path), "a folder beside this file, or a URI")
    _describe_files(draft, source, sample)
    raw = columns_of(sample.columns)
    lists = None if given.clicks_only else find_lists(raw, given.label, bool(given.clicks))
    exploded = explode(draft, lists, raw) if lists else None
    columns = exploded.columns if exploded else raw

    label = Label([name for name in columns if folded(name) == CLICKED])  # The stream's label hides this column.
    clicks_only = not (given.label or given.clicks or exploded) and draft_clicks_only(draft, raw, given.clicks_only)
    if not (given.clicks or clicks_only):
        label = label_of_items(draft, exploded, given.label) if exploded else find_label(draft, columns, given.label)
    others = ByName((name, column) for name, column in columns.items() if name not in label.columns)
    time, times = find_time(draft, others, given.time, source.time_format, given.timezone)
    if given.clicks:
        if time is None:
            draft.need(
                "log", "time", "time", "Clicks are matched by time, and the log seems to have none. Give --time."
            )
        look_up = partial(_look_up, given, sample, time, read) if time and not (sample.is_whole or exploded) else None
        clicks = read(take_sample, [given.clicks], None, TextOptions())
        label = draft_clicks(draft, given.clicks, clicks, others, times, given.timezone, look_up)

    unused = [column for column in others.values() if column is not time]
    roles = _draft_roles(draft, unused, label, exploded, clicks_only)
    if time and not clicks_only:
        draft.suggest("log", "derive", {"hour_of_day": f"hour({quoted(time.name)})"}, "new columns, in Spark SQL")
    keys = [roles[role] for role in ("user", "item") if role in roles]
    for number, path in enumerate(given.joins, 1):
        key, added = joined_columns(columns, read(take_sample, [path], None, TextOptions()), path)
        draft.set(f"log.join {number}", "path", path)
        draft.guess(f"log.join {number}", "on", key.name, "both tables have it, and it does not repeat in this one")
        columns = ByName(columns | {column.name: column for column in added})
        keys, unused = [*keys, key], unused + added
    is_timed = time is not None and split_by_time(draft, times, sample.is_whole, given.timezone)
    if clicks_only and not is_timed:
        draft.guess(
            "split", "by", "random", "there are no times to split by, so some of each user's clicks are held out"
        )
    is_validated = is_timed or clicks_only or _split_without_time(draft, roles, unused, bool(exploded))

    candidates = [column for column in unused if column in keys or column not in roles.values()]
    uses = {one.name: _use(one, one in keys, label, times if is_timed else None, exploded) for one in candidates}
    if clicks_only:
        # A column of the log would have to be given for each user or item that is ranked. A joined one comes by itself.
        ids = [column.name for column in roles.values()]
        uses = {name: _NEEDLESS if raw.has(name) else use for name, use in uses.items() if name not in ids}
    has_features = _list_features(draft, uses)
    if not (has_features or clicks_only):
        draft.need("features", "categorical", ["item"], "No column can be a feature. Join a table that has some.")
    if exploded:
        if amounts := [name for name in exploded.names.values() if name in uses and uses[name].kind in _AMOUNTS]:
            draft.guess("features", "relative", amounts, "compared within each list: by rank, and to the median")
        if time:
            draft_events(draft, exploded, raw, roles.get("user"))
    draft_position(draft, roles, label.clicks, bool(exploded))
    if label.has_classes:
        draft.set("model", "kind", "multinomial")
    elif is_validated and has_features:
        draft.set("features", "auto_crosses", True, "finds the crosses that help on the validation rows")
        draft.set("model", "factors", "auto", "low-rank interactions, if they help on the validation rows")
    if not is_validated:
        draft.guess("model", "l2", 0.001, "there are no validation rows to choose it on")
    rows = f"{'all ' * sample.is_whole}{sample.rows:,} rows of the log"
    return {
        "status": "incomplete" if draft.needs else "drafted",
        "config": draft.text(f'Drafted by `clickrank init` from {rows}. Check the lines that say "guessed".'),
        "rows": {"sampled": sample.rows},
        "guesses": draft.guesses,
        "left_out": draft.left_out,
        "findings": [{"code": "needs_setting", "message": need} for need in draft.needs],
    }


def _output(paths: Sequence[str]) -> str:
    """A name that begins with `_` is never taken for a part of the log."""
    here = os.getcwd() + "/"
    return "_out" if any(here.startswith(f"{Location.of(path)}/") for path in paths) else "out"


def _describe_files(draft: Draft, source: Files, sample: Sample) -> None:
    assert source.path
    count = len(sample.files)
    found = f"{count:,} {sample.files[0].format} file{'s' * (count > 1)}"
    draft.set("log", "path", source.path if len(source.path) > 1 else source.path[0], found)
    given = source.model_dump(include={"format", "separator", "columns", "decimal", "encoding"}, exclude_none=True)
    for key, value in given.items():
        draft.set("log", key, value)
    if sample.dialect and sample.dialect.separator != "," and not source.separator:
        draft.guess("log", "separator", sample.dialect.separator, "from the first lines")
    if sample.dialect and sample.dialect.decimal == "," and not source.decimal:
        draft.suggest("log", "decimal", ",", "as found in the first file. It is detected for each file")
    if sample.given_names and not source.columns:
        draft.guess("log", "columns", list(sample.given_names), "the first line is no header. --columns names them")


def _look_up(given: Given, sample: Sample, time: Column, read: Reader, keys: list[tuple[list[str], Array]]) -> Timed:
    source = given.source
    options = replace(TextOptions.of(source, ColumnHints()), columns=sample.given_names)
    columns = columns_of(read(rows_with_keys, source.path, source.format, options, keys, time.name))
    return Timed(columns, micros_of(columns[time.name], source.time_format or time.time_formats[0], given.timezone))


def _draft_roles(
    draft: Draft, columns: list[Column], label: Label, exploded: Exploded | None, clicks_only: bool
) -> dict[str, Column]:
    roles = {role: column for role, column in find_roles(columns).items() if not _leak(column, label)}
    if clicks_only:
        roles = {role: column for role, column in roles.items() if role in ("user", "item")}
    if exploded:
        roles = {role: column for role, column in roles.items() if role not in ("item", "position")}
        # Each list is a request by itself. An id says the same only if no two lists share it.
        of_lists = exploded.lists.others.get(roles["request"].name) if "request" in roles else None
        if of_lists is None or of_lists.distinct < len(of_lists.values):
            roles.pop("request", None)
    for role, column in roles.items():
        draft.guess("log", role, column.name, "from its name")
    if exploded:
        draft.set("log", "item", exploded.item.name)
        roles |= {"item": exploded.item, "position": exploded.position}
    return roles


def _split_without_time(draft: Draft, roles: dict[str, Column], columns: list[Column], is_exploded: bool) -> bool:
    """Returns False if no column can be used to hold rows out."""
    by_preference = [roles.get("request"), roles.get("user"), *sorted(columns, key=lambda one: -one.distinct)]
    group = next((one for one in by_preference if one and not one.is_nested and one.distinct >= _ENOUGH_GROUPS), None)
    name = group.name if group else None
    if is_exploded and group not in (roles.get("request", ()), roles.get("user", ())):  # A list must stay whole.
        name = roles["request"].name if "request" in roles else SOURCE_ROW
    if name is None:
        draft.guess("split", "by", "none", "there are no times to split by, so nothing is tested. --time names them")
        return False
    draft.guess("split", "by", "group", "there are no times to split by. --time names them")
    draft.set("split", "group", name, "a tenth of its values go to validation, and a tenth to test")
    return True


def _leak(column: Column, label: Label) -> str | None:
    return None if label.clicks is None else gives_away(column, label.clicks)


def _use(column: Column, is_key: bool, label: Label, times: Array | None, exploded: Exploded | None) -> Use:
    if exploded and exploded.lists.others.has(column.name):
        # Exploding repeats the row's values, so they are judged before it.
        use = use_of(exploded.lists.others[column.name], is_key)
        if column.name == exploded.kind:
            return Use(None, "the kind of event, which `log.where` uses")
        if column.is_named(SESSION_NAMES):
            return Use(None, "a session's id, which will not come again")
        if use.kind and (leak := describes_the_click(exploded, column.name, label.clicks)):
            return Use(None, leak)
    else:
        use = use_of(column, is_key)
    if column.distinct and use.kind not in ("text", "vector") and (leak := _leak(column, label)):
        return Use(None, leak)
    if use.kind and times is not None and not column.is_filled[times <= np.median(times)].any():
        return Use(None, "empty in the older half of the rows. Add it once the training rows have it")
    return use


def _list_features(draft: Draft, uses: dict[str, Use]) -> bool:
    """Returns whether there are any."""
    by_kind = {kind: {name: use.detail for name, use in uses.items() if use.kind == kind} for kind in _KINDS}
    draft.left_out = {name: use.detail for name, use in uses.items() if not use.kind}
    for kind, details in by_kind.items():
        if details:
            draft.guess("features", kind, details if kind == "multi" else list(details), _KINDS[kind])
    return any(by_kind.values())
