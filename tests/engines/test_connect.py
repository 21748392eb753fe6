"""Spark Connect, against a real server in a process of its own. As root, it shares only `storage` with this one."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.feature import SQLTransformer
from pyspark.sql import SparkSession

import clickrank
from clickrank.config import load_config
from clickrank.engines.connect import broadcast
from clickrank.engines.connect.server import Server
from clickrank.engines.runtime import Runtime
from clickrank.errors import ConfigError, DataError
from clickrank.ml import ClickClassifier
from clickrank.storage.location import Location
from clickrank.storage.remote import RemoteLocation
from clickrank.storage.remote_filesystem import CHUNK_BYTES
from tests.cluster.connect import connect_server
from tests.fixtures import seaweed
from tests.fixtures.oracles import default_design, reference
from tests.jars import SPARK
from tests.support import Project, click_log, run_command

LOG = click_log(3000)
IS_ENABLED = "SPARK_CONNECT_MODE_ENABLED"
QUICK = {"l2": 0.01}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with connect_server(tmp_path_factory.mktemp("connect")) as server:
        yield server


@pytest.fixture(scope="module")
def remote(server):
    session = SparkSession.builder.remote(server.url).create()
    del os.environ[IS_ENABLED]
    yield session
    session.stop()


@pytest.fixture
def connected(server, remote):
    """Inside it, PySpark and the commands use the remote session. Outside it, they give the results to compare with."""

    @contextmanager
    def connected():
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv(IS_ENABLED, "1")
            patch.setenv("SPARK_REMOTE", server.url)
            yield remote

    return connected


class ServerFolder(Project):
    """A folder that the client's code cannot find at `path`, if the server is isolated. The test reaches it anyway."""

    def __init__(self, server, name):
        self.path = Path("/", name) if server.is_isolated else server.storage / name
        super().__init__(server.log.parents[1] / name if server.is_isolated else self.path)


@pytest.fixture
def far(server, tmp_path):
    return ServerFolder(server, tmp_path.name)


@pytest.fixture
def runtime(connected, tmp_path):
    with connected() as session:
        config = load_config(Project(tmp_path).configure().config)
        with Runtime(config, server=Server(session)) as runtime:
            yield runtime


def assert_same_weights(project, other):
    pd.testing.assert_frame_equal(project.weights, other.weights, rtol=1e-9, atol=1e-12)


def run_without_java(url, *arguments, prelude=""):
    environment = os.environ | {"SPARK_REMOTE": url, "JAVA_HOME": "/nowhere", "PATH": "/nowhere"}
    command = [sys.executable, "-c", f"{prelude}\nfrom clickrank.cli import main; main()", *arguments, "--json"]
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True, timeout=600)
    assert "Traceback" not in done.stderr, done.stderr
    return done.returncode, json.loads(done.stdout)


def test_every_command_on_files_that_only_the_server_has(project, far, connected, tmp_path):
    log = LOG.assign(click=LOG["click"].mask(LOG.index == 7, 5))
    shelves = pd.DataFrame({"item": range(1, 25), "shelf": list("abc") * 8})
    users, items = LOG[["user"]].drop_duplicates(), LOG[["item", "price"]].drop_duplicates("item")
    files = {"log/a.parquet": log[:1500], "log/b.parquet": log[1500:], "shelves.csv": shelves, "rows.csv": LOG[:200]}
    expectation = {"type": "expect_column_values_to_be_between", "kwargs": {"column": "twice", "min_value": 0}}
    client = Project(tmp_path / "client")
    for name, rows in (files | {"users.csv": users, "items.csv": items}).items():
        project.write(name, rows)
        far.write(name, rows)

    def run_all(home, data):
        home.write("suite.json", json.dumps({"name": "ours", "expectations": [expectation]}))
        join = [{"path": data / "shelves.csv", "on": "item"}]
        trained = home.train(
            log={"path": data / "log", "user": "user", "item": "item", "join": join, "derive": {"twice": "2 * price"}},
            features={"categorical": ["user", "item", "shelf"], "numeric": ["twice"], "history": [["item"]]},
            checks={"suite": "suite.json"},
            model=QUICK,
        )
        rows = "--input", data / "rows.csv"
        catalogue = "--users", data / "users.csv", "--items", data / "items.csv"
        home.run("score", *rows, "--output", data / "scores.csv")
        home.run("rank", *rows, "--output", data / "ranked")
        home.run("rank", *catalogue, "--top", 3, "--output", data / "lists")
        return trained, home.run("evaluate", *rows), home.run("train")

    expected, expected_evaluation, _ = run_all(project, project.folder)
    with connected():
        trained, evaluation, again = run_all(client, far.path)
    assert (trained["fit"]["engine"], again["status"]) == ("connect", "unchanged")
    assert (trained["rows"], trained["checks"]) == (expected["rows"], expected["checks"])
    assert list(trained["unmatched"].values()) == pytest.approx([(LOG["item"] == 25).mean()])
    assert_same_weights(client, project)
    assert evaluation["metrics"]["log_loss"] == pytest.approx(expected_evaluation["metrics"]["log_loss"])
    assert pd.read_parquet(client.current / "quarantine")["click"].tolist() == [5]
    for name, read in (("scores.csv", pd.read_csv), ("ranked", pd.read_parquet), ("lists", pd.read_parquet)):
        got, wanted = (read(home.folder / name) for home in (far, project))
        pd.testing.assert_frame_equal(*(one.sort_values(list(one)[:3], ignore_index=True) for one in (got, wanted)))
    assert not [*far.folder.glob(".*"), *client.output.glob("_work")]


def test_a_client_with_no_java_and_a_log_of_its_own(server, tmp_path):
    local, client = Project(tmp_path / "local"), Project(tmp_path / "client")
    for project in (local, client):
        project.write("log.csv", LOG)
        project.configure(log={"path": "log.csv"}, model=QUICK)
    local.run("train")
    status, summary = run_without_java(server.url, "train", "-c", client.config)
    assert (status, summary["fit"]["engine"]) == (0, "connect")
    assert ("uploaded" in {finding["code"] for finding in summary["findings"]}) == server.is_isolated
    assert_same_weights(client, local)


def test_a_shared_folder_needs_no_task_to_be_read_or_written(server, connected):
    project = Project(server.storage / "shared")
    project.write("log.parquet", LOG)
    config = load_config(project.configure(model=QUICK).config)
    with connected() as session:
        for work in (None, str(project.folder / "work")):
            with Runtime(config.model_copy(update={"work": work}), server=Server(session)) as runtime:
                assert runtime.folder("any").is_local
                assert runtime.on_server(Location.of, project.folder / "log.parquet").is_local
        settings = session.sql("SET").collect()
        assert clickrank.train(project.config, session).status == "published"
        assert session.sql("SET").collect() == settings


@pytest.mark.skipif(not shutil.which("weed"), reason="SeaweedFS's `weed` is not on PATH")
@pytest.mark.slow
def test_a_store_whose_endpoint_is_a_setting_of_the_session(connected, tmp_path):
    """The server hides a session's keys from its client, so those come from the config."""
    with seaweed.running_server() as s3, connected() as session, ExitStack() as cleanup:
        endpoint, bucket, prefix = f"127.0.0.1:{s3.port}", f"s3a://{seaweed.BUCKET}", "spark.hadoop.fs.s3a"
        keys = {f"{prefix}.access.key": seaweed.ACCESS_KEY, f"{prefix}.secret.key": seaweed.SECRET_KEY}
        for name, value in {"endpoint": f"http://{endpoint}", "endpoint.region": seaweed.REGION}.items():
            session.conf.set(f"{prefix}.{name}", value)
            cleanup.callback(session.conf.unset, f"{prefix}.{name}")
        # Nothing is read before the server is known to have resolved our endpoint.
        assert endpoint.encode() in Server(session, keys).call(lambda: pickle.dumps(Location.of(bucket).filesystem))
        log = f"{bucket}/log.parquet"
        Location.of(s3.uri("log.parquet")).write_table(pa.Table.from_pandas(LOG))
        project = Project(tmp_path).configure(output=f"{bucket}/out", log={"path": log}, model=QUICK, spark=keys)
        assert project.run("train")["rows"]["read"] == len(LOG)
        project.run("score", "--input", log, "--output", f"{bucket}/scores.csv")
        assert Location.of(s3.uri("scores.csv")).read_bytes().count(b"\n") == len(LOG) + 1


@pytest.mark.slow
def test_raw_lists_explain_and_a_table_as_output(connected, far, tmp_path):
    shown = LOG.groupby(LOG.index // 5).agg(time=("time", "min"), user=("user", "first"), items=("item", list))
    far.write("log.parquet", shown.assign(chosen=[items[0] for items in shown["items"]]))
    log = {"path": far.path / "log.parquet", "label": "item = chosen", "explode": {"columns": {"item": "items"}}}
    client = Project(tmp_path).configure(log=log, features={"categorical": ["user", "item"]}, model=QUICK)
    with connected() as session:
        assert client.run("train")["rows"]["read"] == len(LOG)
        far.write("rows.parquet", shown[:4])
        rows = far.path / "rows.parquet"
        assert client.run("explain", "--input", rows)["status"] == "explained"
        client.run("score", "--input", rows, "--output-table", "scores")
        assert session.table("scores").count() == 20


def test_earlier_events_give_the_model_that_they_give_without_connect(project, connected, far, tmp_path):
    client = Project(tmp_path / "client")
    for one, folder in [(project, project.folder), (client, far.path)]:
        events = {"path": folder / "log.parquet", "on": "item", "time": "time", "by": "click"}
        one.configure(
            log={"path": folder / "log.parquet", "request": "page"}, features={"events": [events]}, model=QUICK
        )
    far.write("log.parquet", log := LOG.assign(page=LOG.index // 5))
    project.train(log)
    with connected():
        client.run("train")
    assert "item_events_rank" in set(client.weights.feature)
    assert_same_weights(client, project)


def test_a_shuffle_keeps_the_order_of_the_partitions_and_spreads_its_shards(runtime):
    def send(partition):
        return [(shard, (partition.number, turn)) for turn in range(2) for shard in range(5)]

    def finish(shard, parts):
        from pyspark import TaskContext

        return shard, TaskContext.get().partitionId(), parts

    with runtime.engine(1).parallelize("ab", [1, 1]) as partitions:
        done = partitions.shuffle(send, 5, finish)
    assert done == [(shard, shard, [(0, 0), (0, 1), (1, 0), (1, 1)]) for shard in range(5)]


@pytest.mark.slow
def test_values_larger_than_a_grpc_message(runtime):
    engine, weights = runtime.engine(1), np.arange(17_000_000, dtype=np.float64)
    with engine.broadcast(weights) as shared, engine.parallelize([0], [1]) as partitions:
        [doubled] = partitions.map(lambda _: shared.value * 2)
    assert np.array_equal(doubled, weights * 2)


def test_a_value_that_is_used_again_is_not_sent_again(runtime):
    engine = runtime.engine(1)
    with engine.broadcast(np.ones(1_000_000)) as shared, engine.parallelize([0], [1]) as partitions:
        kinds = [partitions.map(lambda _: (isinstance(shared, broadcast.InPlan), shared.value.sum())) for _ in "abc"]
    assert kinds == [[(True, 1e6)], [(False, 1e6)], [(False, 1e6)]]


@pytest.mark.slow
def test_a_large_file_is_fetched_in_pieces(runtime, far, tmp_path):
    content = np.random.default_rng(0).bytes(CHUNK_BYTES + 1000)
    far.write("from/large", content)
    far.write("from/small/file", b"small")
    folder = runtime.on_server(Location.of, far.path / "from")
    assert isinstance(folder, RemoteLocation)
    folder.copy(Location.of(tmp_path / "to"))
    assert ((tmp_path / "to/large").read_bytes(), (tmp_path / "to/small/file").read_bytes()) == (content, b"small")
    with pytest.raises(FileNotFoundError):
        (folder / "missing").read_bytes()


@pytest.mark.parametrize("failing", ["send", "finish"])
def test_a_refusal_in_a_task_arrives_as_it_was_raised(runtime, failing):
    def step(name, result):
        if name == failing:
            raise ConfigError("Two lines\nof advice.", "own_code")
        return result

    with runtime.engine(1).parallelize("ab", [1, 1]) as partitions, pytest.raises(ConfigError) as raised:
        partitions.shuffle(lambda _: step("send", [(1, "part")]), 2, lambda _, parts: step("finish", parts))
    assert (str(raised.value), raised.value.code) == ("Two lines\nof advice.", "own_code")


def test_bad_input_is_named_as_without_connect(far, connected, tmp_path):
    client, log = Project(tmp_path), {"path": far.path / "log.parquet"}
    with connected():
        assert "On the Spark Connect server" in client.train(log=log, expect=3)["error"]
        far.write("log.parquet", b"PAR1 and no more")
        assert "damaged" in client.train(expect=3).findings
        far.write("log.parquet", LOG)
        wrong = client.train(log=log | {"derive": {"price": "no_such_function(item)"}}, expect=2)
        assert "Spark cannot work out" in wrong["error"]
        assert "matches no file" in run_command("init", far.path / "other", expect=3)["error"]
        assert 'label = "click"' in run_command("init", far.path / "log.parquet")["config"]


def test_a_server_with_another_version_is_refused(connected, monkeypatch, tmp_path):
    version = clickrank.__version__
    monkeypatch.setattr(clickrank, "__version__", "9.9")
    with connected():
        error = Project(tmp_path).train(LOG, expect=2)["error"]
    assert f"has clickrank {version}. Install clickrank 9.9" in error


def test_a_server_that_cannot_import_clickrank_is_refused(connected, monkeypatch, tmp_path):
    monkeypatch.setattr("clickrank.engines.connect.server.TASK_MODULES", ["not_installed"])
    with connected():
        assert "No module named 'not_installed'" in Project(tmp_path).train(LOG, expect=2)["error"]


@pytest.mark.parametrize(
    ("prelude", "status", "code"),
    [("", 1, "connect_unreachable"), ("import sys; sys.modules['grpc'] = None", 2, "missing_extra")],
)
def test_no_server_or_no_extra(tmp_path, prelude, status, code):
    url = f"sc://127.0.0.1:{seaweed.free_ports(1)[0]}/;token=secret"
    found, summary = run_without_java(url, "train", "-c", Project(tmp_path).configure().config, prelude=prelude)
    assert (found, summary["findings"][0]["code"]) == (status, code)
    assert "secret" not in summary["error"]
    assert not (tmp_path / "out").exists()


@pytest.mark.skipif(SPARK == "3.5", reason="Spark 3.5 cannot save a Pipeline through Connect")
def test_the_classifier_in_a_pipeline_that_is_saved_and_loaded(connected, far):
    unfitted, fitted = str(far.path / "unfitted"), str(far.path / "fit ted")
    with connected() as session:
        frame = session.createDataFrame(LOG[["user", "item", "price", "click"]])
        classifier = ClickClassifier(categoricalCols=["user", "item"], numericCols=["price"], l2=0.003)
        labelled = SQLTransformer(statement="SELECT *, CAST(click AS double) AS label FROM __THIS__")
        Pipeline(stages=[labelled, classifier]).save(unfitted)
        model = Pipeline.load(unfitted).fit(frame)
        model.stages[-1].save(fitted)
        model.stages[-1].write().overwrite().save(fitted)
        model.write().overwrite().save(fitted)
        rows = PipelineModel.load(fitted).transform(frame).collect()
        with pytest.raises(DataError, match="no rows"):
            classifier.setLabelCol("click").fit(frame.limit(0))
    expected = reference(default_design(LOG), LOG.click, 0.003).predict_proba(default_design(LOG))
    assert np.array([row.probability.toArray() for row in rows]) == pytest.approx(expected, abs=1e-5)
    assert len(list(far.folder.glob("fit ted/stages/*/model/weights.parquet"))) == 1
