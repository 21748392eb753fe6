"""Draws on the terminal: text and tables on stdout, and progress on stderr."""

import logging
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    SpinnerColumn,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)
from rich.table import Column, Table
from rich.text import Text

from clickrank.messages.progress import logger
from clickrank.reporting.wording import number

_LINE_SECONDS = 2.0
_FILE_WIDTH = 200


def say(line: str) -> None:
    Console(soft_wrap=True).print(_text(line))


def table(header: Sequence[str], rows: Iterable[Sequence[Any]], left: int = 1) -> None:
    """The first `left` columns hold text, and the others numbers."""
    drawn = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for place, name in enumerate(header):
        drawn.add_column(_text(name), justify="left" if place < left else "right", overflow="fold")
    for row in rows:
        drawn.add_row(*(_text(number(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else _FILE_WIDTH).print(drawn)


@contextmanager
def progress_on_stderr(verbose: bool = False) -> Iterator[None]:
    """Shows a progress bar on a terminal, and plain lines elsewhere. `verbose` prints a line for every step."""
    with ExitStack() as stack:
        handler: logging.Handler = _Lines(0.0 if verbose else _LINE_SECONDS)
        if sys.stderr.isatty() and not verbose:
            handler = _Bar(stack.enter_context(_bar()))
        if not verbose:
            # With no handler at the root, Python prints what libraries log: py4j, a stack trace for a Ctrl-C.
            silence = logging.NullHandler()
            logging.root.addHandler(silence)
            stack.callback(logging.root.removeHandler, silence)
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        stack.callback(logger.removeHandler, handler)
        yield


class _Lines(logging.Handler):
    """Prints a line for every stage, and at most one line in `seconds` for the steps within it. None repeats."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self._seconds = seconds
        self._began = self._last = time.monotonic()
        self._last_step = ""

    def emit(self, record: logging.LogRecord) -> None:
        now = time.monotonic()
        is_stage = hasattr(record, "stage")
        if is_stage or now - self._last >= self._seconds:
            done = getattr(record, "done", None)
            step = ("" if is_stage else "  ") + _printable(record.getMessage()) + (f" ({done:.0%})" if done else "")
            if step == self._last_step and not is_stage:
                return
            print(f"[{now - self._began:6.1f}s] {step}", file=sys.stderr, flush=True)
            self._last, self._last_step = now, step


class _Bar(logging.Handler):
    def __init__(self, progress: Progress) -> None:
        super().__init__()
        self._progress = progress
        self._task = progress.add_task("Starting", total=None)
        self._stage = ""

    def emit(self, record: logging.LogRecord) -> None:
        message, done = _printable(record.getMessage()), getattr(record, "done", None)
        if hasattr(record, "stage"):
            self._progress.remove_task(self._task)
            self._stage = message
            self._task = self._progress.add_task(message, total=None)
        elif done is not None:
            # A bar that reaches its end stops its clock, although the stage may have more fits to make.
            self._progress.update(
                self._task, description=f"{self._stage}: {message}", total=1.0, completed=min(done, 0.999)
            )


def _bar() -> Progress:
    # The words come last and are the part that gives way, so that the rest stands still and fits.
    words = TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1))
    columns = SpinnerColumn(), BarColumn(12), TaskProgressColumn(), TimeElapsedColumn(), TimeRemainingColumn(), words
    return Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False, expand=True)


def _printable(line: str) -> str:
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "\N{REPLACEMENT CHARACTER}", line)


def _text(line: str) -> Text:
    """Keeps a log's values from being read as markup or as terminal codes."""
    return Text(_printable(line))
