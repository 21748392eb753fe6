"""Runs `train`, `score` and both kinds of `rank` on a cluster with faults, and compares them with one machine's."""

from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from tests.cluster.clusters import SHORT_TIMEOUTS
from tests.cluster.handshake import submit_with_steps
from tests.support import Project, click_log

_RESTLESS = SHORT_TIMEOUTS | {
    "spark.dynamicAllocation.enabled": "true",
    "spark.dynamicAllocation.shuffleTracking.enabled": "true",
    "spark.dynamicAllocation.initialExecutors": "2",
    "spark.dynamicAllocation.maxExecutors": "2",
    # The first executor has to wait while the other's worker unpacks the environment.
    "spark.dynamicAllocation.executorIdleTimeout": "600s",
    "spark.speculation": "true",
    # Any task that takes longer than the quickest one gets a second attempt.
    "spark.speculation.multiplier": "1",
    "spark.speculation.quantile": "0.1",
    "spark.speculation.efficiency.enabled": "false",
    "spark.default.parallelism": "2",
}
_OUTPUTS = {"scores": ["time", "user", "item"], "ranked": ["user", "rank"], "lists": ["user", "rank"]}


def write_inputs(project, root, engine):
    """`root` is what stands before each path. The expression takes Spark SQL, and the CSV files a copy in `work`."""
    log = click_log(3000)
    for number in range(4):
        project.write(f"data/log/{number}.parquet", log[number * 750 : (number + 1) * 750])
    for number in range(2):
        project.write(f"data/rows/{number}.csv", click_log(150, seed=number + 1).drop(columns="click"))
    items = log.groupby("item", as_index=False)["price"].mean()
    project.write("data/items.parquet", items)
    project.write("data/users.parquet", log[["user"]].drop_duplicates())
    project.write("data/shelves.csv", items[["item"]].assign(shelf=items["item"] % 3))
    join = [{"path": f"{root}data/shelves.csv", "on": "item"}]
    derive = {"root": "sqrt(abs(price))"}
    project.configure(
        output=f"{root}data/out",
        log={
            "path": f"{root}data/log",
            "user": "user",
            "item": "item",
            "join": join,
            "derive": derive,
        },
        features={"categorical": ["user", "item", "shelf"], "numeric": ["price", "root"]},
        model={"engine": engine, "l2": 0.01},
    )
    return [
        "train -c clicks.toml",
        f"score -c clicks.toml --input {root}data/rows --output {root}data/scores",
        f"rank -c clicks.toml --input {root}data/rows --output {root}data/ranked --top 3",
        f"rank -c clicks.toml --users {root}data/users.parquet --items {root}data/items.parquet "
        f"--output {root}data/lists --top 3",
    ]


def assert_same_results(cluster, root, tmp_path, monkeypatch, settings):
    """In the fit one worker is cut off, and then the other's executor is killed. The worker is back after `score`."""
    remote, faults = Project(cluster.folder), []
    commands = write_inputs(remote, root, "spark")
    cluster.hadoop_fs("-put", "data", cluster.storage)
    with ExitStack() as outage:

        def disturb(step, driver):
            near, far = sorted(cluster.workers, key=lambda worker: worker is not driver)
            if step == "pass 2" and not faults:
                faults.append(len(cluster.executors(far)))
                outage.enter_context(cluster.network.cut_off(far))
            elif step == "pass 3" and len(faults) == 1:
                faults.append(len([executor.kill() for executor in cluster.executors(near)]))
            elif step == commands[2]:
                outage.close()

        job = Path(__file__).with_name("commands_job.py")
        printed = submit_with_steps(cluster, disturb, job, *commands, settings=_RESTLESS | settings)
    assert [summary.get("error") for summary in printed["summaries"]] == [None] * len(commands)
    assert printed["summaries"][0]["fit"]["engine"] == "spark"
    assert faults == [1, 1], "a worker had no executor to cut off or to kill"
    cluster.hadoop_fs("-get", f"{cluster.storage}data", "fetched")

    alone = Project(tmp_path)
    monkeypatch.chdir(tmp_path)
    for command in write_inputs(alone, "", "driver"):
        alone.run(*command.replace(" -c clicks.toml", "").split())
    for name, order in _OUTPUTS.items():
        found, expected = (
            pd.read_parquet(folder / name).sort_values(order, ignore_index=True)
            for folder in (cluster.folder / "fetched", tmp_path / "data")
        )
        assert len(expected) > 50
        pd.testing.assert_frame_equal(found, expected, atol=1e-6)
    return printed
