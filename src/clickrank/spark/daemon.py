"""PySpark's worker daemon, with a lower cost for each task. Only local sessions that we start use it."""

import gc
import os
import sys

if __name__ == "__main__":
    # Spark puts zips of itself first on the path. They hold no compiled code, and each task lists them anew.
    if any(
        os.path.isdir(os.path.join(entry, "pyspark")) and os.environ.get("SPARK_HOME") == os.path.join(entry, "pyspark")
        for entry in sys.path
    ):
        sys.path[:] = [entry for entry in sys.path if not entry.endswith((".zip", ".jar"))]
        sys.path_importer_cache.clear()
    gc.disable()
    from pyspark.daemon import manager

    gc.freeze()
    gc.enable()
    manager()
