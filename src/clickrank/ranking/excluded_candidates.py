"""Marks the candidates that `--exclude` names. Both may be as large as the log, so they meet in a shuffle."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from clickrank.columns.names import INTERNAL
from clickrank.engines.partitioning import row_shards
from clickrank.engines.runtime import Runtime
from clickrank.errors import ConfigError, DataError, suggestion
from clickrank.io.dataset import Dataset
from clickrank.io.fragments import Fragment, locate, sidecar_file
from clickrank.io.user_records import RecordSource, received_records
from clickrank.messages.progress import stage
from clickrank.numerics.arrays import Array, KeyIndex, combine, shard_rows
from clickrank.ranking.catalogue_inputs import open_exclusions
from clickrank.scoring.arguments import Input
from clickrank.scoring.scoring_pipeline import ScoringPipeline
from clickrank.storage.location import Location
from clickrank.transforms.sidecars import send_to_fragments

EXCLUDED = f"{INTERNAL}excluded"
_ROW_IDS = pa.schema({"id": pa.int64()})


def with_exclusions(pipeline: ScoringPipeline, data: Dataset, exclude: Sequence[Input]) -> list[Fragment]:
    """Returns the fragments of the prepared candidates, with the column `EXCLUDED`."""
    log = pipeline.log
    if not (log.user and log.item):
        raise ConfigError("--exclude needs a model that was trained with `log.user` and `log.item`.", "usage")
    for name in (name for name in (log.user, log.item) if not pipeline.can_make(data, name)):
        raise DataError(f"--exclude: {data.name} has no column {name!r}. {suggestion(name, data.fields)}", "columns")
    with stage("prepare", "Finding the excluded candidates"):
        exclusions = open_exclusions(pipeline, [pipeline.open_table(one) for one in exclude])
        candidates = RecordSource.of_ids(data.fragments, log.user, log.item, pipeline.model.preparation.key_rules)
        return _mark_excluded(candidates, exclusions, pipeline.runtime)


def _mark_excluded(candidates: RecordSource, exclusions: RecordSource, runtime: Runtime) -> list[Fragment]:
    """A null id matches nothing."""
    sources, fragments = {"candidates": candidates, "exclusions": exclusions}, candidates.fragments
    rows = candidates.rows + exclusions.rows
    engine, folder = runtime.engine(rows), runtime.folder("excluded")
    shards = row_shards(engine, rows)

    def send(partition: Sequence[tuple[str, Fragment]]) -> Iterator[tuple[int, tuple[str, Array]]]:
        for name, fragment in partition:
            ids = sources[name].read(fragment)
            known = np.flatnonzero(ids.all(axis=0))
            pairs = np.stack([combine(*ids[:, known]), fragment.row_ids(known).astype(np.uint64)])
            yield from ((shard, (name, pairs[:, some])) for shard, some in shard_rows(pairs[0], shards))

    def match(shard: int, received: list[tuple[str, Array]]) -> Location:
        pairs, row_ids = received_records(received, "candidates")
        is_excluded = KeyIndex(received_records(received, "exclusions")[0]).find(pairs) >= 0
        (file := folder / f"shard-{shard}.parquet").write_table(pa.table([row_ids[is_excluded]], schema=_ROW_IDS))
        return file

    def mark(some: list[Fragment], found: pa.Table) -> None:
        numbers, positions = locate(found["id"].to_numpy())
        for fragment in some:
            is_excluded = np.zeros(fragment.rows, bool)
            is_excluded[positions[numbers == fragment.number]] = True
            sidecar_file(folder, fragment.number).write_table(pa.table({EXCLUDED: is_excluded}))

    named = [(name, fragment) for name, source in sources.items() for fragment in source.fragments]
    with engine.parallelize(named, [fragment.rows for _, fragment in named]) as partitions:
        files = partitions.shuffle(send, shards, match)
    send_to_fragments(engine, files, _ROW_IDS, fragments, mark)
    return [fragment.with_sidecar(folder, [EXCLUDED]) for fragment in fragments]
