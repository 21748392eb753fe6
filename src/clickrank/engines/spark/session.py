"""Starts Spark for a command that was given no session."""

import os
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from pyspark import SparkConf, SparkContext
from pyspark.sql import SparkSession

from clickrank.engines.spark import STARTED_BY_US, internals, local_mode
from clickrank.errors import ClickrankError
from clickrank.messages.redaction import is_secret, redact
from clickrank.numerics.compiled import load_cached_loops

_DEFAULTS = {
    "spark.app.name": "clickrank",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.execution.arrow.maxRecordsPerBatch": "65536",
    "spark.driver.maxResultSize": "2g",
    # Python pickles what we send, and numbers gain little from compression.
    "spark.broadcast.compress": "false",
    STARTED_BY_US: "true",
}


def is_submitted() -> bool:
    """Tells whether `spark-submit` started this process, and with it the JVM."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


@contextmanager
def open_session(settings: Mapping[str, object]) -> Iterator[SparkSession]:
    with open_context(settings) as context:
        yield SparkSession(context)


@contextmanager
def open_context(settings: Mapping[str, object], verbose: bool = False, for_sql: bool = True) -> Iterator[SparkContext]:
    """A context is enough for tasks, and starts faster than a session. One that is running already is left as it is."""
    if running := internals.running_context():
        yield running
        return
    given = {name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in settings.items()}
    quiet: dict[str, str] = {} if verbose else {"spark.log.level": "OFF"}
    with ExitStack() as cleanup:
        wanted = _DEFAULTS | quiet | given | _submitted_settings()
        is_local = local_mode.is_local(wanted.get("spark.master", "local"))
        if is_local or not is_submitted():
            os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        if is_local:
            of_jvm = {} if is_submitted() else local_mode.jvm_settings(for_sql)
            wanted = of_jvm | local_mode.task_settings(cleanup) | wanted
            local_mode.start_workers_early(wanted, cleanup)
        _launch_jvm(wanted, verbose)
        on_interrupt = signal.getsignal(signal.SIGINT)
        with ThreadPoolExecutor(1) as meanwhile:
            meanwhile.submit(load_cached_loops)
            context = SparkContext(conf=SparkConf().setAll(list(wanted.items())))
            cleanup.callback(internals.stop_quickly, context)
        if not verbose:
            internals.silence_accumulator_server(context)
        # Spark's own handler cancels jobs through the socket that the interrupted call is reading.
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, on_interrupt)
        yield context


def _submitted_settings() -> dict[str, str]:
    if not is_submitted():
        return {}
    internals.connect_to_jvm()
    return dict(SparkConf().getAll())


def _launch_jvm(settings: dict[str, str], verbose: bool) -> None:
    # They go on the JVM's command line, which any user can see. The context gets all of them afterwards.
    public = {
        name: value for name, value in settings.items() if not (name.startswith("spark.hadoop.") and is_secret(name))
    }
    with tempfile.TemporaryFile() as log:
        try:
            internals.connect_to_jvm(public, sys.__stderr__ if verbose else log)
        except (OSError, RuntimeError) as error:
            log.seek(0)
            said = redact(log.read(2000).decode(errors="replace").strip() or str(error))
            raise ClickrankError(
                f"Spark did not start. It needs Java 17 or later, on PATH or in JAVA_HOME.\n{said}"
            ) from None
