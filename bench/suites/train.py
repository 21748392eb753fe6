"""Parquet to an evaluated, saved model. With one penalty, all fit days 1 to 8 and are tested on day 10."""

from collections.abc import Iterator
from dataclasses import replace

from bench import ours
from bench.contest import Contest, Options
from bench.logs.generated import generated_logs
from bench.peers import peer


def contests(options: Options) -> Iterator[Contest]:
    for log in generated_logs(options):
        contenders = [
            ours.train(log.task),
            ours.train(replace(log.task, l2=None), "clickrank, auto penalty and refit"),
            peer("Vowpal Wabbit", "vowpal_wabbit:train", task=log.task),
            peer("MLlib, hashed", "mllib:train", task=log.task, hashed=True),
            peer("MLlib, vocabulary", "mllib:train", task=log.task, hashed=False),
        ]
        yield Contest(log.name, contenders)
