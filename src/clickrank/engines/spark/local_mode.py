"""The settings of a session that runs on this machine alone."""

import os
import site
import tempfile
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

import psutil

from clickrank.engines.spark import MMAP_THRESHOLD, TRIM_THRESHOLD, daemon
from clickrank.engines.spark.fork_server import fork_server
from clickrank.storage.location import Location
from clickrank.storage.temporary import temporary_folder

# The rows stay in Python, so the JVM needs only a small part of the machine.
_JVM_MEMORY_DIVISOR = 8
_JVM_LEAST_MEGABYTES, _JVM_MOST_MEGABYTES = 1024, 8192
# With less room for classes, loading Spark's sets off several full collections.
_COLLECTOR = "-XX:+UseParallelGC -XX:MetaspaceSize=256m"
# The optimizing compiler earns back the cores that it takes only in loops over rows, which only Spark SQL has.
_NEVER_OPTIMIZE = "-XX:TieredStopAtLevel=1"
_OPTIMIZE_LOOPS = (
    "-XX:Tier4InvocationThreshold=100000 -XX:Tier4MinInvocationThreshold=20000 "
    "-XX:Tier4CompileThreshold=200000 -XX:Tier4BackEdgeThreshold=400000"
)
_WORKER_VARIABLE = "spark.executorEnv."


def is_local(master: str) -> bool:
    return master == "local" or master.startswith("local[")


def jvm_settings(for_sql: bool) -> dict[str, str]:
    """These settings take effect only in a JVM that we launch."""
    share = psutil.virtual_memory().total // _JVM_MEMORY_DIVISOR // 2**20
    return {
        "spark.master": "local[*]",
        "spark.driver.memory": f"{min(max(share, _JVM_LEAST_MEGABYTES), _JVM_MOST_MEGABYTES)}m",
        "spark.driver.defaultJavaOptions": f"{_COLLECTOR} {_OPTIMIZE_LOOPS if for_sql else _NEVER_OPTIMIZE}",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
    }


def scratch_folder() -> AbstractContextManager[Location]:
    """A process that is killed leaves its files behind, so they go in a folder that a later job deletes."""
    parent = Path(tempfile.gettempdir(), f"clickrank-{os.getuid()}")
    parent.mkdir(mode=0o700, exist_ok=True)
    return temporary_folder(Location.of(parent))


def task_settings(cleanup: ExitStack) -> dict[str, str]:
    """These settings also take effect in a JVM that `spark-submit` launched."""
    scratch = cleanup.enter_context(scratch_folder()).path
    variables = {
        # Each fragment takes as much memory as the last gave back, and getting it from the system anew is slow.
        "ARROW_DEFAULT_MEMORY_POOL": "system",
        "MALLOC_MMAP_THRESHOLD_": str(MMAP_THRESHOLD),
        "MALLOC_TRIM_THRESHOLD_": str(TRIM_THRESHOLD),
        daemon.SERVER_VARIABLE: f"{scratch}/fork",
    }
    # The daemon is imported before Spark adds `--py-files` to the path.
    if (source := str(Path(__file__).parents[3])) not in (*site.getsitepackages(), site.getusersitepackages()):
        variables["PYTHONPATH"] = source
    return {
        "spark.local.dir": scratch,
        "spark.sql.shuffle.partitions": str(4 * (os.cpu_count() or 1)),
        "spark.python.unix.domain.socket.enabled": "true",
        "spark.python.daemon.module": daemon.__name__,
        **{_WORKER_VARIABLE + name: value for name, value in variables.items()},
    }


def start_workers_early(settings: Mapping[str, str], cleanup: ExitStack) -> None:
    if settings["spark.python.daemon.module"] == daemon.__name__:
        names = [name for name in settings if name.startswith(_WORKER_VARIABLE)]
        variables = {name.removeprefix(_WORKER_VARIABLE): settings[name] for name in names}
        cleanup.enter_context(fork_server(os.environ["PYSPARK_PYTHON"], variables))
