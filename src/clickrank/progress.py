"""Where the time goes. Steps report through the `clickrank` logger; the command line draws them."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

logger = logging.getLogger("clickrank")


def report(message: str, done: float | None = None) -> None:
    """Say what is happening, with the share of the current stage that is done, if it is known."""
    logger.info(message, extra={"done": done})


class Stopwatch:
    """Seconds per stage. Time in a stage within another counts for the inner one alone."""

    def __init__(self, began: float | None = None) -> None:
        self._began = self._last = began or time.time()
        self._running = ["start"]
        self._seconds = dict.fromkeys(["start", "prepare", "check", "encode", "fit", "evaluate"], 0.0)

    @contextmanager
    def stage(self, name: str, message: str) -> Iterator[None]:
        logger.info(message, extra={"stage": name})
        self._lap()
        self._running.append(name)
        try:
            yield
        finally:
            self._lap()
            self._running.pop()
            self._running[0] = "other"

    def seconds(self) -> dict[str, float]:
        self._lap()
        laps = {**self._seconds, "total": self._last - self._began}
        return {name: round(seconds, 3) for name, seconds in laps.items()}

    def _lap(self) -> None:
        name = self._running[-1]
        now = time.time()
        self._seconds[name] = self._seconds.get(name, 0.0) + now - self._last
        self._last = now
