"""Draws non-clicks for users who click later, from the items that were known before.

Items drawn evenly teach little about the top of a list, so the popular ones and the user's closest ones are drawn far
more often. Each draw records how many items it stands for. All draws are hashes of the user and the item.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from clickrank.engines.protocol import Engine
from clickrank.numerics.arrays import Array, KeyIndex, combine, offsets_of, scramble, uniform
from clickrank.signals.clicks import Clicks
from clickrank.signals.histories import Histories
from clickrank.signals.personal import Nearby
from clickrank.signals.signals import USERS_AT_ONCE, Signals
from clickrank.signals.weights import Choices

_MOST_CLICKS = 32
_CLOSE_DRAWS, _SURE_POPULAR_ITEMS, _LEAST_CHANCE = 20, 8, 0.05
_POPULARITY_BANDS = 40


def signal_names(signals: Signals) -> list[str]:
    _, nearby = next(signals.nearby(signals.histories(Clicks.joined([]), np.zeros(1, np.uint64))))
    return [*signals.of_items, *nearby.signals]


def sample_choices(engine: Engine, signals: Signals, end: int, most_users: int) -> list[Choices]:
    """Samples users who click between the moment of `signals` and `end`."""

    def first_users(partition: Sequence[int]) -> Array:
        draws = (scramble(clickers(shared.value, shared.value.clicks.read(shard), end)) for shard in partition)
        return np.sort(np.concatenate([*draws]))[:most_users]

    def draw(partition: Sequence[int]) -> list[Choices]:
        found = []
        for clicks in map(shared.value.clicks.read, partition):
            clicks = clicks.take(scramble(clicks.users) <= drawn[-1])
            found += [choices for _, choices in choices_of(shared.value, clicks, end)]
        return found

    with engine.broadcast(signals) as shared, signals.clicks.parallelize(engine) as partitions:
        drawn = np.sort(np.concatenate(partitions.map(first_users)))[:most_users]
        return [choices for found in partitions.map(draw) for choices in found] if len(drawn) else []


def clickers(signals: Signals, clicks: Clicks, end: int) -> Array:
    """Returns the users who click a known item between the moment of `signals` and `end`."""
    later = clicks.between(signals.until, end)
    return np.unique(later.users[signals.index.find(later.items) >= 0])


def choices_of(signals: Signals, clicks: Clicks, end: int) -> Iterator[tuple[Array, Choices]]:
    """Yields the hashes of a few `clickers` at a time, with their choices. The clicks must be in order."""
    users = clickers(signals, clicks, end)
    later = clicks.between(signals.until, end)
    later = later.take(np.lexsort((combine(later.items, later.users), later.users)))
    targets = Histories.of(later, users, signals.index, _MOST_CLICKS)
    for start, nearby in signals.nearby(signals.histories(clicks, users)):
        rows = np.arange(start, min(start + USERS_AT_ONCE, len(users)))
        yield users[rows], _choices(signals, users[rows], targets.take(rows), nearby)


def _choices(signals: Signals, users: Array, targets: Histories, nearby: Nearby) -> Choices:
    """A pair is numbered user × items + item. Items are numbered by their popularity."""
    size, keys = len(signals.popularity.keys), signals.popularity.keys
    clicked, near = targets.users * size + targets.items, nearby.users * size + nearby.items
    among_clicked, among_near = KeyIndex(clicked), KeyIndex(near)
    chances = np.minimum(_CLOSE_DRAWS * nearby.closeness + _SURE_POPULAR_ITEMS / (1 + nearby.items) + _LEAST_CHANCE, 1)
    is_drawn = uniform(combine(~keys[nearby.items], users[nearby.users])) < chances

    edges = np.unique(np.rint(np.geomspace(1, size + 1, _POPULARITY_BANDS)).astype(int)) - 1
    widths = np.diff(edges)
    draws = uniform(combine(users[:, None], edges[:-1].astype(np.uint64)))
    far = (np.arange(len(users))[:, None] * size + edges[:-1] + (draws * widths).astype(int)).ravel()
    is_far = among_near.find(far) < 0

    others = np.concatenate([near[is_drawn], far[is_far]])
    stands_for = np.concatenate([1 / chances[is_drawn], np.tile(widths, len(users))[is_far]])
    is_other = among_clicked.find(others) < 0
    pairs = np.concatenate([clicked, others[is_other]])
    order = np.argsort(pairs)
    pairs, stands_for = pairs[order], np.concatenate([np.ones(len(clicked)), stands_for[is_other]])[order]
    items, places = pairs % size, among_near.find(pairs)
    columns = [values[items] for values in signals.of_items.values()]
    columns += [values[places] * (places >= 0) for values in nearby.signals.values()]
    return Choices(np.bincount(pairs // size), items, order < len(clicked), stands_for, np.stack(columns, axis=1))


def drawn_by_score(signals: Signals, users: Array, choices: Choices, per_click: int) -> tuple[Array, Array, Array]:
    """Returns each click, and for each some items that are drawn with the chances that the signals give them.

    A logistic model that tells the two apart learns just what the signals have missed, so it needs no weights.
    The arrays hold each row's place among `users`, its item's number, and whether it is a click.
    """
    owners, clicks = np.repeat(np.arange(len(users)), choices.lengths), np.flatnonzero(choices.clicked)
    chances = np.exp(choices.log_chances(np.array([signals.weights[name] for name in signal_names(signals)])))
    seeds = combine(signals.popularity.keys[choices.items[clicks]], ~users[owners[clicks]])
    draws = owners[clicks, None] + uniform(combine(seeds[:, None], np.arange(per_click, dtype=np.uint64)))
    offsets = offsets_of(choices.lengths)
    drawn = np.searchsorted(np.cumsum(chances), draws).clip(
        offsets[owners[clicks], None], offsets[owners[clicks] + 1, None] - 1
    )
    rows = np.concatenate([clicks, drawn.ravel()])
    return owners[rows], choices.items[rows], np.arange(len(rows)) < len(clicks)
