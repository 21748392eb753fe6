"""A Parquet log and a side table to join, to an evaluated, saved model with one penalty."""

from collections.abc import Iterator

from bench import ours
from bench.contest import Contest, Options
from bench.logs.generated import generated_logs
from bench.logs.variants import with_side_table
from bench.peers import peer


def contests(options: Options) -> Iterator[Contest]:
    for log in generated_logs(options):
        task = with_side_table(log)
        yield Contest(log.name, [ours.train(task), peer("MLlib, hashed", "mllib:train", task=task, hashed=True)])
