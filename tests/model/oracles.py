"""What the model's tests compare with."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

UNSPLIT = {"by": "none"}


def reference(design, labels, l2, l1=0.0, weights=None):
    """scikit-learn's fit of the same objective."""
    total = len(labels) if weights is None else np.sum(weights)
    solver = "saga" if l1 else "newton-cg"
    return LogisticRegression(
        C=1 / ((l1 + l2) * total), l1_ratio=l1 / (l1 + l2), solver=solver, tol=1e-10, max_iter=20_000
    ).fit(design, labels, weights)


def standardized(values):
    return (values - np.mean(values, axis=0)) / np.std(values, axis=0)


def one_hot(*columns):
    keys = pd.Series(list(zip(*(column.astype(str) for column in columns), strict=True)))
    return pd.get_dummies(keys).to_numpy(float)


def default_design(log):
    """Of the features in `tests.support.CONFIG`."""
    return np.column_stack([one_hot(log.user), one_hot(log.item), standardized(log.price)])
