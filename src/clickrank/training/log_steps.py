"""The steps that lead from a config to training data: find, read, transform and split the log."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from clickrank.columns.durations import parse_as_of
from clickrank.columns.names import unique
from clickrank.config import Config
from clickrank.config.schema import Clicks, Events, Files
from clickrank.engines.runtime import Runtime
from clickrank.errors import ConfigError, DataError
from clickrank.features.from_config import plan_features
from clickrank.features.inputs import column_hints, feature_inputs, label_inputs, reader_for, vector_length
from clickrank.io.dataset import Dataset
from clickrank.io.formats.text_options import ColumnHints
from clickrank.io.originals import Originals
from clickrank.io.sources.discovery import find_source
from clickrank.io.sources.pruning import Period
from clickrank.io.sources.source import Source
from clickrank.messages.findings import Findings
from clickrank.messages.progress import stage
from clickrank.storage.location import Location
from clickrank.training.event_steps import check_clicks, check_events_match, refuse_hidden_columns, with_event_kinds
from clickrank.training.resources import with_column_cache
from clickrank.training.training_data import TrainingData
from clickrank.transforms.history.lookup import add_history, sum_history
from clickrank.transforms.history.periods import HistoryPlan, HistoryView
from clickrank.transforms.plan.context import ContextPlan
from clickrank.transforms.plan.transform_plan import TransformPlan
from clickrank.transforms.preparation import Preparation
from clickrank.transforms.prepare import Prepared, detect_format, prepare
from clickrank.transforms.profile import profile_log
from clickrank.transforms.raw.click_labels import add_click_labels
from clickrank.transforms.raw.earlier_rows import looks_at_other_rows, rows_before
from clickrank.transforms.raw.event_tables import check_times, event_table, stream_period
from clickrank.transforms.raw.keyed_rows import EventTable
from clickrank.transforms.raw.select_rows import select_rows
from clickrank.transforms.raw.taken_rows import dropped_rows
from clickrank.transforms.rows.bad_rows import Quarantine
from clickrank.transforms.rows.duplicates import without_cross_split_duplicates
from clickrank.transforms.rows.reader import RowSet
from clickrank.transforms.side_tables import side_table
from clickrank.transforms.split.recent import open_recent
from clickrank.transforms.split.timeline import Timeline
from clickrank.transforms.split.windows import period_to_read, windows_of


@dataclass(frozen=True)
class Sources:
    log: Source
    joins: list[Source]
    streams: list[Source]
    """The source of each table of events, and then that of the clicks."""
    as_of: datetime | None
    period: Period
    """The period that has to be read, as far as it is known before the log is opened."""
    whole_log: Source
    """The log with its files outside the period too."""

    @property
    def sides(self) -> list[Source]:
        """Every source but the log, each of them once."""
        others = [*self.joins, *self.streams]
        return [source for place, source in enumerate(others) if source not in others[:place]]


def find_sources(
    config: Config, as_of: str | datetime | None, runtime: Runtime, findings: Findings, log: Source | None = None
) -> Sources:
    """`log` takes the place of the log that the config names."""
    time = parse_as_of(as_of, config.log.timezone)
    if time and not config.log.time:
        raise ConfigError("--as-of needs `log.time`.", "usage")
    period = period_to_read(config, time)
    with stage("prepare", "Listing the files"):
        found: dict[str, Source] = {}

        def source_of(files: Files) -> Source:
            """Events may be the log itself. It is listed once, so that the run sees one version of it."""
            place = files.model_dump_json(include=Files.model_fields.keys() - {"time_format"})
            if place not in found:
                found[place] = find_source(files, runtime, findings)
            return found[place]

        whole_log = log or source_of(config.log)
        streams = [
            source_of(one).within(stream_period(one, period.start, time, config.log.timezone))
            for one in _stream_settings(config)
        ]
        joins = [find_source(join, runtime, findings) for join in config.log.join]
        return Sources(whole_log.within(period), joins, streams, time, period, whole_log)


def read_log(config: Config, sources: Sources, runtime: Runtime, also: Sequence[str] | None = None) -> Dataset:
    """If `also` is given, a source may leave out the columns that neither it nor the config names."""
    log, hints = config.log, needed_columns(config, preparation_of(config))[1]
    source = sources.log if also is None else sources.log.only([*hints.expected, *also])
    with stage("prepare", f"Reading {source.name}"):
        ends_with_its_rows = not (sources.as_of or log.where or log.explode or log.clicks)
        data = open_recent(config, source, hints) if ends_with_its_rows else source.open(hints, log.time)
    if not data.rows:
        raise DataError(f"{data.name} has no rows.", "empty")
    return data


def transform_log(
    config: Config, sources: Sources, log: Dataset, also: Sequence[str], runtime: Runtime, findings: Findings
) -> Prepared:
    """Gives the log the rows and the columns that the model needs, and the columns of `also` that can be made."""
    preparation = preparation_of(config)
    hints = needed_columns(config, preparation)[1]
    with stage("prepare", "Preparing the columns"):
        sides = [
            side_table(source.open(hints), join, preparation, detect_format, runtime)
            for source, join in zip(sources.joins, config.log.join, strict=True)
        ]
        streams = _open_streams(config, sources, preparation, hints, runtime, findings)
        events = dict(enumerate(streams[: len(config.features.events)]))
        log = log.with_fragments(sources.period.fragments(log.fragments))
        rows_read = log.rows
        if sources.as_of and looks_at_other_rows(config.log):
            log = rows_before(sources.as_of, log, preparation, sides, runtime)
        rows, preparation = select_rows(log, preparation, detect_format, runtime)
        preparation = with_event_kinds(config, rows, preparation, sides, events, sources.as_of, runtime)
        wanted = needed_columns(config, preparation)[0]
        refuse_hidden_columns(rows, preparation, wanted)
        also = [name for name in also if not TransformPlan(rows, preparation, sides).add([name]).missing]
        wanted = unique([*wanted, *also])
        plan = TransformPlan(rows, preparation, sides).add(wanted, labelled=not config.log.clicks)
        for number in range(len(sides)):  # Even an unused table is joined, so that its unmatched rows are reported.
            plan.add_join(number)
        prepared = prepare(plan, wanted, detect_format, runtime, findings, events)
        check_events_match(prepared, events)
        prepared = replace(prepared, added_rows=rows.rows + dropped_rows(rows) - rows_read)
    if not config.log.clicks:
        return prepared

    def labelled(impressions: Prepared, findings: Findings) -> Prepared:
        return add_click_labels(impressions, streams[-1], sources.period.start, sources.as_of, runtime, findings)

    def without_where() -> Prepared:
        unfiltered = replace(preparation, log=config.log.model_copy(update={"where": None}))
        keys = unique([config.log.time, *streams[-1].settings.on])
        plan = TransformPlan(select_rows(log, unfiltered, detect_format, runtime)[0], unfiltered, sides).add(keys)
        return labelled(prepare(plan, keys, detect_format, runtime, Findings(), events), Findings())

    with stage("prepare", "Attributing the clicks"):
        return check_clicks(config, labelled(prepared, findings), without_where, findings)


def _open_streams(
    config: Config, sources: Sources, preparation: Preparation, hints: ColumnHints, runtime: Runtime, findings: Findings
) -> list[EventTable]:
    """Returns each table of events, and then the clicks. A source that several of them share is read once."""
    opened: dict[int, Dataset] = {}
    tables = []
    for source, settings in zip(sources.streams, _stream_settings(config), strict=True):
        if (first := sources.streams.index(source)) not in opened:
            opened[first] = source.only(hints.expected).open(hints)
        tables.append(event_table(opened[first], settings, preparation, detect_format, sources.as_of, runtime))
        check_times(tables[-1], config.checks.max_bad_rows, runtime, findings)
    return tables


def split_log(
    config: Config,
    sources: Sources,
    prepared: Prepared,
    quarantine: Location | None,
    runtime: Runtime,
    findings: Findings,
) -> TrainingData:
    """Assigns each row to train, validation or test, and sets the bad rows aside."""
    log, data = config.log, prepared.data
    with stage("prepare", "Splitting the log"):
        engine = runtime.engine(data.rows)
        data = with_column_cache(data, len(prepared.columns), engine.spill_folder)
        lengths = {name: vector_length(data, name) for name in config.features.vector}
        features = plan_features(config.features, log.position, lengths, prepared.preparation)
        timeline = Timeline.of(engine, data, prepared.time) if prepared.time else None
        windows = windows_of(config, timeline, sources.as_of, prepared.closed_until)
    with stage("check", "Checking the rows"):
        reader = reader_for(features, prepared, () if config.model.kind == "multinomial" else None)
        if log.clicks_only:
            reader = replace(reader, required=tuple(unique([log.user, log.item])), clicks_only=True)
        rows = RowSet(engine, windows.fragments_inside(data), replace(reader, split=windows.split))
        if log.request and log.item:
            rows = without_cross_split_duplicates(rows, [log.request, log.item], runtime.folder("repeats"), findings)
        keep = Quarantine(quarantine, Originals(dict(data.columns))) if quarantine else None
        # Counts of events grow from day to day, and a rare kind may be null throughout. Neither is a fault of the log.
        inputs, of_events = (
            feature_inputs(features, prepared.preparation.history),
            prepared.preparation.context.event_columns,
        )
        profile, reader = profile_log(rows, [name for name in inputs if not of_events.has(name)], log.position, keep)
    prepared = replace(
        prepared, data=data, preparation=replace(prepared.preparation, top_position=profile.top_position)
    )
    return TrainingData(engine, prepared, features, windows, reader, profile)


def add_history_columns(data: TrainingData, runtime: Runtime) -> tuple[TrainingData, Location | None]:
    """Also returns the folder of the history sums, which the model keeps for scoring."""
    preparation, end = data.prepared.preparation, data.windows.end
    if not preparation.history.keys or end is None:
        return data, None
    with stage("prepare", "Summing history"):
        view = HistoryView(preparation.history, data.reader, preparation.log.timezone, end)
        profiled = {fragment.number: fragment for fragment in data.profile.fragments}
        sums = sum_history([profiled.get(one.number, one) for one in data.prepared.data.fragments], view, runtime)
        fragments = add_history(data.profile.fragments, view, sums, range(len(view.plan.keys)), runtime)
    return replace(data, profile=replace(data.profile, fragments=fragments)), sums


def needed_columns(config: Config, preparation: Preparation) -> tuple[list[str], ColumnHints]:
    log = config.log
    features = plan_features(config.features, log.position, {}, preparation)
    inputs = feature_inputs(features, preparation.history)
    wanted = unique([log.time, *inputs, *label_inputs(log), config.split.group, *(log.clicks.on if log.clicks else ())])
    return wanted, column_hints(log, features, wanted, preparation.context)


def preparation_of(config: Config) -> Preparation:
    features = config.features
    history = HistoryPlan(tuple(map(tuple, features.history)), features.history_window, features.history_lag)
    return Preparation(config.log, history, position=config.rank.position, context=ContextPlan.of(config))


def _stream_settings(config: Config) -> list[Events | Clicks]:
    return [*config.features.events, *([config.log.clicks] if config.log.clicks else [])]
