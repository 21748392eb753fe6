"""The estimator: it copies the columns that it needs to Parquet, and trains on them as the command does."""

import json
import tempfile
from functools import partial
from typing import Any, Self

from pyspark.ml import Estimator
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable, MLWriter
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from clickrank.columns.names import unique
from clickrank.config import Config, load_config
from clickrank.engines.connect.session import is_remote
from clickrank.engines.runtime import Runtime
from clickrank.engines.spark.shared_folders import shared_temporary_folder
from clickrank.errors import ConfigError, DataError, suggestion
from clickrank.features.from_config import plan_features
from clickrank.io.dataframes import copy_to_parquet
from clickrank.messages.findings import Findings
from clickrank.messages.summaries import TrainSummary
from clickrank.ml.fitted import ClickClassificationModel
from clickrank.ml.params import COLUMN_KINDS, ClickParams
from clickrank.ml.saving import ParamsWriter
from clickrank.ml.vectors import readable
from clickrank.pipelines.run_pipeline import run_pipeline
from clickrank.pipelines.train import train
from clickrank.registry.run_store import RunStore
from clickrank.storage.default_filesystem import qualified
from clickrank.storage.location import Location
from clickrank.storage.remote import move_files
from clickrank.storage.spark_settings import using_spark_settings
from clickrank.storage.temporary import temporary_folder

_PREFIX = "clickrank-fit-"
_ROW_ID = "clickrank_lot"  # Without a group column, each row is a group. Saved models hold this name.


class ClickClassifier(
    Estimator[ClickClassificationModel], ClickParams, DefaultParamsReadable[Any], DefaultParamsWritable
):
    """Logistic regression on plain columns, named by kind, or on an assembled `featuresCol`.

    `explainParams()` lists the parameters. The session keeps its settings.
    """

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self.setParams(**params)

    def setParams(self, **params: Any) -> Self:
        known = [param.name for param in self.params]
        for name in params.keys() - known:
            raise TypeError(f"ClickClassifier has no parameter {name!r}. {suggestion(name, known)}")
        return self._set(**{name: value for name, value in params.items() if value is not None})

    def _fit(self, dataset: DataFrame) -> ClickClassificationModel:
        spark, work = dataset.sparkSession, self._value("workDir")
        # The run is read by this process alone, so through Spark Connect it lies on the client.
        with (
            using_spark_settings({}, spark),
            (
                temporary_folder(Location.of(tempfile.gettempdir()), _PREFIX)
                if is_remote(spark)
                else shared_temporary_folder(spark, work and qualified(work), _PREFIX)
            ) as folder,
        ):
            config = self._config(folder, work if is_remote(spark) else None)
            summary = run_pipeline(partial(_train_on, _training_rows(dataset, config)), config, spark)
            fitted = ClickClassificationModel(RunStore(config.output).run(summary["run"]).model, dict(summary))
        return self._copyValues(fitted._resetUid(self.uid))

    def write(self) -> MLWriter:
        return ParamsWriter(self)

    def _config(self, folder: Location, work: str | None) -> Config:
        settings = {
            "output": (folder / "output").uri,
            "work": work,
            "log.path": (folder / "rows").uri,
            "log.label": self.getLabelCol(),
            "log.weight": self._value("weightCol"),
            "log.time": self._value("timeCol"),
            "split": self._split(),
            "features": self._features(),
            "model": {name: self._value(name) for name in ("kind", "l2", "l1", "factors")},
            "decision.threshold": self._value("threshold"),
            **self._value("settings"),
        }
        config = load_config(None, [f"{key}={_toml(value)}" for key, value in settings.items() if value is not None])
        log, features = config.log, config.features
        steps = log.where, log.explode, log.clicks, log.join, log.derive
        if any([*steps, features.history, features.relative, features.events, config.model.kind == "multilabel"]):
            raise ConfigError(
                "ClickClassifier has no multilabel models, and does not filter, explode, join or derive: it has no "
                "`where`, `explode`, `clicks`, `join`, `derive`, `history`, `relative` or `events`. "
                "Do that in an earlier stage, or use `clickrank.train`.",
                "usage",
            )
        return config

    def _features(self) -> dict[str, Any]:
        features = {kind: self._value(f"{kind}Cols") for kind in (*COLUMN_KINDS, "multi")}
        features["crosses"] = self._value("crosses")
        if self.isSet("featuresCol") or not any(features.values()):
            features["sparse"] = [self.getFeaturesCol()]
        return features

    def _split(self) -> dict[str, Any]:
        factors = self._value("settings").get("model.factors", self._value("factors"))
        if isinstance(self._value("l2"), int | float) and not factors and not self.isSet("validationShare"):
            return {"by": "none"}
        sizes = {"validation": self._value("validationShare"), "test": 0}
        if self._value("timeCol") and not self._value("groupCol"):
            return {"by": "time", **sizes}
        return {"by": "group", "group": self._value("groupCol") or _ROW_ID, **sizes}


def _train_on(rows: DataFrame, config: Config, runtime: Runtime, findings: Findings) -> TrainSummary:
    folder = runtime.folder("rows")
    if not (footers := copy_to_parquet(rows, runtime.folder("attempts"))):
        raise DataError("The DataFrame has no rows.", "empty")
    move_files({footer.file: folder / f"{number:06}.parquet" for number, footer in enumerate(footers)})
    log = config.log.model_copy(update={"path": [folder.uri]})
    return train(config.model_copy(update={"log": log}), runtime, findings)


def _toml(value: Any) -> str:
    return json.dumps(value, separators=(",", "="), ensure_ascii=False)


def _training_rows(dataset: DataFrame, config: Config) -> DataFrame:
    log, sparse = config.log, config.features.sparse
    features = [name for feature in plan_features(config.features, log.position, {}) for name in feature.columns]
    roles = [log.time, log.weight, log.impressions, log.propensity, log.user, log.item, log.request]
    names = unique([*features, *log.label, *roles, config.split.group])
    columns = [readable(dataset, name, sparse).alias(name) for name in names if name != _ROW_ID]
    return dataset.select(*columns, F.monotonically_increasing_id().alias(_ROW_ID))
