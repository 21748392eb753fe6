"""Finds the run whose model a command applies."""

from dataclasses import dataclass
from functools import cached_property

from clickrank.config import Config
from clickrank.models.model import Model
from clickrank.models.run import Run
from clickrank.registry.run_store import RunStore


@dataclass(frozen=True)
class RunInMemory(Run):
    """Its model is not read from its folder, which may have been pruned, or may never have existed."""

    loaded: Model

    @cached_property
    def model(self) -> Model:
        return self.loaded


def stored_run(config: Config, run: str | Run | None) -> Run:
    """`run` is a run, its id, or None for the current one."""
    return run if isinstance(run, Run) else RunStore(config.output).run(run)
