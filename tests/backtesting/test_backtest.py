"""Backtests, beside real nightly trainings and beside backtests of a log that lacks the later rows."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.metrics import log_loss

import clickrank
from clickrank.cli import main
from clickrank.io.sources.file_source import FileSource
from clickrank.training import encoding
from tests.fixtures.nightly import Nightly, day, impressions
from tests.fixtures.taste_clicks import CLICKS_ONLY, taste_clicks

SIDES = ("config", "against")
ROLES = {"user": "user", "item": "item"}
FEATURES = {"categorical": ["user", "item", "device"], "numeric": ["price"]}
EVENTS = {"path": "log", "on": "user", "time": "time"}
STREAM = {"label": None, "clicks": {"path": "clicks", "on": ["user", "item"], "time": "time", "window": "1h"}}
CONFIGS = {
    "defaults": {"log": ROLES},
    "a window": {"split": {"train": "3d"}, "log": {"timezone": "America/New_York"}},
    "history": {"features": FEATURES | {"history": ["item"], "history_window": "3d"}, "log": ROLES},
    "history with a delay": {"features": FEATURES | {"history": ["item"]}, "log": {"label_delay": "6h"}},
    "a stream of clicks": {"log": STREAM},
    "all rows refitted": {"model": {"refit": "all"}},
    "groups": {"split": {"by": "group", "group": "user", "validation": 0.2, "test": 0.2}},
}


def project_of(folder, days=8, rows=600, **tables):
    project = Nightly(folder).configure(**tables)
    for number in range(1, days + 1):
        shown = impressions(number, rows, drift=0.1)
        project.deliver(number, shown)
        clicks = shown[shown["click"] == 1][["user", "item", "time"]]
        project.write(f"clicks/{number}.parquet", clicks.assign(time=clicks["time"] + pd.Timedelta("10min")))
    return project


def other_config(project, **tables):
    other = Nightly(project.folder)
    other.config, other.output = project.folder / "other.toml", project.folder / "other"
    return other.configure(output="other", **tables)


def numbers(value, prefix=""):
    if isinstance(value, dict):
        return {key: own for name, one in value.items() for key, own in numbers(one, f"{prefix}.{name}").items()}
    return {prefix: value} if isinstance(value, int | float) else {}


def assert_same_night(night, expected):
    assert night["status"] == expected["status"]
    assert night["split"] == expected["split"]
    assert night["rows"].items() <= expected["rows"].items()
    for key in ("metrics", "gate"):
        assert numbers(night.get(key)) == pytest.approx(numbers(expected.get(key)), rel=1e-5, abs=1e-6)


def real_nights(project, nights):
    return [project.run("train", "--as-of", night["as_of"], expect=None).summary for night in nights]


@pytest.mark.parametrize("name", CONFIGS)
def test_each_night_is_what_train_gives_as_of_then(tmp_path, name):
    project = project_of(tmp_path, **CONFIGS[name])
    nights = project.run("backtest", "--days", 3)["nights"]
    assert not project.output.exists() or not list(project.output.iterdir())
    assert [night["as_of"][:19] for night in nights] == [f"{day(number)}T00:00:00" for number in (7, 8, 9)]
    for night, real in zip(nights, real_nights(project, nights), strict=True):
        assert_same_night(night, real)


@pytest.mark.slow
def test_the_executors_replay_the_nights_as_the_driver_does(tmp_path, spark):
    project = project_of(tmp_path, days=5, model={"l2": 0.003})
    on_driver, on_spark = (
        project.run("backtest", "--days", 2, "--set", f"model.engine={engine}") for engine in ("driver", "spark")
    )
    assert_same_night(on_spark["nights"][1], on_driver["nights"][1])
    assert on_spark["days"][0]["log_loss"] == pytest.approx(on_driver["days"][0]["log_loss"])


@pytest.mark.parametrize(
    "tables",
    [
        CONFIGS["history with a delay"],
        CONFIGS["a stream of clicks"],
        {"log": {"derive": {"price": "price - avg(price) over (partition by item)"}}},
        pytest.param({"features": FEATURES | {"events": [EVENTS | {"by": "device"}]}}, marks=pytest.mark.slow),
    ],
    ids=["history", "clicks", "a window function", "a late kind of event"],
)
def test_later_rows_change_no_night(tmp_path, spark, tables):
    """The log is one file, so no listing leaves the later rows out. They are unlike the earlier ones."""
    project = Nightly(tmp_path).configure(**tables | {"model": {"l2": 0.003}})
    log = pd.concat([impressions(number, 400) for number in range(1, 9)], ignore_index=True)
    is_later = log["time"] >= pd.Timestamp(day(6), tz="UTC")
    log.loc[is_later, "price"] *= 1.3
    log.loc[is_later & (log.index % 3 == 0), "device"] = "watch"
    log.loc[log["item"] == "i1", "click"] = is_later.astype(int)
    found = []
    for rows, days in ((log, 4), (log[~is_later], 1)):
        project.write("log/all.parquet", rows)
        project.write("clicks/all.parquet", rows[rows["click"] == 1])
        as_of = [] if days > 1 else ["--as-of", day(6)]
        found.append(project.run("backtest", "--days", days, *as_of)["nights"][0])
    assert found[0]["as_of"] == found[1]["as_of"]
    assert found[0]["fit"]["features"] == found[1]["fit"]["features"]
    assert_same_night(*found)


def test_a_clicks_only_log(tmp_path):
    """The real trainings get only the clicks before their night."""
    project, clicks = Nightly(tmp_path).configure(log=CLICKS_ONLY, features={}), taste_clicks(3000)
    project.write("log/all.parquet", clicks)
    other = other_config(project, log=CLICKS_ONLY, features={}, split={"train": "1d"})
    summary = project.run("backtest", "--days", 2, "--against", other.config)
    assert "log_loss" not in summary["comparison"]
    assert summary["comparison"]["catalogue"]["lists"] > 100
    for night, served in zip(summary["nights"], [*summary["days"], None], strict=True):
        earlier = clicks[clicks["time"] < night["as_of"]]
        project.write("log/all.parquet", earlier)
        assert_same_night(night, *real_nights(project, [night]))
        if served:
            pairs = clicks.drop_duplicates(["user", "item"]).query("time >= @night['as_of']")
            users, items = pairs[["user"]].drop_duplicates(), earlier[["item"]].drop_duplicates()
            lists = project.model.top_k(users, items, exclude=earlier).to_pandas()
            recall = pairs.merge(lists, how="left").groupby("user")["rank"].agg(lambda ranks: ranks.notna().mean())
            assert served["catalogue"]["recall"]["config"] == pytest.approx(recall.mean())


def test_a_rejected_or_refused_night_leaves_the_earlier_model_current(tmp_path):
    project = project_of(tmp_path, days=9, rows=1500, log=ROLES, split={"train": "2d"}, model={"l2": 0.001})
    scrambled = impressions(7, 1500, drift=0.1)
    project.deliver(7, scrambled.assign(click=1 - impressions(7, 1500, drift=0.1)["click"].to_numpy(), price=20.0))
    project.lose(9)
    project.deliver(10, impressions(10, 1500))
    summary = project.run("backtest", "--days", 5, "--set", f"checks.accept=['{day(7)}']")
    project.configure(log=ROLES, split={"train": "2d"}, model={"l2": 0.001}, checks={"accept": [day(7)]})
    nights, current, losses = summary["nights"], None, {}
    assert {"published", "rejected", "refused"} <= {night["status"] for night in nights}
    for number, night in enumerate(nights, 7):
        [real] = real_nights(project, [night])
        assert night["status"] == real["status"]
        current = night["as_of"] if real["status"] == "published" else current
        assert night["current"] == current
        if number not in (9, 11):
            rows = pd.read_parquet(project.folder / "log" / f"date={day(number)}")
            losses[night["as_of"]] = log_loss(rows["click"], project.model.predict_proba(rows))
    assert {one["from"]: one["log_loss"]["config"] for one in summary["days"]} == pytest.approx(losses, rel=1e-5)


def test_two_configs_are_compared_on_the_days_that_followed(tmp_path):
    """The other config has another split and history, so neither its test rows nor its columns are the first's."""
    project = project_of(tmp_path, rows=1500, log=ROLES, features={"categorical": ["user", "device"]})
    other = other_config(project, log=ROLES, split={"test": "2d"}, features=FEATURES | {"history": ["item"]})
    summary = project.run("backtest", "--days", 3, "--against", other.config)
    compared, days = summary["comparison"], []
    for number in (7, 8):
        rows = impressions(number, 1500, drift=0.1)
        for side, one in (("config", project), ("against", other)):
            one.run("train", "--as-of", day(number), expect=None)
            chance = clickrank.load(one.output).score(rows)["probability"].to_numpy()
            rows[side] = -np.log(np.where(rows["click"], chance, 1 - chance))
            ranking = one.run("evaluate", "--input", project.folder / "log" / f"date={day(number)}")["metrics"][
                "ranking"
            ]
            assert summary["days"][number - 7]["ranking"]["mrr"][side] == pytest.approx(
                ranking["model"]["mrr"]["value"]
            )
        days.append(rows)
    rows = pd.concat(days)
    excess = rows["config"] - rows["against"]
    by_user = (excess - excess.mean()).groupby(rows["user"]).sum()
    assert compared["rows"] == len(rows)
    assert compared["log_loss"]["against"] == pytest.approx(rows["against"].mean(), rel=1e-5)
    assert compared["log_loss"]["difference"] == pytest.approx(excess.mean(), rel=1e-4)
    assert compared["log_loss"]["std_error"] == pytest.approx(np.sqrt((by_user**2).sum()) / len(rows), rel=0.1)
    assert compared["log_loss"]["days_won"] == {"config": 0, "against": 2}
    assert compared["better"] == compared["log_loss"]["better"] == compared["ranking"]["better"] == "against"
    assert compared["catalogue"]["recall"]["difference"] == pytest.approx(
        np.subtract(*(np.mean([one["catalogue"]["recall"][side] for one in summary["days"]]) for side in SIDES)),
        abs=0.02,
    )
    assert summary["verdict"].startswith(f"{other.config} is better.\n{other.config} leads in log loss")


@pytest.mark.parametrize("days", [1, 3])
def test_a_config_ties_with_itself_and_the_log_is_read_once(tmp_path, monkeypatch, days):
    project, read, opened = project_of(tmp_path, log=ROLES), FileSource._read, []
    monkeypatch.setattr(FileSource, "_read", lambda *arguments: opened.append(1) or read(*arguments))
    summary = project.run("backtest", "--days", days, "--against", project.config)
    assert len(opened) == 1
    assert (summary["comparison"]["better"], summary["comparison"]["log_loss"]["difference"]) == (None, 0)
    assert summary["verdict"].startswith("Neither config is better")


def test_a_night_reuses_the_rows_that_the_night_before_encoded(tmp_path, monkeypatch):
    project, encode, encoded = project_of(tmp_path), encoding.encode_fragment, []
    monkeypatch.setattr(encoding, "encode_fragment", lambda *given: encoded.append(given[-1].number) or encode(*given))
    project.run("backtest", "--days", 4, "--set", "model.l2=0.001")
    assert encoded.count(0) == 5


def test_a_config_that_never_publishes_loses(tmp_path):
    project = project_of(tmp_path)
    other = other_config(project, log={"derive": {"leak": "click"}}, features={"categorical": ["leak"]})
    summary = project.run("backtest", "--days", 2, "--against", other.config)
    assert [night["status"] for night in summary["against"]["nights"]] == ["refused"] * 2
    assert summary["comparison"]["better"] == "config"
    assert other.run("backtest", "--days", 2, expect=3)["error"].startswith("Every night was refused")


def test_the_published_model_is_neither_used_nor_touched(tmp_path):
    project = project_of(tmp_path)
    alone = project.run("backtest", "--days", 2)["nights"]
    project.run("train")
    files = {file: file.stat().st_mtime_ns for file in project.output.rglob("*") if file.is_file()}
    assert project.run("backtest", "--days", 2)["nights"] == alone
    assert {file: file.stat().st_mtime_ns for file in project.output.rglob("*") if file.is_file()} == files


def test_the_terminal_shows_the_nights_the_days_and_the_verdict(tmp_path):
    project = project_of(tmp_path, log=ROLES)
    other = other_config(project, log=ROLES, features={"categorical": ["user"]})
    words = ["backtest", "-c", project.config, "--days", 3, "--against", other.config]
    shown = CliRunner().invoke(main, [*map(str, words)], catch_exceptions=False).stdout
    assert shown.count(f"{day(8)} 00:00") >= 3
    assert f"{project.config} is better." in shown


def test_a_night_whose_labels_the_log_does_not_reach_is_not_replayed(tmp_path):
    project = project_of(tmp_path, log={"label_delay": "2h"})
    project.deliver(8, impressions(8, 600).query("time.dt.hour < 18"))
    assert project.run("backtest", "--days", 1)["nights"][0]["as_of"].startswith(day(8))


def test_what_cannot_be_replayed(tmp_path):
    project = project_of(tmp_path, days=5, rows=100)
    assert "Give --days 3" in project.run("backtest", "--days", 4, expect=2)["error"]
    other = other_config(project, model={"kind": "multinomial"})
    assert (
        "differ in `model.kind`" in project.run("backtest", "--days", 2, "--against", other.config, expect=2)["error"]
    )
    project.configure(log={"time": None}, split={"by": "none"}, model={"l2": 0.1})
    assert "needs `log.time`" in project.run("backtest", "--days", 2, expect=2)["error"]
