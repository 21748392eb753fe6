"""The signals of a log's clicks as of one moment, with their weights. They add to the score of a user and an item."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from clickrank.engines.protocol import Engine
from clickrank.messages.summaries import Record
from clickrank.numerics.arrays import Array, KeyIndex, offsets_of
from clickrank.signals.clicks import ClickFiles, Clicks
from clickrank.signals.histories import Histories
from clickrank.signals.links import Links
from clickrank.signals.personal import POPULAR_ITEMS, Nearby, nearby_items
from clickrank.signals.popularity import Popularity, count_popularity
from clickrank.transforms.split.parts import FIRST

USERS_AT_ONCE = 256
_USERS_READ_AT_ONCE = 32_768


@dataclass(frozen=True)
class Signals:
    clicks: ClickFiles
    until: int
    """Only the clicks before this time count."""
    now: int | None
    """The time at which the windows end. It is None if the clicks have no real times."""
    popularity: Popularity
    """Its order numbers the items. The linked ones come first."""
    links: Links
    weights: dict[str, float]
    fitted_clicks: int = 0
    """The number of clicks that the weights were fitted to."""
    log_version: str | None = None
    """It identifies the log that was read, if the log's source can tell."""
    is_stored: bool = False
    """Whether it was loaded from a run, so that the log may have grown since."""

    def as_of(self, engine: Engine, clicks: ClickFiles, until: int, now: int | None) -> "Signals":
        """Takes the popularity and the users' histories from other clicks. The links and the weights stay."""
        popularity = count_popularity(engine, clicks, until, now).beginning_with(self.links.keys)
        return replace(self, clicks=clicks, until=until, now=now, popularity=popularity, is_stored=False)

    def scaled(self, factor: float) -> "Signals":
        return replace(self, weights={name: factor * weight for name, weight in self.weights.items()})

    def summary(self) -> Record:
        rank = sum(len(one.strengths) for one in self.links.factorizations)
        weights = {name: weight for name, weight in self.weights.items() if weight}
        return {"items": len(self.popularity.keys), "rank": rank, "clicks": self.fitted_clicks, "weights": weights}

    @cached_property
    def index(self) -> KeyIndex:
        return KeyIndex(self.popularity.keys)

    @cached_property
    def of_items(self) -> dict[str, Array]:
        return self.popularity.signals(self.now)

    def bonus(self, keys: Array) -> Array:
        """An item that nobody has clicked gets as little as any that somebody has."""
        return np.append(self._bonus, self._bonus.min())[self.index.find(keys)]

    def histories(self, clicks: Clicks, users: Array) -> Histories:
        """The clicks must be in order."""
        return Histories.of(clicks.between(FIRST, self.until), users, self.index)

    def nearby(self, histories: Histories) -> Iterator[tuple[int, Nearby]]:
        """Yields the nearby items of a few users at a time, with the row of the first."""
        for start in range(0, len(histories.lengths), USERS_AT_ONCE):
            some = histories.take(np.arange(start, min(start + USERS_AT_ONCE, len(histories.lengths))))
            yield start, nearby_items(some, self.popularity, self._popular, self.links, self.now)

    def personal(self, clicks: Clicks, users: Array) -> sparse.csr_array:
        """Returns what the users' own clicks add, with the shape (users, items). The clicks must be in order."""
        lengths, items, amounts = [np.zeros(0, int)], [np.zeros(0, np.int32)], [np.zeros(0, np.float32)]
        for _, nearby in self.nearby(self.histories(clicks, users)):
            lengths.append(np.diff(nearby.offsets))
            items.append(nearby.items)
            amounts.append(self._weighted(nearby.signals))
        arrays = np.concatenate(amounts), np.concatenate(items), offsets_of(np.concatenate(lengths))
        return sparse.csr_array(arrays, shape=(len(users), len(self.popularity.keys)))

    def of_pairs(self, users: Array, items: Array) -> Array:
        """Returns the whole score of each pair of a user's hash and an item's."""
        examples, rows = KeyIndex(users).groups()
        clicks, numbers, scores = self.clicks.of_users(users[examples]), self.index.find(items), self.bonus(items)
        for start in range(0, len(examples), _USERS_READ_AT_ONCE):
            personal = self.personal(clicks, users[examples[start : start + _USERS_READ_AT_ONCE]])
            pairs = np.flatnonzero((rows // _USERS_READ_AT_ONCE == start // _USERS_READ_AT_ONCE) & (numbers >= 0))
            if len(pairs):
                scores[pairs] += personal[rows[pairs] - start, numbers[pairs]]
        return scores

    @cached_property
    def _bonus(self) -> Array:
        return self._weighted(self.of_items).astype(float)

    @cached_property
    def _popular(self) -> Array:
        return self.popularity.order()[:POPULAR_ITEMS]

    def _weighted(self, signals: dict[str, Array]) -> Array:
        return np.asarray(sum(np.float32(self.weights[name]) * values for name, values in signals.items()))
