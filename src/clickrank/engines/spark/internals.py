"""The private names of PySpark that the engines use. pyproject.toml declares the versions that they are tested on.

Each function does something that PySpark has no public way to do.
"""

import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from pyspark import SparkConf, SparkContext
from pyspark.java_gateway import launch_gateway


def running_context() -> SparkContext | None:
    return SparkContext._active_spark_context


def connect_to_jvm(settings: Mapping[str, str] | None = None, log: IO[Any] | None = None) -> Any:
    """Launches the JVM if there is none. It writes to `log`, since our stdout must hold the command's result alone."""
    if not SparkContext._gateway:
        conf = SparkConf(loadDefaults=False).setAll(list((settings or {}).items()))
        SparkContext._ensure_initialized(gateway=launch_gateway(conf, {"stdout": log, "stderr": log}))
    return SparkContext._jvm


def java_context(context: SparkContext) -> Any:
    """Returns the JavaSparkContext, which knows the executors and Hadoop's settings."""
    return context._jsc


def grpc_channel(spark: Any) -> tuple[str, Any]:
    """Returns the address of a Spark Connect session's server, and the channel that leads to it."""
    return spark.client._builder.endpoint, spark.client._channel


def remote_settings(spark: Any) -> dict[str, str]:
    """Returns all settings of a Spark Connect session. `conf.getAll` does that only from Spark 4 on."""
    from pyspark.sql.connect.proto import ConfigRequest

    return dict(spark.client.config(ConfigRequest.Operation(get_all=ConfigRequest.GetAll())).pairs)


def silence_accumulator_server(context: SparkContext) -> None:
    """We use no accumulators, and their server would print a stack trace when the JVM is killed."""
    context._accumulatorServer.handle_error = lambda *_: None  # type: ignore[method-assign]


def stop_quickly(context: SparkContext) -> None:
    """`stop` alone waits up to a second for the accumulator server to notice."""
    if sys.is_finalizing():  # Starting a thread would hang by now, and the JVM ends with this process.
        return
    if server := context._accumulatorServer:
        context._accumulatorServer = None  # type: ignore[assignment]
        threading.Thread(target=server.shutdown, daemon=True).start()
        if isinstance(server.server_address, str):
            Path(server.server_address).unlink(missing_ok=True)
    with suppress(Exception):  # After a Ctrl-C the connection may be broken. The JVM ends with this process.
        context.stop()
