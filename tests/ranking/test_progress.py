"""A ranking's share of finished work, as its tasks report it."""

import logging
import threading

from clickrank.messages.progress import logger, report
from clickrank.ranking import progress
from clickrank.storage.location import Location


def test_the_tasks_work_adds_up_and_a_retry_counts_once(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LOOKS", 0.01)
    caplog.set_level(logging.INFO, logger.name)
    is_shown = threading.Event()
    monkeypatch.setattr(caplog.handler, "flush", lambda: caplog.records[-1].done == 0.75 and is_shown.set())
    with progress.reporting_progress(Location.of(tmp_path), 400, "making the lists") as meter:
        report("putting the results together")
        for task, work in [("a", 100), ("b", 200), ("a", 100)]:
            with meter.of_task(task) as advance:
                advance(work / 2)
                advance(work / 2)
        assert is_shown.wait(30)
        assert meter.work_done() == 300
    assert set(caplog.messages) == {"making the lists"}
