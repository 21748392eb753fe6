"""A column that was kept must come back as Parquet gives it, in value and in type."""

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clickrank.io.dataset import Dataset, Origin
from clickrank.io.staging import write_fragments
from clickrank.storage.location import Location
from clickrank.training import resources
from tests.support import click_log

INTEGERS = {pa.int16(): (-(2**15), 2**15 - 1), pa.int64(): (-(2**63), 2**63 - 1), pa.uint64(): (0, 2**64 - 1)}


def dataset(folder, *tables):
    footers = [footer for table in tables for footer in write_fragments([table], Location.of(folder))]
    return Dataset.of("log", [Origin("log", footers, {}, False)])


@st.composite
def integer_columns(draw):
    kind = draw(st.sampled_from(list(INTEGERS)))
    edges = [sign * 2**bits + step for bits in (0, 7, 8, 15, 16, 31, 32, 63) for sign in (1, -1) for step in (-1, 0)]
    fitting = [edge for edge in edges if INTEGERS[kind][0] <= edge <= INTEGERS[kind][1]]
    return pa.array(draw(st.lists(st.none() | st.sampled_from(fitting), min_size=1, max_size=4)), kind)


@given(integer_columns())
def test_integers_of_any_range_are_unchanged(tmp_path_factory, column):
    folder = tmp_path_factory.mktemp("integers")
    [fragment] = dataset(folder, pa.table({"n": column})).fragments
    for _ in range(2):
        assert fragment.cached_in(folder / "kept").read(["n"]).equals(pa.table({"n": column}))


@pytest.mark.parametrize("distinct", [0, 255, 256, 257, 70_000])
def test_kept_columns_need_the_file_no_more(tmp_path, distinct):
    texts = [None, *map(str, range(distinct))] * 2
    [fragment] = dataset(tmp_path, pa.table({"id": pa.array(texts, pa.string()), "n": range(len(texts))})).fragments
    cached, expected = fragment.cached_in(tmp_path / "kept"), fragment.read(["id", "N"])
    assert cached.read(["id"]).equals(expected.select(["id"]))
    assert cached.read(["id", "N"]).equals(expected)
    fragment.file.delete()
    assert cached.read(["id", "N"]).equals(expected)


def test_only_the_fragments_that_fit_are_cached(tmp_path, monkeypatch):
    data = dataset(tmp_path, *[pa.table({"n": range(1000)})] * 5)
    monkeypatch.setattr(resources, "memory_limit", lambda: 8 * 4 * 10 * 2500)
    cached = resources.with_column_cache(data, 10, tmp_path)
    assert [bool(fragment.column_cache) for fragment in cached.fragments] == [True, True, False, False, False]


def test_a_training_on_spark_leaves_nothing_in_the_temporary_folder(project, tmp_path_factory, monkeypatch):
    temporary = tmp_path_factory.mktemp("temporary")
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    project.train(click_log(), model={"engine": "spark", "l2": 0.01})
    assert [file for file in temporary.rglob("*") if file.is_file()] == []
