"""What `export` refuses, and what it leaves in its folder."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from clickrank.errors import ConfigError
from clickrank.export.sql import scores
from clickrank.export.terms import Terms
from clickrank.features.encoder import Encoder
from clickrank.models.model import Model
from clickrank.models.persistence import save_model
from clickrank.numerics.arrays import hash_text
from clickrank.storage.location import Location
from tests.export.engines import assert_scores, export, numbered, serve
from tests.support import Project, click_log


def files(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("can_swap", [True, False])
def test_an_export_replaces_an_earlier_one_whole(trained, monkeypatch, can_swap):
    if not can_swap:  # As on an object store or a mount point.
        monkeypatch.setattr(Location, "swap", lambda *_: False)
    result, folder = export(trained, "duckdb")
    tables = {"tables/weights_user.parquet", "tables/weights_item.parquet"}
    assert files(folder).keys() == {"score.sql", "sample.parquet", "export.json", *tables}
    assert (result["status"], result["run"]) == ("exported", trained.current.name)
    assert json.loads((folder / "export.json").read_text())["check"] == result["check"]
    trained.run("export", "--format", "onnx", "--output", folder)
    assert files(folder).keys() == {"model.onnx", "sample.parquet", "export.json"}
    assert not list(trained.folder.glob(".*"))


def test_the_sample_holds_nulls_unseen_values_and_the_scores_of_the_model(trained):
    sample = pd.read_parquet(export(trained, "duckdb")[1] / "sample.parquet")
    assert sample.isna().any()[["user", "item", "price"]].all()
    assert sample["user"].str.contains("seen").any()
    assert sample["expected_logit"].tolist() == pytest.approx(trained.model.decision_function(sample))


def test_an_export_that_differs_from_the_model_leaves_the_earlier_one(trained, monkeypatch):
    before = files(export(trained, "duckdb")[1])
    monkeypatch.setattr(scores, "real", lambda number: f"({number:.4f})")
    result, folder = export(trained, "duckdb", expect=2)
    assert "sample rows differently" in result.findings["not_exportable"]
    assert files(folder) == before


@pytest.mark.parametrize("output", ["notes", "notes/mine.txt", "log/export", "out", "out/runs/export"])
def test_a_place_that_holds_anything_else_is_refused(trained, output):
    trained.write("notes/mine.txt", "keep")
    before = files(trained.folder)
    assert "output" in trained.run("export", "--format", "sql", "--output", trained.folder / output, expect=2).findings
    assert files(trained.folder) == before


def test_wrong_options_are_refused(trained):
    assert "Did you mean 'postgres'" in export(trained, "postgress", expect=2)[0]["error"]
    assert "--dialect" in export(trained, "onnx", "--dialect", "spark", expect=2)[0]["error"]


@pytest.mark.parametrize("target", ["duckdb", "onnx"])
def test_other_features_and_models_are_refused_by_name(tmp_path, target):
    project, log = Project(tmp_path), click_log(200).assign(place="[1, 2]", kind=["a", "b", "c", "d"] * 50)
    features = {"hashed": ["user"], "text": ["tags"], "vector": ["place"], "crosses": [["item", "user"]]}
    project.train(log, split={"by": "none"}, features=features, model={"l2": 0.01})
    result, folder = export(project, target, expect=2)
    for named in (
        "'user' (`features.hashed`)",
        "'tags' (`features.text`)",
        "'place' (`features.vector`)",
        "item × user",
    ):
        assert named in result.findings["not_exportable"]
    project.train(
        None, "--force", log={"label": "kind"}, split={"by": "none"}, model={"l2": 0.01, "kind": "multinomial"}
    )
    assert "multinomial" in export(project, target, expect=2)[0]["error"]
    assert not folder.exists()


def test_a_column_of_both_keys_and_numbers_with_platt_calibration(tmp_path, engines):
    project, log = Project(tmp_path), click_log(6000)
    features = {"categorical": ["item"], "numeric": ["item"], "binned": ["item"]}
    project.train(log, features=features, model={"l2": 0.1, "calibration": "platt"})
    model, rows = project.model, numbered({"item": [1, 25, 99, None]})
    assert model.scorer.calibration
    expected = {"logit": model.decision_function(rows), "probability": model.predict_proba(rows)[:, 1]}
    assert_scores(serve(export(project, "onnx")[1], rows.to_pydict()), expected)
    assert_scores(engines.score("duckdb", export(project, "duckdb")[1], rows), expected)


def test_a_model_with_joins_needs_rows_and_leaves_out_the_joins_that_they_have(tmp_path):
    project = Project(tmp_path)
    project.write("items.csv", pd.DataFrame({"item": range(30), "brand": ["a", "b"] * 15}))
    join, features = {"path": "items.csv", "on": "item"}, {"categorical": ["brand"]}
    project.train(click_log(300), log={"join": join}, split={"by": "none"}, features=features, model={"l2": 0.01})
    assert list(export(project, "duckdb")[0]["inputs"]) == ["item"]
    (tmp_path / "log.parquet").unlink()
    assert "--input" in export(project, "duckdb", expect=3)[0]["error"]
    result, _ = export(project, "duckdb", "--input", project.write("rows.csv", "brand,other\na,1\n"))
    assert (list(result["inputs"]), list(result["tables"])) == (["brand"], ["weights_brand"])


def test_a_model_of_the_first_key_rules_keeps_apart_what_it_kept_apart(tmp_path, engines):
    project, words = Project(tmp_path), ["Oslo", " Oslo", "Zo\u00eb", "Zoe\u0308", "1", "1.0", "1.00", "1e+00", None]
    project.train(click_log(200), split={"by": "none"}, features={"categorical": ["user"]}, model={"l2": 0.01})
    model = project.model
    coefficients = model.coefficients[:4].set_column(1, "value", pa.array(["Oslo", " Oslo", "Zo\u00eb", "1"]))
    coefficients = coefficients.set_column(2, "key", pa.array(hash_text(coefficients["value"].combine_chunks())))
    encoder = Encoder(model.scorer.features, coefficients, 200, key_rules=1)
    scorer = replace(model.scorer, encoder=encoder, weights=np.array([[0.5, 0, 1, 2, 3, 4]]))
    older = Model(scorer, coefficients, replace(model.preparation, key_rules=1), model.training)
    save_model(older, Location.of(project.current / "model"))
    rows = numbered({"user": words})
    expected = {"logit": older.decision_function(rows), "probability": older.predict_proba(rows)[:, 1]}
    assert len(set(expected["logit"])) == 5
    assert_scores(serve(export(project, "onnx")[1], rows.to_pydict()), expected)
    assert_scores(engines.score("duckdb", export(project, "duckdb")[1], rows), expected)


def test_a_clicks_only_model_is_refused(trained):
    model = trained.model
    log = model.preparation.log.model_copy(update={"clicks_only": True})
    with pytest.raises(ConfigError, match="clicks-only"):
        Terms.of(replace(model, preparation=replace(model.preparation, log=log)))
