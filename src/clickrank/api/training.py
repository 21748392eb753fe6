"""`clickrank.train`, and the run that it returns."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pyspark.sql import SparkSession

from clickrank.api.configs import ConfigLike, as_config, without_log
from clickrank.api.frames import is_on_spark, spark_or_arrow
from clickrank.api.loading import LoadedModel
from clickrank.api.notebook import summary_html, summary_text
from clickrank.config import Config
from clickrank.engines.runtime import Runtime
from clickrank.errors import ConfigError
from clickrank.io.sources.frame_source import Frame
from clickrank.messages.findings import Findings
from clickrank.messages.summaries import TrainSummary
from clickrank.pipelines import train as pipeline
from clickrank.pipelines.run_pipeline import run_pipeline
from clickrank.registry.run_store import RunStore


@dataclass(frozen=True, repr=False)
class Outcome:
    """Holds what `train --json` prints. Its keys are attributes too: `status`, `run`, `path`, `metrics` and so on."""

    summary: dict[str, Any]
    store: RunStore
    config: Config

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["summary"][name]
        except KeyError:
            raise AttributeError(name) from None

    def __getitem__(self, name: str) -> Any:
        return self.summary[name]

    def __repr__(self) -> str:
        return summary_text(self.summary)

    def _repr_html_(self) -> str:
        return summary_html(self.summary)

    @property
    def model(self) -> LoadedModel:
        return LoadedModel.of(self.store.run(self.summary["run"]).model, self.config.output, without_log(self.config))


def train(
    config: ConfigLike,
    spark: SparkSession | None = None,
    *,
    log: Any = None,
    as_of: str | datetime | None = None,
    force: bool = False,
    overrides: Iterable[str] = (),
) -> Outcome:
    """Does what `clickrank train` does. A session that is given keeps its settings, and is never stopped.

    `log` is a Spark, pandas or Polars DataFrame or an Arrow table, to read in place of `log.path`.
    A wrong config raises `ConfigError`, and refused data `DataError`. A model that the gate rejects raises nothing.
    """
    if hasattr(spark, "columns"):
        raise ConfigError("The second argument is the session. Give the DataFrame as `log=`.", "usage")
    config = as_config(config, overrides) if log is None else without_log(as_config(config, overrides, needs_log=False))
    frame = None if log is None else Frame("`log`", spark_or_arrow(log, "log"))
    if frame and is_on_spark(frame.rows):
        spark = frame.rows.sparkSession  # No other session can read it.
    stores = []

    def train_into_store(config: Config, runtime: Runtime, findings: Findings) -> TrainSummary:
        stores.append(RunStore(config.output))  # Only here does the path have the session's storage settings.
        return pipeline.train(config, runtime, findings, as_of, force, frame.source(runtime) if frame else None)

    return Outcome(dict(run_pipeline(train_into_store, config, spark)), stores[0], config)
