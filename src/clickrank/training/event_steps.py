"""The steps of training that read clicks and events beside the log."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from clickrank.columns.names import Names, unique
from clickrank.config import Config
from clickrank.config.schema import CLICKED
from clickrank.engines.runtime import Runtime
from clickrank.errors import ConfigError, DataError, listing
from clickrank.io.dataset import Dataset
from clickrank.messages.findings import Findings
from clickrank.transforms.events.kinds import commonest_kinds
from clickrank.transforms.plan.context import ContextPlan
from clickrank.transforms.plan.expressions import names_in
from clickrank.transforms.plan.transform_plan import TransformPlan
from clickrank.transforms.preparation import Preparation
from clickrank.transforms.prepare import Prepared, detect_format, prepare
from clickrank.transforms.raw.keyed_rows import EventTable, KeyReader
from clickrank.transforms.side_tables import SideTable
from clickrank.transforms.split.parts import LAST, Part
from clickrank.transforms.split.timeline import Timeline
from clickrank.transforms.split.windows import windows_of

_MANY = 0.05
"""A larger share of orphan or late clicks is a finding."""


def with_event_kinds(
    config: Config,
    log: Dataset,
    preparation: Preparation,
    sides: Sequence[SideTable],
    tables: Mapping[int, EventTable],
    as_of: datetime | None,
    runtime: Runtime,
) -> Preparation:
    """Completes the plan of each table of events with its time format, and with its kinds in the training period."""
    plans = [replace(one, table=tables[place].settings) for place, one in enumerate(preparation.context.events)]  # type: ignore[arg-type]
    if keys := [name for plan in plans if plan.table.by for name in plan.table.on]:
        wanted = unique([config.log.time, *keys])
        plan = TransformPlan(log, replace(preparation, context=ContextPlan()), sides).add(wanted)
        rows = prepare(plan, wanted, detect_format, runtime, Findings())
        assert rows.time
        windows = windows_of(config, Timeline.of(runtime.engine(log.rows), rows.data, rows.time), as_of)
        for place, one in enumerate(plans):
            if one.table.by:
                end = windows.end_of(Part.TRAIN) or LAST
                reader = KeyReader(list(one.table.on), rows.time, preparation.key_rules, end=end)
                plans[place] = one.with_kinds(commonest_kinds(tables[place], one.table.by, rows.data, reader, runtime))
    return replace(preparation, context=replace(preparation.context, events=tuple(plans)))


def refuse_hidden_columns(log: Dataset, preparation: Preparation, wanted: Sequence[str]) -> None:
    """A column that clickrank makes must not silently take the place of one of the user's."""
    own = Names([*log.fields, *preparation.log.derive])
    if taken := [name for name in preparation.context.columns if own.has(name)]:
        raise ConfigError(
            f"`features.relative` or `[[features.events]]` would make {listing(taken)}, and {log.name} or "
            "`log.derive` has that name already. Copy the input to another name in `log.derive`, and use that.",
            "config",
        )
    used = Names([*wanted, *(name for sql in preparation.log.derive.values() for name in names_in(sql))])
    if preparation.log.clicks and used.has(CLICKED):
        raise ConfigError(f"{CLICKED!r} is the label that `[log.clicks]` makes, so no feature may use it.", "config")


def check_events_match(prepared: Prepared, tables: Mapping[int, EventTable]) -> None:
    for place, share in prepared.with_events.items():
        if not share:
            table = tables[place]
            raise DataError(
                f"No row of {prepared.data.name} has an earlier event in {table.data.name}. Check that "
                f"{listing(table.settings.on.values())} there are written as {listing(table.settings.on)} are in the "
                "log, and that both cover the same days.",
                "no_events",
            )


def check_clicks(
    config: Config, prepared: Prepared, without_where: Callable[[], Prepared], findings: Findings
) -> Prepared:
    """A click on a row that `log.where` has dropped is no orphan. `without_where` attributes to all rows."""
    found, settings = dict(prepared.clicks or {}), config.log.clicks
    assert settings
    if config.log.where and found["orphans"] > _MANY * found["clicks"]:
        dropped = max(0, found["orphans"] - (without_where().clicks or found)["orphans"])
        found |= {name: found[name] - dropped for name in ("orphans", "clicks")}
        found["outside"] += dropped
    orphans, clicks = found["orphans"], found["clicks"]
    if orphans > _MANY * clicks:
        message = (
            f"{orphans:,} of the {clicks:,} clicks ({orphans / clicks:.0%}) follow no impression with the same "
            f"{listing(settings.on)}. Check that both streams write these alike and use one time zone, and that no "
            "impressions are missing."
        )
        if 2 * orphans > clicks and "orphan_clicks" not in config.checks.accept:
            raise DataError(message, "orphan_clicks")
        findings.add("orphan_clicks", message)
    if (found["lost_share"] or 0) > _MANY:
        findings.add(
            "late_clicks",
            f"The window of {settings.window} loses {found['lost_share']:.0%} of the clicked impressions, which count "
            f"as not clicked. 90% of first clicks come within {found['delay_p90']:,.0f} seconds. Raise "
            "`log.clicks.window` if the late ones matter.",
        )
    return replace(prepared, clicks=found)
