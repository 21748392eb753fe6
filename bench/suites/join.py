"""A Parquet log with a side table to join and an expression, to an evaluated, saved model with one penalty.

The tasks compute `hour` themselves. The second contender writes it in a way that only Spark SQL evaluates.
"""

from collections.abc import Iterator
from dataclasses import replace

from bench import ours
from bench.contest import Contest, Options
from bench.logs.generated import generated_logs
from bench.logs.variants import with_side_table
from bench.peers import peer


def contests(options: Options) -> Iterator[Contest]:
    for log in generated_logs(options):
        task = with_side_table(log)
        task = replace(task, derive={"hour": f"hour({task.time})"}, categorical=[*task.categorical, "hour"])
        in_sql = replace(task, derive={"hour": f"date_format({task.time}, 'H')"})
        contenders = [
            ours.train(task),
            ours.train(in_sql, "clickrank, with Spark SQL"),
            peer("MLlib, hashed", "mllib:train", task=task, hashed=True),
        ]
        yield Contest(log.name, contenders)
