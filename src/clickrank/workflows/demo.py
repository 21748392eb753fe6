"""`demo`: trains on the demo's log, and ranks its catalogue."""

from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from pyarrow import csv

from clickrank.demo.files import FILMS, USERS, WATCHED
from clickrank.workflows.job import Job
from clickrank.workflows.rank_catalogue import rank_catalogue
from clickrank.workflows.train import run_training

_SHOWN_USERS, _LIST_LENGTH = 3, 5


def train_and_rank(job: Job, config_file: str) -> dict[str, Any]:
    home, summary = Path(config_file).parent, run_training(job)
    ranked = rank_catalogue(
        job, str(home / USERS), str(home / FILMS), str(home / "ranked"), str(home / WATCHED), _LIST_LENGTH
    )
    films = {str(film["film"]): film for film in csv.read_csv(home / FILMS).to_pylist()}
    lists: dict[str, list[dict[str, Any]]] = {}
    for row in (
        pq.read_table(ranked["path"])
        .sort_by([("user", "ascending"), ("rank", "ascending")])[: _SHOWN_USERS * _LIST_LENGTH]
        .to_pylist()
    ):
        lists.setdefault(row["user"], []).append(films[row["film"]] | {"probability": row["probability"]})
    return summary | {"config": config_file, "ranked": ranked["path"], "lists": lists} | job.summary()
