"""One night of a backtest, which stands in for the run that would have been stored."""

from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Unpack

from clickrank.messages.findings import Findings
from clickrank.messages.summaries import Record, TrainSummary
from clickrank.models.model import Model
from clickrank.models.run import Run

_NOT_OF_THE_NIGHT = ("checks", "clicks", "details", "unmatched")
"""The checks are left out for brevity, and the others describe all the rows that the backtest read."""


@dataclass
class Night:
    as_of: datetime
    champion: Run | None
    findings: Findings = field(default_factory=Findings)
    facts: TrainSummary = field(default_factory=lambda: TrainSummary(metrics={}))
    quarantine: None = None
    checkpoints: None = None

    @property
    def champion_model(self) -> Model | None:
        return self.champion.model if self.champion else None

    def record(self, **facts: Unpack[TrainSummary]) -> None:
        self.facts |= facts

    def summary(self, status: str, current: Run | None) -> Record:
        """`current` is the run that is current after this night."""
        facts: Record = {name: value for name, value in self.facts.items() if name not in _NOT_OF_THE_NIGHT}
        if "rows" in facts:
            facts["rows"] = {name: rows for name, rows in facts["rows"].items() if name not in ("read", "outside")}
        night = {"as_of": self.as_of.isoformat(), "status": status, "current": current.id if current else None}
        return {**night, **facts, "findings": [*map(asdict, self.findings)]}
