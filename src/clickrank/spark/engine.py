"""Runs tasks with `mapPartitions`."""

import gc
import os
import re
import socket
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from zipimport import zipimporter

from pyspark import RDD, SparkContext

from clickrank.engine import (
    DIRECT_PARTITIONS,
    Hand,
    Item,
    Part,
    Partitions,
    Result,
    Shared,
    balanced,
    exchange_on_driver,
)
from clickrank.errors import NO_ROOM, ClickrankError
from clickrank.spark import HANDOVER, OURS
from clickrank.spark.handover import Parcel, unwrapped, wrapped

_MOST_REDEALS = 3


class SparkEngine:
    name = "spark"

    def __init__(self, context: SparkContext) -> None:
        self._context = context
        folder = context.getConf().get(HANDOVER)
        self._handover = Path(folder) if folder else None

    @property
    def cores(self) -> int:
        return self._context.defaultParallelism

    @property
    def result_limit(self) -> int | None:
        return self._context._jsc.sc().conf().getSizeAsBytes("spark.driver.maxResultSize", "1g") or None

    @contextmanager
    def deal(self, items: Sequence[Item], rows: Sequence[int]) -> Iterator[Partitions]:
        partitions = _SparkPartitions(self._context, self._handover, balanced(items, rows, self.cores))
        try:
            yield partitions
        finally:
            with suppress(Exception):  # If Spark is gone, the error that says so is already on its way.
                partitions.rdd.unpersist()

    @contextmanager
    def share(self, value: Item) -> Iterator[Shared[Item]]:
        if isinstance(parcel := wrapped(value, self._handover, smallest=0), Parcel):
            try:
                yield parcel
            finally:
                parcel.discard()
            return
        broadcast = self._context.broadcast(value)
        try:
            yield broadcast
        finally:
            with suppress(Exception):
                broadcast.destroy()  # `unpersist` would leave its file on the driver's disk.


@dataclass(frozen=True)
class _Failure:
    """An error for the user, which travels as a result: Spark would retry it, and bury it in a stack trace."""

    error: Exception


class _SparkPartitions:
    def __init__(self, context: SparkContext, handover: Path | None, hands: list[Hand[Any]]) -> None:
        self._context, self._handover, self._hands, self._redeals = context, handover, hands, 0
        self._is_ours = context.getConf().get(OURS) == "true"
        self._is_cluster = not re.fullmatch(r"local(\[.*)?", str(context.master))
        self._place()

    def __len__(self) -> int:
        return len(self._hands)

    def map(self, task: Callable[[Hand[Any]], Result]) -> list[Result]:
        is_ours, handover = self._is_ours, self._handover

        def run(hands: Iterable[Hand[Any]]) -> list[tuple[str, Any]]:
            return [(_executor(), wrapped(result, handover)) for result in _guarded(lambda: map(task, hands), is_ours)]

        placed = self.rdd.mapPartitions(run).collect()
        self._even_out([executor for executor, _ in placed])
        return _unless_failed([unwrapped(result) for _, result in placed])

    def exchange(
        self,
        task: Callable[[Hand[Any]], Iterable[tuple[int, Part]]],
        shards: int,
        finish: Callable[[int, list[Part]], Result],
    ) -> list[Result]:
        if shards == 1 and len(self) <= DIRECT_PARTITIONS:
            return exchange_on_driver(self, task, finish)
        is_ours, handover = self._is_ours, self._handover

        def send(hands: Iterable[Hand[Any]]) -> Iterator[tuple[int, Any]]:
            for hand in hands:
                yield 0, (None, _executor())
                for order, sent in enumerate(_guarded(partial(task, hand), is_ours)):
                    shard, part = (0, sent) if isinstance(sent, _Failure) else sent
                    yield shard, ((hand.number, order), part)

        def receive(shard: int, records: Iterable[tuple[int, Any]]) -> list[tuple[list[str], list[Any]]]:
            received = [record for _, record in records]
            parts = [part for _, part in sorted((one for one in received if one[0]), key=lambda one: one[0])]
            failures = [part for part in parts if isinstance(part, _Failure)]
            results = failures or list(_guarded(lambda: [finish(shard, parts)] if parts else [], is_ours))
            executors = [executor for order, executor in received if order is None]
            return [(executors, [wrapped(result, handover) for result in results])]

        done = self.rdd.mapPartitions(send).partitionBy(shards, int).mapPartitionsWithIndex(receive).collect()
        self._even_out(done[0][0])
        return _unless_failed([unwrapped(result) for _, results in done for result in results])

    def _place(self) -> None:
        self.rdd: RDD[Hand[Any]] = self._context.parallelize(self._hands, len(self))
        if self._is_cluster:
            # Spark sends a persisted partition back to its executor, where its blocks are.
            self.rdd.persist()

    def _even_out(self, executors: list[str]) -> None:
        """Placement would stay as the first pass left it, even if an executor was late then, or is new."""
        if self._is_cluster and self._redeals < _MOST_REDEALS:
            running = max(1, len(self._context._jsc.sc().statusTracker().getExecutorInfos()) - 1)
            if max(Counter(executors).values()) > 1.25 * -(-len(self) // running):
                self._redeals += 1
                self.rdd.unpersist()
                self._place()


def _guarded(work: Callable[[], Iterable[Any]], is_ours: bool) -> Iterator[Any]:
    try:
        yield from work()
    except ClickrankError as error:
        yield _Failure(error)
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        yield _Failure(error)
    if is_ours:  # A host application's workers are not ours to tune.
        # After each task PySpark collects all garbage, and before each it has every zip importer read its index.
        gc.freeze()
        for entry in [entry for entry, finder in sys.path_importer_cache.items() if isinstance(finder, zipimporter)]:
            del sys.path_importer_cache[entry]


def _unless_failed(results: list[Any]) -> list[Any]:
    for result in results:
        if isinstance(result, _Failure):
            raise result.error
    return results


def _executor() -> str:
    return f"{socket.gethostname()}:{os.environ['SPARK_LOCAL_DIRS']}"
