"""Training through `spark-submit` beside the `clickrank` command, as whole processes."""

from collections.abc import Iterator

from bench import ours
from bench.contest import Contest, Options
from bench.logs.generated import generated_logs


def contests(options: Options) -> Iterator[Contest]:
    for log in generated_logs(options):
        contenders = [ours.train(log.task), ours.train(log.task, "clickrank, through spark-submit", submit=True)]
        yield Contest(log.name, contenders, count_start_up=True)
