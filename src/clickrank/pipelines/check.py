"""`check`: read, transform, split and check the log, and train nothing."""

from clickrank.checks.check_log import check_log, load_checks
from clickrank.config import Config
from clickrank.engines.runtime import Runtime
from clickrank.errors import DataError
from clickrank.messages.findings import Findings
from clickrank.messages.summaries import CheckSummary
from clickrank.models.run import Run
from clickrank.registry.run_store import RunStore
from clickrank.scoring.stored_columns import stored_columns
from clickrank.storage.location import Location
from clickrank.training.log_steps import find_sources, read_log, split_log, transform_log
from clickrank.training.training_data import TrainingData


def check(
    config: Config, runtime: Runtime, findings: Findings, as_of: str | None = None, write_suite: str | None = None
) -> CheckSummary:
    data, summary = checked_log(config, RunStore(config.output).usable_current(findings), as_of, runtime, findings)
    if write_suite:
        from clickrank.checks.starter_suite import starter_suite

        Location.of(write_suite).write_json(starter_suite(data.profile.daily, data.prepared.columns))
    return summary | {"status": "checked"}


def checked_log(
    config: Config, champion: Run | None, as_of: str | None, runtime: Runtime, findings: Findings
) -> tuple[TrainingData, CheckSummary]:
    sources = find_sources(config, as_of, runtime, findings)
    suite = load_checks(config)
    log = read_log(config, sources, runtime, [*suite.columns, *stored_columns(champion.model if champion else None)])
    prepared = transform_log(config, sources, log, suite.columns, runtime, findings)
    data = split_log(config, sources, prepared, None, runtime, findings)
    checked = check_log(config, data, suite, champion, runtime)
    summary = data.summary(log.rows) | {"checks": checked.results}
    try:
        checked.refuse_failures(findings)
    except DataError as error:
        error.summary = dict(summary)
        raise
    return data, summary
