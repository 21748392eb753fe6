import numpy as np
import pytest
from chispa import assert_df_equality
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.feature import SQLTransformer
from pyspark.ml.linalg import Vectors
from sklearn.metrics import roc_auc_score

import clickrank
from clickrank.errors import ConfigError, DataError
from clickrank.ml import ClickClassifier
from tests.fixtures.oracles import default_design, reference
from tests.fixtures.tastes import taste_log
from tests.support import click_log

LOG = click_log(1500)
DESIGN = default_design(LOG)


@pytest.fixture(scope="module")
def frame(spark):
    """Dense and sparse rows are mixed, as VectorAssembler mixes them."""
    vectors = [
        Vectors.dense(row) if number % 3 else Vectors.sparse(len(row), np.flatnonzero(row), row[row != 0])
        for number, row in enumerate(DESIGN)
    ]
    rows = zip(LOG.user, LOG.item, LOG.price, LOG.click, vectors, strict=True)
    return spark.createDataFrame(list(rows), ["user", "item", "the.price", "click", "features"]).cache()


def probabilities(scored):
    return np.array([row.probability.toArray() for row in scored.select("probability").collect()])


def test_in_a_pipeline_that_is_saved_and_loaded(spark, frame, tmp_path):
    settings = spark.sql("SET").collect()
    classifier = ClickClassifier(categoricalCols=["user", "item"], numericCols=["the.price"]).setL2(0.003)
    labelled = SQLTransformer(statement="SELECT *, CAST(click AS double) AS label FROM __THIS__")
    Pipeline(stages=[labelled, classifier]).save(str(tmp_path / "unfitted"))
    Pipeline.load(str(tmp_path / "unfitted")).fit(frame).save(str(tmp_path / "fitted"))
    scored = PipelineModel.load(str(tmp_path / "fitted")).transform(frame).cache()
    expected = reference(DESIGN, LOG.click, 0.003).predict_proba(DESIGN)
    assert probabilities(scored) == pytest.approx(expected, abs=1e-5)
    assert [row.prediction for row in scored.collect()] == expected.argmax(axis=1).tolist()
    assert_df_equality(scored.select(["user", "item", "`the.price`", "click", "features"]), frame)
    auc = BinaryClassificationEvaluator(numBins=0).evaluate(scored)
    assert auc == pytest.approx(roc_auc_score(LOG.click, expected[:, 1]), abs=1e-4)
    [folder] = (tmp_path / "fitted").glob("stages/*/model")
    assert sorted(file.name for file in folder.iterdir()) == ["model.json", "weights.parquet"]
    loaded = clickrank.load(folder.parent)
    assert loaded.predict_proba(LOG.rename(columns={"price": "the.price"})) == pytest.approx(expected, abs=1e-5)
    assert spark.sql("SET").collect() == settings


def test_an_assembled_vector_gives_mllibs_model(frame):
    theirs = LogisticRegression(labelCol="click", regParam=0.003, standardization=False, tol=1e-10).fit(frame)
    ours = ClickClassifier(labelCol="click", l2=0.003).fit(frame)
    assert probabilities(ours.transform(frame)) == pytest.approx(probabilities(theirs.transform(frame)), abs=1e-4)


def test_factors_on_an_assembled_vector_are_saved_and_loaded(spark, tmp_path):
    log = taste_log(8000, users=40, items=30)
    columns = np.stack([log["user"].str[1:].astype(int), 40 + log["item"]], axis=1).tolist()
    vectors = [Vectors.sparse(70, pair, [1.0, 1.0]) for pair in columns]
    rows = spark.createDataFrame(list(zip(vectors, log["click"], strict=True)), ["features", "label"])
    fitted = ClickClassifier(l2=1e-4, factors="auto").fit(rows)
    fitted.save(str(tmp_path / "fitted"))
    found = probabilities(type(fitted).load(str(tmp_path / "fitted")).transform(rows))[:, 1]
    assert roc_auc_score(log["click"], found) > roc_auc_score(log["click"], log["truth"]) - 0.02


def test_classes_come_in_the_order_of_their_numbers_and_the_penalty_is_chosen(frame, tmp_path):
    labelled = frame.selectExpr("features", "CAST(item % 12 AS double) AS label")
    classifier = ClickClassifier(vectorCols=["features"], kind="multinomial", workDir=str(tmp_path))
    model = classifier.fit(labelled)
    rows = model.transform(labelled).collect()
    assert model.classes == [str(number) for number in range(12)]
    assert all(row.prediction == row.label == row.probability.argmax() for row in rows)
    assert model.summary["rows"]["validation"] == pytest.approx(150, abs=40)
    assert not list(tmp_path.iterdir())


def test_mistakes_are_named(frame):
    with pytest.raises(TypeError, match="Did you mean 'categoricalCols'"):
        ClickClassifier(categoricalCol=["user"])
    with pytest.raises(ConfigError, match=r"model\.l2"):
        ClickClassifier(labelCol="click", l2=-1.0).fit(frame)
    with pytest.raises(DataError, match="no column 'users'"):
        ClickClassifier(labelCol="click", categoricalCols=["users"]).fit(frame)
