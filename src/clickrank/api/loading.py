"""`clickrank.load`, and the model that it returns. Nothing here imports PySpark until raw rows are given."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from clickrank.api.configs import ConfigLike, as_config
from clickrank.api.frames import is_on_spark, spark_or_arrow
from clickrank.columns.names import Names
from clickrank.config import Config
from clickrank.config.schema import CLICK_SIGNALS, FRAME_PATH
from clickrank.config.uris import absolute
from clickrank.errors import ConfigError
from clickrank.io.fragments import nested_fields
from clickrank.models.model import Model
from clickrank.registry import run_store


@dataclass(frozen=True, repr=False)
class LoadedModel(Model):
    """`score`, `rank` and `top_k` take raw rows, as the commands do. The other methods take prepared columns.

    A Spark DataFrame gives a Spark DataFrame, and any other frame gives an Arrow table.
    """

    home: str = field(kw_only=True, compare=False)
    """The folder that it was loaded from."""
    config: Config | None = field(default=None, kw_only=True, compare=False)
    work: str | None = field(default=None, kw_only=True, compare=False)

    @classmethod
    def of(cls, model: Model, home: str, config: Config | None, work: str | None = None) -> "LoadedModel":
        parts = {one.name: getattr(model, one.name) for one in fields(Model)}
        return cls(**parts, home=home, config=config, work=work or (config.work if config else None))

    def __repr__(self) -> str:
        return f"<clickrank model: {self.scorer.kind}, {len(self.coefficients):,} weights, columns {self.columns}>"

    def score(self, rows: Any, *, keep: str | Sequence[str] = (), as_of: Any = None) -> Any:
        """Adds `logit`, `probability` and `prediction` to each row, as `clickrank score` does."""
        from clickrank.api.applying import apply_model
        from clickrank.pipelines.score import score

        return apply_model(self, score, {"input": rows}, keep=_names(keep), as_of=as_of)

    def rank(
        self,
        rows: Any,
        by: str | None = None,
        top: int | None = None,
        *,
        exclude: Any = None,
        keep: str | Sequence[str] = (),
        where: str | None = None,
        max_per: Mapping[str, int] | None = None,
        label: str | None = None,
        as_of: Any = None,
    ) -> Any:
        """Puts the candidates of each `by` in order, and keeps the `top` of each, as `clickrank rank --input` does."""
        from clickrank.api.applying import apply_model, rules_of
        from clickrank.pipelines.rank import rank_candidates

        _refuse_short(top, "top")
        options = {"by": by, "top": top, "keep": _names(keep), "label": label, "as_of": as_of}
        return apply_model(
            self, rank_candidates, {"input": rows, "exclude": exclude}, **options, **rules_of(where, max_per)
        )

    def top_k(
        self,
        users: Any,
        items: Any,
        k: int = 10,
        exclude: Any = None,
        label: str | None = None,
        exposure: float | None = None,
        *,
        keep: str | Sequence[str] = (),
        where: str | None = None,
        max_per: Mapping[str, int] | None = None,
        as_of: Any = None,
        prepared: bool = False,
    ) -> Any:
        """Returns the exact best `k` of `items` for each of `users`, as `clickrank rank --users --items` does.

        `exclude` holds pairs of a user and an item. `exposure` replaces the weight that training chose. Tables in
        memory that already have the model's columns are ranked at once, without Spark. `prepared` says that they do
        even where a derived column has the name of its own input.
        """
        _refuse_short(k, "k")
        users, items = spark_or_arrow(users, "users"), spark_or_arrow(items, "items")
        needs_pipeline = keep or where or max_per or as_of or any(map(is_on_spark, [users, items, exclude]))
        if prepared and needs_pipeline:
            raise ConfigError("`prepared` takes no Spark DataFrame, `keep`, `where`, `max_per` or `as_of`.", "usage")
        if prepared or (not (needs_pipeline or self._reads_newer_clicks) and self._are_prepared(users, items)):
            return super().top_k(users, items, k, exclude, label, exposure)
        from clickrank.api.applying import apply_model, rules_of
        from clickrank.pipelines.rank import rank_catalogue

        frames = {"users": users, "items": items, "exclude": exclude}
        options = {"top": k, "keep": _names(keep), "label": label, "as_of": as_of}
        return apply_model(self, rank_catalogue, frames, exposure, **options, **rules_of(where, max_per))

    @property
    def _reads_newer_clicks(self) -> bool:
        return bool(self.exposure and self.exposure.signals and self.config and self.config.log.path != [FRAME_PATH])

    def _are_prepared(self, *tables: Any) -> bool:
        log = self.preparation.log
        given = Names(name for table in tables for name, _ in nested_fields(table.schema))
        derived, inputs = Names(log.derive), Names(self.preparation.types)
        return all(
            name in (log.position, CLICK_SIGNALS) or (given.has(name) and not (derived.has(name) and inputs.has(name)))
            for name in self.columns
        )


def load(
    path: str | os.PathLike[str],
    run: str | None = None,
    *,
    config: ConfigLike | None = None,
    work: str | os.PathLike[str] | None = None,
) -> LoadedModel:
    """Loads the current model of an output folder, or that of one of its runs. `path` may also be a run's folder.

    `config` is read as the commands read theirs: it says where the side tables and any newer clicks lie today, and how
    many rows may be bad. `work` is a folder for temporary files, which a cluster's executors must share.
    """
    today = None if config is None else as_config(config, needs_log=False)
    shared = absolute(os.fspath(work)) if work else None
    return LoadedModel.of(run_store.load(path, run), absolute(os.fspath(path)), today, shared)


def _names(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(dict.fromkeys(given))


def _refuse_short(length: int | None, name: str) -> None:
    if length is not None and length < 1:
        raise ConfigError(f"`{name}` is {length}. A list must have at least 1 item.", "usage")
