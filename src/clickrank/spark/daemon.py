"""PySpark's worker daemon, made quicker. Only the local sessions that we start use it."""

import gc
import os
import sys
from importlib import import_module


def _use_installed_pyspark() -> None:
    """Spark puts zips of itself first on the path. They hold no compiled code, and each task lists them anew."""
    if os.path.dirname(os.environ.get("SPARK_HOME", "")) in sys.path:
        sys.path[:] = [entry for entry in sys.path if not entry.endswith((".zip", ".jar"))]
        sys.path_importer_cache.clear()


if __name__ == "__main__":
    _use_installed_pyspark()
    gc.disable()
    from pyspark.daemon import manager

    # Each worker is a fork of this process, so what is loaded here is loaded, and held in memory, only once.
    import_module("clickrank.features.fitting")
    import_module("clickrank.log.profile")
    import_module("clickrank.arrays").hash_text(import_module("pyarrow").array(["the first call loads numba"]))
    gc.freeze()
    gc.enable()
    manager()
