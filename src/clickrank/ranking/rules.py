"""The rules that lists must obey: which rows may be on them, and how many may share a value."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np
import pyarrow as pa

from clickrank.columns import cells
from clickrank.columns.names import INTERNAL, unique
from clickrank.errors import ConfigError, DataError, suggestion
from clickrank.io.dataset import Dataset
from clickrank.io.fragments import Fragment
from clickrank.models.model import Model
from clickrank.numerics.arrays import Array
from clickrank.scoring.scoring_pipeline import ScoringPipeline
from clickrank.transforms.plan.expressions import names_in
from clickrank.transforms.prepare import refuse_partial_files

_ALLOWED = f"{INTERNAL}allowed"


@dataclass(frozen=True)
class Rules:
    where: str | None = None
    limited: str | None = None
    """The column of which at most `most` rows of a list may share a value."""
    most: int = 0

    @classmethod
    def of(cls, where: str | None, max_per: tuple[str, int] | None) -> "Rules":
        if max_per and not (max_per[0] and isinstance(max_per[1], Integral) and max_per[1] > 0):
            raise ConfigError(f"--max-per takes a column and a whole number above 0, not {max_per!r}.", "usage")
        return cls(where, max_per[0], min(int(max_per[1]), 2**31 - 1)) if max_per else cls(where)

    def __bool__(self) -> bool:
        return bool(self.where or self.limited)

    @property
    def where_names(self) -> list[str]:
        """The words of the condition that may be columns."""
        return names_in(self.where) if self.where else []

    def applied_to(self, model: Model) -> Model:
        """Makes the condition one more derived column, so that it can use the joined and derived ones."""
        if not self.where:
            return model
        log = model.preparation.log
        log = log.model_copy(update={"derive": log.derive | {_ALLOWED: self.where}})
        return replace(model, preparation=replace(model.preparation, log=log))


@dataclass(frozen=True)
class RuleColumns:
    """What the rules say about each row of a dataset."""

    rules: Rules
    fragments: dict[int, Fragment]
    key_rules: int

    @classmethod
    def of(cls, pipeline: ScoringPipeline, data: Dataset, rules: Rules) -> "RuleColumns":
        """The pipeline's model must have had the rules applied to it."""
        fragments: Sequence[Fragment] = []
        if rules.limited and not pipeline.can_make(data, rules.limited):
            advice = suggestion(rules.limited, data.fields)
            raise DataError(f"--max-per: {data.name} has no column {rules.limited!r}. {advice}", "columns")
        if rules:
            # Side tables are opened only for columns that are asked for by name.
            named = [name for name in rules.where_names if pipeline.can_make(data, name)]
            wanted = unique([*named, rules.limited, rules.where and _ALLOWED])
            refuse_partial_files(data, wanted)
            fragments = pipeline.prepare(data, wanted).data.fragments
        return cls(rules, {fragment.number: fragment for fragment in fragments}, pipeline.model.preparation.key_rules)

    def read(self, fragment: Fragment) -> tuple[Array, Array]:
        """Returns whether each row is allowed, and the hash of its value in the limited column, which is 0 for null."""
        where, limited = self.rules.where, self.rules.limited
        is_allowed, keys = np.ones(fragment.rows, bool), np.zeros(fragment.rows, np.uint64)
        if not self.rules:
            return is_allowed, keys
        table = self.fragments[fragment.number].read(unique([where and _ALLOWED, limited]))
        if where:
            if (kind := cells.value_type(table[_ALLOWED].type)) not in (pa.bool_(), pa.null()):
                raise ConfigError(f"--where must be true or false, and `{where}` gives {kind}.", "expression")
            is_allowed = np.asarray(table[_ALLOWED].cast(pa.bool_()).fill_null(False))
        if limited:
            if pa.types.is_nested(kind := table[limited].type):
                raise DataError(f"--max-per needs one value in each row, and {limited!r} is a {kind}.", "type")
            keys = cells.key_hashes(table[limited], self.key_rules)
        return is_allowed, keys
