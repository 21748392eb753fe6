"""A backtest of seven nights beside one of a single night, and one `train`. Default settings, as whole processes."""

from collections.abc import Iterator

from bench import ours
from bench.contest import Contest, Options
from bench.logs.generated import generated_logs


def contests(options: Options) -> Iterator[Contest]:
    for log in generated_logs(options):
        task = log.task
        config = {
            "log.path": task.path,
            "log.time": task.time,
            "log.label": task.label,
            "features.categorical": task.categorical,
            "features.binned": task.counts,
        }
        contenders = [
            ours.command("one night", ["backtest", "--days", "1"], config),
            ours.command("seven nights", ["backtest", "--days", "7"], config),
            ours.command("train", ["train"], config),
        ]
        yield Contest(log.name, contenders, count_start_up=True)
