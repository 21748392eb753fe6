"""Attribution on arrays, and the filter of keys, against brute force."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from clickrank.numerics.arrays import scramble
from clickrank.transforms.events.key_filter import KeyFilter
from clickrank.transforms.raw.attribution import Stream, clicked_impressions, in_shards, match_clicks, statistics
from clickrank.transforms.raw.busy_keys import Sharding

keys, times = st.integers(0, 3), st.integers(0, 30)


@settings(max_examples=200)
@given(
    st.lists(st.tuples(keys, times, st.integers(0, 1)), min_size=1, max_size=25),
    st.lists(st.tuples(keys, times), min_size=1, max_size=25),
    st.sets(keys),
    st.lists(times, max_size=4),
    st.integers(0, 8),
)
def test_any_sharding_agrees_with_brute_force(shown, clicks, busy, starts, window):
    delays = {}
    for key, time in clicks:
        if earlier := [(at, tie, row) for row, (own, at, tie) in enumerate(shown) if own == key and at <= time]:
            delays.setdefault(max(earlier)[2], []).append(time - max(earlier)[0])

    (key, time, tie), (click_key, click_time) = np.array(shown).T, np.array(clicks).T
    impressions, rows = Stream(key.astype(np.uint64), time, tie, np.arange(len(shown))), np.arange(len(shown))
    parts = [impressions.take(rows[::2]), impressions.take(rows[1::2])]
    shards, sharding = {}, Sharding(np.array(list(busy), np.uint64), 0, np.array(sorted(starts), np.int64))
    for part in [*parts, Stream.of_clicks(click_key.astype(np.uint64), click_time)]:
        for shard, sent in in_shards(part, sharding):
            shards.setdefault(shard, []).append(sent)
    matches = np.hstack([match_clicks(Stream.joined(received)) for received in shards.values()])
    clicked, sums = clicked_impressions(*matches, window)

    assert clicked.tolist() == sorted(row for row, own in delays.items() if min(own) <= window)
    found, every = statistics(sums, len(clicks)), [delay for own in delays.values() for delay in own]
    assert found["orphans"] == len(clicks) - len(every)
    assert found["late"] == sum(delay > window for delay in every)
    assert found["repeated"] == len(every) - found["late"] - len(clicked)
    if delays:
        assert found["delay_p50"] == np.quantile([*map(min, delays.values())], 0.5, method="inverted_cdf") / 1e6


def test_a_busy_key_is_spread_over_the_shards():
    rows = np.arange(1000)
    stream = Stream(np.zeros(1000, np.uint64), rows, rows, rows)
    sent = in_shards(stream, Sharding.over(0, 1000, 4, stream.keys[:1]))
    assert np.bincount([shard for shard, part in sent for _ in part.ids]).tolist() == [250, 251, 251, 251]


def test_a_filter_passes_its_keys_and_few_others():
    hashes = scramble(np.arange(20_000))
    both = KeyFilter.of(hashes[:500], 1000) + KeyFilter.of(hashes[500:1000], 1000)
    assert both.passes(hashes[:1000]).all()
    assert both.passes(hashes[1000:]).mean() < 0.03
