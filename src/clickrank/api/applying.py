"""Runs the pipeline of `score` or `rank` with a loaded model, on frames in place of files."""

import tempfile
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from pyspark.sql import SparkSession

from clickrank.api.frames import is_on_spark, spark_or_arrow
from clickrank.config import Config
from clickrank.config.schema import Features, Rank
from clickrank.engines.connect.session import is_remote, setting
from clickrank.engines.spark.local_mode import is_local
from clickrank.errors import ConfigError
from clickrank.io.output_frame import ResultFrame, folder_until_exit
from clickrank.io.sources.frame_source import Frame
from clickrank.messages.summaries import Summary
from clickrank.pipelines.run_pipeline import run_pipeline
from clickrank.pipelines.stored_run import RunInMemory
from clickrank.storage.location import Location

if TYPE_CHECKING:
    from clickrank.api.loading import LoadedModel


def apply_model(
    model: "LoadedModel",
    pipeline: Callable[..., Summary],
    given: Mapping[str, Any],
    exposure: float | None = None,
    **options: Any,
) -> Any:
    """`given` maps each of the pipeline's inputs to its frame. Only `exclude` may be None."""
    frames = {}
    for option, rows in given.items():
        if rows is not None or option != "exclude":
            name = "rows" if option == "input" else option
            frames[option] = Frame(f"`{name}`", spark_or_arrow(rows, name))
    on_spark = [frame.rows for frame in frames.values() if is_on_spark(frame.rows)]
    result = ResultFrame(on_spark[0] if on_spark else None)
    spark = on_spark[0].sparkSession if on_spark else None
    inputs = {option: [frame] if option == "exclude" else frame for option, frame in frames.items()}
    run = RunInMemory(Location.of("loaded"), model)
    bound = partial(pipeline, **inputs, **options, output=result, run=run)
    for finding in run_pipeline(bound, _config_for(model, spark, exposure), spark)["findings"]:
        warnings.warn(f"{finding['code']}: {finding['message']}", stacklevel=3)
    return result.rows


def rules_of(where: str | None, max_per: Mapping[str, int] | None) -> dict[str, Any]:
    if max_per and not (isinstance(max_per, Mapping) and len(max_per) == 1 and min(max_per.values()) >= 1):
        raise ConfigError('`max_per` takes one column and a count of at least 1, as in {"brand": 2}.', "usage")
    return {"where": where, "max_per": next(iter(max_per.items())) if max_per else None}


def _config_for(model: "LoadedModel", spark: SparkSession | None, exposure: float | None) -> Config:
    """The rows stay where they are: a Spark DataFrame's on the executors, and a table's in this process."""
    config = model.config or _stored_config(model)
    changes = {
        "output": _parent_of_work(model, spark or SparkSession.getActiveSession()),
        "work": model.work,
        "model": config.model.model_copy(update={"engine": "spark" if spark else "driver"}),
        "rank": config.rank if exposure is None else config.rank.model_copy(update={"exposure": exposure}),
    }
    return config.model_copy(update=changes)


def _stored_config(model: "LoadedModel") -> Config:
    """It names only the catalog's tables, for which Spark needs its metastore. The model knows where its files lie."""
    preparation = model.preparation
    joins = [join for join in preparation.log.join if join.table]
    events = [one.table for one in preparation.context.events if one.table.table]
    return Config.model_construct(
        output=model.home,
        log=preparation.log.model_copy(update={"path": None, "table": None, "clicks": None, "join": joins}),
        features=Features(events=events),
        rank=Rank(position=preparation.position),
    )


def _parent_of_work(model: "LoadedModel", spark: SparkSession | None) -> str:
    """On one machine, whoever may read a model may use it. A cluster needs a shared folder, as the commands do."""
    if spark and (is_remote(spark) or not is_local(setting(spark, "spark.master") or "")):
        return model.home
    return folder_until_exit(Location.of(tempfile.gettempdir())).uri
