"""Draws progress on stderr: a bar with an estimate on a terminal, and plain lines elsewhere."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    SpinnerColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

from clickrank.progress import logger

_LINE_SECONDS = 1.0
_FIRST_LINES = 25


class _Lines(logging.Handler):
    """Every stage and its first steps, then a step a second."""

    def __init__(self) -> None:
        super().__init__()
        self._began = self._last = time.monotonic()
        self._steps = 0

    def emit(self, record: logging.LogRecord) -> None:
        now, is_stage = time.monotonic(), hasattr(record, "stage")
        self._steps = 0 if is_stage else self._steps + 1
        if self._steps <= _FIRST_LINES or now - self._last >= _LINE_SECONDS:
            done = getattr(record, "done", None)
            share = f" ({done:.0%})" if done else ""
            print(
                f"[{now - self._began:6.1f}s] {'' if is_stage else '  '}{record.getMessage()}{share}",
                file=sys.stderr,
                flush=True,
            )
            self._last = now


class _Bar(logging.Handler):
    def __init__(self, progress: Progress) -> None:
        super().__init__()
        self._progress, self._task, self._stage = progress, progress.add_task("Starting", total=None), ""

    def emit(self, record: logging.LogRecord) -> None:
        done = getattr(record, "done", None)
        if hasattr(record, "stage"):
            self._stage = record.getMessage()
            self._progress.remove_task(self._task)
            self._task = self._progress.add_task(self._stage, total=None)
        elif done is not None:
            self._progress.update(
                self._task,
                description=f"{self._stage}: {record.getMessage()}",
                total=1.0,
                completed=min(done, 0.999),
            )


@contextmanager
def progress_on_stderr() -> Iterator[None]:
    with ExitStack() as stack:
        handler: logging.Handler = _Lines()
        if sys.stderr.isatty():
            columns = (
                SpinnerColumn(),
                TextColumn("{task.description}", markup=False),
                BarColumn(20),
                TimeElapsedColumn(),
                TimeRemainingColumn(),
            )
            handler = _Bar(
                stack.enter_context(
                    Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
                )
            )
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        stack.callback(logger.removeHandler, handler)
        yield
