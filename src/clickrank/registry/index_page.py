"""Keeps `OUTPUT/index.html` in step with the runs."""

import re
from contextlib import suppress
from typing import Any

from clickrank.errors import ClickrankError, DataError
from clickrank.messages.findings import Findings
from clickrank.messages.redaction import redact
from clickrank.registry.run_store import RunStore, status_of
from clickrank.reporting.html import render_index
from clickrank.storage.location import Location

_OURS = b'<meta name="generator" content="clickrank">'
_HEAD_BYTES = 200
_DRAFT = re.compile(r"\.index\.html\.[0-9a-f]{32}")


def update_index(store: RunStore, findings: Findings) -> None:
    """Writes the page again. The verdict or the rollback stands by now, so a failure here is only a finding."""
    try:
        with store.lock():
            if _is_foreign(store.index):
                findings.add("index", f"{store.index} is not clickrank's, so it was left alone. Move it elsewhere.")
                return
            # On a store without locks, another job may change the runs while this one writes.
            written, state = None, _state(store)
            while state != written:
                _write(store.index, render_index(*state).encode())
                written, state = state, _state(store)
    except (OSError, ClickrankError) as error:
        findings.add("index", redact(f"{store.index} could not be written, so the next run will try again: {error}"))


def _state(store: RunStore) -> tuple[dict[str, dict[str, Any]], str | None, list[str]]:
    runs, current, former = store.runs(), store.pointed_at(), store.former_ids()
    manifests: dict[str, dict[str, Any]] = {run.id: {} for run in runs}
    ever_current = {current, *former}
    for run in runs:
        with suppress(DataError, KeyError):
            manifests[run.id] = {**run.manifest, "status": status_of(run, ever_current)}
    return manifests, current, former


def _is_foreign(file: Location) -> bool:
    if not (info := file.info()).is_file:
        return file.exists()
    with file.filesystem.open_input_stream(file.path, compression=None) as stream:
        return bool(info.size) and _OURS not in stream.read(_HEAD_BYTES)


def _write(file: Location, page: bytes) -> None:
    if file.info().size == len(page) and file.read_bytes() == page:
        return
    if file.is_local:  # The lock is held, so any draft is one that a killed job left.
        for other in file.parent.children():
            if _DRAFT.fullmatch(other.name):
                other.delete()
    file.write_bytes(page, durable=True)
