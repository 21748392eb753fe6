"""A local session of ours: its workers, and the files that go around the JVM."""

import subprocess
import sys

import numpy as np
import psutil
import pytest

from clickrank.engines.spark.rdd import SparkEngine
from tests.fixtures.processes import command_lines

DRIVER = """
import os, sys
from clickrank.engines.spark.session import open_context

def describe(_):
    return f"{'numba' in sys.modules} {os.environ['GIVEN']}"

with open_context({"spark.master": "local[1]", "spark.executorEnv.GIVEN": "kept"}) as context:
    print(*context.parallelize([0], 1).map(describe).collect(), flush=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize("is_killed", [False, True])
def test_workers_start_with_our_imports_and_end_with_the_driver(is_killed):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", DRIVER], **pipes) as driver:
        assert driver.stdout.readline() == "True kept\n"
        family = psutil.Process(driver.pid).children(recursive=True)
        if is_killed:
            driver.kill()
    _, left = psutil.wait_procs(family, timeout=20)
    assert not any(command_lines(left).values())


def test_workers_start_by_themselves_if_the_fork_server_cannot():
    script = DRIVER.replace('"kept"', '"kept", "spark.executorEnv.CLICKRANK_FORK_SERVER": "/no/such/folder/fork"')
    done = subprocess.run([sys.executable, "-c", script], input="", capture_output=True, text=True)
    assert done.stdout == "False kept\n"


def test_large_parts_are_shuffled_in_order_and_leave_no_file(spark, tmp_path):
    def send(partition):
        return [(shard, np.full(50_000, 10.0 * item + shard)) for item in partition for shard in range(2)]

    with SparkEngine(spark.sparkContext, tmp_path).parallelize([1, 2], [1, 1]) as partitions:
        received = partitions.shuffle(send, 2, lambda _, parts: np.concatenate(parts))
    np.testing.assert_array_equal(received, np.repeat([[10, 20], [11, 21]], 50_000, axis=1))
    assert not list(tmp_path.iterdir())
