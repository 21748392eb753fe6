"""Chooses what is added to the logit when a whole catalogue is ranked: an item's exposure, or the signals of clicks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from clickrank.columns import cells
from clickrank.columns.names import unique
from clickrank.config import Config
from clickrank.evaluation.pointwise import Sample
from clickrank.messages.progress import stage
from clickrank.models.exposure import Exposure
from clickrank.models.top_k.item_search import Catalogue
from clickrank.models.top_k.ranker import Ranker
from clickrank.models.top_k.terms import ItemTerms, Records, Users
from clickrank.numerics.arrays import Array, KeyIndex
from clickrank.ranking.item_counts import WINDOWS, ItemCounts, count_items, item_columns
from clickrank.training.fit_model import Trained
from clickrank.training.training_data import TrainingData
from clickrank.transforms.split.parts import FIRST, INSIDE, Part

if TYPE_CHECKING:
    from clickrank.ranking.signal_rounds import SignalRounds
    from clickrank.signals.signals import Signals

_LOOKED_AT_ROWS = 50_000
_DEFAULT_WEIGHT = 1.0
_WEIGHTS = (0.25, 0.5, 1.0, 2.0, 4.0)
_STRENGTHS = (0.5, 1.0, 2.0, 4.0, 16.0)
_LEAST_GAIN = 1.03
"""Signals make a model larger and its lists slower, so they must beat the best exposure by this factor."""
_USERS = 1000
_ITEMS = 100_000
_DEPTH = 100


def fit_exposure(
    config: Config, data: TrainingData, trained: Trained, rounds: "SignalRounds | None" = None
) -> tuple[Exposure | None, float]:
    """Also returns the factor for the signals of `rounds`, which is 0 unless validation prefers them.

    Both are chosen with the counts of the training rows. The stored counts are those of all fitted rows.
    """
    log, given, first = config.log, config.rank.exposure, trained.first.model
    if not log.item:
        return None, 0.0
    with stage("evaluate", "Counting each item's recent impressions"):
        columns = columns_of_items(data, first.scorer.input_columns)
        counts = count_items(data.rows_of(Part.TRAIN), columns, data.windows.end_of(Part.TRAIN))
        weight, window, strength = (_DEFAULT_WEIGHT if log.user else 0.0) if given == "auto" else given, None, 0.0
        trial = None
        if trained.validation and log.user and first.scorer.kind != "multinomial":
            trial = _Trial.of(first.ranker(0, columns), counts, trained.validation.sample, log.user)
        if trial:
            choices = _choices(trial.items, None if given == "auto" else given)
            weight, window = max(choices, key=lambda choice: trial.gains(trial.exposure(*choice)).sum())
            if rounds and rounds.have_clicks_in(Part.TRAIN):
                strength = _strength(trial, rounds.fitted(Part.TRAIN), trial.exposure(weight, window), config.rank.k)
        exposure = counts.exposure(weight, window)
        return exposure if trained.final is trained.first else recounted(exposure, data, trained.parts[-1]), strength


def recounted(exposure: Exposure, data: TrainingData, part: Part) -> Exposure:
    """Counts the rows up to the end of this part."""
    counts = count_items(data.rows_of(*INSIDE[: part + 1]), exposure.item_columns, data.windows.end_of(part))
    return counts.exposure(exposure.weight, exposure.window_days)


def columns_of_items(data: TrainingData, columns: Sequence[str]) -> list[str]:
    """Returns the item's id, and those of the columns that describe the item."""
    rows, log = data.rows_of(Part.TRAIN), data.prepared.preparation.log
    candidates = [name for name in columns if name not in (log.user, log.position)]
    largest = rows.reader.read(rows.fragments[int(np.argmax(rows.counts))], unique([log.item, *candidates]))
    return item_columns(largest.table[:_LOOKED_AT_ROWS], str(log.item), candidates, data.prepared.preparation.history)


@dataclass(frozen=True)
class _Trial:
    """Some users who click in the validation rows, with a catalogue to rank for them."""

    items: ItemCounts
    catalogue: Catalogue
    users: Users
    clicked: Array
    """Their clicks, each as user × items + item."""

    @classmethod
    def of(cls, ranker: Ranker, items: ItemCounts, sample: Sample, user: str) -> "_Trial | None":
        items = items.most_shown(_ITEMS)
        item, size = items.table.column_names[0], len(items.keys)
        rows = sample.table.filter(sample.labels[0] > 0)
        keys = cells.key_hashes(rows[user])
        examples, users = KeyIndex(keys).groups()
        found = KeyIndex(items.keys).find(cells.key_hashes(rows[item]))
        clicked = np.unique((users.astype(np.int64) * size + found)[(found >= 0) & (users < _USERS)])
        if not len(clicked):
            return None
        ids = cells.whole(items.table[item])
        catalogue = Catalogue(ranker.approximate(), items.table, ids, items.keys, np.zeros(size))
        return cls(items, catalogue, Users(rows.take(examples[:_USERS]), keys[examples[:_USERS]]), clicked)

    def exposure(self, weight: float, window: int | None) -> ItemTerms:
        return ItemTerms(weight * np.log1p(self.items.impressions(window)))

    def gains(self, terms: ItemTerms) -> Array:
        """Returns each user's discounted hits. A user with many clicks counts for more, but not in proportion."""
        size = len(self.items.keys)
        picks = self.catalogue.with_bonus(terms).top(self.users, min(_DEPTH, size))
        hits = np.isin(picks.users * size + picks.items, self.clicked) / np.log2(picks.ranks() + 1)
        clicks = np.bincount(self.clicked // size, minlength=len(self.users))
        return np.bincount(picks.users, hits, len(self.users)) / np.sqrt(np.maximum(clicks, 1))

    def recall(self, terms: ItemTerms, k: int) -> float:
        """Returns the sum over the users."""
        size, picks = len(self.items.keys), self.catalogue.with_bonus(terms).top(self.users, k)
        owners = self.clicked // size
        return float(np.isin(self.clicked, picks.users * size + picks.items) @ (1 / np.bincount(owners)[owners]))


def _strength(trial: _Trial, signals: "Signals", exposure: ItemTerms, k: int) -> float:
    """The lists are those that the gate judges: `k` long, and without the items that the user had clicked before."""
    keys, item_keys = trial.users.keys, trial.items.keys
    history = Records.among(keys, signals.clicks.of_users(keys).between(FIRST, signals.until).records())
    users = replace(trial.users, exclusions=history, history=history)
    trial, terms = replace(trial, users=users), Exposure.of_signals(signals)
    gains = {
        one: trial.recall(replace(terms, signals=signals.scaled(one)).for_items(item_keys), k) for one in _STRENGTHS
    }
    best = max(gains, key=gains.__getitem__)
    return best if gains[best] > _LEAST_GAIN * trial.recall(exposure, k) else 0.0


def _choices(items: ItemCounts, weight: float | None) -> list[tuple[float, int | None]]:
    """The mildest comes first, since it wins a tie. Of windows that hold the same rows, only the longest is tried."""
    totals = [items.impressions(window).sum() for window in WINDOWS]
    windows = [one for one, rows, longer in zip(WINDOWS, totals, [*totals[1:], np.inf], strict=True) if rows < longer]
    if weight is not None:
        return [(weight, window) for window in reversed(windows)]
    return [(0.0, None), *((one, window) for one in _WEIGHTS for window in reversed(windows))]
