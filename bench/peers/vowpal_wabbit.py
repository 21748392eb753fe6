"""Vowpal Wabbit, from Parquet to a saved model and a test loss."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bench.click_log import DAYS, day_file
from bench.logs.generated import TRAINING_DAYS
from bench.peers import Report
from bench.task import Task, log_bucket

BATCH_ROWS = 2048  # a batch stays in the processor's cache, and its text fits in the pipe
PIPE_BYTES = 2**20
BITS = 20
LEARNING = ["--ftrl", "--ftrl_alpha", "0.05", "--ftrl_beta", "1"]
BUCKET_NAMES = pa.array([str(bucket) for bucket in range(100)])


def train(scratch: Path, task: Task) -> Report:
    """One pass of FTRL, which reached a lower loss than the default update at every rate tried.

    The text goes through a pipe, so that making it overlaps with learning.
    """
    model = scratch / "model.vw"
    training = [day_file(task.path, day) for day in range(TRAINING_DAYS)]
    _run(["--bit_precision", str(BITS), *LEARNING, "--final_regressor", model], training, task)
    log = _run(["--testonly", "--initial_regressor", model], [day_file(task.path, DAYS - 1)], task)
    loss = float(log.partition("average loss = ")[2].split()[0])
    return Report({"test log loss": loss, "passes": 1, "features": 2**BITS})


def _run(options: list[str | Path], files: list[Path], task: Task) -> str:
    command = [sys.executable, "-m", "vowpalwabbit", "--loss_function", "logistic", "--data", "/dev/stdin"]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "pipesize": PIPE_BYTES}
    with subprocess.Popen([*command, *options], **pipes) as process:
        for text in _examples(files, task):
            process.stdin.write(text)
        log = process.communicate()[1].decode()
    if process.returncode:
        raise RuntimeError(log)
    return log


def _examples(files: list[Path], task: Task) -> Iterator[pa.Buffer]:
    """Lines such as "-1 | 0=4 1=68fd1e64". One Arrow call joins a batch, and its buffer is the text."""
    for file in files:
        for batch in pq.ParquetFile(file).iter_batches(BATCH_ROWS, use_threads=False):
            values = [_bucket_names(batch[name]) for name in task.counts]
            values += [batch[name] for name in task.categorical]
            parts = [part for j, value in enumerate(values) for part in (f" {j}=", value)]
            labels = pc.if_else(pc.equal(batch[task.label], 1), "1 |", "-1 |")
            lines = pc.binary_join_element_wise(labels, *parts, "\n", "", null_handling="replace")
            _, offsets, text = lines.buffers()
            yield text[: np.frombuffer(offsets, np.int32)[len(lines)]]


def _bucket_names(counts: pa.Array) -> pa.Array:
    buckets = log_bucket(counts.to_numpy(zero_copy_only=False))
    return BUCKET_NAMES.take(pa.array(buckets, from_pandas=True).cast(pa.int8()))
