"""The passes that default settings take when the config lists many crosses of the same columns."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations
from pathlib import Path

from bench import ours
from bench.contest import Contender, Contest, Measurement, Options
from bench.logs import app_usage
from bench.logs.cache import cached

CROSSES = {"nine crosses": app_usage.NINE_CROSSES, "45 crosses": list(map(list, combinations(app_usage.FIELDS, 2)))}


def contests(options: Options) -> Iterator[Contest]:
    for seed in options.seeds:
        folder = cached(options.data / f"app-usage-seed{seed}", partial(app_usage.write_log, seed=seed))
        settings = {"log.path": folder / "log.parquet", **app_usage.SETTINGS}
        contenders = [
            Contender(name, partial(_train, {**settings, "features.crosses": crosses}), is_peer=False)
            for name, crosses in CROSSES.items()
        ]
        yield Contest(f"app usage, seed {seed}", contenders)


def _train(settings: ours.Settings, scratch: Path, options: Options) -> Measurement:
    finished = ours.run_command(["train"], settings, scratch, options)
    summary = finished.json()
    figures = {
        "test log loss": summary["metrics"]["test"]["log_loss"],
        "passes": summary["fit"]["passes"] + summary["fit"]["search_passes"],
    }
    return Measurement(finished.seconds, finished.seconds, finished.peak_bytes, figures=figures)
