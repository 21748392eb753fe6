"""How work is split into partitions, and into the shards of a shuffle."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from clickrank.engines.protocol import Engine, Finish, Item, Part, Partition, Partitions, Result, Send

DIRECT_PARTITIONS = 8
"""Up to this many partitions send a single shard straight to the driver, which saves a shuffle."""
ROWS_WORTH_A_TASK = 50_000
_PARTITION_ROWS = 16_000_000
_SHARD_ROWS = 2_000_000


def row_shards(engine: Engine, rows: int) -> int:
    """Returns the number of shards for a shuffle of rows. It is never one, which would bring them to the driver."""
    return max(2, min(engine.cores, rows // ROWS_WORTH_A_TASK), -(-rows // _SHARD_ROWS))


def balanced(items: Sequence[Item], rows: Sequence[int], cores: int) -> list[Partition[Item]]:
    """Makes partitions of nearly equal size. A task has a fixed cost, so there are as few as keep every core busy."""
    waves = -(-sum(rows) // (cores * _PARTITION_ROWS))
    count = max(1, min(len(items), cores * waves))
    loads = [(0, partition) for partition in range(count)]
    partitions: list[list[int]] = [[] for _ in loads]
    for position in sorted(range(len(items)), key=lambda position: -rows[position]):
        load, partition = loads[0]
        partitions[partition].append(position)
        heapq.heapreplace(loads, (load + max(rows[position], 1), partition))
    return [Partition((items[at] for at in sorted(positions)), number) for number, positions in enumerate(partitions)]


def shuffle_on_driver(
    partitions: Partitions, task: Send[Part], finish: Finish[Part, Result], each: Callable[..., Iterable[Result]] = map
) -> list[Result]:
    received = defaultdict(list)
    for sent in partitions.map(lambda items: list(task(items))):
        for shard, part in sent:
            received[shard].append(part)
    return list(each(lambda shard: finish(shard, received[shard]), sorted(received)))
