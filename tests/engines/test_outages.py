"""Signals, killed processes and a full disk, with a real JVM: one true message, and its exit status."""

import itertools
import json
import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pandas as pd
import psutil
import pytest

from tests.fixtures import forks
from tests.fixtures.processes import command_lines
from tests.registry.test_crashes import Scene, small_disk  # noqa: F401
from tests.support import ROOT, Project, click_log

# As `sitecustomize`, it makes a worker that is about to read rows leave its process id, and wait while `hold` exists.
HOLDING = """
import os, sys, time
from pathlib import Path

if any("fork_server" in word for word in sys.orig_argv):
    from clickrank.io.fragments import Fragment

    def held(*arguments, read=Fragment.read, **options):
        Path(__file__).with_name(f"{os.getpid()}.worker").touch()
        deadline = time.monotonic() + 60
        while Path(__file__).with_name("hold").exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        return read(*arguments, **options)

    Fragment.read = held
"""
JOBS = {
    "rdd": {"model": {"engine": "spark", "l2": 0.01}},
    "sql": {
        "log": {"derive": {"cheap": "log(price) < 2"}},
        "features": {"categorical": ["cheap"]},
        "model": {"l2": 0.01},
    },
}
each_job = pytest.mark.parametrize("job", JOBS)


class Training:
    """`train` in a process of its own, held in its first task."""

    def __init__(self, folder, job, *arguments, submitted=False, **tables):
        self.project = Project(folder).configure(**JOBS[job] | tables)
        self.log = self.project.write("log.parquet", click_log())
        self.hold = self.project.write("site/hold", "")
        site = self.project.write("site/sitecustomize.py", HOLDING).parent
        command = [sys.executable, "-m", "clickrank", "train"]
        if submitted:
            command = [Path(sys.executable).with_name("spark-submit"), "--master", "local[2]"]
            command += ["--conf", f"spark.pyspark.python={sys.executable}", ROOT / "jobs" / "train.py"]
        self.process = psutil.Popen(
            [*command, "-c", self.project.config, "--json", *arguments],
            env=os.environ | {"PYTHONPATH": os.pathsep.join([str(site), str(ROOT / "src")])},
            stdout=subprocess.PIPE,
            stderr=(folder / "stderr").open("w"),
            cwd=folder,
        )
        while not (workers := list(site.glob("*.worker"))):
            assert self.process.poll() is None, (folder / "stderr").read_text()
            time.sleep(0.05)
        self.worker = int(workers[0].stem)

    def kill_jvm(self):
        lines = command_lines(self.process.children())
        next(child for child, line in lines.items() if line and line[0].endswith("java")).kill()

    def end(self):
        """The exit status, the last finding's code or else the error, and whether a stack trace was printed."""
        self.hold.unlink()
        summary = json.loads(self.process.communicate(timeout=120)[0])
        assert not (self.project.output / "current.json").exists()
        stderr = (self.project.folder / "stderr").read_text()
        print(stderr)
        code = summary["findings"][-1]["code"] if summary["findings"] else summary["error"]
        return self.process.returncode, code, "Traceback" in stderr or "\tat " in stderr


@pytest.mark.slow
@each_job
def test_a_killed_jvm(tmp_path, job):
    training = Training(tmp_path, job)
    if job == "rdd":  # Once a task has ended, the JVM has a connection to PySpark's accumulator server.
        training.hold.unlink()
        while "Encoding" not in (tmp_path / "stderr").read_text() and training.process.poll() is None:
            time.sleep(0.02)
        training.hold.touch()
    training.kill_jvm()
    assert training.end() == (1, "spark_stopped", False)


@pytest.mark.parametrize(
    ("job", "verbose"), [("rdd", False), *(pytest.param("sql", one, marks=pytest.mark.slow) for one in (False, True))]
)
def test_a_killed_worker(tmp_path, job, verbose):
    training = Training(tmp_path, job, *["--verbose"] * verbose)
    os.kill(training.worker, signal.SIGKILL)
    assert training.end() == (1, "worker_lost", verbose)


@pytest.mark.slow
@each_job
def test_a_deleted_input(tmp_path, job):
    training = Training(tmp_path, job)
    training.log.unlink()
    status, _, has_trace = training.end()
    assert (status, has_trace) == (3, False)


@pytest.mark.slow
@each_job
def test_a_full_local_dir(tmp_path, small_disk, job):  # noqa: F811
    shuffled = {"log": {"derive": {"cheap": "price < avg(price) over (partition by item)"}}} if job == "sql" else {}
    training = Training(tmp_path, job, spark={"spark.local.dir": small_disk}, **shuffled)
    with pytest.raises(OSError, match="No space"):
        (small_disk / "filler").write_bytes(bytes(2**26))
    assert training.end() == (1, "disk_full", False)


@pytest.mark.slow
@each_job
def test_sigterm_to_spark_submit(tmp_path, job):
    training = Training(tmp_path, job, submitted=True)
    training.process.terminate()
    assert training.end() == (130, "interrupted", False)


@pytest.mark.parametrize("name", ["train", "score", "rollback"])
def test_after_sigterm_at_any_write_the_status_says_whether_anything_changed(tmp_path, name):
    scene = Scene(tmp_path, tmp_path / "place", "train" if name == "rollback" else name)
    if name == "rollback":
        scene.arguments = ["rollback", "-c", scene.nightly.config]
    sent = tmp_path / "sent"

    def terminate_at(step):
        # `die_at_step` kills its own process. In this fork it sends SIGTERM instead.
        os.kill = lambda *_: (sent.touch(), signal.raise_signal(signal.SIGTERM))
        forks.die_at_step(step, scene.place)

    statuses = set()
    for step in itertools.count(1):
        scene.reset()
        status = forks.exit_status(scene.start(partial(terminate_at, step)))
        if not sent.exists():
            break
        sent.unlink()
        has_changed = scene.current != scene.old_run or not pd.read_parquet(scene.written).equals(scene.old_rows)
        assert status == (0 if has_changed else 130)
        statuses.add(status)
    assert 0 in statuses
