"""A model of each format version must keep giving the scores that it gave when it was written."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import clickrank
from clickrank.errors import DataError
from clickrank.models.persistence import FORMAT_VERSION
from tests.golden.make import top_lists

GOLDEN = Path(__file__).parent


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_the_same_scores(project, monkeypatch, version):
    golden, run = GOLDEN / f"v{version}", "20260307T000000000Z-0000"
    shutil.copytree(golden / "model", project.output / "runs" / run / "model")
    project.write("out/current.json", f'{{"run": "{run}"}}')
    monkeypatch.chdir(golden)  # The side table's path is relative.
    scored = project.configure().apply("score", golden / "rows.parquet", "--keep", "user,item")
    pd.testing.assert_frame_equal(scored, pd.read_csv(golden / "scores.csv"), check_dtype=False, rtol=0, atol=1e-6)
    assert project.model.exposure.weight == 0.5


def test_the_same_lists_from_a_clicks_only_model():
    golden = GOLDEN / "v2" / "clicks_only"
    expected = pd.read_csv(golden / "lists.csv")
    pd.testing.assert_frame_equal(top_lists(clickrank.load(golden)), expected, check_dtype=False, rtol=0, atol=1e-4)


@pytest.mark.parametrize("model", ["v1/model", "v2/clicks_only/model"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_bytes(file.read_bytes()[:-20])])
def test_any_file_that_is_missing_or_cut_short_is_noticed(tmp_path, damage, model):
    model = GOLDEN / model
    files = [file.relative_to(model) for file in model.rglob("*.parquet")]
    assert len(files) >= 4
    for number, file in enumerate(files):
        damage(shutil.copytree(model, tmp_path / str(number)) / file)
        with pytest.raises(DataError, match="The model is damaged"):
            clickrank.load(tmp_path / str(number))
