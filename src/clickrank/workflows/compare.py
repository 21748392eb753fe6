"""`compare`: our model beside other kinds, on a sample of the same split. It stores nothing."""

import time
from collections.abc import Callable
from datetime import datetime
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from clickrank import spans
from clickrank.arrays import Array, uniform
from clickrank.comparison.judging import Entry, measured, verdict
from clickrank.comparison.ours import encoder_of, logistic_regression
from clickrank.comparison.rows import Labelled, Parts, for_trees, one_hot
from clickrank.config import Config
from clickrank.config.schema import Model as Settings
from clickrank.errors import ConfigError, DataError
from clickrank.evaluation.pointwise import Request, evaluate, yes_or_no
from clickrank.log.splits import Part
from clickrank.model.scorer import Scorer
from clickrank.store.runs import Run, Store
from clickrank.training.rows import pieces_of
from clickrank.workflows.check import checked_log
from clickrank.workflows.fitting import layout_of
from clickrank.workflows.intake import Intake, find_inputs, with_history
from clickrank.workflows.job import Job
from clickrank.workflows.learning import learn

_STAND_IN_VALIDATION = 0.2


def compare(job: Job, rows: int, as_of: str | None, run: str | None, label: str | None) -> dict[str, Any]:
    if not find_spec("sklearn"):
        raise ConfigError(
            '`compare` needs scikit-learn. In a clone of clickrank, run: pip install ".[sklearn]"', "missing_extra"
        )
    if run:
        job.config, end = _as_it_was(job.config, Store(job.config.output).run(run))
        as_of = as_of or end
    if not job.config.split.size("test"):
        raise ConfigError("`compare` needs test rows. Set `split.test`, with a split by time or by group.", "usage")
    summary: dict[str, Any] = {}
    intake, _ = with_history(job, checked_log(job, find_inputs(job, as_of), None, None, summary))
    began = time.perf_counter()
    learned = learn(job, intake, None, None)
    seconds = time.perf_counter() - began
    scorer, output = learned.model.scorer, learned.model.output(label)

    with job.clock.stage("prepare", "Sampling the rows"):
        parts, logits = _sampled(intake, scorer, output, rows)
    on_all = Entry("logistic regression, all rows", scorer.encoder.rows, seconds, scorer.thresholds[output], logits)
    ours, linear, *complex_ones = _fit_each(job, learned.first.scorer, parts)
    with job.clock.stage("evaluate", "Measuring on the test rows"):
        models = [measured(entry, ours, parts) for entry in (on_all, ours, linear, *complex_ones)]
        earns_its_keep, why = verdict(complex_ones, ours, on_all, parts.test)
    return {
        "status": "compared",
        "rows": summary["rows"],
        "split": summary["split"],
        "label": scorer.outputs[output],
        "sample": {name: len(own) for name, own in parts._asdict().items()},
        "models": models,
        "earns_its_keep": earns_its_keep,
        "verdict": why,
    } | job.summary()


def _as_it_was(config: Config, run: Run) -> tuple[Config, str | None]:
    """With the --as-of that gives its split. The log's section is today's, since a stored one has lost its secrets."""
    then = {name: run.manifest["config"][name] for name in ("split", "features", "model", "decision")}
    end = run.manifest.get("split", {}).get("end")
    as_of = (datetime.fromisoformat(end) + spans.length(config.log.label_delay)).isoformat() if end else None
    sections = {name: type(getattr(config, name))(**settings) for name, settings in then.items()}
    return config.model_copy(update=sections), as_of


def _sampled(intake: Intake, scorer: Scorer, output: int, most: int) -> tuple[Parts, Array]:
    """With the logits that `scorer` gives the sampled test rows."""

    def sample_of(part: Part) -> tuple[Labelled, Array]:
        chance = min(most / intake.profile.good[part], 1.0)
        request = Request(intake.reader, [part], sampling=(chance, chance))
        sample = evaluate(intake.engine, pieces_of(intake.profile.pieces, [part])[0], scorer, request).sample
        logits, clicks = yes_or_no(scorer, scorer.calibrated(sample.logits), sample.labels)
        return Labelled(sample.table, clicks[output], sample.weights / sample.weights.mean()), logits[output]

    train, _ = sample_of(Part.TRAIN)
    test, logits = sample_of(Part.TEST)
    if intake.profile.good[Part.VALIDATION]:
        parts = Parts(train, sample_of(Part.VALIDATION)[0], test)
    else:
        is_held_out = uniform(np.arange(len(train)) + 2**61) < _STAND_IN_VALIDATION
        parts = Parts(train.where(~is_held_out), train.where(is_held_out), test)
    _refuse_one_class(parts)
    return parts, logits


def _refuse_one_class(parts: Parts) -> None:
    for name, own in parts._asdict().items():
        if len(np.unique(own.as_trials()[1])) < 2:
            raise DataError(
                f"The {len(own):,} sampled {name} rows hold one class only, so no models can be told apart. "
                f"Raise --rows, or lengthen `split.{name}`.",
                "one_class",
            )


def _fit_each(job: Job, like: Scorer, parts: Parts) -> list[Entry]:
    """Ours, linear regression, and then the more complex ones."""
    from clickrank.comparison import rivals

    with job.clock.stage("encode", "Encoding the sample"):
        encoder, terms = encoder_of(like.encoder.features, parts.train, job.config)
        wide = [one_hot(encoder, rows) for rows in parts]
        narrow = for_trees(encoder, parts.train, wide)

    def tuned(rival: rivals.Rival, matrices: list[Any]) -> list[Array]:
        return rivals.best_of(rival(parts, matrices), parts)

    settings = Settings(l1=job.config.model.l1, per_column=job.config.model.per_column)
    fits: dict[str, Callable[[], list[Array]]] = {
        "logistic regression": partial(logistic_regression, encoder, layout_of(encoder, terms), parts, settings),
        "linear regression": partial(tuned, rivals.linear_regression, wide),
        "decision tree": partial(tuned, rivals.decision_tree, narrow),
        "boosted trees": partial(tuned, rivals.boosted_trees, narrow),
        "MLP": partial(tuned, rivals.mlp, wide),
    }
    entries = []
    for name, fit in fits.items():
        with job.clock.stage("fit", f"Fitting {name} to {len(parts.train):,} rows"):
            began = time.perf_counter()
            probabilities = fit()
            entries.append(Entry.of(name, parts, time.perf_counter() - began, *probabilities))
    return entries
