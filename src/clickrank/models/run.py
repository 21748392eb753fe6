"""A stored run: its manifest, its model and its daily sums. A run is finished once it has a manifest."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

from clickrank.errors import ConfigError, DataError
from clickrank.messages.summaries import Manifest
from clickrank.models.model import Model
from clickrank.models.persistence import load_model
from clickrank.storage.location import Location
from clickrank.transforms.daily_sums import Daily

MANIFEST = "manifest.json"
JUDGED = "judged"


@dataclass(frozen=True)
class Run:
    folder: Location

    @property
    def id(self) -> str:
        return self.folder.name

    @cached_property
    def manifest(self) -> Manifest:
        return cast(Manifest, read_object(self.folder / MANIFEST, "Restore it, or delete the run's folder."))

    @cached_property
    def model(self) -> Model:
        if not (self.folder / "model").exists() and self.manifest.get("status") == "refused":
            raise ConfigError(f"The run {self.id} has no model: it was refused. See `clickrank runs`.", "run")
        return load_model(self.folder / "model")

    @cached_property
    def judged_model(self) -> Model:
        """The model as the gate judged it, before `refit = "all"` fitted it to the test rows too."""
        return load_model(self.folder / JUDGED) if (self.folder / JUDGED).exists() else self.model

    def daily(self) -> Daily | None:
        """Returns the daily sums of the log that it read. Without them the checks only have fewer days to compare."""
        with suppress(FileNotFoundError, KeyError, TypeError, ValueError):
            return Daily.from_json((self.folder / "details.json").read_json()["days"])
        return None

    def delete(self) -> None:
        (self.folder / MANIFEST).delete()  # First, so that a run half deleted does not look finished.
        self.folder.delete()


def read_object(file: Location, advice: str) -> dict[str, Any]:
    try:
        return dict(file.read_json())
    except (FileNotFoundError, TypeError, ValueError):
        raise DataError(f"{file} is missing or damaged. {advice}", "damaged_model") from None
