"""One training through each way in. A program's own session has the settings that suit MLlib, and none of ours."""

from collections.abc import Iterator
from dataclasses import replace

from bench import ours
from bench.contest import Contest, Options
from bench.logs.generated import generated_logs
from bench.peers import peer

IN_A_PROGRAM = {
    "clickrank.train, on a path": "on_path",
    "clickrank.train, on a DataFrame": "on_frame",
    "ClickClassifier": "estimator",
}


def contests(options: Options) -> Iterator[Contest]:
    for log in generated_logs(options):
        contenders = [
            ours.train(log.task),
            ours.train(log.task, "clickrank, through spark-submit", submit=True),
            ours.train(log.task, "clickrank, on the driver's threads", {"model.engine": "driver"}),
            *(
                replace(peer(name, f"programs:{function}", task=log.task), is_peer=False)
                for name, function in IN_A_PROGRAM.items()
            ),
        ]
        yield Contest(log.name, contenders)
