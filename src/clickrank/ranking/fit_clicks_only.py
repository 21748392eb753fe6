"""Makes the model of a clicks-only log: the signals, and on top of them any features that the config names."""

from dataclasses import dataclass, field, replace

import numpy as np

from clickrank.config import Config
from clickrank.config.schema import Split
from clickrank.engines.runtime import Runtime
from clickrank.messages.findings import Findings
from clickrank.messages.progress import stage
from clickrank.messages.summaries import Record, TrainSummary
from clickrank.models.exposure import Exposure
from clickrank.models.model import Model
from clickrank.ranking.sampled_log import LABEL, sampled_log
from clickrank.ranking.signal_rounds import SignalRounds
from clickrank.training.fit_model import fit_model
from clickrank.training.signals_feature import SIGNALS_FEATURE, signals_alone, with_signals_added
from clickrank.training.training_data import TrainingData
from clickrank.transforms.split.parts import GroupSplit, Part


@dataclass(frozen=True)
class ClicksOnlyFit:
    config: Config
    data: TrainingData
    rounds: SignalRounds
    runtime: Runtime
    findings: Findings
    _searches: Record = field(default_factory=dict)
    """What the latest fit of the named features found, such as crosses."""

    def model(self, part: Part) -> Model:
        """Returns the model that has seen this part of the split and those before it."""
        signals, windows = self.rounds.fitted(part), self.data.windows
        if not signals.fitted_clicks and not self.findings.has("too_few_clicks"):
            self.findings.add(
                "too_few_clicks",
                "No user clicked a known item in the rounds that the signals are weighed on, so they have their "
                "default weights. Lengthen `split.validation`.",
            )
        model = self._with_features(part) if self.config.features.names_any else None
        model = model or signals_alone(self.data.prepared.preparation, signals.fitted_clicks)
        training = replace(
            model.training,
            fitted_until=windows.end_of(part),
            chosen_until=windows.end_of(Part.VALIDATION),
            end=windows.end,
            groups=(windows.split.column, windows.split.test) if isinstance(windows.split, GroupSplit) else None,
        )
        return replace(model, training=training, exposure=Exposure.of_signals(signals))

    def summary(self, model: Model) -> TrainSummary:
        assert model.exposure
        assert model.exposure.signals
        signals, named = model.exposure.signals.weights, model.scorer.original_units()[1]
        fit = {
            "features": len(signals) + named.shape[1] - 1,
            "nonzero": int(np.count_nonzero([*signals.values()]) + np.count_nonzero(named)) - 1,
            "l2": model.training.l2[0],
            "passes": len(self.rounds.rounds.made) - 1,
            "stop": self.rounds.rounds.stop,
            "engine": self.rounds.rounds.engine.name,
        }
        return {"fit": fit | self._searches, "exposure": model.exposure.summary()}

    def _with_features(self, part: Part) -> Model | None:
        with stage("prepare", "Drawing non-clicks for the features"):
            sampled = sampled_log(self.data, self.rounds, part, self.runtime)
        if sampled is None:
            return None
        changes = {
            "log": self.config.log.model_copy(update={"label": [LABEL], "clicks_only": False}),
            "split": Split(by="random", test=0.0),
            "model": self.config.model.model_copy(update={"refit": True}),
        }
        sampled = replace(sampled, features=[*sampled.features, SIGNALS_FEATURE])
        # What the fit would note concerns the sampled rows, and not the user's log.
        trained = fit_model(self.config.model_copy(update=changes), sampled, None, None, Findings())
        self._searches.update(trained.searches)
        return with_signals_added(trained.model, self.data.prepared.preparation)
