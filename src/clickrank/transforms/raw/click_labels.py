"""Labels impressions from a stream of clicks, and says until when the labels are final.

It runs on the engine and not in Spark SQL, where passing the rows through the JVM would cost more than the fit.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa

from clickrank.columns import cells, durations
from clickrank.columns.names import unique
from clickrank.config.schema import CLICKED, SOURCE_ROW, Clicks
from clickrank.engines.partitioning import row_shards
from clickrank.engines.protocol import Engine
from clickrank.engines.runtime import Runtime
from clickrank.engines.sums import add_up
from clickrank.errors import DataError
from clickrank.io.dataset import scan
from clickrank.io.fragments import Fragment, locate, sidecar_file
from clickrank.messages.findings import Findings
from clickrank.storage.location import Location
from clickrank.transforms.prepare import Prepared
from clickrank.transforms.raw.attribution import Stream, clicked_impressions, in_shards, match_clicks, statistics
from clickrank.transforms.raw.busy_keys import Sharding, find_busy_keys
from clickrank.transforms.raw.keyed_rows import EventTable, KeyReader
from clickrank.transforms.sidecars import send_to_fragments
from clickrank.transforms.split.parts import FIRST
from clickrank.transforms.split.timeline import Timeline
from clickrank.transforms.split.windows import closed_until

_MATCHES = pa.schema({"id": pa.int64(), "delay": pa.int64()})
_SECOND = 10**6
_MISSING_CLICKS = 20
"""The clicks have stopped if none came where this many were to be expected."""


@dataclass(frozen=True)
class _Seen:
    """The clicks during the log's period, and the time of the last one that is not far beyond it."""

    count: int
    last: int

    def __add__(self, other: "_Seen") -> "_Seen":
        return _Seen(self.count + other.count, max(self.last, other.last))


def add_click_labels(
    prepared: Prepared,
    clicks: EventTable,
    start: datetime | None,
    as_of: datetime | None,
    runtime: Runtime,
    findings: Findings,
) -> Prepared:
    """Adds the column `clicked`. The log is complete from `start` on, so earlier clicks could not be attributed."""
    data, log, settings = prepared.data, prepared.preparation.log, clicks.settings
    assert prepared.time
    assert isinstance(settings, Clicks)
    timeline, window = Timeline.of(runtime.engine(data.rows), data, prepared.time), durations.length(settings.window)
    first = min(span.first for span in timeline.fragments.values())
    first = max(first, durations.to_micros(start) + _micros(window)) if start else first
    last = durations.to_micros(timeline.last)
    reader = replace(clicks.reader, start=first, end=min(clicks.reader.end, last + _micros(window) + 1))
    seen = _seen(clicks, reader, runtime)
    if not seen.count:
        raise DataError(
            f"None of the {clicks.data.rows:,} clicks of {clicks.data.name} lies in the period of {data.name}, from "
            f"{timeline.first.isoformat()} to {timeline.last.isoformat()}. Check that both cover the same days, and "
            "check `log.clicks.time_format`.",
            "no_clicks",
        )
    engine, folder = runtime.engine(data.rows + clicks.data.rows), runtime.folder("labels")
    matches = _matches(prepared, clicks.data.fragments, reader, engine, runtime.folder("matches"))
    found = statistics(_write_labels(matches, data.fragments, _micros(window), engine, folder), seen.count)

    end = as_of or _moment_after(max(last, seen.last), log.timezone)
    if _have_stopped(prepared, timeline, seen.last, end, found["attributed"], runtime):
        end = _moment_after(seen.last, log.timezone)
        stopped = f"The clicks of {clicks.data.name} stop at {end.isoformat()}, and the impressions go on"
        if as_of:
            raise DataError(f"{stopped}. Wait for the rest of the clicks, or give that time as --as-of.", "no_clicks")
        findings.add("clicks_stop", f"{stopped}. The impressions whose window was still open then count as outside.")
    return replace(
        prepared,
        data=data.with_fragments(fragment.with_sidecar(folder, [CLICKED]) for fragment in data.fragments),
        columns=unique([*prepared.columns, CLICKED]),
        labels={CLICKED: CLICKED},
        preparation=replace(prepared.preparation, log=log.model_copy(update={"clicks": settings})),
        clicks=found | {"outside": clicks.data.rows - seen.count, "window": settings.window},
        closed_until=closed_until(end, window),
    )


def _seen(clicks: EventTable, reader: KeyReader, runtime: Runtime) -> _Seen:
    horizon = min(clicks.reader.end, reader.end + _micros(durations.DAY))

    def measure(fragment: Fragment) -> dict[str, _Seen]:
        times = reader.time.micros(fragment.read(reader.time.columns))
        count = np.count_nonzero((times >= reader.start) & (times < reader.end))
        return {"seen": _Seen(int(count), int(times[times < horizon].max(initial=FIRST)))}

    return scan(runtime.engine(clicks.data.rows), clicks.data.fragments, measure)["seen"]


def _matches(
    prepared: Prepared, clicks: Sequence[Fragment], reader: KeyReader, engine: Engine, folder: Location
) -> list[Location]:
    """Returns files that hold, for each click that is no orphan, its impression's row id and its delay."""
    log, fragments = prepared.preparation.log, prepared.data.fragments
    assert prepared.time
    assert log.clicks
    shown = KeyReader(list(log.clicks.on), prepared.time, reader.key_rules)
    # Among impressions with one key and time, these decide, so that the order of the files does not.
    roles = unique([log.user, log.item, log.position, log.request])
    ties = [name for name in roles if name in prepared.columns and name not in (*shown.key, SOURCE_ROW)]
    items = [*((one, False) for one in fragments), *((one, True) for one in clicks)]
    sizes = [fragment.rows for fragment, _ in items]
    shards = row_shards(engine, sum(sizes))
    sharding = Sharding.over(reader.start, reader.end, shards, find_busy_keys(engine, fragments, shown))

    def stream_of(fragment: Fragment, are_clicks: bool) -> Stream:
        rows = reader.read(fragment) if are_clicks else shown.read(fragment, ties)
        chosen = np.flatnonzero(rows.is_inside & rows.has_key)
        keys, times = rows.keys[chosen], rows.times[chosen]
        if are_clicks:
            return Stream.of_clicks(keys, times)
        tie = cells.joint_hashes(rows.table, ties, rules=1)[chosen] >> np.uint64(2) if ties else np.zeros(len(keys))
        return Stream(keys, times, tie.astype(np.int64), fragment.row_ids(chosen))

    def send(partition: Sequence[tuple[Fragment, bool]]) -> Iterator[tuple[int, Stream]]:
        for item in partition:
            yield from in_shards(stream_of(*item), sharding)

    def match(shard: int, received: list[Stream]) -> Location:
        file = folder / f"{shard}.parquet"
        file.write_table(pa.table([*match_clicks(Stream.joined(received))], schema=_MATCHES), use_dictionary=False)
        return file

    with engine.parallelize(items, sizes) as partitions:
        return partitions.shuffle(send, shards, match)


def _write_labels(
    matches: list[Location], fragments: Sequence[Fragment], window: int, engine: Engine, folder: Location
) -> dict[str, Any]:
    """Stores each fragment's labels as a sidecar in `folder`, and returns the sums that describe the clicks."""

    def write(own: list[Fragment], received: pa.Table) -> dict[str, Any]:
        clicked, sums = clicked_impressions(received["id"].to_numpy(), received["delay"].to_numpy(), window)
        numbers, positions = locate(clicked)
        for fragment in own:
            labels = np.zeros(fragment.rows, np.int8)
            labels[positions[numbers == fragment.number]] = 1
            sidecar_file(folder, fragment.number).write_table(pa.table({CLICKED: labels}), write_statistics=False)
        return sums

    return add_up(send_to_fragments(engine, matches, _MATCHES, fragments, write))


def _have_stopped(
    prepared: Prepared, timeline: Timeline, last_click: int, end: datetime, clicked: int, runtime: Runtime
) -> bool:
    """Tells whether too many impressions follow the last click for that to be chance."""
    time, until = prepared.time, durations.to_micros(end)
    assert time

    def count(fragment: Fragment) -> dict[str, int]:
        times = time.micros(fragment.read(time.columns))
        return {"later": int(np.count_nonzero((times > last_click) & (times < until)))}

    fragments = [one for one in prepared.data.fragments if timeline.overlaps(one, last_click + 1, until)]
    later = scan(runtime.engine(sum(one.rows for one in fragments)), fragments, count)["later"] if fragments else 0
    return later * clicked > _MISSING_CLICKS * max(prepared.data.rows - later, 1)


def _moment_after(micros: int, timezone: str) -> datetime:
    return durations.from_micros(micros // _SECOND * _SECOND + _SECOND, timezone)


def _micros(length: timedelta) -> int:
    return length // durations.MICROSECOND
