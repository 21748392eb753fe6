"""Every kind of feature that an export covers, on each engine, against `clickrank score`."""

import unicodedata
from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import onnx
import pyarrow as pa
import pytest
import sqlglot
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from clickrank.glm.factors import Factors
from clickrank.models.calibration import Calibration
from clickrank.models.persistence import save_model
from clickrank.storage.location import Location
from tests.export.engines import DATABASES, assert_scores, export, numbered, serve
from tests.support import Project

ODD = 'it\'s "odd" `x`; DROP TABLE candidates; -- \\ %s {a}'
USERS = [2**63 - 1, 2**63 - 2, -(2**63), 2**53 + 1, 2**53, 7, 12345678, None]
WORDS = [
    *("Zoë", "東京", "Oslo", "OSLO", "01", "1", "1.10", "1.5", "12e45", "0", "0.0000001", "12345678", "true", "NaN"),
    *("null", "\\N", "a × b", "a\\", "O'Hara", ODD, "2026-03-01", "2026-03-01 10:30:00.5", None),
]
TAGS = ["a", "b c", "é", "7", "x,y", "');--"]
FEATURES = {
    "categorical": ["user", ODD, "slot"],
    "numeric": ["price"],
    "raw": ["boost"],
    "binned": ["age"],
    "multi": {"tags": "|", "seen": ""},
    "crosses": [
        ["user", ODD, "age"],
        ["user", "tags"],
        ["tags", "tags"],
        ["seen", "tags"],
        ["slot", "price"],
        ["price", "boost"],
    ],
    "bins": 4,
}


def rows(count, seed):
    random = np.random.default_rng(seed)

    def pick(values):
        return [values[place] for place in random.integers(len(values), size=count)]

    def numbers():
        return pa.array(random.integers(-8, 9, count) / 4, mask=random.random(count) < 0.1)

    def lists():
        return [[*map(str, random.choice(TAGS, size))] if size >= 0 else None for size in random.integers(-1, 4, count)]

    return {
        "user": pick(USERS + [99] * seed),
        ODD: pick(WORDS + ["unseen"] * seed),
        "slot": pick([1, 2, 3]),
        "price": numbers(),
        "boost": numbers(),
        "age": numbers(),
        "tags": [items and " |".join(items + ["new"] * seed) for items in [one or None for one in lists()]],
        "seen": lists(),
    }


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Its factors and calibration are set, so that the test does not rest on a search choosing them."""
    project = Project(tmp_path_factory.mktemp("features"))
    random = np.random.default_rng(0)
    log = pa.table(rows(1500, 0) | {"click": random.integers(2, size=1500)})
    project.train(log, log={"time": None}, split={"by": "none"}, features=FEATURES, model={"l2": 0.002})
    model = project.model
    encoder, names = model.scorer.encoder, [feature.name for feature in model.scorer.features]
    numbers = sorted(map(names.index, ["user", ODD, "age", "tags"]))
    indices = np.concatenate([np.arange(*encoder.starts[number : number + 2])[2:] for number in numbers])
    factors = Factors(encoder.starts, indices, random.normal(0, 0.4, (len(indices), 3)))
    calibration = Calibration("isotonic", logits=(-1.0, -0.2, 0.1, 1.5), rates=(0.01, 0.3, 0.3, 0.9))
    scorer = replace(model.scorer, factors=factors, calibration=calibration)
    save_model(replace(model, scorer=scorer), Location.of(project.current / "model"))
    assert project.model.scorer.rank == 3
    (project.folder / "log.parquet").unlink()
    return project


@pytest.fixture(scope="module")
def exported(trained, request):
    folders = {}

    def folder(target):
        if target == "spark":
            request.getfixturevalue("spark")
        return folders.get(target) or folders.setdefault(target, export(trained, target)[1])

    return folder


def scores(project, table):
    model = project.model
    return {"logit": model.decision_function(table), "probability": model.predict_proba(table)[:, 1]}


def with_words(words):
    return numbered(rows(len(words), 1) | {ODD: words})


SPELLED = [
    *(unicodedata.normalize("NFD", "Zoë"), " Oslo ", "\tOslo\u00a0\n", "\u3000 東京", "1.0", "1.000", "01.0", "1.50"),
    *("1e-07", "1.0E-7", "1.2345678E7", "-0.0", "True", "TRUE", "", "  ", " null", "nan", "2026-03-01T00:00:00Z"),
    *("2026-03-01T10:30:00.500+00:00", "oslo", "1e+00"),
]
TYPED = [
    pa.array([1.0, 1.5, 1e-7, 12345678.0, -0.0, float("nan"), None, 1.1]),
    pa.array([Decimal("1.000"), Decimal("1.500"), Decimal("0.000"), Decimal("1.100"), None]),
    pa.array([True, False, None]),
    pa.array([date(2026, 3, 1), None]),
    pa.array([datetime(2026, 3, 1, tzinfo=UTC), datetime(2026, 3, 1, 10, 30, 0, 500_000, UTC), None]),
]


@pytest.mark.parametrize("dialect", DATABASES)
def test_a_query_gives_the_scores_of_the_model(trained, exported, engines, dialect):
    candidates = with_words(WORDS * 8 + SPELLED)
    found = engines.score(dialect, exported(dialect), candidates)
    assert list(found.columns) == [*candidates.column_names, "logit", "probability"]
    assert found["user"].tolist() == candidates["user"].to_pylist()
    assert_scores(found, scores(trained, candidates))


@pytest.mark.parametrize("dialect", [*DATABASES[:2], pytest.param("spark", marks=pytest.mark.slow)])
def test_a_key_is_the_same_in_any_type(trained, exported, engines, dialect):
    for words in TYPED:
        candidates = with_words(words)
        assert_scores(engines.score(dialect, exported(dialect), candidates), scores(trained, candidates))


@pytest.mark.parametrize("dialect", [*DATABASES[:2], pytest.param("spark", marks=pytest.mark.slow)])
def test_other_types_of_numbers_and_lists_and_rows_that_score_refuses(trained, exported, engines, dialect):
    changed = {
        "price": ["1.5", "NA", " -2e0 ", "yes", "12 kg", "1", "1"],
        "boost": pa.array([0.1, float("nan"), 1, 1, 1, float("inf"), 1], pa.float32()),
        "user": [7.0, 12345678.0, None, 7.0, 7.0, 7.0, 2.0**53],
        "tags": [["a", " a", None], [], None, ["x,y", "7.0"], [], [], []],
        "seen": ["a,b c", "", None, "a,,a", "", "", ""],
    }
    candidates = numbered(rows(7, 1) | changed)
    found = engines.score(dialect, exported(dialect), candidates)
    assert_scores(found[:4], scores(trained, candidates[:4]))
    assert found[4:][["logit", "probability"]].isna().all(axis=None)


def test_sqlite_runs_a_query_that_sqlglot_translated(tmp_path, engines):
    project = Project(tmp_path)
    features = FEATURES | {"multi": {"tags": "|"}, "crosses": [["user", "tags"], ["tags", "tags"], ["slot", "price"]]}
    log = pa.table(rows(600, 0) | {"click": np.arange(600) % 2})
    project.train(log, log={"time": None}, split={"by": "none"}, features=features, model={"l2": 0.002})
    result, folder = export(project, "sqlite")
    assert "not in sqlite" in result.findings["not_run"]
    candidates = numbered(rows(200, 1) | {"user": [7, 2**63 - 1] * 100}).drop_columns("seen")
    assert_scores(engines.score("sqlite", folder, candidates), scores(project, candidates))


@pytest.mark.parametrize("dialect", ["bigquery", "snowflake"])
def test_other_dialects_get_one_query_in_their_own_syntax(exported, dialect):
    [query] = sqlglot.parse((exported(dialect) / "score.sql").read_text(), dialect)
    tables = {table.name for table in query.find_all(sqlglot.exp.Table)}
    assert {file.stem for file in (exported(dialect) / "tables").iterdir()} <= tables


def test_a_graph_gives_the_scores_of_the_model(trained, exported):
    candidates = with_words(WORDS * 8 + SPELLED)
    [seen] = [one for one in onnx.load(exported("onnx") / "model.onnx").graph.input if one.name == "seen"]
    assert seen.doc_string == "string, with '|' between items"  # One of its items holds a comma.
    columns = candidates.to_pydict()
    columns["seen"] = [(items and "|".join(items)) or None for items in columns["seen"]]
    assert_scores(serve(exported("onnx"), columns), scores(trained, candidates))


PADDING = st.text(" \t\n\u00a0\u2003\u200b", max_size=2)
NEARLY_KNOWN = st.tuples(PADDING, st.sampled_from(WORDS[:-1]), st.sampled_from(["", ".0", ".00", "0", "."]), PADDING)


@settings(max_examples=4, phases=[Phase.generate])
@given(st.lists(NEARLY_KNOWN.map("".join), min_size=60, max_size=60))
def test_keys_have_the_identity_that_the_model_gives_them(trained, exported, engines, words):
    candidates = with_words(words).drop_columns("seen").append_column("seen", pa.array(["a"] * len(words)))
    expected = scores(trained, candidates)
    assert_scores(serve(exported("onnx"), candidates.to_pydict()), expected)
    assert_scores(engines.score("duckdb", exported("duckdb"), candidates), expected)


@pytest.mark.parametrize("count", [0, 1])
def test_a_graph_scores_no_rows_and_a_row_of_nulls(trained, exported, count):
    columns = {name: [None] * count for name in rows(1, 0)}
    assert_scores(serve(exported("onnx"), columns), scores(trained, pa.table(columns)))


def test_a_graph_has_standard_operators_and_one_input_for_each_column(exported):
    model = onnx.load(exported("onnx") / "model.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert {opset.domain for opset in model.opset_import} == {"", "ai.onnx.ml"}
    types = {one.name: onnx.TensorProto.DataType.Name(one.type.tensor_type.elem_type) for one in model.graph.input}
    assert types == {name: "DOUBLE" if name in ("price", "boost", "age") else "STRING" for name in rows(1, 0)}
    assert {len(one.type.tensor_type.shape.dim) for one in [*model.graph.input, *model.graph.output]} == {1}


@pytest.mark.slow
def test_more_factors_than_a_row_of_postgres_has_columns(tmp_path, engines):
    project, random = Project(tmp_path), np.random.default_rng(0)
    columns = {f"c{number}": random.integers(4, size=300) for number in range(8)}
    log, features = pa.table(columns | {"click": np.arange(300) % 2}), {"categorical": list(columns)}
    project.train(log, log={"time": None}, split={"by": "none"}, features=features, model={"l2": 0.01})
    model = project.model
    indices = model.scorer.encoder.coefficient_indices()
    factors = Factors(model.scorer.encoder.starts, indices, random.normal(0, 0.1, (len(indices), 256)))
    save_model(replace(model, scorer=replace(model.scorer, factors=factors)), Location.of(project.current / "model"))
    candidates = numbered(columns)
    assert_scores(engines.score("postgres", export(project, "postgres")[1], candidates), scores(project, candidates))
