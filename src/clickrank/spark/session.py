"""Starts the Spark session of a command that was not given one."""

import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
from pyspark import SparkConf, SparkContext
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from clickrank.errors import ClickrankError
from clickrank.leftovers import own_name, sweep
from clickrank.redaction import redact
from clickrank.spark import HANDOVER, OURS
from clickrank.storage import Location

_DEFAULTS = {
    "spark.app.name": "clickrank",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.execution.arrow.maxRecordsPerBatch": "65536",
    "spark.driver.maxResultSize": "2g",
    # Python pickles what we send, and numbers gain little from compression.
    "spark.broadcast.compress": "false",
    OURS: "true",
}
# The rows stay in Python, so the JVM needs only a small part of the machine.
_JVM_MEMORY_DIVISOR = 8
_JVM_LEAST_MEGABYTES, _JVM_MOST_MEGABYTES = 1024, 8192


def is_submitted() -> bool:
    """Whether `spark-submit` started this process, and with it the JVM."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


@contextmanager
def open_session(settings: Mapping[str, object]) -> Iterator[SparkSession]:
    with open_context(settings):
        yield SparkSession.builder.getOrCreate()


@contextmanager
def open_context(settings: Mapping[str, object], verbose: bool = False) -> Iterator[SparkContext]:
    """Enough for tasks, and quicker to start than a session. One that is running already is left as it is."""
    if SparkContext._active_spark_context:
        yield SparkContext._active_spark_context
        return
    given = {name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in settings.items()}
    quiet: dict[str, str] = {} if verbose else {"spark.log.level": "OFF"}
    with ExitStack() as cleanup:
        wanted = _DEFAULTS | quiet | given
        if not is_submitted():
            wanted = _local_defaults(given.get("spark.master", "local"), cleanup) | wanted
            if not SparkContext._gateway:
                _launch(wanted, verbose)
        conf = _conf(wanted)
        on_interrupt = signal.getsignal(signal.SIGINT)
        context = SparkContext(conf=conf)
        cleanup.callback(_stop, context)
        # Spark's own handler cancels jobs through the socket that the interrupted call is reading.
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, on_interrupt)
        yield context


def _conf(wanted: dict[str, str]) -> SparkConf:
    """What `spark-submit` was given wins."""
    SparkContext._ensure_initialized()
    conf = SparkConf()
    for name, value in wanted.items():
        if not (is_submitted() and conf.contains(name)):
            conf.set(name, value)
    return conf


def _stop(context: SparkContext) -> None:
    # Stopping would wait a second for the server of accumulators, which we never use, to notice.
    if server := context._accumulatorServer:
        context._accumulatorServer = None  # type: ignore[assignment]
        threading.Thread(target=server.shutdown, daemon=True).start()
        if isinstance(server.server_address, str):
            Path(server.server_address).unlink(missing_ok=True)
    with suppress(Exception):  # After a Ctrl-C the connection may be broken; the JVM ends with this process.
        (SparkSession._instantiatedSession or context).stop()


def sql_session(spark: SparkSession, timezone: str) -> SparkSession:
    """A sibling for our own queries, so that they mean the same on any machine and in any Spark version."""
    session = spark.newSession()
    session.conf.set("spark.sql.session.timeZone", timezone)
    session.conf.set("spark.sql.ansi.enabled", "false")
    session.conf.set("spark.sql.caseSensitive", "false")
    session.conf.set("spark.sql.legacy.timeParserPolicy", "CORRECTED")
    return session


def _local_defaults(master: str, cleanup: ExitStack) -> dict[str, str]:
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    if master != "local" and not master.startswith("local["):
        return {}
    scratch = _scratch_folder(cleanup)
    share = psutil.virtual_memory().total // _JVM_MEMORY_DIVISOR // 2**20
    megabytes = min(max(share, _JVM_LEAST_MEGABYTES), _JVM_MOST_MEGABYTES)
    return {
        "spark.master": "local[*]",
        "spark.local.dir": str(scratch),
        HANDOVER: str(scratch / "handover"),
        "spark.driver.memory": f"{megabytes}m",
        # The JVM does not run long enough for the optimizing compiler to earn back the cores that it takes.
        "spark.driver.defaultJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseParallelGC",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": str(4 * (os.cpu_count() or 1)),
        "spark.python.daemon.module": "clickrank.spark.daemon",
        "spark.python.unix.domain.socket.enabled": "true",
        # Each piece takes as much memory as the last gave back, and getting it from the system anew is slow.
        "spark.executorEnv.ARROW_DEFAULT_MEMORY_POOL": "system",
        "spark.executorEnv.MALLOC_MMAP_THRESHOLD_": str(2**25),
        "spark.executorEnv.MALLOC_TRIM_THRESHOLD_": str(2**29),
    }


def _scratch_folder(cleanup: ExitStack) -> Path:
    """A JVM that is killed leaves its scratch behind, so the folder is named for this process."""
    home = Path(tempfile.gettempdir(), f"clickrank-{os.getuid()}")
    home.mkdir(mode=0o700, exist_ok=True)
    sweep(Location.of(home))
    scratch = home / own_name()
    (scratch / "handover").mkdir(parents=True)
    cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
    return scratch


def _launch(settings: dict[str, str], verbose: bool) -> None:
    """The JVM gets no share of stdout, which is the command's result, nor of a Ctrl-C."""
    conf = SparkConf(loadDefaults=False).setAll(list(settings.items()))
    with tempfile.TemporaryFile() as noise:
        sink = sys.__stderr__ if verbose else noise
        try:
            gateway = launch_gateway(conf, {"stdout": sink, "stderr": sink})
        except (OSError, RuntimeError) as error:
            noise.seek(0)
            said = redact(noise.read(2000).decode(errors="replace").strip() or str(error))
            raise ClickrankError(
                f"Spark did not start. It needs Java 17 or later, on PATH or in JAVA_HOME.\n{said}"
            ) from None
    SparkContext._ensure_initialized(gateway=gateway)
