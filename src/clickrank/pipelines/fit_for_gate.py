"""Fits the model that the gate judges, and afterwards the one that is stored, for either kind of log."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from clickrank.config import Config
from clickrank.engines.runtime import Runtime
from clickrank.errors import DataError
from clickrank.messages.findings import Findings
from clickrank.messages.summaries import TrainSummary
from clickrank.models.model import Model
from clickrank.ranking.fit_exposure import fit_exposure, recounted
from clickrank.ranking.held_out_catalogue import wants_catalogue
from clickrank.storage.location import Location
from clickrank.training.fit_model import Trained, fit_model
from clickrank.training.training_data import TrainingData
from clickrank.transforms.split.parts import INSIDE, Part

if TYPE_CHECKING:
    from clickrank.ranking.signal_rounds import SignalRounds


@dataclass(frozen=True)
class Fits:
    judged: Model
    """It has not seen the test rows, and makes its lists as of their start."""
    refit_on_all: Callable[[], Model]
    summary: Callable[[Model], TrainSummary]
    trained: Trained | None = None
    rounds: "SignalRounds | None" = None

    def stored(self, refits: bool, log_version: str | None) -> Model:
        """`log_version` lets `rank` tell whether the log has gained clicks."""
        model = self.judged
        if refits:
            model = self.refit_on_all()
            model = replace(model, training=replace(model.training, chosen_until=model.training.end, groups=None))
        return _served_after(Part.TEST if refits else Part.VALIDATION, model, self.rounds, log_version)


def fit_impressions(
    config: Config,
    data: TrainingData,
    history: Location | None,
    champion: Model | None,
    checkpoints: Location | None,
    runtime: Runtime,
    findings: Findings,
) -> Fits:
    trained, rounds = fit_model(config, data, champion, checkpoints, findings), None
    if (
        config.rank.exposure == "auto"
        and trained.validation
        and not config.split.group
        and wants_catalogue(trained.model)
    ):
        from clickrank.ranking.signal_rounds import SignalRounds

        rounds = SignalRounds.of(data, runtime)
    exposure, strength = fit_exposure(config, data, trained, rounds)

    def with_list_terms(model: Model, part: Part) -> Model:
        own = recounted(exposure, data, part) if exposure and part != trained.parts[-1] else exposure
        if own and rounds and strength:
            own = replace(own, signals=rounds.fitted(part).scaled(strength))
        return replace(model, history=history, exposure=own)

    return Fits(
        _served_after(Part.VALIDATION, with_list_terms(trained.model, trained.parts[-1]), rounds),
        lambda: with_list_terms(trained.refit_on(list(INSIDE)), Part.TEST),
        lambda model: trained.summary(model, data.engine.name),
        trained,
        rounds,
    )


def fit_clicks_only(config: Config, data: TrainingData, runtime: Runtime, findings: Findings) -> Fits:
    from clickrank.ranking.fit_clicks_only import ClicksOnlyFit
    from clickrank.ranking.signal_rounds import SignalRounds

    rounds = SignalRounds.of(data, runtime)
    if not rounds.have_clicks_in(Part.TRAIN):
        raise DataError(f"{data.prepared.data.name} has no clicks to train on.", "empty")
    fit = ClicksOnlyFit(config, data, rounds, runtime, findings)
    judged = _served_after(Part.VALIDATION, fit.model(Part.VALIDATION if config.model.refit else Part.TRAIN), rounds)
    return Fits(judged, lambda: fit.model(Part.TEST), fit.summary, None, rounds)


def _served_after(part: Part, model: Model, rounds: "SignalRounds | None", log_version: str | None = None) -> Model:
    if not (rounds and model.exposure and model.exposure.signals):
        return model
    signals = replace(rounds.served_after(part, model.exposure.signals), log_version=log_version)
    return replace(model, exposure=replace(model.exposure, signals=signals))
