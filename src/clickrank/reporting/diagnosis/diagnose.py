"""Notes what looks wrong with a fitted model, from what the run has already measured."""

from collections.abc import Iterator

from clickrank.config import Config
from clickrank.evaluation.pointwise import Evaluation
from clickrank.messages.findings import Finding
from clickrank.reporting.diagnosis.interactions import missed_features
from clickrank.reporting.diagnosis.letter_case import case_variants
from clickrank.reporting.diagnosis.of_held_out_rows import held_out_findings, naming_its_output
from clickrank.training.fit_findings import fit_findings
from clickrank.training.fit_model import Trained
from clickrank.transforms.profile import Profile
from clickrank.transforms.split.parts import Part


def diagnose(config: Config, profile: Profile, trained: Trained, test: Evaluation | None) -> list[Finding]:
    return list(dict.fromkeys([*_of_the_fit(config, trained), *_of_held_out_rows(config, profile, trained, test)]))


def _of_the_fit(config: Config, trained: Trained) -> Iterator[Finding]:
    rows = trained.validation.sample.table if trained.validation else None
    yield from case_variants(trained.model)
    yield from fit_findings(trained.final, config.model, rows)


def _of_held_out_rows(config: Config, profile: Profile, trained: Trained, test: Evaluation | None) -> Iterator[Finding]:
    yield from held_out_findings(config, profile, trained, test)
    if (validation := trained.validation) and not config.features.auto_crosses:
        for finding in missed_features(trained.first.model, validation, profile.weight[Part.TRAIN]):
            yield naming_its_output(finding, validation.scorer.outputs, 0)
