"""How far a pass is from the limit that memory bandwidth sets, on one core."""

from collections.abc import Iterator
from dataclasses import replace

from bench import ours
from bench.contest import Contest, Options
from bench.logs.generated import generated_logs
from bench.peers import peer


def contests(options: Options) -> Iterator[Contest]:
    for log in generated_logs(options):
        models = log.folder / "clickrank-models"
        training = ours.train(log.task, settings={"output": models})
        contender = peer(ours.NAME, "kernel:one_pass", training, task=log.task, models=models)
        yield Contest(log.name, [replace(contender, is_peer=False)])
