"""The end of a run: its record, and the pointer."""

import hashlib
import json
import platform
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import pyspark

import clickrank
from clickrank.redaction import redact_settings
from clickrank.report import render_report
from clickrank.storage import Location
from clickrank.store.runs import MANIFEST, Run, Store, new_run_id
from clickrank.workflows.intake import Inputs
from clickrank.workflows.job import Job
from clickrank.workflows.opening import identity

_NO_BEARING = {"output", "work", "spark", "runs"}
_LIBRARIES = ("great-expectations", "numba", "numpy", "pyarrow")


class Draft:
    """A run in the making. It is built in the work folder, and appears among the runs only once it is whole."""

    def __init__(self, job: Job, store: Store, inputs: Inputs) -> None:
        self._job, self._store, self._began = job, store, datetime.now(UTC)
        self.id, self.folder, self.replaces = new_run_id(self._began), job.folder("run"), store.pointed_at()
        self.summary: dict[str, Any] = {}
        self._files = [identity(job, found) for found in (inputs.log, *inputs.sides)]
        self._as_of = inputs.as_of and inputs.as_of.isoformat()
        self._settings = redact_settings(job.config.model_dump(mode="json"))
        suite = job.config.checks.suite and Location.of(job.config.checks.suite)
        # The boundaries follow from the rest, so a rerun can be recognized without reading a row.
        facts = [
            clickrank.__version__,
            {name: own for name, own in self._settings.items() if name not in _NO_BEARING},
            self._as_of,
            self._files,
        ]
        facts.append(suite.read_bytes().hex() if suite and suite.info().is_file else None)
        self.fingerprint = (
            hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:32] if all(self._files) else None
        )

    @property
    def checkpoints(self) -> Location | None:
        return self._store.folder / "_checkpoints" / self.fingerprint if self.fingerprint else None

    def twin(self) -> Run | None:
        """A finished run of the same inputs and config whose verdict still stands."""
        current, former = self._store.pointed_at(), self._store.former_ids()
        for run in reversed(self._store.readable_runs()) if self.fingerprint else ():
            if run.manifest.get("fingerprint") == self.fingerprint:
                status = run.manifest["status"]
                # One that says "published" but was never current was cut off just before the pointer moved.
                if run.id in (current, *former) or (status == "rejected" and run.manifest["replaces"] == current):
                    return run
        return None

    def finish(self, status: str) -> dict[str, Any]:
        """Stores the run, and makes it current if it is "published" and the pointer has not moved."""
        store = self._store
        with self._job.clock.stage("publish", "Writing the run"), store.lock():
            if status == "published" and (moved := store.pointed_at()) != self.replaces:
                status = "unchanged" if self.twin() else "failed"
                self._job.note(
                    "superseded",
                    f"Run {moved} became current while this one trained, so this one was not published. "
                    + "Run again, to be compared with it." * (status == "failed"),
                )
            details = self.summary.pop("details", {})
            summary = {
                "status": status,
                "run": self.id,
                "path": str(store.place_of(self.id)),
                **self.summary,
                **self._job.summary(),
            }
            if status == "unchanged":
                return summary | {"run": moved, "path": str(store.place_of(str(moved)))}
            manifest = summary | self._provenance()
            (self.folder / "details.json").write_json(details)
            (self.folder / "report.html").write_bytes(render_report(manifest, details).encode())
            (self.folder / MANIFEST).write_json(manifest)
            run = store.add(self.folder, self.id)
            if status == "published":
                store.point_to(run)
            store.prune(self._job.config.runs.keep, datetime.now(UTC))
        if self.checkpoints:
            self.checkpoints.delete()
            self.checkpoints.parent.delete_if_empty()
        return summary | {"seconds": self._job.clock.seconds()}

    def _provenance(self) -> dict[str, Any]:
        versions = {
            "clickrank": clickrank.__version__,
            "python": platform.python_version(),
            "pyspark": pyspark.__version__,
        }
        return {
            "created": self._began.isoformat(timespec="seconds"),
            "as_of": self._as_of,
            "replaces": self.replaces,
            "fingerprint": self.fingerprint,
            "config": self._settings,
            "inputs": [file for files in self._files for file in files or []],
            "versions": versions | {name: version(name) for name in _LIBRARIES},
        }
