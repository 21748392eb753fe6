"""The log, the work folder and the output on a real S3 server."""

import itertools
import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import clickrank
from clickrank.engines.sums import add_up
from clickrank.io.originals import write_part
from clickrank.io.output import open_output
from clickrank.registry.run_store import RunStore
from clickrank.storage.location import Location
from clickrank.storage.stores import s3 as s3_store
from tests.fixtures import seaweed
from tests.fixtures.nightly import Nightly, day, impressions

pytestmark = pytest.mark.skipif(not shutil.which("weed"), reason="SeaweedFS's `weed` is not on PATH")


@pytest.fixture(scope="module")
def s3():
    with pytest.MonkeyPatch.context() as environment:
        environment.setenv("AWS_EC2_METADATA_DISABLED", "true")
        with seaweed.running_server() as server:
            environment.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.port}")
            environment.setenv("AWS_DEFAULT_REGION", seaweed.REGION)
            environment.setenv("AWS_ACCESS_KEY_ID", seaweed.ACCESS_KEY)
            environment.setenv("AWS_SECRET_ACCESS_KEY", seaweed.SECRET_KEY)
            yield server


class Remote(Nightly):
    """Only the config is on the disk."""

    def __init__(self, folder, s3):
        super().__init__(folder)
        self.s3, self.printed = s3, ""
        self.output = self.uri("out")

    def uri(self, path, **options):
        return self.s3.uri(f"{self.folder.name}/{path}", **options)

    def configure(self, **tables):
        log = {"path": self.uri("log"), "user": "user", "item": "item"} | tables.pop("log", {})
        return super().configure(**{"output": self.output, "work": self.uri("work"), "log": log} | tables)

    def deliver(self, number, rows=None, name="part-0"):
        rows = impressions(number) if rows is None else rows
        Location.of(self.uri(f"log/date={day(number)}/{name}.parquet")).write_table(pa.table(rows))

    def run(self, *arguments, **options):
        result = super().run(*arguments, **options)
        self.printed += result.stderr + json.dumps(result.summary)
        return result

    def read(self, path):
        folder = Location.of(self.uri(path))
        return pq.read_table(folder.path, filesystem=folder.filesystem).to_pandas()

    def assert_tidy_and_discreet(self):
        stored = b"".join(file.read_bytes() for file, _ in Location.of(self.output).files())
        for key in (seaweed.ACCESS_KEY, seaweed.SECRET_KEY):
            assert key not in self.printed
            assert key.encode() not in stored
        assert Location.of(self.uri("work")).files() == []


def test_the_daily_cycle(tmp_path, s3):
    remote = Remote(tmp_path, s3).configure(split={"train": "4d"}, runs={"keep": 3, "checkpoint_every": "0s"})
    remote.deliver_through(6).check(6)
    first = remote.night(6)
    assert remote.night(6)["status"] == "unchanged"
    assert day(7) in remote.night(7, expect=3).findings["missing_day"]
    remote.deliver(7)
    remote.night(7, "--set", 'features.categorical=["device"]', expect=4)
    second = remote.night(7)
    remote.deliver(5, impressions(5, rows=100), "late")
    third = remote.night(7)
    assert third["rows"]["train"] > second["rows"]["train"]
    assert first["run"] not in remote.run_ids
    assert remote.run("rollback")["run"] == second["run"]
    page = (Location.of(remote.output) / "index.html").read_bytes().decode()
    assert f'<tr id="{second["run"]}" class=current>' in page
    assert first["run"] not in page

    for days in ("*", f"date={day(7)}"):
        remote.run("score", "--input", remote.uri(f"log/{days}"), "--output", remote.uri("scored"))
    scored = remote.read("scored")
    assert len(scored) == len(impressions(7))
    np.testing.assert_allclose(scored["logit"], remote.model.decision_function(scored), atol=1e-6)
    remote.run("rank", "--input", remote.uri(f"log/date={day(7)}"), "--output", remote.uri("ranked"), "--top", 1)
    assert len(remote.read("ranked")) == scored["user"].nunique()
    assert clickrank.train(remote.config, as_of=day(8)).model.columns == remote.model.columns
    remote.assert_tidy_and_discreet()


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_stop_at_any_step_of_replacing_leaves_one_whole_output(tmp_path, s3, monkeypatch, is_killed):
    """An interrupted job tidies up. After a kill, from which point on it changes nothing, the next job does."""
    remote = Remote(tmp_path, s3)
    uri, rows = remote.uri("scored"), pa.table(impressions(1))

    def write(size):
        with open_output(uri, []) as output:
            parts = add_up(write_part(output.parts, number, rows[:size]) for number in range(2))
            output.publish(parts["parts"], 0)

    def stopping(change, steps, last):
        def method(*arguments):
            if (step := next(steps)) == last or (is_killed and step > last):
                raise KeyboardInterrupt
            return change(*arguments)

        return method

    for last in itertools.count():
        write(1)
        steps = itertools.count()
        with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
            for name in ("_write", "move", "delete"):
                patch.setattr(Location, name, stopping(getattr(Location, name), steps, last))
            write(5)
        if is_killed and not Location.of(remote.uri("scored/_SUCCESS")).exists():
            with open_output(uri, []):
                pass
        assert Location.of(remote.uri("scored/_SUCCESS")).exists()
        assert len(remote.read("scored")) in (2, 10)
        if next(steps) <= last:
            break
    assert last > 8
    assert len(remote.read("scored")) == 10


def test_a_text_file_and_an_output_inside_the_log(tmp_path, s3):
    remote = Remote(tmp_path, s3).configure().deliver_through(4, rows=500)
    remote.night(4)
    arguments = ["score", "--input", remote.uri(f"log/date={day(4)}"), "--output"]
    assert "would be read" in remote.run(*arguments, remote.uri("log/scored"), expect=2)["error"]
    scored = remote.run(*arguments, remote.uri("lists.csv"))["rows"]["scored"]
    assert Location.of(remote.uri("lists.csv")).read_bytes().count(b"\n") == scored + 1
    remote.assert_tidy_and_discreet()


@pytest.mark.slow
def test_spark_workers_read_and_write_the_store(tmp_path, s3):
    """In a process of its own, whose workers inherit this module's environment."""
    remote = Remote(tmp_path, s3).deliver_through(5, rows=500)
    items = pd.DataFrame({"item": [f"i{number}" for number in range(30)], "shelf": list("abc") * 10})
    Location.of(remote.uri("items.csv")).write_bytes(items.to_csv(index=False).encode())
    remote.configure(
        log={"join": [{"path": remote.uri("items.csv"), "on": "item"}]},
        features={"categorical": ["item", "shelf"], "history": ["user"]},
        model={"engine": "spark", "l2": 0.01, "tolerance": 1e-4},
    )
    done = subprocess.run(
        [sys.executable, "-m", "clickrank", "train", "-c", remote.config, "--json"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["fit"]["engine"] == "spark"
    assert remote.model.history.files()
    remote.printed += done.stdout + done.stderr
    remote.assert_tidy_and_discreet()


@pytest.mark.parametrize("key", ["output", "log.path"])
@pytest.mark.parametrize("trouble", ["wrong keys", "an outage"])
def test_a_store_that_cannot_be_reached_is_named(tmp_path, s3, spark, key, trouble):
    is_down = trouble == "an outage"
    uri = (seaweed.S3(*seaweed.free_ports(1)) if is_down else s3).uri("somewhere", secret="wrong-secret")
    result = Nightly(tmp_path).configure().deliver_through(4).night(4, "--set", f"{key}={uri}", expect=1)
    assert "Cannot reach s3://clicks/somewhere" in result.stderr
    assert "Traceback" not in result.stderr
    assert "wrong-secret" not in result.stderr + json.dumps(result.summary)


def test_of_many_conditional_writes_one_wins(tmp_path, s3):
    file, expected = Location.of(Remote(tmp_path, s3).uri("pointer")), None
    for turn in range(3):
        with ThreadPoolExecutor(6) as threads:
            won = list(threads.map(file.replace_json, [[turn, writer] for writer in range(6)], [expected] * 6))
        assert won.count(True) == 1
        assert file.read_json() == [turn, won.index(True)]
        expected = file.content()


@pytest.mark.parametrize("has_model", [False, True])
def test_two_trainings_at_once_cannot_both_publish(tmp_path, s3, monkeypatch, has_model):
    """The second does all its work after the first has found the pointer as it expects, and before it writes."""
    remote = Remote(tmp_path, s3).configure(runs={"keep": 2}).deliver_through(4, rows=300)
    if has_model:
        remote.night(4)
    make_client, winner = s3_store._client, {}

    def overtake(**_):
        winner.update(clickrank.train(remote.config, force=True, overrides=["model.l2=0.1"]).summary)

    def overtaken_client(options):
        monkeypatch.setattr(s3_store, "_client", make_client)
        client = make_client(options)
        client.meta.events.register("before-call.s3.PutObject", overtake)
        return client

    monkeypatch.setattr(s3_store, "_client", overtaken_client)
    loser = remote.night(4, "--force", "--set", "model.l2=0.2", expect=1)
    assert (loser["status"], winner["status"]) == ("failed", "published")
    store = RunStore(remote.output)
    assert store.current().id == winner["run"]
    assert store.current().model.columns == store.run(loser["run"]).model.columns
    assert store.run(loser["run"]).manifest["status"] == "failed"


def test_the_endpoint_the_keys_and_the_default_file_system_may_be_spark_s_alone(tmp_path, s3, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    own = {
        "endpoint": f"http://127.0.0.1:{s3.port}",
        "access.key": seaweed.ACCESS_KEY,
        "secret.key": seaweed.SECRET_KEY,
    }
    spark = {f"hadoop.fs.s3a.bucket.{seaweed.BUCKET}.{name}": value for name, value in own.items()}
    spark["hadoop.fs.defaultFS"] = f"s3a://{seaweed.BUCKET}"
    root = f"/{tmp_path.name}"
    remote = Remote(tmp_path, s3).deliver_through(4, rows=300)
    remote.configure(output=f"{root}/out", work=f"s3a:{root}/work", log={"path": f"{root}/log"}, spark=spark)
    first = remote.night(4)
    assert first["path"].startswith(f"s3a://{seaweed.BUCKET}{root}/out/runs/")
    assert remote.run_ids == [first["run"]]
    remote.run("score", "--input", f"{root}/log/date={day(4)}", "--output", f"{root}/scored")
    scored = remote.read("scored")
    np.testing.assert_allclose(scored["logit"], remote.model.decision_function(scored), atol=1e-6)
    assert f"file://{tmp_path}" in remote.night(4, "--set", f"log.path={tmp_path}", expect=2)["error"]
    monkeypatch.chdir(tmp_path)
    remote.night(4, "--set", "output=local")
    assert (tmp_path / "local/current.json").exists()
    remote.assert_tidy_and_discreet()
