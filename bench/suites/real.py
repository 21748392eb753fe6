"""Public logs. Each contender chooses its penalty on validation, and fits again before the test. Start-up counts."""

import sys
from collections.abc import Iterator

from bench import ours
from bench.contest import Contest, Options
from bench.peers import peer
from bench.process import CHECKOUT
from bench.task import Join, Task

DATA = CHECKOUT.parent / "shared" / "data"

MOVIELENS = Task(
    DATA / "movielens" / "ratings.csv.gz",
    validation_start="2016-01-01",
    test_start="2017-07-01",
    categorical=["userId", "movieId"],
    multi={"genres": "|"},
    format="csv",
    time="timestamp",
    time_is_epoch=True,
    label="rating >= 4",
    join=Join(DATA / "movielens" / "movies.csv", on="movieId"),
)


def contests(options: Options) -> Iterator[Contest]:
    for name, task in public_tasks():
        contenders = [ours.train(task), peer("scikit-learn", "scikit_learn:train", task=task)]
        yield Contest(name, contenders, count_start_up=True)


def public_tasks() -> Iterator[tuple[str, Task]]:
    tasks = {"MovieLens": MOVIELENS}
    tasks |= {f"Open Bandit, {policy} policy": _open_bandit(policy) for policy in ("random", "bts")}
    for name, task in tasks.items():
        if task.path.exists():
            yield name, task
        else:
            print(f"skipping {name}: there is no {task.path}", file=sys.stderr)


def _open_bandit(policy: str) -> Task:
    return Task(
        DATA / "open-bandit" / policy / "all" / "all.csv.gz",
        validation_start="2019-11-29",
        test_start="2019-11-30",
        categorical=["item_id", "position", *(f"user_feature_{j}" for j in range(4))],
        format="csv",
        time="timestamp",
        label="click",
    )
