"""What the pages read of a stored run. A run that stopped early, or that an older version stored, lacks some keys."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Output:
    """The label of a binary model, or one label or class of several."""

    name: str
    metrics: dict[str, dict[str, Any]]
    """Its own metrics, on the validation rows and on the test rows."""
    details: dict[str, Any]


@dataclass(frozen=True)
class Record:
    manifest: dict[str, Any]
    details: dict[str, Any] = field(default_factory=dict)

    def setting(self, table: str, key: str) -> Any:
        return self.manifest.get("config", {}).get(table, {}).get(key)

    @property
    def test(self) -> dict[str, Any]:
        return self.manifest.get("metrics", {}).get("test", {})

    @property
    def held_out(self) -> dict[str, dict[str, Any]]:
        """Returns the metrics of single rows, for validation and test. A clicks-only model has none."""
        return {part: metrics for part, metrics in self.manifest.get("metrics", {}).items() if "log_loss" in metrics}

    @property
    def last_part(self) -> str:
        return next(reversed(self.held_out), "")

    @property
    def last(self) -> dict[str, Any]:
        return self.held_out.get(self.last_part, {})

    @property
    def outputs(self) -> list[Output]:
        def of(name: str) -> dict[str, Any]:
            return {part: one["labels"][name] if "labels" in one else one for part, one in self.held_out.items()}

        return [Output(one["name"], of(one["name"]), one) for one in self.details.get("outputs", [])]

    @property
    def output_noun(self) -> str:
        return "class" if self.setting("model", "kind") == "multinomial" else "label"

    @property
    def all_outputs(self) -> str:
        """Names what the metrics of a model with several labels or classes are taken over."""
        count = len(self.last.get("labels", ()))
        return f"all {count} {'classes' if self.output_noun == 'class' else 'labels'}" if count else ""

    @property
    def first_label(self) -> str:
        """Returns the words that say which of several labels orders the lists, and gives the log's click rate."""
        labels = self.setting("log", "label") or []
        return f" for “{labels[0]}”" if len(labels) > 1 else ""

    @property
    def lists(self) -> dict[str, dict[str, Any]]:
        """Returns the metrics of the test lists: those that were logged, and those made from the catalogue."""
        return {kind: found for kind in ("catalogue", "ranking") if (found := self.test.get(kind)) and found["lists"]}

    @property
    def unit(self) -> str:
        """Names what the metrics count."""
        if self.setting("log", "weight"):
            return "weight"
        return "impressions" if self.setting("log", "impressions") else "rows"

    @property
    def codes(self) -> list[str]:
        return list(dict.fromkeys(finding["code"] for finding in self.manifest.get("findings", [])))
