"""Shows how far a ranking has come.

Its work lies in the last tasks of a shuffle, of which each core has only one, so no engine can tell. Each task
therefore keeps an empty file whose name says how much it has done, and the driver lists those files.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from clickrank.messages.progress import logger, report
from clickrank.storage.location import Location

SECONDS_BETWEEN_LOOKS = 1.0


@dataclass(frozen=True)
class Progress:
    folder: Location
    seconds: float

    @contextmanager
    def of_task(self, name: str) -> Iterator[Callable[[float], None]]:
        """Gives a function that adds to the work that a task has done. A retry has the same name, and counts once."""
        done, last = 0.0, time.monotonic()
        marks: list[Location] = []

        def mark() -> None:
            with suppress(OSError):
                marks.append(self.folder / f"{name}_{done:.0f}")
                marks[-1].write_bytes(b"")
                if len(marks) > 1 and (earlier := marks.pop(0)) != marks[0]:
                    earlier.delete()

        def advance(work: float) -> None:
            nonlocal done, last
            done += work
            if time.monotonic() - last >= self.seconds:
                mark()
                last = time.monotonic()

        yield advance
        mark()

    def work_done(self) -> int:
        by_task: dict[str, int] = {}
        for task, _, done in (file.name.rpartition("_") for file in self.folder.children()):
            if done.isdecimal():
                by_task[task] = max(by_task.get(task, 0), int(done))
        return sum(by_task.values())


@contextmanager
def reporting_progress(parts: Location, work: float, message: str) -> Iterator[Progress]:
    """`parts` is the folder that the tasks write their output in. Readers skip a name that starts with `_`."""
    progress, ended = Progress(parts / "_progress", SECONDS_BETWEEN_LOOKS), threading.Event()

    def watch() -> None:
        share = 0.0
        while not ended.wait(progress.seconds):
            with suppress(Exception):  # A store that is down fails the job itself.
                share = max(share, min(progress.work_done() / work, 1.0))
                report(message, share)

    def is_shown(record: logging.LogRecord) -> bool:
        """The engine's own estimate would make the bar jump back and forth."""
        return record.msg == message or not hasattr(record, "done")

    watcher = threading.Thread(target=watch, daemon=True)
    logger.addFilter(is_shown)
    watcher.start()
    try:
        yield progress
    finally:
        ended.set()
        logger.removeFilter(is_shown)
    watcher.join()
