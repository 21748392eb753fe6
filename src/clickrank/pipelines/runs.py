"""`runs` and `rollback`."""

from collections.abc import Iterator
from contextlib import contextmanager

from clickrank.config import Config
from clickrank.messages.findings import Findings
from clickrank.messages.summaries import Record, RunsSummary, findings_and_seconds
from clickrank.models.run import Run
from clickrank.registry.index_page import update_index
from clickrank.registry.run_store import RunStore, status_of
from clickrank.reporting.wording import RANKERS
from clickrank.storage.default_filesystem import qualified_config
from clickrank.storage.spark_settings import using_spark_settings

_LISTED_METRICS = ("log_loss", "normalized_entropy", "auc")


def list_runs(config: Config) -> RunsSummary:
    with _opened_store(config) as store:
        current = store.pointed_at()
        ever_current = {current, *store.former_ids()}
        runs = [_described(run, current, ever_current) for run in store.readable_runs()]
        return {"current": current, "runs": runs, "index": str(store.index) if store.index.exists() else None}


@contextmanager
def _opened_store(config: Config) -> Iterator[RunStore]:
    """These commands start no Spark, but the store is still reached with the config's Spark settings."""
    with using_spark_settings(config.spark):
        yield RunStore(qualified_config(config).output)


def _described(run: Run, current: str | None, ever_current: set[str | None]) -> Record:
    manifest = run.manifest
    test = manifest.get("metrics", {}).get("test", {})
    return {
        "run": run.id,
        "status": status_of(run, ever_current),
        "current": run.id == current,
        "split": manifest.get("split", {}),
        "metrics": {name: test.get(name) for name in _LISTED_METRICS},
        "mrr": _by_ranker(test.get("ranking", {}), "mrr"),
        "catalogue_recall": _by_ranker(test.get("catalogue", {}), "recall"),
        "findings": [finding["code"] for finding in manifest["findings"]],
        "report": str(run.folder / "report.html"),
    }


def _by_ranker(lists: Record, metric: str) -> dict[str, float | None]:
    return {ranker: (lists.get(ranker, {}).get(metric) or {}).get("value") for ranker in RANKERS}


def rollback(config: Config, run: str | None = None) -> RunsSummary:
    with _opened_store(config) as store:
        before = store.pointed_at()
        chosen = store.rollback(run)
        update_index(store, findings := Findings())
        summary: RunsSummary = {"status": "current", "run": chosen.id, "path": str(chosen.folder), "replaces": before}
        return {**summary, "findings": findings_and_seconds(findings)["findings"]}
