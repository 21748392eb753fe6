"""The engine that needs no Spark. It runs tasks on the driver, in threads once there is enough work for them."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from clickrank.engines.block_cache import MemoryCache
from clickrank.engines.partitioning import ROWS_WORTH_A_TASK, balanced, shuffle_on_driver
from clickrank.engines.protocol import Broadcast, Finish, Item, Part, Partition, Partitions, Result, Send


class DriverEngine:
    name = "driver"
    cores = os.cpu_count() or 1
    result_limit: int | None = None
    spill_folder: Path | None = None
    block_cache = MemoryCache

    @contextmanager
    def parallelize(self, items: Sequence[Item], rows: Sequence[int]) -> Iterator[Partitions]:
        partitions = balanced(items, rows, max(1, min(self.cores, sum(rows) // ROWS_WORTH_A_TASK)))
        with ThreadPoolExecutor(self.cores) as threads:
            yield _ThreadPartitions(partitions, threads)

    @contextmanager
    def broadcast(self, value: Item) -> Iterator[Broadcast[Item]]:
        yield SimpleNamespace(value=value)

    def free_scratch_bytes(self) -> int | None:
        return None


@dataclass(frozen=True)
class _ThreadPartitions:
    partitions: list[Partition[Any]]
    threads: ThreadPoolExecutor

    def __len__(self) -> int:
        return len(self.partitions)

    def map(self, task: Callable[[Partition[Any]], Result]) -> list[Result]:
        return [task(self.partitions[0])] if len(self) == 1 else list(self.threads.map(task, self.partitions))

    def shuffle(self, task: Send[Part], shards: int, finish: Finish[Part, Result]) -> list[Result]:
        return shuffle_on_driver(self, task, finish, self.threads.map if shards > 1 else map)
