import os
import signal
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

from clickrank.columns import cells
from clickrank.config import load_config
from clickrank.engines.runtime import Runtime
from clickrank.engines.spark.session import open_session
from clickrank.messages.findings import Findings
from clickrank.training.log_steps import find_sources, read_log, split_log, transform_log
from tests.fixtures.nightly import Nightly
from tests.support import Project, click_log

os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
settings.register_profile(
    "quick", max_examples=40, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _interruptible():
    """A command that has ended ignores signals for the rest of its process, which here is pytest's."""
    yield
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """One local session for the whole suite. Commands that run in this process use it, and leave it running."""
    warehouse = tmp_path_factory.mktemp("warehouse")
    with open_session({"spark.master": "local[2]", "spark.sql.warehouse.dir": warehouse}) as session:
        yield session


@pytest.fixture
def project(tmp_path, spark):
    return Project(tmp_path)


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data is not beside this checkout")
    return folder


@pytest.fixture
def trained(tmp_path):
    """A model of `log/`, and 50 rows in `rows/`. Nothing here needs a JVM."""
    project = Project(tmp_path)
    project.write("log/part.parquet", click_log(600))
    project.write("rows/part.parquet", click_log(50, seed=1))
    project.train(log={"path": "log", "user": "user", "item": "item"}, split={"by": "none"}, model={"l2": 0.01})
    return project


@pytest.fixture
def nightly(tmp_path):
    """Ten days of log, and no model yet. Nothing here needs a JVM."""
    return Nightly(tmp_path).configure().deliver_through(10)


@pytest.fixture
def read(project, spark):
    """The good rows as the fit would get them, with keys as text, and the counts of rows in `attrs`."""

    def read(**tables):
        config, findings = load_config(project.configure(**tables).config), Findings()
        with Runtime(config, spark) as runtime:
            sources = find_sources(config, None, runtime, findings)
            log = read_log(config, sources, runtime)
            prepared = transform_log(config, sources, log, [], runtime, findings)
            data = split_log(config, sources, prepared, None, runtime, findings)
            reader, frames = data.reader, []
            for fragment in data.profile.fragments:
                rows = reader.read(fragment, prepared.columns, timed=True)
                columns = {
                    name: cells.numbers(rows.table[name])
                    if name in reader.numbers
                    else cells.key_texts(rows.table[name])
                    for name in prepared.columns
                }
                frames.append(pd.DataFrame({name: list(own.tolist()) for name, own in columns.items()}))
                frames[-1]["label"] = rows.labels[0].astype(int)
                if reader.time:
                    frames[-1][reader.time.name] = pd.to_datetime(rows.times, unit="us", utc=True)
            found = pd.concat(frames, ignore_index=True)
            found.attrs = data.summary(log.rows)["rows"]
            return found

    return read
