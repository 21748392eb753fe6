"""The configs in conf/, on the public logs as they are."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from tests.support import ROOT, run_command

TEST_START = pd.Timestamp("2017-07-01", tz="UTC").timestamp()


def commands(name, project, engine):
    options = ["-c", ROOT / "conf" / name, "--set", f"output={project.output}", "--set", f"model.engine={engine}"]
    return lambda command, *arguments: run_command(command, *options, *arguments)


@pytest.mark.parametrize("engine", ["auto", pytest.param("spark", marks=pytest.mark.slow)])
def test_movielens(project, shared_data, engine):
    run, ratings = commands("movielens.toml", project, engine), shared_data / "movielens" / "ratings.csv.gz"
    trained = run("train")
    reported = trained["metrics"]["test"]
    assert reported["log_loss"] <= 0.610

    run("score", "--input", ratings, "--output", project.folder / "scored")
    scored = pd.read_parquet(project.folder / "scored")
    test, earlier = scored[scored.timestamp >= TEST_START], scored[scored.timestamp < TEST_START]
    clicks = test.rating >= 4
    assert reported["log_loss"] == pytest.approx(metrics.log_loss(clicks, test.probability), abs=1e-9)
    assert reported["auc"] == pytest.approx(metrics.roc_auc_score(clicks, test.probability), abs=1e-5)
    assert reported["pr_auc"] == pytest.approx(metrics.average_precision_score(clicks, test.probability), abs=1e-5)
    confusion = metrics.confusion_matrix(clicks, test.prediction).ravel().tolist()
    assert [reported["confusion"][name] for name in ("tn", "fp", "fn", "tp")] == confusion

    liked = test[clicks].groupby("userId").movieId.apply(set)
    files = [
        "--users",
        project.write("users.csv", liked.index.to_frame()),
        "--items",
        shared_data / "movielens" / "movies.csv",
    ]
    files += ["--exclude", project.write("seen.parquet", earlier[["userId", "movieId"]])]
    run("rank", *files, "--output", project.folder / "lists")
    lists = pd.read_parquet(project.folder / "lists").groupby("userId").movieId.apply(frozenset)
    recall = np.mean([len(lists[user] & films) / len(films) for user, films in liked.items()])
    assert recall > 0.091
    assert lists.nunique() > 10


@pytest.mark.parametrize(("log", "engine"), [("random/all/all.csv.gz", "auto"), ("bts/men/men.csv.gz", "spark")])
def test_open_bandit(project, shared_data, log, engine):
    run, file = commands("open-bandit.toml", project, engine), shared_data / "open-bandit" / log
    trained = run("train", "--set", f"log.path={file}", "--set", f"log.join.0.path={file.parent / 'item_context.csv'}")
    assert trained["rows"]["read"] == 10_000 == sum(trained["rows"][part] for part in ("train", "validation", "test"))
    estimates = trained["metrics"]["test"]["off_policy"]
    assert estimates["effective_sample_size"] > 0
    assert estimates["ips"]["low"] <= estimates["logged"]["value"] <= estimates["ips"]["high"]

    assert run("score", "--input", file, "--output", project.folder / "scored")["rows"]["scored"] == 10_000
    run("rank", "--input", file, "--by", "user_feature_0", "--top", 3, "--output", project.folder / "ranked")
    scored, ranked = (pd.read_parquet(project.folder / name) for name in ("scored", "ranked"))
    assert len(ranked) == len(scored.groupby("user_feature_0").head(3))
    assert ranked.groupby("user_feature_0").logit.is_monotonic_decreasing.all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overrides", "least"),
    [([], 0.62), (["log.derive={}", "features.categorical=[]", "features.binned=[]", "features.crosses=[]"], 0.595)],
    ids=["as shipped", "without derive"],
)
def test_trivago(project, shared_data, overrides, least):
    options = [word for override in overrides for word in ("--set", override)]
    trained = commands("trivago.toml", project, "auto")("train", *options)
    ranking = trained["metrics"]["test"]["ranking"]
    assert ranking["lists"] == 1439
    assert ranking["model"]["mrr"]["value"] >= least
    assert trained["rows"]["outside"] == 100_003 - 13_597
