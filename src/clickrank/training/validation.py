"""Uses the validation rows to find leaks, and to choose the calibration and the thresholds."""

from dataclasses import replace

import numpy as np

from clickrank.columns.names import unique
from clickrank.config import Config
from clickrank.config.schema import Decision
from clickrank.errors import DataError
from clickrank.evaluation.leakage import leaking_features
from clickrank.evaluation.metrics.binary import best_threshold
from clickrank.evaluation.pointwise import Evaluation, Request, Sample, evaluate
from clickrank.messages.findings import Findings
from clickrank.models.calibration import Calibration
from clickrank.models.model import Model
from clickrank.models.scorer import Scorer
from clickrank.training.training_data import TrainingData
from clickrank.transforms.profile import Profile
from clickrank.transforms.split.parts import Part

_SAMPLE_CELLS = 400_000
_SAMPLE_VALUES = 2**21
_FEWEST_SAMPLED, _MOST_SAMPLED = 5_000, 50_000


def validate(config: Config, data: TrainingData, model: Model, findings: Findings) -> Evaluation:
    """Evaluates a fit on the validation rows. The result's scorer has the calibration, if one helps."""
    rows, method = data.rows_of(Part.VALIDATION), config.model.calibration
    sampling = _sampling_rates(data.profile, model, calibrates=method != "none")
    request = Request(unique([config.log.user, config.log.item]), sampling)
    validation = evaluate(rows, model.scorer, request)
    _refuse_leaks(validation, set(config.checks.accept), findings)
    if method != "none" and (calibration := _calibration(method, validation.sample, findings)):
        return evaluate(rows, replace(model.scorer, calibration=calibration), request)
    return validation


def calibration_for(scorer: Scorer, validation: Evaluation) -> Calibration | None:
    """Shifts the calibration for a refit, which has already learned a part of the validation rows' click rate."""
    calibration, sample = validation.scorer.calibration, validation.sample
    if calibration is None:
        return None
    moved = scorer.logits(sample.table)[0] - sample.logits[0]
    return calibration.shifted(float(np.average(moved, weights=sample.weights)))


def choose_thresholds(decision: Decision, scorer: Scorer, validation: Evaluation | None) -> tuple[float, ...]:
    if decision.threshold is not None or scorer.kind == "multinomial":
        return (0.5 if decision.threshold is None else decision.threshold,) * len(scorer.outputs)
    costs = decision.false_positive_cost, decision.false_negative_cost
    return tuple(
        best_threshold(validation.scores(output) if validation else None, *costs)
        for output in range(len(scorer.outputs))
    )


def _sampling_rates(profile: Profile, model: Model, calibrates: bool) -> tuple[float, float]:
    """Returns the shares of non-clicks and of clicks that go into the bounded sample for the driver."""
    scorer = model.scorer
    size = int(np.clip(_SAMPLE_CELLS // len(scorer.input_columns), _FEWEST_SAMPLED, _MOST_SAMPLED))
    if calibrates:
        size = _MOST_SAMPLED
    row_values = len(scorer.outputs) + int(model.coefficients["count"].to_numpy().sum()) // scorer.encoder.rows
    size = min(size, _SAMPLE_VALUES // row_values + 1)
    rows = int(profile.good[Part.VALIDATION])
    if scorer.kind == "multinomial":  # No class counts as a click, so all rows have the same chance.
        return size / max(rows, size), size / max(rows, size)
    clicked = int(profile.clicked_rows[Part.VALIDATION])
    return size / max(rows - clicked, size), size / max(clicked, size)


def _calibration(method: str, sample: Sample, findings: Findings) -> Calibration | None:
    from clickrank.training.calibrate import choose_calibration  # SciPy's optimizers take 0.2 s to import.

    calibration, gain = choose_calibration(method, sample.logits[0], sample.labels[0].astype(float), sample.weights)
    which = calibration.method.capitalize() if calibration else "No"
    findings.add(
        "calibration",
        f"{which} calibration is applied: on validation rows that it had not seen, "
        f"it changed the log loss by {-gain:+.5f}.",
    )
    return calibration


def _refuse_leaks(validation: Evaluation, accepted: set[str], findings: Findings) -> None:
    refusals = []
    for feature, auc in leaking_features(validation.scorer, validation.sample).items():
        message = (
            f"The feature {feature.name!r} all but gives the label away: "
            f"alone, it has an AUC of {auc:.3f} on the validation rows."
        )
        if not accepted & {"leakage", feature.name, *feature.columns}:
            message += (
                " If it is filled in after the click, leave it out. "
                f'If it is known before, add "{feature.name}" to `checks.accept`.'
            )
            refusals.append(message)
        findings.add("leakage", message)
    if refusals:
        raise DataError("\n".join(refusals), "leakage")
