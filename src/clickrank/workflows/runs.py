"""`runs` and `rollback`."""

from typing import Any

from clickrank.config import Config
from clickrank.store.runs import Store


def list_runs(config: Config) -> dict[str, Any]:
    store = Store(config.output)
    current, former, runs = store.pointed_at(), store.former_ids(), []
    for run in store.readable_runs():
        manifest = run.manifest
        was_cut_off = manifest["status"] == "published" and run.id not in (current, *former)
        runs.append(
            {
                "run": run.id,
                "status": "failed" if was_cut_off else manifest["status"],
                "current": run.id == current,
                "split": manifest.get("split", {}),
                "metrics": {
                    name: manifest.get("metrics", {}).get("test", {}).get(name)
                    for name in ("log_loss", "normalized_entropy", "auc")
                },
                "findings": [finding["code"] for finding in manifest["findings"]],
            }
        )
    return {"current": current, "runs": runs}


def rollback(config: Config, run: str | None = None) -> dict[str, Any]:
    store = Store(config.output)
    before, chosen = store.pointed_at(), store.rollback(run)
    return {"status": "current", "run": chosen.id, "path": str(chosen.folder), "replaces": before}
