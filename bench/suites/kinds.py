"""Each feature kind, L1 and multinomial, from Parquet to a saved model and its test loss, in a running session.

The large log has a fifth of `--rows`.
"""

from collections.abc import Iterator
from functools import partial

from bench.batch import Batch
from bench.contest import Contest, Options
from bench.logs.cache import cached
from bench.logs.every_kind import KINDS, KindsLog, write_log

SMALL_ROWS = 10_000


def contests(options: Options) -> Iterator[Contest]:
    for seed in options.seeds:
        logs = [
            KindsLog(cached(options.data / f"kinds-{rows}-seed{seed}", partial(write_log, rows=rows, seed=seed)), rows)
            for rows in sorted({SMALL_ROWS, *(rows // 5 for rows in options.rows)})
        ]
        batches = [
            Batch("clickrank", "kinds_clickrank:train", is_peer=False, logs=logs, overrides=options.overrides),
            Batch("MLlib", "kinds_mllib:train", is_peer=True, logs=logs),
        ]
        for case in (log.case(kind) for log in logs for kind in KINDS):
            yield Contest(f"{case}, seed {seed}", [batch.contender(case) for batch in batches])
