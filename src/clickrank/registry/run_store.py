"""Keeps the runs of an output folder. A run is finished once it has a manifest, and is never changed after that."""

import os
import uuid
from collections.abc import Container
from contextlib import AbstractContextManager, nullcontext, suppress
from datetime import datetime, timedelta

from clickrank.errors import ClickrankError, ConfigError, DataError, suggestion
from clickrank.messages.findings import Findings
from clickrank.models.model import Model
from clickrank.models.persistence import load_model
from clickrank.models.run import MANIFEST, Run, read_object
from clickrank.storage.default_filesystem import qualified
from clickrank.storage.location import Location
from clickrank.storage.reserved_names import RUN_ID
from clickrank.storage.temporary import temporary_folder

_REMEMBERED = 1000
_ABANDONED = timedelta(days=7)


def new_run_id(now: datetime) -> str:
    """Ids sort by time."""
    return f"{now:%Y%m%dT%H%M%S}{now.microsecond // 1000:03}Z-{uuid.uuid4().hex[:4]}"


def status_of(run: Run, ever_current: Container[str | None]) -> str:
    """A run that says "published" has failed if its job was cut off before the pointer moved."""
    status = run.manifest["status"]
    return "failed" if status == "published" and run.id not in ever_current else status


class RunStore:
    def __init__(self, output: str | os.PathLike[str]) -> None:
        self.folder = Location.of(output)
        self._runs = self.folder / "runs"
        self._pointer = self.folder / "current.json"
        self._former = self.folder / "former.json"
        self.checkpoints = self.folder / "_checkpoints"
        self.index = self.folder / "index.html"
        self._finished: dict[str, Run] = {}

    def current(self) -> Run | None:
        if not self._pointer.exists():
            return None
        advice = "`clickrank rollback RUN` writes it again."
        run = read_object(self._pointer, advice).get("run")
        if not isinstance(run, str):
            raise DataError(f"{self._pointer} names no run. {advice}", "damaged_model")
        return Run(self._runs / run)

    def usable_current(self, findings: Findings) -> Run | None:
        """Returns the current run if its model loads. Training must replace a damaged model, but not a newer format."""
        try:
            run = self.current()
            return run if run and run.model else None
        except ClickrankError as error:
            if error.code == "format_version":
                raise
            findings.add("damaged_model", f"The current model was left out of the checks and the gate. {error}")
            return None

    def run(self, run_id: str | None = None) -> Run:
        """Returns the run with this id, or the current run."""
        if run_id is None:
            if (current := self.current()) is None:
                raise ConfigError(f"There is no model in {self.folder} yet. Run `clickrank train` first.", "no_model")
            return current
        if not RUN_ID.fullmatch(run_id) or not (self._runs / run_id / MANIFEST).exists():
            advice = suggestion(run_id, (run.id for run in self.runs()))
            raise ConfigError(f"{self.folder} has no run {run_id!r}. {advice}", "run")
        return Run(self._runs / run_id)

    def runs(self) -> list[Run]:
        """Lists the finished runs, oldest first. They never change, so each manifest is looked for and read once."""
        self._finished = {
            folder.name: self._finished.get(folder.name) or Run(folder)
            for folder in self._run_folders()
            if folder.name in self._finished or (folder / MANIFEST).exists()
        }
        return list(self._finished.values())

    def readable_runs(self) -> list[Run]:
        """One damaged manifest must not stop every later training."""
        readable = []
        for run in self.runs():
            with suppress(DataError):
                if "status" in run.manifest:
                    readable.append(run)
        return readable

    def former_ids(self) -> list[str]:
        """Lists the runs that have been current, in the order in which they ceased to be."""
        return read_object(self._former, "Delete it.").get("runs", []) if self._former.exists() else []

    def place_of(self, run_id: str) -> Location:
        return self._runs / run_id

    def add(self, draft: Location, run_id: str) -> Run:
        run = Run(self.place_of(run_id))
        try:
            draft.move_folder(run.folder, last=MANIFEST)
        except OSError:
            run.delete()
            raise
        return run

    def point_to(self, run: Run, replacing: str | None) -> bool:
        """Makes the run current, unless another than `replacing` has become so. Call it with the lock held."""
        pointer = self._pointer.content()
        if self.pointed_at() != replacing:
            return False
        if replacing not in (None, run.id):
            self._former.write_json({"runs": [*self.former_ids(), replacing][-_REMEMBERED:]})
        return self._pointer.replace_json({"run": run.id}, pointer)

    def pointed_at(self) -> str | None:
        """Returns the id of the current run. A damaged pointer counts as none."""
        try:
            return current.id if (current := self.current()) else None
        except DataError:
            return None

    def rollback(self, run_id: str | None) -> Run:
        """Makes a run current. By default, that is the run that the current one replaced."""
        with self.lock():
            outgoing = self.pointed_at()
            if run_id is None:
                run_id = self._predecessor(self.run().id)
            if run_id is None:
                raise ConfigError(f"No earlier run of {self.folder} was ever current. See `clickrank runs`.", "run")
            run = self.run(run_id)
            run.model  # noqa: B018 - only a model that loads may become current.
            if not self.point_to(run, outgoing):
                raise ClickrankError(f"Run {self.pointed_at()} became current meanwhile. Try again.", "superseded")
        return run

    def _predecessor(self, run_id: str) -> str | None:
        """Returns the older run that was current last, so that a rollback never returns to a run that was undone."""
        older = {run.id for run in self.runs() if run.id < run_id}
        return next((former for former in reversed(self.former_ids()) if former in older), None)

    def prune(self, keep: int, now: datetime) -> None:
        """Call it with the lock held."""
        current = self.pointed_at()
        finished = [run.id for run in self.runs()]
        before = [former for former in self.former_ids() if former != current]
        predecessor = self._predecessor(current) if current else None
        spared = {current, predecessor, *before[-1:], *finished[-keep:]}
        if not self.folder.is_local:  # With no lock, another training may be between storing its run and publishing it.
            published = [run for run in self.readable_runs() if run.manifest["status"] == "published"]
            spared |= {run.id for run in published if run.manifest.get("replaces") == current}
        for run in map(Run, self._run_folders()):
            is_abandoned = run.id < new_run_id(now - _ABANDONED)
            if run.id not in spared and (run.id in finished or is_abandoned):
                run.delete()
        for file, info in self.checkpoints.files():
            if info.mtime and info.mtime < now - _ABANDONED:
                file.parent.delete()

    def lock(self) -> AbstractContextManager[object]:
        """Only a disk has locks. On S3, a conditional write of the pointer decides between two trainings."""
        from filelock import FileLock  # Loading a model takes no lock, and need not wait for this import.

        return FileLock(f"{self.folder.make_folder()}/.lock") if self.folder.is_local else nullcontext()

    def refuse_unwritable(self) -> None:
        with temporary_folder(self._runs, ".probe-"):
            pass

    def _run_folders(self) -> list[Location]:
        return [folder for folder in self._runs.children() if RUN_ID.fullmatch(folder.name)]


def load(path: str | os.PathLike[str], run: str | None = None) -> Model:
    """Loads the current model of an output folder, or that of one of its runs. `path` may also be a run's folder."""
    path = qualified(path) if isinstance(path, str) else path
    folder = Location.of(path)
    if run is None:
        for model in (folder / "model", folder):
            if (model / "model.json").exists():
                return load_model(model)
    return RunStore(path).run(run).model
