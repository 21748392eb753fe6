"""Decides whether a new model may replace the current one."""

from dataclasses import dataclass
from statistics import fmean

from clickrank.evaluation.lists import Lists
from clickrank.evaluation.pointwise import Evaluation
from clickrank.messages.findings import Finding
from clickrank.messages.summaries import Record, TrainSummary
from clickrank.models.model import Model, Training
from clickrank.models.run import Run
from clickrank.numerics.means import Mean
from clickrank.reporting.baselines import list_figures

_TOLERATED = 0.001
_STANDARD_ERRORS = 2
_LUCK_DEVIATIONS = 3
"""Luck puts a model this far behind an equally good one on about one night in 700."""
_CHANCE = 0.5
_ROUNDING = 1e-9
"""The constant model's AUC is exactly that of chance, but for the rounding of weighted sums."""


@dataclass(frozen=True)
class Verdict:
    comparisons: dict[str, Record]
    objections: list[Finding]
    """The reasons to reject the model. It passes the gate if there are none."""

    def summary(self) -> TrainSummary:
        return {"gate": self.comparisons} if self.comparisons else {}


def decide(
    model: Model,
    champion: Run | None,
    test: Evaluation | None,
    lists: Lists | None,
    force: bool,
    catalogue: Lists | None = None,
) -> Verdict:
    """Holds the model against chance, the constant model and the champion, on the same test rows and lists."""
    comparisons: dict[str, Record] = {}
    reasons = {}
    if test and (reason := _below_chance(test)):
        reasons["worse_than_chance"] = reason
    excesses = {"constant": test.excess("constant"), "current": test.excess("champion")} if test else {}
    for name, excess in excesses.items():
        if test and excess:
            comparisons[name] = _compare_losses(test.loss.value, excess)
            if comparisons[name]["worse"]:
                reasons[f"worse_than_{name}"] = _higher_loss(name, comparisons[name])
    for name, measured in {"lists": lists, "catalogue": catalogue}.items():
        if champion and measured and (compared := measured.against("current", _LUCK_DEVIATIONS)):
            comparisons[name] = compared | {"worse": compared["standing"] == "worse"}
            if comparisons[name]["worse"]:
                reasons[f"worse_than_current_{name}"] = _worse_lists(name, compared, measured.k, model, champion.model)
    if champion:
        old, new = champion.model.training, model.training
        if has_seen(old, new) if test or catalogue else _is_older(new, old):
            reasons["backfill"] = (
                f"The current model, {champion.id}, has already seen this run's newest rows, so the two cannot be "
                "compared."
            )
    advice = "--force overruled this." if force else "The run is kept, and --force publishes it anyway."
    return Verdict(comparisons, [Finding(code, f"{reason} {advice}") for code, reason in reasons.items()])


def _compare_losses(loss: float, excess: Mean) -> Record:
    theirs = loss - excess.value
    is_worse = bool(excess.value > max(_TOLERATED * theirs, _STANDARD_ERRORS * excess.error))
    return {"log_loss": theirs, "difference": excess.value, "std_error": excess.error, "worse": is_worse}


def _higher_loss(name: str, compared: Record) -> str:
    theirs, difference, error = compared["log_loss"], compared["difference"], compared["std_error"]
    return (
        f"The test log loss is {theirs + difference:.5f}, and that of the {name} model is {theirs:.5f}. That is worse "
        f"by {difference / max(theirs, 1e-12):.2%}, or {difference / max(error, 1e-12):.0f} standard errors. "
        "Look at what changed in the log or the config."
    )


def _worse_lists(name: str, compared: Record, k: int, model: Model, champion: Model) -> str:
    new, old = model.preparation.position, champion.preparation.position
    cause = f'This model has `rank.position = "{new}"`, and the current one has "{old}".'
    which, same = ("lists", "test lists") if name == "lists" else ("catalogue lists", "users' test clicks")
    return (
        f"The {which} are worse than the current model's beyond chance: {list_figures(compared, k)}, on the same "
        f"{compared['lists']:,} {same}. {cause if new != old else 'Look at what changed in the log or the config.'}"
    )


def _below_chance(test: Evaluation) -> str | None:
    """The run's AUC, which is the mean over its labels or classes, must reach 0.5.

    Among many labels, a rare one often falls below that by luck, so a single one counts only if it is clearly below.
    """
    scores = {label: test.scores(output) for output, label in enumerate(test.scorer.outputs)}
    found = {label: (auc, one.chance_auc_error()) for label, one in scores.items() if (auc := one.auc()) is not None}
    advice = "Look for a feature or a label whose meaning changed before the test rows."
    for label, (auc, error) in found.items():
        if auc < _CHANCE - _LUCK_DEVIATIONS * error:
            whose = f" of {label!r}" if len(scores) > 1 else ""
            return f"The test AUC{whose} is {auc:.4f}, far below the 0.5 of a random order. {advice}"
    if found and (auc := fmean(auc for auc, _ in found.values())) < _CHANCE - _ROUNDING:
        return (
            f"The test AUC is {auc:.4f}, below the 0.5 of a random order. That is near enough to be luck, "
            "but nothing shows that the model works. Lengthen `split.test`, or add features."
        )
    return None


def _is_older(new: Training, current: Training) -> bool:
    return new.end is not None and current.end is not None and new.end < current.end


def has_seen(current: Training, new: Training) -> bool:
    """Whether the current model was fitted or tuned on the new one's test rows, which would flatter it."""
    if current.groups and new.groups:
        (column, test_share), (new_column, new_test_share) = current.groups, new.groups
        return _is_older(new, current) or column != new_column or test_share < new_test_share
    if new.groups or current.chosen_until is None or new.chosen_until is None:
        return True
    return current.chosen_until > new.chosen_until
