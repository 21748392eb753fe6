import pandas as pd
import pytest

from clickrank import cells
from clickrank.config import load_config
from clickrank.log.splits import INSIDE
from clickrank.workflows.intake import find_inputs, take_in
from clickrank.workflows.job import Job


@pytest.fixture
def read(project, spark):
    """The good rows as the fit would get them, with keys as text, and the counts of rows in `attrs`."""

    def read(**tables):
        with Job(load_config(project.configure(**tables).config), spark) as job:
            intake = take_in(job, find_inputs(job, None), None, [])
            reader, frames = intake.reader, []
            for piece in intake.profile.pieces:
                rows = reader.read(piece, intake.columns, INSIDE, timed=True)
                columns = {
                    name: cells.numbers(rows.table[name])
                    if name in reader.numbers
                    else cells.key_texts(rows.table[name])
                    for name in intake.columns
                }
                frames.append(pd.DataFrame({name: list(own.tolist()) for name, own in columns.items()}))
                frames[-1]["label"] = rows.labels[0].astype(int)
                if reader.time:
                    frames[-1][reader.time.name] = pd.to_datetime(rows.times, unit="us", utc=True)
            found = pd.concat(frames, ignore_index=True)
            found.attrs = intake.summary()["rows"]
            return found

    return read
