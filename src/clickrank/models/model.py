"""A trained model, as `clickrank.load` returns it."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from clickrank.columns import cells
from clickrank.columns.names import ByName, unique
from clickrank.config.schema import CLICK_SIGNALS
from clickrank.errors import ConfigError, DataError, listing, suggestion
from clickrank.io.fragments import FRAGMENT_ROWS, nested_fields
from clickrank.models.exposure import Exposure
from clickrank.models.scorer import Scorer
from clickrank.models.top_k.item_search import Catalogue, listed
from clickrank.models.top_k.ranker import Ranker
from clickrank.models.top_k.terms import Records, Users
from clickrank.models.user_tables import as_arrow, prepared_columns
from clickrank.numerics.arrays import Array
from clickrank.storage.location import Location
from clickrank.transforms.preparation import Preparation


@dataclass(frozen=True)
class Training:
    """What scoring and the next run need to know about how a model was trained."""

    l2: tuple[float, ...]
    """The penalty of each fit. A multilabel model has one fit for each label."""
    strengths: tuple[dict[str, float], ...] = ()
    """For each fit, the features that have a separate `l2`."""
    fitted_until: int | None = None
    """The weights were fitted to rows before this time, in microseconds."""
    chosen_until: int | None = None
    """The penalty and the thresholds were chosen on rows before this time."""
    end: int | None = None
    groups: tuple[str | tuple[str, str], float] | None = None
    """The column of a split by group or the two of a random split, and the test share."""
    unseen: dict[str, float] = field(default_factory=dict)
    """By feature, the share of held-out values that had no weight."""
    std_errors: str | None = None
    """Either "exact" or "approximate"."""
    factor_penalties: dict[str, tuple[float, float]] = field(default_factory=dict)
    """For each feature with vectors, their penalty: a constant, and a multiple of the curvature of a value's rows."""


@dataclass(frozen=True)
class Model:
    """Methods take prepared columns, as an Arrow table, a pandas or Polars DataFrame, or a dictionary."""

    scorer: Scorer
    coefficients: pa.Table
    preparation: Preparation
    training: Training
    std_errors: Array | None = None
    """The standard error of each weight, for standardized numbers."""
    history: Location | None = None
    """The folder of the sums behind history features."""
    exposure: Exposure | None = None

    @property
    def columns(self) -> list[str]:
        return self.scorer.input_columns

    @property
    def classes_(self) -> Array:
        return np.array([0, 1] if self.scorer.kind == "binary" else self.scorer.outputs)

    def decision_function(self, table: Any) -> Array:
        """Returns the logits, with the shape (rows,) for a binary model, and (rows, classes) otherwise."""
        logits = self._logits(table)
        return logits[0] if self.scorer.kind == "binary" else logits.T

    def predict_proba(self, table: Any) -> Array:
        """Returns the shape (rows, classes). A multilabel model gives each label's probability separately."""
        probabilities = self.scorer.probabilities(self._logits(table))
        return (np.vstack([1 - probabilities, probabilities]) if self.scorer.kind == "binary" else probabilities).T

    def predict(self, table: Any) -> Array:
        columns = self.scorer.output_columns(self._logits(table))
        if "prediction" in columns:
            return np.asarray(columns["prediction"])
        return np.stack([columns[f"prediction_{name}"] for name in self.scorer.outputs], axis=1)

    def explain(self, table: Any, label: str | None = None) -> pa.Table:
        """Splits each row's logit into `bias` and a column for each feature. They sum to the logit."""
        return pa.table(self.scorer.explain(prepared_columns(table, self.columns), self.output(label)))

    def top_k(
        self,
        users: Any,
        items: Any,
        k: int = 10,
        exclude: Any = None,
        label: str | None = None,
        exposure: float | None = None,
    ) -> pa.Table:
        """Returns the exact best `k` of `items` for each of `users`, as `clickrank rank` gives them.

        `exclude` holds pairs of a user and an item. `exposure` replaces the weight that training chose.
        """
        user, item = self.identities()
        users, items = self._sides(as_arrow(users), as_arrow(items))
        rules = self.preparation.key_rules
        user_keys, item_keys = _distinct_keys(users, user, rules), _distinct_keys(items, item, rules)
        exclusions = Records.none()
        if exclude is not None:
            pairs = np.stack([cells.key_hashes(ids, rules) for ids in prepared_columns(exclude, [user, item]).columns])
            exclusions = Records.among(user_keys, pairs)
        ranker = self.ranker(self.output(label), items.column_names)
        terms = self.with_exposure(exposure)
        catalogue = Catalogue(ranker, items, cells.whole(items[item]), item_keys, terms.for_items(item_keys))
        picks = catalogue.top(Users(users, user_keys, exclusions, terms.history(user_keys)), k)
        ids = {user: users[user].take(picks.users), item: items[item].take(picks.items)}
        return listed(self.scorer, picks, ids, self.scorer.has_probabilities)

    def ranker(self, output: int, item_columns: Collection[str]) -> Ranker:
        """Prepares the top-K search for one output. The items give these columns, and the users give the others."""
        return Ranker.of(self.scorer, self.known_values, output, item_columns)

    def known_values(self, feature: int) -> pa.ChunkedArray:
        """Returns the values of a feature that have a weight, in the order of their codes: the frequent ones first."""
        return self.coefficients["value"][slice(*self.scorer.encoder.coefficient_offsets[feature : feature + 2])]

    def identities(self) -> tuple[str, str]:
        log = self.preparation.log
        if not (log.user and log.item):
            raise ConfigError(
                "Ranking a catalogue needs a model that was trained with `log.user` and `log.item`.", "usage"
            )
        return log.user, log.item

    def with_exposure(self, weight: float | None) -> Exposure:
        assert self.exposure, "A model that knows its items has their exposure."
        if weight is not None and self.preparation.log.clicks_only:
            raise ConfigError("A clicks-only model has no impressions, so it takes no exposure weight.", "usage")
        return self.exposure if weight is None else replace(self.exposure, weight=weight, signals=None)

    def output(self, label: str | None) -> int:
        """Returns the number of the class or label that orders a list."""
        outputs = self.scorer.outputs
        if label is None and len(outputs) > 1:
            raise ConfigError(
                f"This model has several outputs. Choose one with --label: {listing(outputs, 20)}.", "label"
            )
        if label is not None and label not in outputs:
            raise ConfigError(f"This model has no label {label!r}. {suggestion(label, outputs)}", "label")
        return outputs.index(label) if label else 0

    def _sides(self, users: pa.Table, items: pa.Table) -> tuple[pa.Table, pa.Table]:
        """Selects the model's columns from each table, and sets the position to the top one."""
        (user, item), position = self.identities(), self.preparation.log.position
        if position:
            users = users.select([name for name in users.column_names if name != position])
            users = users.append_column(position, pa.repeat(self.preparation.top_position, len(users)))
        if self.preparation.log.clicks_only:  # In a catalogue the signals are added to the logit, and not part of it.
            users, items = (
                one.select([name for name in one.column_names if name != CLICK_SIGNALS]) for one in (users, items)
            )
            users = users.append_column(CLICK_SIGNALS, pa.repeat(0.0, len(users)))
        offered = ByName(nested_fields(items.schema))
        of_items = unique(
            [item, *(name for name in self.columns if offered.has(name) and name not in (user, position))]
        )
        of_users = unique([user, *(name for name in self.columns if name not in of_items)])
        return prepared_columns(users, of_users), prepared_columns(items, of_items)

    def _logits(self, table: Any) -> Array:
        table = prepared_columns(table, self.columns)
        starts = range(0, max(len(table), 1), FRAGMENT_ROWS)
        return np.hstack([self.scorer.logits(table.slice(start, FRAGMENT_ROWS)) for start in starts])


def _distinct_keys(table: pa.Table, name: str, key_rules: int) -> Array:
    keys = cells.key_hashes(table[name], key_rules)
    if len(np.unique(keys)) < len(keys):
        raise DataError(f"The column {name!r} repeats an id. Give each once.", "repeated_key")
    return keys
