import json

from tests.support import click_log

LOG = click_log(rows=1500)


def test_the_starter_suite_passes_on_its_log_and_fails_on_another(project):
    project.write("log.csv", LOG)
    project.configure(log={"path": "log.csv"}).run("check", "--write-suite", project.folder / "suite.json")
    project.configure(log={"path": "log.csv"}, checks={"suite": "suite.json"})
    results = {one["check"]: one["success"] for one in project.run("check")["checks"]}
    assert results["expect_column_mean_to_be_between(price)"]
    assert "one_class" in results
    project.write("log.csv", LOG.assign(price=LOG["price"] * 100))
    assert "expect_column_mean_to_be_between(price)" in project.run("train", expect=3)["error"]


def test_a_suite_sees_derived_columns(project):
    expectation = {"type": "expect_column_values_to_be_between", "kwargs": {"column": "twice", "max_value": 100}}
    project.write("suite.json", json.dumps({"name": "ours", "expectations": [expectation]}))
    result = project.train(LOG, log={"derive": {"twice": "2 * price"}}, checks={"suite": "suite.json"}, expect=3)
    assert f"{(LOG['price'] > 50).sum()} of 1,500 rows" in result["error"]


def test_a_file_that_is_no_suite(project):
    project.write("suite.json", "[]")
    assert "--write-suite" in project.train(LOG, checks={"suite": "suite.json"}, expect=2)["error"]
