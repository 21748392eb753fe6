"""LightGBM on a small CSV log, tuned on the validation rows."""

from itertools import product
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
from scipy import sparse
from sklearn.metrics import log_loss

from bench.peers import Report
from bench.peers.scikit_learn import one_hot, read_split
from bench.task import Task

COMMON = {"objective": "binary", "learning_rate": 0.1, "feature_fraction": 0.8, "verbose": -1, "num_threads": 1}
LEAVES = (4, 16, 64)
L2_AND_LEAF_ROWS = ((1, 10), (20, 50))
MOST_TREES, PATIENCE = 2000, 30


def train(scratch: Path, task: Task) -> Report:
    """Choose the encoding, the settings and the number of trees on validation, fit again, and evaluate on test."""
    log, training, test = read_split(task)
    labels, wide = log.eval(task.label).to_numpy(int), one_hot(log, task)
    codes = np.column_stack([log[name].astype("category").cat.codes for name in task.categorical])
    lists = wide[:, int((codes.max(axis=0) + 1).sum()) :]
    encodings = [(wide, []), (sparse.hstack([codes, lists], format="csr"), list(range(len(task.categorical))))]

    def rows(encoding: int, chosen: np.ndarray, **options: Any) -> lightgbm.Dataset:
        matrix, categories = encodings[encoding]
        return lightgbm.Dataset(matrix[chosen].astype(float), labels[chosen], categorical_feature=categories, **options)

    trials = []
    for encoding, leaves, (l2, leaf_rows) in product(range(len(encodings)), LEAVES, L2_AND_LEAF_ROWS):
        settings = COMMON | {"num_leaves": leaves, "lambda_l2": l2, "min_data_in_leaf": leaf_rows}
        fitted = rows(encoding, training)
        validation = rows(encoding, ~training & ~test, reference=fitted)
        stop = lightgbm.early_stopping(PATIENCE, verbose=False)
        model = lightgbm.train(settings, fitted, MOST_TREES, [validation], callbacks=[stop])
        trials.append((model.best_score["valid_0"]["binary_logloss"], encoding, settings, model.best_iteration))
    _, encoding, settings, trees = min(trials, key=lambda trial: trial[0])
    predicted = lightgbm.train(settings, rows(encoding, ~test), trees).predict(
        encodings[encoding][0][test].astype(float)
    )
    return Report({"test log loss": log_loss(labels[test], predicted, labels=[0, 1])})
