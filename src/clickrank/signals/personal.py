"""The signals that depend on the user: how close an item is to those that they have clicked."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from clickrank.numerics.arrays import Array, owners
from clickrank.signals.histories import Histories
from clickrank.signals.kernels import Rows, largest_sums, pair_dots
from clickrank.signals.links import SCALINGS, Links
from clickrank.signals.popularity import HOUR, Popularity

CLOSEST_ITEMS = 300
POPULAR_ITEMS = 50
_TYPICAL_LOG_COUNT = 3
_CO_CLICK_FLOOR = 0.2
_AFFINITIES = (
    {"niche affinity, coarse": 2, "niche affinity": 255},
    {"broad affinity, coarse": 2, "broad affinity": 24, "broad affinity, fine": 80, "broad affinity, finest": 255},
)
"""For each factorization, the affinities that it gives, with the number of the direction that counts for half."""
_BY_HISTORY_LENGTH = (
    "nearby",
    "nearby × clicks",
    "co-clicks",
    "broad affinity, coarse",
    "broad affinity",
    "broad affinity, finest",
)
"""A long history says more about fine tastes than a short one, so these signals' weights may vary with its length."""


class Nearby(NamedTuple):
    """Each user's own items, then the most popular ones, and then those with the most co-clicks.

    Only these get personal signals. So a user costs the same, however large the catalogue is.
    """

    offsets: Array
    items: Array
    closeness: Array
    """Each item's share of the co-clicks of its user's nearby items."""
    signals: dict[str, Array]

    @property
    def users(self) -> Array:
        return owners(self.offsets)


def nearby_items(histories: Histories, popularity: Popularity, popular: Array, links: Links, now: int | None) -> Nearby:
    counts, ways = popularity.users[-1], _ways_to_count(histories, popularity, now)
    clicked = Rows(histories.offsets, histories.items, np.stack([*ways.values()], axis=1, dtype=np.float32))
    offsets, items, sums = largest_sums(clicked, links.neighbours, len(counts), CLOSEST_ITEMS, popular, clicked, True)
    lengths = np.diff(offsets)
    places = np.arange(len(items)) - offsets[:-1].repeat(lengths)
    is_own = places < histories.lengths.repeat(lengths)

    def user_sums(values: Array) -> Array:
        return np.add.reduceat(values, offsets[:-1]).repeat(lengths)

    # A user whose clicks lead nowhere gets the list of a new user.
    is_near = (~is_own & (user_sums(sums[0] * ~is_own) > 0)).astype(np.float32)
    near_items = user_sums(is_near)

    def relative(values: Array) -> Array:
        """Divides by the user's mean, so that the values of light and heavy users are alike."""
        return values * is_near * near_items / (user_sums(np.abs(values) * is_near) + np.float32(1e-30))

    closeness = [relative(values) for values in sums]
    near = {"nearby": is_near, "nearby × clicks": np.log1p(counts, dtype=np.float32)[items] - _TYPICAL_LOG_COUNT}
    near |= {name: np.log(values + _CO_CLICK_FLOOR) for name, values in zip(ways, closeness, strict=True)}
    near["co-clicks, square root"] = np.sqrt(closeness[0])
    recent = ways.get("recent co-clicks")
    near |= {name: np.arcsinh(relative(dots)) for name, dots in _affinities(histories, recent, links, offsets, items)}
    length = np.log1p(histories.lengths, dtype=np.float32).repeat(lengths) - _TYPICAL_LOG_COUNT
    near |= {f"{name} × history length": near[name] * length for name in _BY_HISTORY_LENGTH}
    own = {"clicked before": np.ones(len(histories.items))}
    if now is not None:
        last = np.append(histories.times, now)[histories.offsets[:-1]]
        away = np.log1p(np.maximum(now - last, 0) / HOUR, dtype=np.float32).repeat(lengths) - _TYPICAL_LOG_COUNT
        near["recent co-clicks × time away"] = near["recent co-clicks"] * away
        own |= {
            "clicked before, how often": np.log(histories.repeats),
            "clicked before, how many items ago": np.log1p(histories.places),
            "clicked before, how long ago": np.log1p(np.maximum(now - histories.times, 0) / HOUR) - _TYPICAL_LOG_COUNT,
        }
    signals = {name: values * is_near for name, values in near.items()}
    for name, values in own.items():
        signals[name] = np.zeros(len(items), np.float32)
        signals[name][is_own] = values
    return Nearby(offsets, items, closeness[0] / np.maximum(near_items, 1), signals)


def _ways_to_count(histories: Histories, popularity: Popularity, now: int | None) -> dict[str, Array]:
    """Each way gives a weight to every item of a history. A user's weights sum to 1."""
    ways = {
        "co-clicks": np.ones(len(histories.items)),
        "co-clicks of popular items": np.sqrt(1 + popularity.users[-1, histories.items]),
    }
    if now is not None:
        ways |= {"recent co-clicks": 1 / (1 + histories.places), "latest co-clicks": (1.0 + histories.places) ** -3}
    users = histories.users
    return {name: weights / np.bincount(users, weights)[users] for name, weights in ways.items()}


def _affinities(
    histories: Histories, recent: Array | None, links: Links, offsets: Array, items: Array
) -> Iterator[tuple[str, Array]]:
    """A user's vector is the sum of their items', so it needs no fit. Weak directions are shrunk, as ridge does."""
    linked = len(links.keys)
    for scaling, (vectors, strengths), halves in zip(SCALINGS, links.factorizations, _AFFINITIES, strict=True):
        scales = scaling.of_items(links.users)
        amounts = np.append(scales, 0)[np.minimum(histories.items, linked)]
        clicked = Rows(histories.offsets, np.minimum(histories.items, linked - 1), amounts.astype(np.float32))
        summed = clicked.matrix(linked) @ vectors
        of_users = {
            name: summed * (strengths / (strengths + strengths[: half + 1].min(initial=np.inf)))
            for name, half in halves.items()
        }
        if recent is not None and scaling is SCALINGS[0]:
            of_users["recent affinity"] = (
                clicked._replace(values=(amounts * recent).astype(np.float32)).matrix(linked) @ vectors
            )
        dots = np.zeros((len(of_users), len(items)), np.float32)
        pair_dots(offsets, items, np.stack([*of_users.values()], axis=1, dtype=np.float32), vectors, dots)
        yield from zip(of_users, dots / scales[np.minimum(items, linked - 1)], strict=True)
