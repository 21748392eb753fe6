"""What the steps of a pipeline ask of the engine that runs their tasks."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol, TypeAlias, TypeVar

Item = TypeVar("Item")
Part = TypeVar("Part")
Result = TypeVar("Result")
Item_co = TypeVar("Item_co", covariant=True)


class Partition(list[Item]):
    """The items that one task goes through, and the number of their partition."""

    def __init__(self, items: Iterable[Item], number: int) -> None:
        super().__init__(items)
        self.number = number


Send: TypeAlias = Callable[[Partition[Any]], Iterable[tuple[int, Part]]]
Finish: TypeAlias = Callable[[int, list[Part]], Result]


class Broadcast(Protocol[Item_co]):
    @property
    def value(self) -> Item_co: ...


class Partitions(Protocol):
    """A collection that is split into partitions. Results come in a fixed order, so that sums are repeatable."""

    def __len__(self) -> int: ...

    def map(self, task: Callable[[Partition[Any]], Result]) -> list[Result]:
        """Collects each partition's result on the driver, so the results must be small."""

    def shuffle(self, task: Send[Part], shards: int, finish: Finish[Part, Result]) -> list[Result]:
        """Sends each (shard, part) that `task` yields to its shard, and calls `finish` on each shard that got any."""


class BlockCache(Protocol):
    def blocks(self, partition: Partition[Any]) -> Iterable[Any]:
        """Gives the blocks of a partition's items, and encodes those that are not cached yet."""

    def clear(self, partitions: Partitions) -> None: ...


class Engine(Protocol):
    name: str
    """The name is only for the run's summary. No step depends on it."""
    result_limit: int | None
    """The most bytes that one job may return to the driver."""
    spill_folder: Path | None
    """A temporary folder that the driver shares with the workers, if they are other processes of its machine."""

    @property
    def cores(self) -> int: ...

    def parallelize(self, items: Sequence[Item], rows: Sequence[int]) -> AbstractContextManager[Partitions]:
        """Splits the items into partitions of about equal size, given the number of rows in each item."""

    def broadcast(self, value: Item) -> AbstractContextManager[Broadcast[Item]]:
        """Sends a large value to each executor once."""

    def block_cache(self, encode: Callable[[Any], list[Any]]) -> BlockCache:
        """Makes a cache that keeps the blocks of each item where its task runs."""

    def free_scratch_bytes(self) -> int | None:
        """Returns the room that the disks have for cached blocks, or None if they are cached in memory."""
