"""Measures finished lists against the clicks that came later. A user's lists and clicks meet in one shard."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from clickrank.engines.partitioning import row_shards
from clickrank.engines.protocol import Engine
from clickrank.engines.sums import add_up
from clickrank.evaluation.metrics.paired import paired_sums
from clickrank.evaluation.metrics.ranking import click_metrics
from clickrank.io.fragments import Fragment
from clickrank.io.user_records import RecordSource, received_records
from clickrank.numerics.arrays import Array, KeyIndex, combine, offsets_of
from clickrank.numerics.means import Mean

_CLICKS, _SEEN = "the clicks", "the seen items"
_COMPARED = ("recall", "ndcg")


def measure_lists(
    engine: Engine,
    lists: Mapping[str, RecordSource],
    clicks: RecordSource,
    k: int,
    seen: RecordSource | None = None,
    orders: Mapping[str, Array] = {},
) -> dict[str, Any]:
    """Measures the users who have both a click and a list from the ranker "model".

    The third field of a list's entry is a float64 that grows down the list. Each of `orders` is one list of item hashes
    for everybody. Those lists pass over what a user has `seen`, and a click on such an item does not count.

    The result has the `means` of each ranker, the model's `paired` lead over each of the others, and some `counts`.
    """
    sources = {**lists, _CLICKS: clicks, **({_SEEN: seen} if seen else {})}
    fragments = [(name, fragment) for name, source in sources.items() for fragment in source.fragments]
    rows = [fragment.rows for _, fragment in fragments]
    shards, rankers = row_shards(engine, sum(rows)), list(lists)

    def send(partition: Sequence[tuple[str, Fragment]]) -> Iterator[tuple[int, tuple[str, Array]]]:
        for name, fragment in partition:
            yield from sources[name].send(name, fragment, shards)

    def measure(_: int, received: list[tuple[str, Array]]) -> dict[str, Any]:
        entries = {name: received_records(received, name, 3) for name in rankers}
        return _sums(entries, received_records(received, _CLICKS), received_records(received, _SEEN), orders, k)

    with engine.parallelize(fragments, rows) as partitions:
        return add_up(partitions.shuffle(send, shards, measure))


def _sums(lists: dict[str, Array], clicks: Array, seen: Array, orders: Mapping[str, Array], k: int) -> dict[str, Any]:
    clicks, seen = _distinct(clicks), _distinct(seen)
    clicks = clicks[:, KeyIndex(_pairs(seen)).find(_pairs(clicks)) < 0]
    listed, clickers = KeyIndex(lists["model"][0]), len(KeyIndex(clicks[0]).groups()[0])
    clicks = clicks[:, listed.find(clicks[0]) >= 0]
    examples, users = KeyIndex(clicks[0]).groups()
    places = {name: _places_in_lists(entries, clicks) for name, entries in lists.items()}
    places |= {name: _places_in_order(order, clicks, seen) for name, order in orders.items()}
    each = {name: click_metrics(users, own, k) for name, own in places.items()}
    # Another ranker is compared on the users for whom it has a list too.
    shared = dict.fromkeys(orders, np.ones(len(examples), bool))
    shared |= {name: KeyIndex(one[0]).find(clicks[0, examples]) >= 0 for name, one in lists.items() if name != "model"}

    def of_users(name: str, chosen: Array) -> dict[str, Array]:
        return {metric: each[name][metric][chosen] for metric in _COMPARED}

    return {
        "means": {name: {metric: Mean.of(values) for metric, values in one.items()} for name, one in each.items()},
        "paired": {
            name: paired_sums(of_users("model", both), of_users(name, both), _COMPARED) for name, both in shared.items()
        },
        "counts": {
            "users": len(examples),
            "users_without_list": clickers - len(examples),
            "users_without_click": len(listed.groups()[0]) - len(examples),
            "repeated_entries": lists["model"].shape[1] - _distinct(lists["model"]).shape[1],
        },
    }


def _places_in_lists(entries: Array, clicks: Array) -> Array:
    """Returns the first place of each click in its user's list, counted from 1, or infinity. Ties fall at random."""
    users, pairs = KeyIndex(entries[0]).groups()[1], _pairs(entries)
    order = np.lexsort((pairs, entries[2].view(float), users))
    places = np.arange(1, len(order) + 1) - offsets_of(np.bincount(users))[users[order]]
    return np.append(places, np.inf)[KeyIndex(pairs[order]).find(_pairs(clicks))]


def _places_in_order(order: Array, clicks: Array, seen: Array) -> Array:
    users, items = KeyIndex(clicks[0]), KeyIndex(order)
    first, place = users.first.astype(np.int64) * len(order), items.find(clicks[1])
    seen_user, seen_place = users.find(seen[0]).astype(np.int64), items.find(seen[1])
    passed = np.sort((seen_user * len(order) + seen_place)[(seen_user >= 0) & (seen_place >= 0)])
    seen_before = np.searchsorted(passed, first + place) - np.searchsorted(passed, first)
    return np.where(place >= 0, place + 1 - seen_before, np.inf)


def _pairs(records: Array) -> Array:
    return combine(records[0], records[1])


def _distinct(records: Array) -> Array:
    return records[:, KeyIndex(_pairs(records)).groups()[0]]
