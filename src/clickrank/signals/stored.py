"""Saves and loads the signals' folder of a model."""

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, FiniteFloat

from clickrank.columns import cells
from clickrank.numerics.arrays import Array
from clickrank.signals.clicks import ClickFiles
from clickrank.signals.kernels import Rows
from clickrank.signals.links import Factorization, Links
from clickrank.signals.popularity import Popularity
from clickrank.signals.signals import Signals
from clickrank.storage.location import Location

_PLAIN = {"use_dictionary": False, "write_statistics": False, "compression": "none"}


class _Description(BaseModel):
    until: int
    now: int | None
    weights: dict[str, FiniteFloat]
    fitted_clicks: int
    log_version: str | None
    strengths: list[list[FiniteFloat]]
    shards: int
    shard_clicks: dict[int, int]
    first_click: int


def save_signals(signals: Signals, folder: Location) -> None:
    clicks, popularity, links = signals.clicks, signals.popularity, signals.links
    items = {"key": popularity.keys.view(np.int64), "first": popularity.first, "users": _as_lists(popularity.users.T)}
    (folder / "popularity.parquet").write_table(pa.table(items))
    linked = {
        "users": links.users,
        "neighbours": pa.LargeListArray.from_arrays(links.neighbours.offsets, links.neighbours.columns),
        "closeness": pa.LargeListArray.from_arrays(links.neighbours.offsets, links.neighbours.values),
        "vectors": _as_lists(np.hstack([one.vectors for one in links.factorizations]).astype(np.float16)),
    }
    (folder / "links.parquet").write_table(pa.table(linked), **_PLAIN)
    clicks.folder.copy(folder / "clicks")
    description = _Description(
        until=signals.until,
        now=signals.now,
        weights=signals.weights,
        fitted_clicks=signals.fitted_clicks,
        log_version=signals.log_version,
        strengths=[one.strengths.tolist() for one in links.factorizations],
        shards=clicks.shards,
        shard_clicks=clicks.rows,
        first_click=clicks.first,
    )
    (folder / "signals.json").write_json(description.model_dump(mode="json"))


def load_signals(folder: Location) -> Signals:
    stored = _Description.model_validate((folder / "signals.json").read_json())
    items, linked = (folder / "popularity.parquet").read_table(), (folder / "links.parquet").read_table()
    keys = items["key"].to_numpy().view(np.uint64)
    popularity = Popularity(keys, _as_matrix(items["users"]).T, items["first"].to_numpy())
    (offsets, columns), (_, values) = cells.lists(linked["neighbours"]), cells.lists(linked["closeness"])
    neighbours = Rows(np.array(offsets, np.int64), np.array(columns, np.int32), np.array(values, np.float32))
    # The compiled loops do not check their indices.
    if len(linked) > len(keys) or not (neighbours.columns.view(np.uint32) < len(linked)).all():
        raise ValueError("its links name items that it does not have")
    vectors = np.split(_as_matrix(linked["vectors"]), np.cumsum([*map(len, stored.strengths)])[:-1], axis=1)
    factorizations = tuple(
        Factorization(np.ascontiguousarray(one, np.float32), np.array(strengths))
        for one, strengths in zip(vectors, stored.strengths, strict=True)
    )
    links = Links(keys[: len(linked)], linked["users"].to_numpy(), neighbours, factorizations)
    timed = stored.now is not None
    clicks = ClickFiles(folder / "clicks", stored.shards, stored.shard_clicks, stored.first_click, timed)
    clicks.fragments()  # They are read only when lists are made, which is too late to find one missing.
    given = stored.model_dump(include={"until", "now", "weights", "fitted_clicks", "log_version"})
    return Signals(clicks=clicks, popularity=popularity, links=links, is_stored=True, **given)


def _as_lists(matrix: Array) -> pa.Array:
    return pa.LargeListArray.from_arrays(np.arange(len(matrix) + 1) * matrix.shape[1], matrix.ravel())


def _as_matrix(lists: pa.ChunkedArray) -> Array:
    return cells.lists(lists)[1].to_numpy().reshape(len(lists), -1)
