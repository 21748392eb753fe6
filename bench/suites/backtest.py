"""A backtest of seven nights beside one of a single night, with default settings and as whole processes."""

from collections.abc import Iterator

from bench import ours
from bench.contest import Contest, Options
from bench.logs.generated import generated_logs


def contests(options: Options) -> Iterator[Contest]:
    for log in generated_logs(options):
        task = log.task
        plain = {
            "log.path": task.path,
            "log.time": task.time,
            "log.label": task.label,
            "features.categorical": task.categorical,
            "features.binned": task.counts,
        }
        derived = {
            "log.derive": {"prefix": f"regexp_extract({task.categorical[0]}, '^(..)', 1)"},
            "features.categorical": [*task.categorical, "prefix"],
        }
        for case, config in {"nothing to prepare": plain, "an expression in Spark SQL": plain | derived}.items():
            contenders = [
                ours.command("one night", ["backtest", "--days", "1"], config),
                ours.command("seven nights", ["backtest", "--days", "7"], config),
            ]
            yield Contest(f"{log.name}, {case}", contenders, count_start_up=True)
