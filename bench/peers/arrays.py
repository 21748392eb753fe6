"""Classifiers on arrays. Each scikit-learn solver gets the loosest tolerance that reaches the target."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import linear_model

from bench.batch import report_cases
from bench.fit.arrays import ArrayProblem
from bench.peers import Report
from clickrank.sklearn import LogisticRegression

TARGET_GAP = 1e-4
TOLERANCES = 10 ** -np.arange(1, 9, 0.5)
SOLVERS = ["newton-cholesky", "newton-cg", "lbfgs", "liblinear", "sag"]
CHOLESKY_COLUMNS = 5_000  # it holds the whole Hessian
SHORTEST_TIMING = 0.2


@dataclass(frozen=True)
class _Trials:
    problem: ArrayProblem
    X: Any
    y: np.ndarray
    optimum: float

    @classmethod
    def of(cls, problem: ArrayProblem) -> "_Trials":
        """Should a solver beat this optimum, its gap would show as negative."""
        X, y = problem.generate()
        return cls(problem, X, y, problem.objective(LogisticRegression(problem.l2, tol=1e-8).fit(X, y), X, y))

    def timed(self, model: Any, **figures: str) -> Report:
        """A quick fit is repeated, and its median taken."""
        seconds = []
        while sum(seconds) < SHORTEST_TIMING:
            began = time.perf_counter()
            model.fit(self.X, self.y)
            seconds.append(time.perf_counter() - began)
        gap = self.problem.objective(model, self.X, self.y) / self.optimum - 1
        median = float(np.median(seconds))
        return Report({"milliseconds": round(1000 * median, 1), "gap": gap, **figures}, seconds=median)


def clickrank(scratch: Path, problems: list[ArrayProblem]) -> Report:
    """Its tolerance is an estimate of the gap, so it is set well below the target."""
    reports = [(one.name, _Trials.of(one).timed(LogisticRegression(one.l2, tol=TARGET_GAP / 3))) for one in problems]
    return report_cases(scratch, reports)


def scikit_learn(scratch: Path, problems: list[ArrayProblem]) -> Report:
    return report_cases(scratch, [(one.name, _fastest(_Trials.of(one))) for one in problems])


def _fastest(trials: _Trials) -> Report:
    best = None
    for solver in SOLVERS:
        if solver == "newton-cholesky" and trials.X.shape[1] > CHOLESKY_COLUMNS:
            continue
        for tolerance in TOLERANCES:
            model = linear_model.LogisticRegression(solver=solver, tol=tolerance, max_iter=5000)
            report = trials.timed(model, solver=solver)
            if best and report.seconds > best.seconds:
                break
            if report.figures["gap"] <= TARGET_GAP:
                best = report
                break
    assert best, "No solver reached the target."
    return best
