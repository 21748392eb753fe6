"""The engine that runs tasks on an RDD, with `mapPartitions`."""

import os
import socket
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from pyspark import RDD, SparkContext

from clickrank.engines.block_cache import DiskCache
from clickrank.engines.memory_map import MappedFile, spill, temporary_subfolder, unspill
from clickrank.engines.partitioning import DIRECT_PARTITIONS, balanced, shuffle_on_driver
from clickrank.engines.protocol import Broadcast, Finish, Item, Part, Partition, Partitions, Result, Send
from clickrank.engines.spark import STARTED_BY_US
from clickrank.engines.spark.internals import java_context
from clickrank.engines.spark.job_progress import CountingPartition, reporting_progress
from clickrank.engines.spark.local_mode import is_local
from clickrank.engines.spark.tasks import Failure, free_scratch_bytes, guarded, unless_failed

_MOST_REBALANCES = 3
_TOLERATED_LOAD = 1.25  # times an executor's fair share of the partitions


class SparkEngine:
    name = "spark"
    block_cache = DiskCache

    def __init__(self, context: SparkContext, spill_folder: Path | None = None) -> None:
        self._context, self.spill_folder = context, spill_folder
        settings = java_context(context).sc().conf()
        self.result_limit: int | None = settings.getSizeAsBytes("spark.driver.maxResultSize", "1g") or None
        self._worker = _Worker(settings.contains(STARTED_BY_US), self.spill_folder)

    @property
    def cores(self) -> int:
        return self._context.defaultParallelism

    @contextmanager
    def parallelize(self, items: Sequence[Item], rows: Sequence[int]) -> Iterator[Partitions]:
        partitions = _SparkPartitions(self._context, self._worker, balanced(items, rows, self.cores))
        try:
            yield partitions
        finally:
            with suppress(Exception):  # If Spark is gone, the error that says so is already on its way.
                partitions.rdd.unpersist()

    @contextmanager
    def broadcast(self, value: Item) -> Iterator[Broadcast[Item]]:
        with temporary_subfolder(self.spill_folder) as folder:
            if isinstance(mapped := spill(value, folder, least_bytes=0), MappedFile):
                yield mapped
                return
        broadcast = self._context.broadcast(value)
        try:
            yield broadcast
        finally:
            with suppress(Exception):
                broadcast.destroy()  # `unpersist` would leave its file on the driver's disk.

    def free_scratch_bytes(self) -> int | None:
        return free_scratch_bytes(self)


@dataclass(frozen=True)
class _Worker:
    """Runs a task in a Python worker."""

    may_tune: bool
    spill_folder: Path | None

    def counted(self, partition: Partition[Any]) -> Partition[Any]:
        return CountingPartition(partition, self.spill_folder) if self.spill_folder else partition

    def guarded(self, work: Callable[[], Iterable[Any]]) -> Iterator[Any]:
        return guarded(work, self.may_tune)  # A host application's workers are not ours to tune.

    def map(self, task: Callable[[Partition[Any]], Any], partitions: Iterable[Partition[Any]]) -> list[tuple[str, Any]]:
        results = self.guarded(lambda: [task(self.counted(partition)) for partition in partitions])
        return [(_executor(), spill(result, self.spill_folder)) for result in results]

    def send(self, task: Send[Any], partitions: Iterable[Partition[Any]]) -> Iterator[tuple[int, Any]]:
        """Sends each part with its place in the order. Shard 0 also gets any failure, and each task's executor."""
        for partition in partitions:
            yield 0, (None, _executor())
            for order, sent in enumerate(self.guarded(partial(task, self.counted(partition)))):
                shard, part = (0, sent) if isinstance(sent, Failure) else sent
                yield shard, ((partition.number, order), spill(part, self.spill_folder))

    def receive(self, finish: Finish[Any, Any], shard: int, records: Iterable[tuple[int, Any]]) -> list[Any]:
        received = [record for _, record in records]
        executors = [executor for order, executor in received if order is None]
        placed = [(order, part) for order, part in received if order is not None]
        parts = [unspill(part) for _, part in sorted(placed, key=lambda one: one[0])]
        failures = [part for part in parts if isinstance(part, Failure)]
        results = failures or self.guarded(lambda: [finish(shard, parts)] if parts else [])
        return [(executors, [spill(result, self.spill_folder) for result in results])]


class _SparkPartitions:
    def __init__(self, context: SparkContext, worker: _Worker, partitions: list[Partition[Any]]) -> None:
        self._context = context
        self._worker = worker
        self._partitions = partitions
        self._rebalances = 0
        self._is_cluster = not is_local(str(context.master))
        self._place()

    def __len__(self) -> int:
        return len(self._partitions)

    def map(self, task: Callable[[Partition[Any]], Result]) -> list[Result]:
        with self._job() as worker:
            placed = self.rdd.mapPartitions(partial(worker.map, task)).collect()
            self._rebalance([executor for executor, _ in placed])
            return unless_failed([unspill(result) for _, result in placed])

    def shuffle(self, task: Send[Part], shards: int, finish: Finish[Part, Result]) -> list[Result]:
        if shards == 1 and len(self) <= DIRECT_PARTITIONS:
            return shuffle_on_driver(self, task, finish)
        with self._job() as worker:
            sent = self.rdd.mapPartitions(partial(worker.send, task)).partitionBy(shards, int)
            done = sent.mapPartitionsWithIndex(partial(worker.receive, finish)).collect()
            self._rebalance(done[0][0])
            return unless_failed([unspill(result) for _, results in done for result in results])

    @contextmanager
    def _job(self) -> Iterator[_Worker]:
        items = sum(map(len, self._partitions))
        # The files last until the job ends, since a task may be tried again.
        with (
            temporary_subfolder(self._worker.spill_folder) as folder,
            reporting_progress(self._context, folder, items),
        ):
            yield replace(self._worker, spill_folder=folder)

    def _place(self) -> None:
        self.rdd: RDD[Partition[Any]] = self._context.parallelize(self._partitions, len(self))
        if self._is_cluster:
            # Spark sends a persisted partition back to its executor, where its blocks are.
            self.rdd.persist()

    def _rebalance(self, executors: list[str]) -> None:
        """Placement would stay as the first pass left it, even if an executor was late then, or is new."""
        if self._is_cluster and self._rebalances < _MOST_REBALANCES:
            running = max(1, len(java_context(self._context).sc().statusTracker().getExecutorInfos()) - 1)
            fair_share = -(-len(self) // running)
            if max(Counter(executors).values()) > _TOLERATED_LOAD * fair_share:
                self._rebalances += 1
                self.rdd.unpersist()
                self._place()


def _executor() -> str:
    return f"{socket.gethostname()}:{os.environ['SPARK_LOCAL_DIRS']}"
