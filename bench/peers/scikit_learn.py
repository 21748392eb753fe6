"""scikit-learn on a small CSV log, tuned with care: the loss to match where time hardly matters."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import MultiLabelBinarizer, OneHotEncoder

from bench.peers import Report
from bench.task import Task

INVERSE_PENALTIES = np.logspace(-3, 1, 9)


def train(scratch: Path, task: Task) -> Report:
    """Choose the penalty on validation, fit again on train and validation, and evaluate on test."""
    log, training, test = read_split(task)
    matrix, labels = one_hot(log, task), log.eval(task.label).to_numpy(int)

    def loss(inverse_penalty: float, fitted: np.ndarray, evaluated: np.ndarray) -> float:
        model = LogisticRegression(C=inverse_penalty, solver="newton-cg", tol=1e-6)
        model.fit(matrix[fitted], labels[fitted])
        return log_loss(labels[evaluated], model.predict_proba(matrix[evaluated]), labels=[0, 1])

    best = min(INVERSE_PENALTIES, key=lambda candidate: loss(candidate, training, ~training & ~test))
    return Report({"test log loss": loss(best, ~test, test)})


def read_split(task: Task) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The joined log, and which of its rows are for training and for the test."""
    log = pd.read_csv(task.path)
    if task.join:
        log = log.merge(pd.read_csv(task.join.path), on=task.join.on, how="left")
    time_format = {"unit": "s"} if task.time_is_epoch else {"format": "ISO8601"}
    times = pd.to_datetime(log[task.time], utc=True, **time_format)
    return log, (times < task.validation_start).to_numpy(), (times >= task.test_start).to_numpy()


def one_hot(log: pd.DataFrame, task: Task) -> sparse.csr_matrix:
    """Encoding every row leaks nothing: the penalty holds the weight of a value that is not fitted at 0."""
    blocks = [OneHotEncoder().fit_transform(log[task.categorical])]
    for name, separator in task.multi.items():
        blocks.append(MultiLabelBinarizer(sparse_output=True).fit_transform(log[name].str.split(separator)))
    return sparse.hstack(blocks, format="csr")
