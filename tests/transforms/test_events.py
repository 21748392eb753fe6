import random
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clickrank.columns.times import TimeColumn
from clickrank.config import load_config, schema
from clickrank.engines.runtime import Runtime
from clickrank.io.dataset import Dataset, Origin
from clickrank.io.staging import write_fragments
from clickrank.storage.location import Location
from clickrank.transforms.events.earlier import ANY_KIND, Events
from clickrank.transforms.events.lookup import EventLookup
from clickrank.transforms.plan.context import EventPlan
from clickrank.transforms.raw.busy_keys import Sharding
from clickrank.transforms.raw.keyed_rows import EventTable, KeyReader
from tests.support import Project, click_log
from tests.transforms.frames import SECOND

ROWS = pa.schema({"row": pa.int64(), "request": pa.int64(), "key": pa.int64(), "time": pa.int64()})
EVENTS = pa.schema({"key": pa.int64(), "time": pa.int64(), "kind": pa.string()})
KINDS = {"views": "view", "clicks": "click"}


@pytest.fixture(scope="module")
def featured(tmp_path_factory, spark):
    """Gives each row's count, age and rank, for all events and then for each kind. Both tables are in three files."""
    project = Project(tmp_path_factory.mktemp("events")).configure()

    def dataset(rows, types):
        table = pa.Table.from_pylist([dict(zip(types.names, row, strict=True)) for row in rows], types)
        size, folder = len(rows) // 3 + 1, Location.of(project.folder / uuid4().hex)
        footers = [one for at in range(0, len(rows), size) for one in write_fragments([table[at : at + size]], folder)]
        return Dataset.of("table", [Origin("table", footers, {}, False)])

    def featured(rows, events, lag=0, kinds=None, engine="driver"):
        settings = schema.Events(path="table", on={"key": "key"}, time="time", by="kind", lag=f"{lag // SECOND}s")
        plan = EventPlan(settings, "all", kinds or {})
        reader = KeyReader(["key"], TimeColumn("time", "epoch_micros", "UTC"), 2)
        fragments, table = dataset(rows, ROWS).fragments, EventTable(dataset(events, EVENTS), settings, reader)
        with Runtime(load_config(project.config, [f"model.engine={engine}"]), spark) as runtime:
            lookup = EventLookup(fragments, reader, plan, table, runtime)
            counted, matched = lookup.add_counts_and_ages(fragments)
            ranked = lookup.add_ranks(counted, "request", plan.columns[2::3])
            found = [tuple(row.values()) for one in ranked for row in one.read(plan.columns).to_pylist()]
        assert matched == sum(row[0] > 0 for row in found)
        return found

    return featured


def brute_force(rows, events, lag, kind=None):
    def earlier(key, time):
        if key is None or time is None:
            return []
        own = [at for other, at, its_kind in events if other == key and at is not None and kind in (None, its_kind)]
        return [at for at in own if at < time - lag]

    for _, request, key, time in rows:
        seen = earlier(key, time)
        listed = [row for row in rows if request is not None and row[1] == request and row[3] is not None]
        start = min((row[3] for row in listed), default=None)
        lasts = [max(own) for row in listed if (own := earlier(row[2], start))]
        rank = 0 if lasts else None
        if time is not None and (own := earlier(key, start)):
            rank = 1 + sum(last > max(own) for last in lasts)
        yield len(seen), (time - max(seen)) / SECOND if seen else None, rank


def test_a_list_sees_earlier_events_and_never_its_own_click(featured):
    events = [(1, 10, "view"), (1, 40, "view"), (2, 70, "click"), (3, 100, "click"), (None, 5, "view"), (3, None, "")]
    events = [(key, time and time * SECOND, kind) for key, time, kind in events]
    now = 100 * SECOND
    wanted = [
        (0, 1, 1, now, 2, 60.0, 2),
        (1, 1, 2, now, 1, 30.0, 1),
        (2, 1, 3, now, 0, None, 0),
        (3, 1, None, now, 0, None, 0),
        (4, 2, 3, now, 0, None, None),
        (5, None, 1, now, 2, 60.0, None),
        (6, 3, 1, None, 0, None, None),
    ]
    assert featured([row[:4] for row in wanted], events) == [row[4:] for row in wanted]


def test_a_lag_hides_recent_events(featured):
    events = [(1, 89 * SECOND, "view"), (1, 90 * SECOND, "view")]
    assert featured([(0, None, 1, 100 * SECOND)], events, lag=10 * SECOND) == [(1, 11.0, None)]


def test_rows_without_any_time_have_no_events(featured):
    assert featured([(0, 1, 1, None)], [(1, 5, "view")]) == [(0, None, None)]


@pytest.mark.parametrize(("engine", "lag"), [("driver", 0), ("spark", 0), ("driver", 7 * SECOND)])
def test_random_events_agree_with_brute_force(featured, engine, lag):
    """Key 0 has half of the events, with a long gap."""
    draw = random.Random(f"{engine} {lag}")

    def key():
        return draw.choice([0, draw.choice([None, *range(1, 200)])])

    def sometimes_missing(value):
        return value if draw.random() < 0.97 else None

    times = [time * SECOND for time in [*range(-100, 100), *range(300, 400)]]
    events = [(key(), sometimes_missing(draw.choice(times)), draw.choice(["view", "click", None])) for _ in range(900)]
    rows = []
    for request in range(80):
        start = draw.randrange(-130, 430)
        for _ in range(draw.randrange(1, 6)):
            time = (start + draw.choice([0, 0, 0, 30])) * SECOND
            rows.append((len(rows), sometimes_missing(request), key(), sometimes_missing(time)))
    features = [brute_force(rows, events, lag, kind) for kind in [None, *KINDS.values()]]
    assert featured(rows, events, lag, KINDS, engine) == [sum(parts, ()) for parts in zip(*features, strict=True)]


keys, times = st.integers(0, 3), st.integers(0, 12)


@settings(max_examples=15)
@given(
    st.lists(st.tuples(st.integers(0, 2), keys, times), min_size=2, max_size=5),
    st.lists(st.tuples(keys, times, st.sampled_from(["view", "click"])), min_size=8, max_size=20),
    st.integers(0, 2),
)
def test_deleting_the_events_from_a_rows_time_on_leaves_its_features(featured, rows, events, lag):
    rows = [(row, request, key, time * SECOND) for row, (request, key, time) in enumerate(rows)]
    events = [(None, 0, None), *((key, time * SECOND, kind) for key, time, kind in events)]
    whole = featured(rows, events, lag * SECOND, KINDS)
    for row, *_, time in rows:
        earlier = [events[0], *(event for event in events if event[1] < time - lag * SECOND)]
        assert featured(rows, earlier, lag * SECOND, KINDS)[row] == whole[row]


@settings(max_examples=200)
@given(
    st.lists(st.tuples(keys, times, st.integers(0, 2)), min_size=2, max_size=25),
    st.tuples(keys, times),
    st.sets(keys),
    st.integers(0, 12),
    st.integers(1, 5),
)
def test_any_sharding_gives_a_row_all_its_earlier_events(events, row, busy, first, shards):
    key, moment = np.array(row[:1], np.uint64), np.array(row[1:])
    sharding = Sharding.over(min(first, row[1]), 12, shards, np.array(list(busy), np.uint64))
    own_keys, own_times, kinds = np.array(events).T
    every = Events(own_keys.astype(np.uint64), own_times, kinds.astype(np.int8), np.ones(len(events), np.int64))
    sent = [one for half in (slice(0, None, 2), slice(1, None, 2)) for one in every.take(half).in_shards(sharding)]
    received = Events.joined([part for shard, part in sent if shard == sharding.places(key, moment)[0][0]])
    for kind, ([count], [last]) in enumerate(received.before(key, moment, range(3))):
        earlier = [time for other, time, own in events if other == row[0] and time < row[1] and kind in (ANY_KIND, own)]
        assert (count, last if count else None) == (len(earlier), max(earlier, default=None))


def test_a_busy_key_is_spread_over_the_shards():
    times = np.arange(-1000, 1000)
    events = Events(np.zeros(2000, np.uint64), times, np.zeros(2000, np.int8), np.ones(2000, np.int64))
    sent = events.in_shards(Sharding.over(0, 1000, 4, events.keys[:1]))
    assert [len(part.keys) for _, part in sent] == [251, 252, 253, 254]


@pytest.mark.parametrize("shift", ["item - 1", "cast(sqrt(pow(item - 1, 2)) as long)"])
def test_a_derived_key_may_replace_a_logged_column_and_expressions_may_use_the_events(project, read, shift):
    log = click_log(600)
    project.write("events.parquet", log.assign(item=log["item"] - 1, dear=log.price > 20))
    project.write("log.parquet", log)
    derive = {"item": shift, "dear": "price > 20", "seen": "item_dear_events_count + 1000 * item"}
    events = {"path": "events.parquet", "on": ["item", "dear"], "time": "time"}
    found = read(log={"derive": derive}, features={"raw": ["seen"], "events": [events]})
    counts = log.groupby(["item", log.price > 20]).cumcount()
    assert found.seen.tolist() == (counts + 1000 * (log["item"] - 1)).tolist()


def test_a_bad_cell_in_a_key_that_nothing_else_uses_is_quarantined(project, read):
    log = click_log(600).assign(size=["1", "2", "3", "2", "1", "x"] + ["1"] * 594)
    project.write("log.csv", log)
    project.write("events.parquet", log.assign(large=log["size"] == "3"))
    events = {"path": "events.parquet", "on": "large", "time": "time"}
    found = read(log={"path": "log.csv", "derive": {"large": "size > 2"}}, features={"events": [events]})
    assert (found.attrs["quarantined"], len(found)) == (1, 599)
