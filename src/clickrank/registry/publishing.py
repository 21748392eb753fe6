"""Builds a run in the work folder, stores it once it is whole, and makes it current."""

import hashlib
import json
import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Unpack, cast

import pyspark

import clickrank
from clickrank.checks.measurement import with_late_checks
from clickrank.config import Config
from clickrank.errors import ClickrankError, DataError
from clickrank.messages import interrupts
from clickrank.messages.findings import Findings
from clickrank.messages.progress import stage
from clickrank.messages.redaction import redact, redact_settings
from clickrank.messages.summaries import Manifest, Record, TrainSummary, findings_and_seconds
from clickrank.models.run import MANIFEST, Run
from clickrank.registry import tracking
from clickrank.registry.index_page import update_index
from clickrank.registry.run_store import RunStore, new_run_id
from clickrank.reporting.html import render_report
from clickrank.storage.location import Location
from clickrank.training.log_steps import Sources

_NOT_IN_FINGERPRINT = {"output", "work", "spark", "runs"}
_LIBRARIES = ("great-expectations", "numba", "numpy", "pyarrow")
_REPEATED_KEYS = ("rows", "split", "fit", "threshold", "metrics", "gate", "checks", "clicks", "exposure")
_COMPARED_KEYS = ("run", "rows", "split", "fit", "threshold", "metrics", "config", "versions")


class Draft:
    """A run that is not yet stored. `champion` is the run that was current when it began, if that run's model loads."""

    def __init__(self, config: Config, sources: Sources, folder: Location, findings: Findings) -> None:
        tracking.require_mlflow(config.runs.mlflow)
        self._runs, self._folder, self._findings = config.runs, folder, findings
        self._store, began = RunStore(config.output), datetime.now(UTC)
        self._id = new_run_id(began)
        self._summary: TrainSummary = {}
        self._details: Record = {}
        self._replaces = self._store.pointed_at()  # Before the model is read, so that no later publish goes unnoticed.
        self.champion = self._store.usable_current(findings)
        self.champion_model = self.champion.model if self.champion else None
        self.quarantine, self.model_folder = folder / "quarantine", folder / "model"
        self._provenance = _provenance(config, sources, began) | {"replaces": self._replaces}
        self._fingerprint = self._provenance["fingerprint"]
        self.checkpoints = self._store.checkpoints / self._fingerprint if self._fingerprint else None

    def record(self, **facts: Unpack[TrainSummary]) -> None:
        """Adds to the run's summary. `details` are stored for the report, and not printed."""
        self._details |= facts.pop("details", {})
        self._summary |= facts

    def earlier_verdict(self, force: bool) -> TrainSummary | None:
        """Returns the summary of an identical run whose verdict still stands, which makes this run needless."""
        run = self._identical_run()
        # A current model that is damaged is made again; --force overrules a rejection or a rollback.
        if run is None or (self.champion is None if run.id == self._replaces else force):
            return None
        update_index(self._store, self._findings)  # That run's job may have been killed before it wrote the page.
        status = "unchanged"
        if run.id not in (self._store.pointed_at(), *self._store.former_ids()):
            status = "rejected"  # A scheduler must not take the retry of a rejected run for a success.
            for finding in run.manifest["findings"]:
                self._findings.add(**finding)
        repeated = cast(TrainSummary, {name: value for name, value in run.manifest.items() if name in _REPEATED_KEYS})
        return {"status": status, "run": run.id, "path": str(run.folder), **repeated}

    @contextmanager
    def storing_refusals(self) -> Iterator[None]:
        """Stores the run as refused if the data is. Input that could not even be opened leaves nothing behind."""
        self._store.refuse_unwritable()
        try:
            yield
        except DataError as error:
            if not self._findings.has(error.code):
                self._findings.add(error.code, redact(str(error)))
            error.summary = dict(self.finish("refused", error.code)) if self._summary else {}
            raise

    def publish(self) -> TrainSummary:
        summary = self.finish("published")
        if summary["status"] == "failed":
            error = ClickrankError(
                next(one.message for one in self._findings if one.code == "superseded"), "superseded"
            )
            error.summary = dict(summary)
            raise error
        return summary

    def finish(self, status: str, refusal: str | None = None) -> TrainSummary:
        """Stores the run. It becomes current if it is "published", unless another run has done so meanwhile."""
        was_validated = bool(self._summary.get("metrics", {}).get("validation"))
        self.record(checks=with_late_checks(self._summary.get("checks", []), self._findings, was_validated, refusal))
        with stage("publish", "Writing the run"), self._store.lock():
            interrupts.commit()
            if status == "published" and not self._make_current():
                winner = self._store.pointed_at()
                news = f"Run {winner} became current while this one trained, so this one was not published."
                if (identical := self._identical_run()) and identical.id == winner:
                    self._findings.add("superseded", f"{news} It had the same inputs.")
                    return self._summary_as("unchanged", identical.id)
                self._findings.add("superseded", f"{news} Run again, to be compared with it.")
                status = "failed"
            if status != "published":
                self._store_run(status)
            self._delete_old_runs()
        with stage("publish", "Writing the page of all runs"):
            update_index(self._store, self._findings)
        tracking.log_run(self._runs.mlflow, self._store.place_of(self._id), self._findings)
        return self._summary_as(status, self._id)

    def _make_current(self) -> bool:
        """Stores the run and points to it. If another run is first, this one is a draft again."""
        if self._store.pointed_at() != self._replaces:
            return False
        run = self._store_run("published")
        if not (is_current := self._store.point_to(run, self._replaces)):
            run.folder.copy(self._folder)
            run.delete()
        return is_current

    def _identical_run(self) -> Run | None:
        if self._fingerprint is None:
            return None
        current, former = self._store.pointed_at(), self._store.former_ids()
        for run in reversed(self._store.readable_runs()):
            # Its status is not enough: one that says "published" may have been cut off before the pointer moved.
            was_current = run.id in (current, *former)
            is_still_rejected = run.manifest["status"] == "rejected" and run.manifest["replaces"] == current
            if run.manifest.get("fingerprint") == self._fingerprint and (was_current or is_still_rejected):
                return run
        return None

    def _summary_as(self, status: str, run_id: str) -> TrainSummary:
        return {"status": status, "run": run_id, "path": str(self._store.place_of(run_id)), **self._summary}

    def _store_run(self, status: str) -> Run:
        summary = self._summary_as(status, self._id)
        manifest: Manifest = {**summary, **findings_and_seconds(self._findings), **self._provenance}
        details = self._details | self._champion_facts()
        report = render_report(dict(manifest), details, self._store.pointed_at())
        (self._folder / "details.json").write_json(details)
        (self._folder / "report.html").write_bytes(report.encode())
        (self._folder / MANIFEST).write_json(manifest)
        return self._store.add(self._folder, self._id)

    def _champion_facts(self) -> Record:
        """Returns what the report compares this run with. A model may load although its manifest is damaged."""
        with suppress(DataError):
            manifest = dict(self.champion.manifest) if self.champion else {}
            if {"run", "config", "versions"} <= manifest.keys():
                return {"before": {key: manifest[key] for key in _COMPARED_KEYS if key in manifest}}
        return {}

    def _delete_old_runs(self) -> None:
        try:
            self._store.prune(self._runs.keep, datetime.now(UTC))
            if self.checkpoints:
                self.checkpoints.delete()
            self._store.checkpoints.delete_if_empty()
        except OSError as error:  # The verdict is stored by now, and must be reported as it is.
            self._findings.add("not_pruned", f"Old runs could not be deleted, so the next run will try again: {error}")


def _provenance(config: Config, sources: Sources, began: datetime) -> Manifest:
    settings = redact_settings(config.model_dump(mode="json"))
    as_of = sources.as_of.isoformat() if sources.as_of else None
    inputs = [source.identity for source in (sources.log, *sources.sides)]
    versions = {"clickrank": clickrank.__version__, "python": platform.python_version(), "pyspark": pyspark.__version__}
    # The split's boundaries follow from these facts, so a rerun is recognized without reading a row.
    suite = Location.of(config.checks.suite) if config.checks.suite else None
    expectations = suite.read_bytes().hex() if suite and suite.info().is_file else None
    relevant = {name: value for name, value in settings.items() if name not in _NOT_IN_FINGERPRINT}
    facts = json.dumps([clickrank.__version__, relevant, as_of, inputs, expectations], sort_keys=True)
    return {
        "created": began.isoformat(timespec="seconds"),
        "as_of": as_of,
        "fingerprint": hashlib.sha256(facts.encode()).hexdigest()[:32] if all(inputs) else None,
        "config": settings,
        "inputs": [file for files in inputs for file in files or []],
        "versions": versions | {name: version(name) for name in _LIBRARIES},
    }
