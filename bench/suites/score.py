"""Load a model, score the whole log, and write the logit, probability and prediction as Parquet."""

from collections.abc import Iterator
from dataclasses import replace

from bench import ours
from bench.click_log import day_date
from bench.contest import Contest, Options
from bench.logs.generated import generated_logs
from bench.peers import peer


def contests(options: Options) -> Iterator[Contest]:
    for log in generated_logs(options):
        task, model = log.task, log.folder / "mllib-model"
        # A hashed model is as large, and as quick, after one day of training as after eight.
        first_day = replace(task, validation_start=day_date(1))
        training = peer("MLlib, hashed", "mllib:train", task=first_day, hashed=True, model=model)
        for columns, keep in [("every column", []), ("time and label", [task.time, task.label])]:
            command = ["score", "--input", task.path, *(["--keep", ",".join(keep)] if keep else [])]
            contenders = [
                ours.apply_model(command, task, log.folder / "clickrank-models"),
                peer(training.name, "mllib:score", training, task=task, model=model, keep=keep),
            ]
            yield Contest(f"{log.name}, keeping {columns}", contenders)
