"""Makes the model of a clicks-only log: the signals, and on top of them any features that the config names."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from clickrank.config import Config
from clickrank.config.schema import CLICK_SIGNALS, Split
from clickrank.engines.runtime import Runtime
from clickrank.features.encoder import COEFFICIENTS, Encoder
from clickrank.features.feature import DenseFeature
from clickrank.features.numeric import Product, Scaled
from clickrank.messages.findings import Findings
from clickrank.messages.progress import stage
from clickrank.messages.summaries import TrainSummary
from clickrank.models.exposure import Exposure
from clickrank.models.model import Model, Training
from clickrank.models.scorer import Scorer
from clickrank.ranking.sampled_log import LABEL, sampled_log
from clickrank.ranking.signal_rounds import SignalRounds
from clickrank.training.fit_model import fit_model
from clickrank.training.training_data import TrainingData
from clickrank.transforms.split.parts import GroupSplit, Part

_SIGNALS = DenseFeature(CLICK_SIGNALS, Scaled(Product((CLICK_SIGNALS,)), False, mean=(0.0,), deviation=(1.0,)))
_OUTPUTS = ("click",)


@dataclass(frozen=True)
class ClicksOnlyFit:
    config: Config
    data: TrainingData
    rounds: SignalRounds
    runtime: Runtime
    findings: Findings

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
        model = model or self._without_features(signals.fitted_clicks)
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
        signals, named = model.exposure.signals.weights, model.scorer.weights[0, 1:-1]
        fit = {
            "features": len(signals) + len(model.coefficients) - 1,
            "nonzero": int(np.count_nonzero([*signals.values()]) + np.count_nonzero(named)),
            "l2": model.training.l2[0],
            "passes": len(self.rounds.rounds.made) - 1,
            "stop": "converged",
            "engine": self.rounds.rounds.engine.name,
        }
        return {"fit": fit, "exposure": model.exposure.summary()}

    def _without_features(self, clicks: int) -> Model:
        coefficients = pa.Table.from_pylist([{"feature": 0, "key": 0, "count": clicks}], COEFFICIENTS)
        encoder = Encoder([_SIGNALS], coefficients, max(clicks, 1), self.data.prepared.preparation.key_rules)
        scorer = Scorer(encoder, np.array([[0.0, 1.0]]), "binary", _OUTPUTS, (0.5,), (0.5,), has_probabilities=False)
        return Model(scorer, coefficients, self.data.prepared.preparation, Training(l2=(0.0,)))

    def _with_features(self, part: Part) -> Model | None:
        """The sampled rows leave the signals' column at 0. Its weight is then set to 1, so that the two add up."""
        with stage("prepare", "Drawing non-clicks for the features"):
            sampled = sampled_log(self.data, self.rounds, part, self.runtime)
        if sampled is None:
            return None
        changes = {
            "log": self.config.log.model_copy(update={"label": [LABEL], "clicks_only": False}),
            "split": Split(by="random", test=0.0),
            "model": self.config.model.model_copy(update={"refit": True}),
        }
        sampled = replace(sampled, features=[*sampled.features, _SIGNALS])
        # What the fit would note concerns the sampled rows, and not the user's log.
        model = fit_model(self.config.model_copy(update=changes), sampled, None, None, Findings()).model
        weights = model.scorer.weights.copy()
        weights[0, model.scorer.encoder.starts[[one.name for one in model.scorer.features].index(CLICK_SIGNALS)]] = 1
        scorer = replace(model.scorer, weights=weights, outputs=_OUTPUTS, has_probabilities=False)
        return replace(model, scorer=scorer, preparation=self.data.prepared.preparation)
