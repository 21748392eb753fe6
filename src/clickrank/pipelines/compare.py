"""`compare`: fit our model and other kinds on a sample of the same split. It stores nothing."""

import time
from dataclasses import replace
from datetime import datetime
from importlib.util import find_spec

from clickrank.columns import durations
from clickrank.comparison.fit_candidates import fit_each, sample_split
from clickrank.comparison.intervals import Entry, measured, verdict
from clickrank.config import Config
from clickrank.engines.runtime import Runtime
from clickrank.errors import ConfigError
from clickrank.evaluation.lists import list_column
from clickrank.messages.findings import Findings
from clickrank.messages.progress import stage
from clickrank.messages.summaries import CompareSummary, Manifest
from clickrank.pipelines.check import checked_log
from clickrank.ranking.fit_exposure import fit_exposure
from clickrank.registry.champion import measure_test_lists
from clickrank.registry.run_store import RunStore
from clickrank.reporting.baselines import losses, note_losses
from clickrank.training.fit_model import fit_model
from clickrank.training.log_steps import add_history_columns


def compare(
    config: Config,
    runtime: Runtime,
    findings: Findings,
    rows: int,
    as_of: str | None,
    run: str | None,
    label: str | None,
) -> CompareSummary:
    if not find_spec("sklearn"):
        raise ConfigError(
            '`compare` needs scikit-learn. In a clone of clickrank, run: pip install ".[sklearn]"', "missing_extra"
        )
    if run:
        config, end = _as_it_was(config, RunStore(config.output).run(run).manifest)
        as_of = as_of or end
    if config.log.clicks_only:
        raise ConfigError(
            "`compare` needs a log of impressions. For a clicks-only log, `train` measures the lists beside "
            "popularity, and `evaluate --lists` measures those of any other recommender.",
            "usage",
        )
    if not config.split.size("test"):
        raise ConfigError("`compare` needs test rows. Set `split.test`, with a split by time or by group.", "usage")
    data, checked = checked_log(config, None, as_of, runtime, findings)
    data, history = add_history_columns(data, runtime)
    began = time.perf_counter()
    trained = fit_model(config, data, None, None, findings)
    seconds = time.perf_counter() - began
    scorer, output = trained.model.scorer, trained.model.output(label)

    lists = None
    if output == 0 and list_column(trained.model):  # Lists are ordered by the first label.
        model = replace(trained.model, history=history, exposure=fit_exposure(config, data, trained)[0])
        lists = measure_test_lists(config, data, model, None, runtime, findings)
    ranking = lists.summary() if lists else None
    note_losses(ranking, config.rank.position, findings)

    with stage("prepare", "Sampling the rows"):
        parts, logits = sample_split(data, scorer, output, rows)
    on_all = Entry("logistic regression, all rows", scorer.encoder.rows, seconds, scorer.thresholds[output], logits)
    ours, linear, *complex_ones = fit_each(config, trained.first.model.scorer, parts)
    with stage("evaluate", "Measuring on the test rows"):
        models = [measured(entry, ours, parts) for entry in (on_all, ours, linear, *complex_ones)]
        earns_its_keep, why = verdict(complex_ones, ours, on_all, parts.test)
    return {
        "status": "compared",
        "rows": checked["rows"],
        "split": checked["split"],
        "label": scorer.outputs[output],
        "sample": {name: len(part) for name, part in parts._asdict().items()},
        "models": models,
        "ranking": ranking,
        "earns_its_keep": earns_its_keep,
        "verdict": " ".join([*losses(ranking), why]),
    }


def _as_it_was(config: Config, manifest: Manifest) -> tuple[Config, str | None]:
    """Returns a run's config and the --as-of of its split. `[log]` stays today's, as a stored one has no secrets."""
    then = {name: manifest["config"][name] for name in ("split", "features", "model", "decision", "rank")}
    end = manifest.get("split", {}).get("end")
    delay = max(durations.length(config.log.label_delay), config.log.click_window)
    as_of = (datetime.fromisoformat(end) + delay).isoformat() if end else None
    sections = {name: type(getattr(config, name))(**settings) for name, settings in then.items()}
    return config.model_copy(update=sections), as_of
