"""Imports what tasks need while the JVM starts, and then forks a worker daemon whenever Spark asks for one.

Spark starts its daemon only at the first task, and another for Spark SQL. Each would then import for over a second.
"""

import gc
import json
import os
import resource
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path

from clickrank.engines.spark import TASK_MODULES
from clickrank.engines.spark.daemon import SERVER_VARIABLE, STANDARD_STREAMS
from clickrank.numerics.compiled import load_cached_loops


@contextmanager
def fork_server(python: str, variables: Mapping[str, str]) -> Iterator[None]:
    """`variables` are the workers' own. If the server cannot start, Spark's daemon runs as it otherwise would."""
    with ExitStack() as cleanup:
        with suppress(OSError), socket.socket(socket.AF_UNIX) as listener:
            listener.bind(variables[SERVER_VARIABLE])
            listener.listen()
            path = os.pathsep.join(filter(None, [variables.get("PYTHONPATH"), os.environ.get("PYTHONPATH")]))
            server = subprocess.Popen(
                [python, "-m", __name__, str(listener.fileno())],
                # Spark gives each task one core, and says so with this variable.
                env={**os.environ, "OMP_NUM_THREADS": "1", **variables, "PYTHONPATH": path},
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )
            cleanup.enter_context(server)
            cleanup.callback(server.kill)
        yield


def _load_task_code() -> None:
    gc.disable()
    with suppress(Exception):  # The first task then fails in the same way, where Spark shows the error.
        for module in ("pyspark.worker", "pyspark.daemon", "pandas", *TASK_MODULES):
            import_module(module)
        load_cached_loops()
    gc.freeze()
    gc.enable()


def _serve(listener: socket.socket) -> None:
    """Ends with the driver, which holds the other end of stdin."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as client:
            if not os.fork():
                listener.close()
                _run_daemon_for(client)


def _run_daemon_for(client: socket.socket) -> None:
    streams = socket.recv_fds(client, 1, len(STANDARD_STREAMS))[1]
    for given, standard in zip(streams, STANDARD_STREAMS, strict=True):
        os.dup2(given, standard)
        os.close(given)
    with client.makefile() as request:
        sys.argv, path, variables, folder = json.load(request)
    os.environ.update(variables)
    os.chdir(folder)
    with suppress(ValueError):  # The JVM does so for its own children, and each mapped file takes a descriptor.
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    # Spark adds zips of PySpark, which is loaded by now. Every import would still search them.
    spark_home = os.environ.get("SPARK_HOME", os.devnull) if "pyspark" in sys.modules else os.devnull
    sys.path += [entry for entry in path if entry not in sys.path and not Path(entry).is_relative_to(spark_home)]
    os.register_at_fork(after_in_child=client.close)
    import_module("pyspark.daemon").manager()


if __name__ == "__main__":
    _load_task_code()
    _serve(socket.socket(fileno=int(sys.argv[1])))
