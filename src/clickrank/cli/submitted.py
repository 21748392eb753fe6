"""The way in for `spark-submit`."""

import io
import sys
from typing import Any

from pyspark import SparkContext

from clickrank.cli.commands import main
from clickrank.spark.session import is_submitted


class _JvmStderr(io.TextIOBase):
    """`spark-submit` merges Python's stderr into its stdout, which must hold the result alone."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.print(text + "")  # Adding to it refuses bytes, which is how click tells a text stream.
        return len(text)


def submit(command: str) -> None:
    if is_submitted():
        SparkContext._ensure_initialized()
        sys.stderr = _JvmStderr(SparkContext._jvm.System.err)  # type: ignore[union-attr]
    try:
        main([command, *sys.argv[1:]], prog_name="clickrank")
    finally:
        sys.stderr = sys.__stderr__
