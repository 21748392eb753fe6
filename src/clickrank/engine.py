"""What the pipeline asks of whatever runs its tasks, and the engine that needs no Spark."""

import heapq
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

Item = TypeVar("Item")
Part = TypeVar("Part")
Result = TypeVar("Result")
Item_co = TypeVar("Item_co", covariant=True)

DIRECT_PARTITIONS = 8
"""Up to this many partitions send a single shard straight to the driver, which saves a shuffle."""
_PARTITION_ROWS = 16_000_000
_THREAD_ROWS = 50_000
_SHARD_ROWS = 2_000_000


class Hand(list[Item]):
    """The items of one partition."""

    number = 0


class Shared(Protocol[Item_co]):
    @property
    def value(self) -> Item_co: ...


class Partitions(Protocol):
    """Items, dealt to tasks. Results come in a fixed order, so that sums are repeatable."""

    def __len__(self) -> int: ...

    def map(self, task: Callable[[Hand[Any]], Result]) -> list[Result]:
        """Each partition's result. Only for results that are small."""

    def exchange(
        self,
        task: Callable[[Hand[Any]], Iterable[tuple[int, Part]]],
        shards: int,
        finish: Callable[[int, list[Part]], Result],
    ) -> list[Result]:
        """Send each (shard, part) that `task` yields to its shard, and `finish` each shard that got any."""


class Engine(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def cores(self) -> int: ...

    @property
    def result_limit(self) -> int | None:
        """The most bytes that one job may return."""

    def deal(self, items: Sequence[Item], rows: Sequence[int]) -> AbstractContextManager[Partitions]: ...

    def share(self, value: Item) -> AbstractContextManager[Shared[Item]]:
        """Send a large value to each executor once."""


def row_shards(engine: Engine, rows: int) -> int:
    """Shards for an exchange of rows: never one, which would bring them to the driver."""
    return max(2, min(engine.cores, rows // _THREAD_ROWS), -(-rows // _SHARD_ROWS))


def balanced(items: Sequence[Item], rows: Sequence[int], cores: int) -> list[Hand[Item]]:
    """Hands of nearly equal size. A task has a fixed cost, so there are as few as keep every core busy."""
    waves = -(-sum(rows) // (cores * _PARTITION_ROWS))
    count = max(1, min(len(items), cores * waves))
    loads = [(0, hand) for hand in range(count)]
    hands: list[list[int]] = [[] for _ in loads]
    for position in sorted(range(len(items)), key=lambda position: -rows[position]):
        load, hand = loads[0]
        hands[hand].append(position)
        heapq.heapreplace(loads, (load + max(rows[position], 1), hand))
    dealt = [Hand(items[position] for position in sorted(positions)) for positions in hands]
    for number, one in enumerate(dealt):
        one.number = number
    return dealt


@dataclass(frozen=True)
class Held(Generic[Item]):
    value: Item


class DriverEngine:
    """Runs tasks in this process, on threads once there is enough work for them."""

    name = "driver"
    cores = os.cpu_count() or 1
    result_limit = None

    @contextmanager
    def deal(self, items: Sequence[Item], rows: Sequence[int]) -> Iterator[Partitions]:
        hands = balanced(items, rows, max(1, min(self.cores, sum(rows) // _THREAD_ROWS)))
        with ThreadPoolExecutor(self.cores) as threads:
            yield _LocalPartitions(hands, threads)

    @contextmanager
    def share(self, value: Item) -> Iterator[Shared[Item]]:
        yield Held(value)


@dataclass(frozen=True)
class _LocalPartitions:
    hands: list[Hand[Any]]
    threads: ThreadPoolExecutor

    def __len__(self) -> int:
        return len(self.hands)

    def map(self, task: Callable[[Hand[Any]], Result]) -> list[Result]:
        return [task(self.hands[0])] if len(self) == 1 else list(self.threads.map(task, self.hands))

    def exchange(
        self,
        task: Callable[[Hand[Any]], Iterable[tuple[int, Part]]],
        shards: int,
        finish: Callable[[int, list[Part]], Result],
    ) -> list[Result]:
        return exchange_on_driver(self, task, finish)


def exchange_on_driver(
    partitions: Partitions,
    task: Callable[[Hand[Any]], Iterable[tuple[int, Part]]],
    finish: Callable[[int, list[Part]], Result],
) -> list[Result]:
    received = defaultdict(list)
    for sent in partitions.map(lambda items: list(task(items))):
        for shard, part in sent:
            received[shard].append(part)
    return [finish(shard, received[shard]) for shard in sorted(received)]
