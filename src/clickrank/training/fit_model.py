"""Makes a model from checked rows: it fits on train, chooses on validation, and fits again on both."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from clickrank.config import Config
from clickrank.config.schema import Model as Settings
from clickrank.errors import ConfigError
from clickrank.evaluation.pointwise import Evaluation
from clickrank.messages.findings import Findings
from clickrank.messages.progress import stage
from clickrank.messages.summaries import Record, TrainSummary
from clickrank.models.model import Model
from clickrank.storage.location import Location
from clickrank.training.encoding import Weighting
from clickrank.training.fit_weights import Fitted, fit_parts
from clickrank.training.fitter import Regularization
from clickrank.training.negative_sampling import with_corrected_bias
from clickrank.training.training_data import TrainingData
from clickrank.training.validation import calibration_for, choose_thresholds, validate
from clickrank.transforms.split.parts import GroupSplit, Part
from clickrank.transforms.split.windows import Windows


@dataclass(frozen=True)
class Trained:
    model: Model
    first: Fitted
    """The fit to the training rows alone."""
    final: Fitted
    validation: Evaluation | None
    parts: Sequence[Part]
    """The parts of the split that the final fit has seen."""
    refit_on: Callable[[list[Part]], Model]
    """Fits the model again to other parts of the split, with every choice that validation made."""
    searches: Record
    """What the searches for crosses and factors add to the summary of the fit."""

    def summary(self, model: Model, engine: str) -> TrainSummary:
        exposure: TrainSummary = {"exposure": model.exposure.summary()} if model.exposure else {}
        return {"fit": self._whole_fit_summary(engine), "threshold": model.scorer.threshold, **exposure}

    def _whole_fit_summary(self, engine: str) -> Record:
        scorer = self.model.scorer
        stages = [self.first] if self.final is self.first else [self.first, self.final]
        each = [self._fit_summary(number, stages) for number in range(len(self.final.fits))]
        whole = dict(each[0])
        if scorer.kind == "multilabel":
            whole |= {
                "bias": [one["bias"] for one in each],
                "objective": sum(one["objective"] for one in each),
                "passes": sum(one["passes"] for one in each),
                "stop": next((one["stop"] for one in each if one["stop"] != "converged"), "converged"),
                "labels": dict(zip(scorer.outputs, each, strict=True)),
            }
        return {
            "features": len(self.model.coefficients),
            "nonzero": int(np.count_nonzero(scorer.weights[:, 1:].any(axis=0))),
            **whole,
            "search_passes": sum(stage.sweeps for stage in stages) - whole["passes"],
            "engine": engine,
            "std_errors": self.model.training.std_errors,
            **self.searches,
        }

    def _fit_summary(self, number: int, stages: list[Fitted]) -> Record:
        fit, scorer = self.final.fits[number], self.model.scorer
        biases = scorer.original_units()[0].tolist()
        return {
            "l2": fit.regularization.l2,
            "bias": biases if scorer.kind == "multinomial" else biases[number],
            "objective": fit.solution.objective,
            "passes": sum(stage.fits[number].passes for stage in stages),
            "stop": fit.solution.stop,
            "gap": fit.solution.gap,
            "l2_by_feature": self.model.training.strengths[number],
        }


def fit_model(
    config: Config, data: TrainingData, champion: Model | None, checkpoints: Location | None, findings: Findings
) -> Trained:
    settings = config.model
    validates = bool(data.profile.good[Part.VALIDATION])
    refits = settings.refit and validates
    if settings.factors:
        from clickrank.training.factors.fit_factors import fit_factors, refuse_impossible_rank

        refuse_impossible_rank(settings, data.features)

    def fit_linear(
        config: Config,
        data: TrainingData,
        parts: list[Part],
        penalties: list[Regularization] | None,
        earlier: Model | None,
        folder: Location | None = checkpoints,
    ) -> Fitted:
        is_final = not refits or parts != [Part.TRAIN]
        fitted = fit_parts(config, data, parts, penalties, earlier, folder, is_final, findings)
        _refuse_divergence(settings, fitted)
        return fitted

    def completed(fitted: Fitted, parts: list[Part]) -> Fitted:
        if settings.negative_rate == 1:
            return fitted
        with stage("encode", "Setting the bias on a second sample of non-clicks"):
            weighting = Weighting(settings.negative_rate, settings.propensity_clip)
            scorer = with_corrected_bias(data.rows_of(*parts), fitted.model.scorer, weighting)
            return replace(fitted, model=replace(fitted.model, scorer=scorer))

    def stacked(fitted: Fitted) -> Fitted:
        return replace(fitted, model=stacking.applied(fitted.model)) if stacking else fitted

    fixed = [Regularization(settings.l2)] * len(config.log.label) if isinstance(settings.l2, float) else None
    warm = _warm_start(settings, data.windows, champion, validates)
    linear, crosses, stacking = fit_linear(config, data, [Part.TRAIN], fixed, warm), Record(), None
    if config.features.auto_crosses:
        from clickrank.training.crosses.auto_crosses import search_crosses

        def fit_wider(config: Config, wider: TrainingData, penalties: list[Regularization] | None) -> Fitted:
            has_all = warm and {one.name for one in wider.features} <= {one.name for one in warm.scorer.features}
            folder = checkpoints / "crosses" if checkpoints else None
            return fit_linear(
                config, wider, [Part.TRAIN], penalties or fixed, warm if has_all else linear.model, folder
            )

        config, data, linear, crosses = search_crosses(config, data, linear, champion, fit_wider)
    factors = fit_factors(config, data, linear, warm, findings) if settings.factors else None
    unstacked = completed(factors.fitted if factors else linear, [Part.TRAIN])
    if crosses.get("crosses"):
        from clickrank.training.crosses.stacking import choose_stacking

        stacking = choose_stacking(settings, data, unstacked.model.scorer)
        crosses["stacking"] = stacking and stacking.summary(unstacked.model.scorer)
    first = stacked(unstacked)
    with stage("evaluate", "Choosing on the validation rows" if validates else "Finishing"):
        validation = validate(config, data, first.model, findings) if validates else None
        thresholds = choose_thresholds(config.decision, first.model.scorer, validation)

    def refit(parts: list[Part], earlier: Fitted) -> Fitted:
        penalties = [one.regularization for one in first.fits]
        fitted = fit_linear(config, data, parts, penalties, earlier.model)
        return stacked(completed(factors.refit(config, data, parts, fitted) if factors else fitted, parts))

    def finished(model: Model) -> Model:
        calibration = calibration_for(model.scorer, validation) if validation else None
        scorer = replace(model.scorer, thresholds=thresholds, calibration=calibration)
        training = replace(model.training, unseen=validation.unseen if validation else {})
        return replace(model, scorer=scorer, training=training)

    parts = [Part.TRAIN, Part.VALIDATION] if refits else [Part.TRAIN]
    final = refit(parts, linear) if refits else first
    chosen_on = validation.with_thresholds(thresholds) if validation else None
    model = finished(final.model)
    searches = crosses | (factors.summary if factors else {})
    return Trained(model, first, final, chosen_on, parts, lambda on: finished(refit(on, final).model), searches)


def _warm_start(settings: Settings, windows: Windows, current: Model | None, validates: bool) -> Model | None:
    """Fits that only serve to choose stop short of their optimum, so their start must not know the validation rows."""
    if current is None or not settings.warm_start or not any(current.training.l2):
        return None
    seen, start = current.training.fitted_until, windows.end_of(Part.TRAIN)
    if validates and (seen is None or start is None or seen > start or isinstance(windows.split, GroupSplit)):
        return None
    # Without a penalty the optimum need not be unique, and the start would decide which is found.
    return current if settings.l2 else None


def _refuse_divergence(settings: Settings, fitted: Fitted) -> None:
    if any(fit.solution.stop == "diverged" for fit in fitted.fits):
        raise ConfigError(
            "Gradient descent diverged: its objective rose. Lower `model.learning_rate` from "
            f'{settings.learning_rate}, move `raw` columns to `numeric`, or take `solver = "lbfgs"`.',
            "diverged",
        )
