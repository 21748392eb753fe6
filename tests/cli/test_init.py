import tomllib
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from click.testing import CliRunner

from clickrank.cli import main
from clickrank.cli.init import sample
from tests.fixtures.taste_clicks import taste_clicks
from tests.support import Project, click_log, run_command

LOG = click_log(rows=3000)


def drafted(project, *arguments):
    summary = run_command("init", *arguments)
    project.write(project.config.name, summary["config"])
    return tomllib.loads(summary["config"]), summary


def untidy_log():
    random = np.random.default_rng(1)
    words = np.array("red blue green old new big small cheap fine rare".split())
    return LOG.assign(
        impression=[f"{number:x}" for number in random.permutation(3000) + 10**6],
        serial=np.arange(3000) * 3,
        site="shop",
        unused=None,
        dwell=np.where(LOG["click"], random.gamma(2, 9, 3000), 0),
        bought=LOG["click"] * (random.random(3000) < 0.2),
        clicked_at=LOG["time"].where(LOG["click"] == 1),
        views=random.poisson(40, 3000) - 30,
        zip=[f"{number:05}" for number in random.integers(0, 50, 3000)],
        title=[" ".join(random.choice(words, 5)) for _ in range(3000)],
        embedding=random.normal(size=(3000, 3)).round(3).tolist(),
        **{'odd "name"\n[x]': random.choice(["a", "b"], 3000)},
    )


@pytest.mark.parametrize("name", ["log.parquet", "log.csv", "log.jsonl"])
def test_each_column_gets_its_use_and_the_config_runs(project, name):
    log = untidy_log()
    as_text = {"log.csv": log.to_csv(sep=";", decimal=","), "log.jsonl": log.to_json(orient="records", lines=True)}
    config, summary = drafted(project, project.write(name, as_text.get(name, log)))
    assert [config["log"][role] for role in ("label", "time", "user", "item")] == ["click", "time", "user", "item"]
    assert config["split"] == {"validation": "1d", "test": "1d"}
    assert config["features"] == {
        "categorical": ["user", "item", "zip", 'odd "name"\n[x]'],
        "numeric": ["price"],
        "binned": ["views"],
        "multi": {"tags": "|"},
        "text": ["title"],
        "vector": ["embedding"],
        "auto_crosses": True,
    }
    assert config["model"] == {"factors": "auto"}
    why = {"impression": "row id", "serial": "row id", "site": "the same", "unused": "empty"}
    why |= dict.fromkeys(["dwell", "bought", "clicked_at"], "gives the label away")
    assert all(words in summary["left_out"][column] for column, words in why.items())
    assert project.train(None, "--set", "model.l2=0.01")["rows"]["read"] == len(log)


def test_columns_of_every_type(project):
    table, numbers = pa.Table.from_pandas(LOG), np.arange(len(LOG)) % 7
    columns = {
        "decimal": pa.array([Decimal(int(number)) / 4 for number in numbers]),
        "binary": pa.array([bytes([200, number]) for number in numbers]),
        "flag": pa.array(numbers > 3),
        "half": pa.array((numbers / 8).astype("float16")),
        "wait": pa.array(numbers, pa.duration("s")),
        "day": pa.array(numbers.astype("int32"), pa.date32()),
        "map": pa.array([[("a", int(number))] for number in numbers], pa.map_(pa.string(), pa.int8())),
        "seen": pa.array([list(range(number)) for number in numbers]),
        "events": pa.array([[{"at": 1}]] * len(LOG)),
        "context": pa.array([{"os": f"os{number}"} if number else None for number in numbers]),
    }
    for name, column in columns.items():
        table = table.append_column(name, column)
    config, summary = drafted(project, project.write("log.parquet", table))
    assert config["features"]["categorical"] == ["user", "item", "binary", "flag", "context.os"]
    assert config["features"]["numeric"] == ["price", "decimal", "half"]
    assert set(summary["left_out"]) == {"wait", "day", "map", "events"}
    assert project.train(None, "--set", "model.l2=0.01")["status"] == "published"


@pytest.mark.parametrize("rows", [1, 2, 30])
def test_a_few_rows_are_enough(tmp_path, rows):
    summary = run_command("init", Project(tmp_path).write("log.csv", LOG[:rows]))
    assert tomllib.loads(summary["config"])["log"]["label"] == "click"


def test_stdout_is_only_a_config_that_works_from_any_folder(project, monkeypatch):
    project.write("data/date=2026-03-01/part.csv", LOG)
    monkeypatch.chdir(project.folder)
    elsewhere = project.write("conf/deep/clicks.toml", CliRunner().invoke(main, ["init", "data"]).stdout)
    assert run_command("check", "-c", elsewhere)["rows"]["read"] == len(LOG)


def test_without_a_header_or_times(project):
    log = LOG[["click", "user", "item", "price"]].to_csv(index=False, header=False, sep="\t")
    config, _ = drafted(project, project.write("train.txt", log))
    assert (config["log"]["label"], config["split"]["by"]) == ("c1", "group")
    assert project.run("check")["rows"]["read"] == len(LOG)


def test_what_cannot_be_told_is_asked_for(project):
    log = LOG.drop(columns="click").assign(rating=LOG["click"] * 3 + 1, time=LOG["time"].dt.strftime("%d/%m/%Y %H:%M"))
    path = project.write("log.csv", log)
    config, summary = drafted(project, path)
    assert summary["status"] == "incomplete"
    assert not config["log"].keys() & {"label", "time_format"}
    assert "rating" not in str(config["features"])
    stderr = CliRunner().invoke(main, ["init", str(path)]).stderr
    assert '--label "rating >= 4"' in stderr
    assert "--time-format" in stderr
    assert "rating >= 4" in run_command("init", path, "--label", "rating", expect=3)["error"]
    assert "Did you mean 'rating'" in run_command("init", path, "--label", "ratng > 3", expect=3)["error"]
    assert "--time-format" in run_command("init", path, "--time-format", "%d/%m", expect=2)["error"]
    drafted(project, path, "--label", "rating >= 4", "--time-format", "dd/MM/yyyy HH:mm")
    assert project.run("check")["rows"]["test"] == 300


@pytest.mark.parametrize(
    "seconds",
    [np.arange(3000), np.arange(3000) * 40_000, np.arange(3000) // 1000 * 86_400, np.r_[0:2700, 10**7 : 10**7 + 300]],
    ids=["an hour", "years", "three dates", "a long silence"],
)
def test_the_split_suits_the_span(project, seconds):
    drafted(project, project.write("log.parquet", LOG.assign(time=LOG["time"][0] + pd.to_timedelta(seconds, "s"))))
    rows = project.run("check")["rows"]
    assert rows["train"] >= max(rows["validation"], rows["test"])
    assert min(rows["validation"], rows["test"]) >= 100


def test_the_sample_is_bounded_and_spans_the_log(project, monkeypatch):
    monkeypatch.setattr(sample, "MOST_ROWS", 1200)
    LOG.to_parquet(project.folder / "log.parquet", row_group_size=200)
    _, summary = drafted(project, project.folder / "log.parquet")
    assert summary["rows"]["sampled"] == 1200
    assert "spans 6 days" in summary["config"]


@pytest.mark.parametrize("campaign", ["men", *(pytest.param(one, marks=pytest.mark.slow) for one in ("all", "women"))])
@pytest.mark.parametrize("policy", ["random", pytest.param("bts", marks=pytest.mark.slow)])
def test_open_bandit(project, shared_data, policy, campaign):
    config, _ = drafted(project, shared_data / "open-bandit" / policy / campaign / f"{campaign}.csv.gz")
    assert (config["log"]["position"], config["log"]["propensity"]) == ("position", "propensity_score")
    assert project.train()["status"] == "published"


@pytest.mark.slow
@pytest.mark.parametrize("joined", [False, True])
def test_movielens(project, shared_data, joined):
    films = ["--join", shared_data / "movielens/movies.csv"] * joined
    drafted(project, shared_data / "movielens/ratings.csv.gz", "--label", "rating >= 4", *films)
    assert project.train()["metrics"]["test"]["log_loss"] < np.log(2)


def clicks_alone():
    """Every row is a click, and every name starts with the word."""
    random = np.random.default_rng(2)
    return pd.DataFrame(
        {
            "click_timestamp": LOG["time"],
            "click_uid": random.integers(0, 200, 3000),
            "click_article_id": np.where(random.random(3000) < 0.01, np.nan, random.integers(0, 300, 3000)),
            "click_country": np.where(random.random(3000) < 0.97, 1, random.integers(2, 12, 3000)),
            "click_is_mobile": random.integers(0, 2, 3000),
            "prev_clicked": random.integers(0, 2, 3000),
            **{name: random.integers(0, 40, 3000) for name in ("click_region", "clickOS", "id_shop", "countrycode")},
            **{name: random.integers(0, 40, 3000) for name in ("bid", "n_user", "views_in_region")},
        }
    )


def test_a_name_that_only_contains_click_is_no_label(tmp_path):
    project = Project(tmp_path)
    path = project.write("log.parquet", clicks_alone())
    config, summary = drafted(project, path)
    assert (summary["status"], "label" in config["log"], config["log"]["clicks_only"]) == ("drafted", False, True)
    assert not config.keys() & {"features", "model"}
    assert "11 different values" in run_command("init", path, "--label", "click_country", expect=3)["error"]


@pytest.mark.parametrize("name", ["position", "event_type", "impression_id"])
def test_a_log_with_signs_of_other_rows_is_not_taken_for_clicks(tmp_path, name):
    project = Project(tmp_path)
    path = project.write("log.parquet", clicks_alone().assign(**{name: np.arange(3000) % 5 + 1}))
    assert "--clicks-only" in drafted(project, path)[1].findings["needs_setting"]
    config, summary = drafted(project, path, "--clicks-only")
    assert (summary["status"], config["log"]["clicks_only"], "position" in config["log"]) == ("drafted", True, False)


def test_pairs_without_times_are_split_at_random_and_train(tmp_path):
    project = Project(tmp_path)
    config, _ = drafted(project, project.write("log.csv", taste_clicks()[["user", "item"]]))
    assert (config["log"]["clicks_only"], config["split"]) == (True, {"by": "random"})
    assert project.train()["status"] == "published"


@pytest.mark.parametrize("label", ["click", "ad_clicked", "click_flag", "converted_7d", "accepted"])
def test_ids_and_codes_are_categories_beside_any_label(tmp_path, label):
    project = Project(tmp_path)
    config, _ = drafted(project, project.write("log.parquet", clicks_alone().assign(**{label: LOG["click"]})))
    assert [config["log"][role] for role in ("label", "user", "item")] == [label, "click_uid", "click_article_id"]
    assert config["features"].keys() == {"categorical", "binned", "auto_crosses"}
    assert config["features"]["binned"] == ["bid", "n_user", "views_in_region"]


def test_globo(tmp_path, shared_data):
    config, summary = drafted(Project(tmp_path), shared_data / "globo/clicks.parquet")
    assert (summary["status"], config["log"]["clicks_only"]) == ("drafted", True)
    assert (config["log"]["user"], config["log"]["item"]) == ("user_id", "click_article_id")
    assert (config["log"]["time"], config["log"]["time_format"]) == ("click_timestamp", "epoch_millis")


def test_floats_too_large_for_an_id_are_no_categories(tmp_path):
    project, large = Project(tmp_path), 2.0**60 + LOG["item"] * 1024
    config, summary = drafted(project, project.write("log.parquet", LOG.assign(item=large, mass=large)))
    assert "rounded to floats" in summary["left_out"]["item"]
    assert ("item" in config["log"], config["features"]["binned"]) == (False, ["mass"])
