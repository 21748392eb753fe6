"""The report, as a browser shows it."""

import re
import tomllib

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix, log_loss, precision_recall_curve

from tests.fixtures.browser import DESKTOP, PHONE, figure, opened, table
from tests.fixtures.taste_clicks import CLICKS_ONLY, taste_clicks
from tests.support import Project, click_log

MARKUP = ["</script><script>alert(1)</script>", '<a href="x">&amp;</a>', "<b>%{x}</b>", '"><img src=x>']
LOG = click_log()
VALIDATION, TEST = LOG[4000:5000], LOG[5000:]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="module")
def two_runs(tmp_path_factory):
    """The second has a day more, and a threshold that finds few of the clicks."""
    project = Project(tmp_path_factory.mktemp("two"))
    first = project.train(LOG, "--as-of", "2026-03-06", log={"user": "user", "item": "item"})
    return project, first, project.train(None, "--set", "decision.threshold=0.6")


def counts_in(page, column):
    shown = table(page, "Try a threshold")
    names = ("rightly left out", "false alarms", "missed clicks", "clicks found")
    return [float(shown[name][column].replace(",", "")) for name in names]


def outcomes(page):
    rows = figure(page, "Checks:").locator("tr:has(td)")
    return dict(rows.evaluate_all("rows => rows.map(row => [row.cells[1].innerText, row.cells[0].innerText])"))


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_a_second_run_has_every_chart_and_says_what_changed(two_runs, browser, width):
    _, first, second = two_runs
    before, after = (f"{run['metrics']['test']['recall']:.1%}" for run in (first, second))
    with opened(browser, second, width) as page:
        assert f"{1 - second['metrics']['test']['normalized_entropy']:.1%} below" in page.inner_text("h1")
        for title in ("Convergence", "Penalty path", "Calibration", "ROC", "F1 against", "New and known", "The gate"):
            assert figure(page, title).count()
        assert f"test recall went from {before} to {after}" in page.inner_text("header")
        assert list(table(page, "Settings that changed").items())[1:] == [("decision.threshold", ["not set", "0.6"])]
        assert table(page, "Threshold and metrics")["threshold"][:2] == [f"{first['threshold']:.4f}", "0.6000"]
        assert table(page, "Window")["end"] == ["2026-03-06 00:00", "2026-03-07 00:00"]
        assert set(outcomes(page).values()) <= {"passed", "not run"}


def test_any_threshold_shows_what_training_with_its_setting_gives(two_runs, browser):
    project, _, second = two_runs
    probabilities = project.model.predict_proba(TEST)[:, 1]
    with opened(browser, second) as page:
        page.fill("[name=miss]", "3")
        for typed, applied in [("0", 0), ("0.05", 0.05), ("0.31", 0.31), ("0.999", 0.999), ("7", 1), ("0.2503", None)]:
            page.fill("[name=threshold]", typed)
            setting = page.inner_text(".setting").split()
            threshold = float(setting[1].removeprefix("decision.threshold="))
            assert threshold == applied or (applied is None and threshold == pytest.approx(0.2503, abs=5e-4))
            expected = confusion_matrix(TEST.click, probabilities >= threshold).ravel().tolist()
            assert counts_in(page, 1) == expected
            assert table(page, "Try a threshold")["cost"][1] == f"{expected[1] + 3 * expected[2]:,}"
        shown = table(page, "Try a threshold")
        page.locator("[name=slider]").fill("0.4")
        assert page.input_value("[name=threshold]") == "0.4"
        page.click("[name=chosen]")
        assert page.inner_text(".setting") == "--set decision.threshold=0.6"
    test = project.train(None, *setting, "--set", f"output={project.folder / 'other'}")["metrics"]["test"]
    assert [shown[name][1] for name in ("precision", "recall")] == [f"{test['precision']:.1%}", f"{test['recall']:.1%}"]


@pytest.mark.parametrize("costs", [{}, {"false_positive_cost": 1, "false_negative_cost": 4}], ids=["F1", "cost"])
def test_the_chosen_threshold_is_the_best_point_of_the_curve(project, browser, costs):
    result = project.train(LOG, decision=costs, model={"refit": False})
    precision, recall, _ = precision_recall_curve(VALIDATION.click, project.model.predict_proba(VALIDATION)[:, 1])
    hits = recall * VALIDATION.click.sum()
    lowest_cost = np.min(hits / precision.clip(1e-9) - hits + 4 * (hits.max() - hits)) / len(VALIDATION)
    with opened(browser, result) as page:
        plot = figure(page, "Cost against" if costs else "F1 against").locator(".plot")
        curve, _, best = plot.evaluate("plot => plot.data")
        expected = lowest_cost if costs else np.max(2 * precision * recall / (precision + recall).clip(1e-9))
        assert best["y"][0] == (min if costs else max)(curve["y"]) == pytest.approx(expected)
        assert best["x"][0] == pytest.approx(result["threshold"], rel=1e-3)
        confusion = result["metrics"]["test"]["confusion"]
        assert counts_in(page, 1) == [confusion[name] for name in ("tn", "fp", "fn", "tp")]


def test_on_a_phone_a_swipe_scrolls_and_a_point_is_worded(two_runs, browser):
    with opened(browser, two_runs[2], PHONE) as page:
        plot = figure(page, "Calibration").locator(".plot")
        plot.evaluate("plot => plot.scrollIntoView({block: 'center'})")
        box, start = plot.locator(".nsewdrag").bounding_box(), page.evaluate("scrollY")
        session = page.context.new_cdp_session(page)
        for kind, moved in [("Start", 0), *(("Move", 20 * step) for step in range(1, 8)), ("End", None)]:
            points = [] if moved is None else [{"x": box["x"] + 100, "y": box["y"] + 100 - moved}]
            session.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
        page.wait_for_function(f"() => scrollY > {start + 50}")
        one = two_runs[2]["metrics"]["test"]["calibration"]["bins"][5]
        # Plotly may delay a hover, and the end of the swipe may clear it, so it is repeated until its label shows.
        label = """plot => {
            Plotly.Fx.hover(plot, [{curveNumber: 1, pointNumber: 5}]);
            const lines = [...plot.querySelectorAll(".hovertext .line")].map(line => line.textContent);
            return lines.length && lines;
        }"""
        lines = page.wait_for_function(label, arg=plot.element_handle(), polling=200).json_value()
        assert lines == ["test", f"predicted: {one['predicted']:.1%}", f"observed: {one['observed']:.1%}"]


def test_names_and_values_are_whole_and_stay_text(project, browser):
    long = "<u>a_column_from_the_warehouse_whose_name_goes_on_and_on_until_it_ends_in_"
    log = LOG.assign(**{"<i>": np.array(MARKUP)[LOG.item % 4], f"{long}1": LOG.price.where(LOG.index % 9 > 0)})
    log[f"{long}2"] = log.index % 7
    project.train(log, "--as-of", "2026-03-06", features={"categorical": ["<i>"]}, checks={"accept": ["x"]})
    features = {"categorical": ["<i>"], "numeric": [f"{long}1", f"{long}2"]}
    result = project.train(None, "--force", features=features, checks={"accept": MARKUP})
    with opened(browser, result, PHONE) as page:
        assert page.locator("main :is(a, img, i, u, s, script)").count() == 0
        assert {f"<i>: {value}" for value in MARKUP} < set(table(page, "Worst slices"))
        assert {f"<i> = {value}" for value in MARKUP} < set(table(page, "odds ratios"))
        assert {f"{long}1", f"{long}2"} < set(table(page, "Importance of each"))
        assert f"{long}1" in page.locator(".legendtext").all_text_contents()
        assert MARKUP[0] in table(page, "Settings that changed")["checks.accept"][1]


def test_a_run_refused_for_leakage_fails_that_check_and_names_the_current_model(project, browser):
    log = LOG.assign(leak=LOG.click + LOG.price / 1000, lost=np.nan)
    current = project.train(log, "--as-of", "2026-03-06")
    refused = project.train(features={"numeric": ["leak", "lost"]}, checks={"accept": ["lost"]}, expect=3)
    with opened(browser, refused) as page:
        assert re.search("refused.*leakage", page.inner_text("h1"))
        assert current["run"] in page.inner_text(".standing")
        expected = {"leakage": "failed", "empty_column": "accepted", "one_class": "passed"}
        assert outcomes(page).items() >= expected.items()
        look = "one => ['color', 'backgroundColor'].map(key => getComputedStyle(one)[key]).join()"
        badges = [page.locator(f"main .badge.{name}").first for name in ("failed", "accepted", "passed", "not-run")]
        assert len({badge.evaluate(look) for badge in badges}) == 4
    accepted = project.train(features={"numeric": ["leak"]}, checks={"accept": ["leak"]})
    assert [one["outcome"] for one in accepted["checks"] if one["check"] == "leakage"] == ["accepted"]


def test_a_run_refused_before_its_fit_did_not_check_for_leakage(project, browser):
    result = project.train(LOG.assign(click=LOG.click.where(LOG.index % 10 > 0)), expect=3)
    with opened(browser, result) as page:
        assert "no current model" in page.inner_text("header")
        assert "bad_rows" in page.inner_text(".finding")
        assert outcomes(page).items() >= {"bad_rows": "failed", "leakage": "not run"}.items()


def test_a_rejected_run_and_a_forced_one_say_so_first(project, browser):
    current = project.train(LOG, "--as-of", "2026-03-06")
    rejected, forced = project.train(features={"numeric": ["price"]}, expect=4), project.train(None, "--force")
    for result, status in ((rejected, "rejected"), (forced, "forced")):
        with opened(browser, result) as page:
            assert page.inner_text("header .badge") == status
            assert "worse than the current model" in page.inner_text("h1")
            assert current["run"] in page.inner_text(".standing")


def test_each_label_has_its_own_figures_and_weights_are_not_called_rows(project, browser):
    log = LOG.assign(buy=LOG.click * (LOG.price < 15), size=1.0 + LOG.index % 3, side=LOG.item % 2)
    model = {"kind": "multilabel", "l1": 0.003, "l2": 1e-4}
    features = {"categorical": ["user", "item", "side"], "numeric": ["price"]}
    result = project.train(log, log={"label": ["click", "buy"], "weight": "size"}, model=model, features=features)
    test = log[5000:]
    with opened(browser, result) as page:
        top = " ".join(page.inner_text(".figures").split())
        assert "log loss, all 2 labels" in top
        assert f"weights not zero {result['fit']['nonzero']} of {result['fit']['features']}" in top
        for place, label in enumerate(["click", "buy"]):
            page.locator("select").last.select_option(label=label)
            rows = test[test.side == 1]
            loss = log_loss(rows[label], project.model.predict_proba(rows)[:, place], sample_weight=rows["size"])
            shown, rate = table(page, "few values"), np.average(rows[label], weights=rows["size"])
            shown = dict(zip(shown[""], shown["side: 1"], strict=True))
            assert (shown["rows"], shown["weight"]) == (f"{len(rows):,}", f"{rows['size'].sum():,.0f}")
            assert (shown["observed"], shown["log loss"]) == (f"{rate:.1%}", f"{loss:.4f}")
            own = result["metrics"]["test"]["labels"][label]
            assert f"{own['auc']:.4f} {label}" in figure(page, "ROC").inner_text()
            assert figure(page, "ROC").locator(".trace").count() == 3
            assert counts_in(page, 1)[-1] == own["confusion"]["tp"]


def test_found_crosses_factors_and_catalogue_lists_are_shown(project, browser):
    log = click_log(18_000).assign(**{"<b>side": lambda log: log.index % 2})
    log["click"] = log.click ^ ((log["<b>side"] == 1) & (log.item < 10)).astype(int)
    features = {"categorical": ["user", "item", "<b>side"], "auto_crosses": True}
    result = project.train(log, log={"user": "user", "item": "item"}, features=features, model={"factors": 2})
    cross, catalogue = result["fit"]["crosses"][0], result["metrics"]["test"]["catalogue"]
    with opened(browser, result, PHONE) as page:
        assert table(page, "Crosses that were found")[" × ".join(cross["columns"])] == [f"{cross['gain']:#.4g}"]
        assert (
            cross["columns"] in tomllib.loads(figure(page, "Crosses that were").locator("pre").inner_text())["crosses"]
        )
        assert "Factors: rank 2" in page.inner_text("main")
        for key, name in (("recall", "recall@10"), ("ndcg", "nDCG@10")):
            shown = [cell.split()[0] for cell in table(page, "users' top 10")[name]]
            assert shown == [f"{catalogue[ranker][key]['value']:.3f}" for ranker in ("model", "popularity")]


def test_a_clicks_only_model_shows_its_lists_and_no_probabilities(project, browser):
    project.train(taste_clicks(), "--as-of", "2026-03-08", log=CLICKS_ONLY, features={})
    result = project.train(None, "--force")
    catalogue = result["metrics"]["test"]["catalogue"]
    recalls = [catalogue[ranker]["recall"]["value"] for ranker in ("model", "popularity")]
    for target in (result, project.output / "index.html"):
        with opened(browser, target) as page:
            assert "finds {:.1%} of a user's clicks, and popularity's {:.1%}".format(*recalls) in page.inner_text(
                "header"
            )
            assert not re.search("log loss|AUC|[Tt]hreshold|precision", page.inner_text("body"))


@pytest.mark.parametrize(
    "tables",
    [
        {"split": {"by": "none"}, "model": {"l2": 0.01}, "log": {"time": None}},
        {"split": {"by": "group", "group": "user"}, "log": {"time": None}},
        {"split": {"test": 0}},
        {"split": {"validation": 0}, "model": {"l2": 0.0}},
        {"model": {"kind": "multinomial"}, "log": {"label": "mood"}},
        {"features": {"categorical": ["noise"]}},
        {"log": {"label": "early"}},
    ],
    ids=["no split", "groups", "no test", "no validation", "classes", "constant", "no test clicks"],
)
def test_every_kind_of_run_is_drawn(project, browser, tables):
    log = LOG.assign(mood=np.where(LOG.click, "glad", np.where(LOG.item % 2, "sad", "calm")), noise=LOG.index % 499)
    log = log.assign(early=log.click * (log.index < 5000))
    with opened(browser, project.train(log, "--force", **tables, expect=None)) as page:
        assert page.locator(".plot").count()
        assert not re.search(r"\b(nan|NaN|undefined%|Infinity)\b", page.inner_text("body"))
