"""1,000 calls of 500 candidates on one core, so a second here is a millisecond a call.

The models are trained on a tenth of `--rows`. `predict_proba` is given an Arrow table, which is its quickest input.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from bench import ours
from bench.contest import Contender, Contest, Measurement, Options
from bench.logs import every_kind
from bench.logs.cache import cached
from bench.logs.generated import generated_logs
from bench.peers import peer

FEW = {"features.categorical": ["user", "item"], "features.numeric": ["n1"]}
MIXED = {
    "features.categorical": every_kind.CATEGORIES,
    "features.numeric": every_kind.NUMBERS[:4],
    "features.binned": every_kind.NUMBERS[4:],
    "features.multi": ["tags"],
    "features.crosses": [*every_kind.CROSSES, ["c4", "tags"]],
}


def contests(options: Options) -> Iterator[Contest]:
    options = replace(options, rows=[rows // 10 for rows in options.rows])
    for log in generated_logs(options):
        features = {"features.categorical": log.task.categorical, "features.binned": log.task.counts}
        yield _contest(log.name, log.task.path, features, log.folder / "serving")
    for rows in options.rows:
        seed = options.seeds[0]
        write = partial(every_kind.write_log, rows=rows, seed=seed)
        folder = cached(options.data / f"kinds-{rows}-seed{seed}", write)
        cases = {"3 columns": FEW, "lists and crosses": MIXED, "16 factors": MIXED | {"model.factors": 16}}
        for name, features in cases.items():
            models = options.data / f"serving-{rows}-seed{seed}" / name
            yield _contest(f"{name}, {rows:,} rows", folder, features, models)


def _contest(case: str, log: Path, features: ours.Settings, folder: Path) -> Contest:
    """The last day is held out, so that the candidates have unseen values."""
    config = {"output": folder / "runs", "log.path": log, "log.time": "ts", "log.label": "label", "model.l2": 1e-4}

    def train_and_export(scratch: Path, options: Options) -> Measurement:
        for words in (["train", "--force"], ["export", "--format", "onnx", "--output", folder / "exported"]):
            finished = ours.run_command(words, {**config, **features}, scratch, options)
        return Measurement(finished.seconds, finished.seconds, finished.peak_bytes)

    exporting = Contender("export", train_and_export, is_peer=False)
    served = peer("ONNX Runtime", "serving:onnx_runtime", exporting, log=log, folder=folder)
    loaded = peer("predict_proba", "serving:predict_proba", log=log, folder=folder)
    return Contest(case, [replace(contender, is_peer=False) for contender in (served, loaded)])
