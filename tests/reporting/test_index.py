"""The page of all runs."""

import json
import re
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from clickrank.cli import main
from clickrank.registry import index_page
from clickrank.registry.run_store import RunStore
from tests.fixtures.browser import DESKTOP, PHONE, figure, opened
from tests.fixtures.nightly import Nightly

WORSE = ("--set", 'features.categorical=["device"]')


def listed(project):
    """Returns each run's badges, from the oldest run. Every link must lead to a file."""
    page = (project.output / "index.html").read_text().partition("<script>")[0]
    assert all((project.output / link).is_file() for link in re.findall('<a href="(.*?)"', page))
    rows = re.findall('<tr id="(.*?)"(.*?)</td>', page, re.DOTALL)
    return {run: re.findall('class="badge.*?">(.*?)<', cell) for run, cell in reversed(rows)}


@pytest.fixture(scope="module")
def week(tmp_path_factory):
    nightly = Nightly(tmp_path_factory.mktemp("week")).configure().deliver_through(10)
    runs = [nightly.night(7), nightly.night(8), nightly.night(9, *WORSE, expect=4), nightly.night(9, *WORSE, "--force")]
    nightly.run("rollback")
    return nightly, [*runs, nightly.night(11, expect=3)]


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_it_shows_each_verdict_and_the_current_run_and_links_both_ways(week, browser, width):
    nightly, runs = week
    with opened(browser, nightly.output / "index.html", width) as page:
        badges = [row.locator(".badge").all_inner_texts() for row in page.locator("tr[id]").all()[::-1]]
        assert badges == [["published"], ["published", "current"], ["rejected"], ["forced", "rolled back"], ["refused"]]
        assert runs[1]["run"] in page.inner_text("h1")
        assert re.search("A rollback made it current.*refused", page.inner_text("header"), re.DOTALL)
        assert "Changed: features.categorical" in page.locator("tr[id]").nth(1).inner_text()
        drawn = figure(page, "AUC").locator(".plot").evaluate("plot => plot.data[0].y")
        assert drawn == pytest.approx([run["metrics"]["test"]["auc"] for run in runs[:4]])
        page.click(f"table >> text={runs[2]['run']}")
        page.wait_for_url(Path(runs[2]["path"], "report.html").as_uri())
        page.click("text=All runs")
        page.wait_for_url((nightly.output / "index.html").as_uri())


def test_runs_prints_each_report_and_the_page(week):
    nightly, runs = week
    lines = CliRunner().invoke(main, ["runs", "-c", str(nightly.config)]).stdout.splitlines()
    reports = [f"{run['path']}/report.html" for run in runs]
    assert [line.split()[-1] for line in lines[-6:]] == [*reports, str(nightly.output / "index.html")]
    assert [run["report"] for run in nightly.run("runs")["runs"]] == reports


def test_it_follows_a_first_refusal_pruning_and_a_rollback(nightly):
    refused = nightly.configure(runs={"keep": 2}).night(11, expect=3)["run"]
    assert listed(nightly) == {refused: ["refused"]}
    assert "no current model" in (nightly.output / "index.html").read_text()
    *_, older, newer = (nightly.night(number)["run"] for number in (6, 7, 8))
    assert listed(nightly) == {older: ["published"], newer: ["published", "current"]}
    nightly.run("rollback")
    assert listed(nightly) == {older: ["published", "current"], newer: ["published", "rolled back"]}
    nightly.run("rollback", newer)
    assert listed(nightly) == {older: ["published"], newer: ["published", "current"]}


def test_a_retry_writes_the_page_that_a_killed_job_did_not(nightly):
    run = nightly.night(8)["run"]
    draft = (nightly.output / "index.html").rename(nightly.output / f".index.html.{'0' * 32}")
    assert nightly.night(8)["status"] == "unchanged"
    assert (listed(nightly), draft.exists()) == ({run: ["published", "current"]}, False)


def test_a_page_of_the_users_own_is_left_alone(nightly):
    page = nightly.write("out/index.html", "<h1>Our dashboard</h1>")
    result = nightly.night(8)
    assert (result["status"], page.read_text()) == ("published", "<h1>Our dashboard</h1>")
    assert "left alone" in result.findings["index"]


def test_older_damaged_and_cut_off_runs_are_listed(nightly):
    old = Path(nightly.night(7)["path"])
    manifest = json.loads((old / "manifest.json").read_text())
    for table, key in (("features", "auto_crosses"), ("model", "factors"), ("rank", "position"), ("log", "where")):
        del manifest["config"][table][key]
    manifest["checks"] = [{"check": "one_class", "measured": 1, "failed": 0, "success": True}]
    (old / "manifest.json").write_text(json.dumps(manifest))
    cut_off, *damaged = (shutil.copytree(old, old.with_name(f"20260301T000000000Z-000{at}")) for at in range(3))
    for folder, content in zip(damaged, ["{", '{"status": "rejected", "replaces": 3, "metrics": 1}'], strict=True):
        (folder / "manifest.json").write_text(content)
    new = nightly.night(8)
    assert list(listed(nightly).values()) == [
        ["failed"],
        ["damaged"],
        ["damaged"],
        ["published"],
        ["published", "current"],
    ]
    assert cut_off.name in listed(nightly)
    assert "the config is the same" in Path(new["path"], "report.html").read_text()
    assert ">Changed: " not in (nightly.output / "index.html").read_text()


def test_a_change_during_the_write_is_not_lost(nightly, monkeypatch):
    """An object store has no lock, so another job may move the pointer between the reading and the writing."""
    older, newer = (nightly.night(number)["run"] for number in (7, 8))
    write, other = index_page._write, RunStore(nightly.output)

    def write_late(file, page):
        other.point_to(other.run(older), newer)
        write(file, page)

    monkeypatch.setattr(index_page, "_write", write_late)
    nightly.night(8)
    assert listed(nightly)[older] == ["published", "current"]


def test_a_secret_that_changes_reaches_no_page(nightly):
    def night(number, secret):
        spark = {
            "spark.hadoop.fs.s3a.secret.key": secret,
            "spark.sql.catalog.a.url": f"jdbc:x://me:{secret}@{number}/d",
        }
        return nightly.configure(spark=spark).night(number)

    night(7, "hunter1")
    assert "spark.spark.sql.catalog.a.url" in Path(night(8, "hunter2")["path"], "report.html").read_text()
    assert not [file for file in nightly.output.rglob("*.html") if "hunter" in file.read_text()]
