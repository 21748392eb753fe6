"""Runs each finding on held-out rows: for the whole model, and for each of its first few labels or classes."""

from collections.abc import Iterator
from dataclasses import replace

from clickrank.config import Config
from clickrank.evaluation.breakdown import DETAILED_OUTPUTS
from clickrank.evaluation.pointwise import Evaluation
from clickrank.messages.findings import Finding
from clickrank.reporting.details import held_out_parts, train_loss
from clickrank.reporting.diagnosis.calibration import miscalibration, ordinary_shift, wrong_slices
from clickrank.reporting.diagnosis.held_out import HeldOut, few_clicks, imbalance, overfitting
from clickrank.training.fit_model import Trained
from clickrank.transforms.profile import Profile


def held_out_findings(config: Config, profile: Profile, trained: Trained, test: Evaluation | None) -> Iterator[Finding]:
    """A code is raised once, for the first label or class that calls for it."""
    parts = [HeldOut(name, *part) for name, part in held_out_parts(trained, test).items()]
    if not parts:
        return
    validation, outputs = trained.validation, trained.model.scorer.outputs
    fitted_loss = train_loss(trained.final if test else trained.first)
    yield from overfitting(parts[-1], parts[0] if len(parts) > 1 else None, fitted_loss, config)
    ordinary, raised = ordinary_shift(profile.daily, int(parts[0].evaluation.days.days[0])), set()
    for output in range(min(len(outputs), DETAILED_OUTPUTS)):
        rows = replace(parts[-1], output=output)
        for finding in (
            *few_clicks(rows),
            *imbalance(rows, validation.scores(output) if validation else None, config),
            *miscalibration(rows, ordinary, config),
            *wrong_slices(rows),
        ):
            if finding.code not in raised:
                raised.add(finding.code)
                yield naming_its_output(finding, outputs, output)


def naming_its_output(finding: Finding, outputs: tuple[str, ...], output: int) -> Finding:
    return Finding(finding.code, f"For {outputs[output]!r}: {finding.message}") if len(outputs) > 1 else finding
