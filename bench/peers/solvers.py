"""The single-machine solvers' fit alone. Each has the matrix in memory, in its own format, beforehand."""

import os
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from bench.fit.objective import objective
from bench.fit.optimum import Optimum
from bench.fit.problem import Problem
from bench.fit.search import Attempt, loosest
from bench.peers import Report

EPOCHS = (*range(1, 20), *range(20, 40, 3), *range(40, 200, 10))  # each step of the search is a whole fit
Solution = tuple[float, np.ndarray, int]  # bias, weights, passes


def snap_ml(scratch: Path, folder: Path) -> Report:
    """Dual coordinate descent on every core, in float32. Its bias is penalized, and costs it no time."""
    from snapml import LogisticRegression

    problem = Problem.load(folder)
    matrix, labels = problem.matrix(np.float32), problem.labels.astype(np.float32)

    def solve(epochs: float) -> Solution:
        model = LogisticRegression(
            regularizer=problem.l2 * problem.rows,
            fit_intercept=True,
            dual=True,
            n_jobs=os.cpu_count(),
            max_iter=epochs,
            tol=1e-12,
        ).fit(matrix, labels)
        return model.intercept_, model.coef_, int(epochs)

    return _time_loosest(solve, folder, "snap-ml", "max_iter={}", EPOCHS, usual=8, penalizes_bias=True)


def liblinear(scratch: Path, folder: Path) -> Report:
    """Dual coordinate descent, quicker here than its Newton method. It has one thread.

    Its bias is penalized. It has no limit on epochs to set, and its tolerance is on the worst single row,
    so the loosest one that reaches the gap may go far beyond it.
    """
    from liblinear import liblinear as native
    from liblinear.liblinearutil import train

    problem = Problem.load(folder)
    rows = native.problem(problem.labels, problem.matrix(np.float32), bias=1)

    def solve(tolerance: float) -> Solution:
        printed: list[bytes] = []
        parameter = native.parameter(f"-s 7 -B 1 -c {_inverse_penalty(problem)} -e {tolerance}")
        parameter.print_func = native.PRINT_STRING_FUN(printed.append)
        model = train(rows, parameter)
        *weights, bias = np.ctypeslib.as_array(model.w, (problem.features + 1,)).tolist()
        sign = 1 if model.get_labels()[0] == 1 else -1
        return sign * bias, sign * np.array(weights), int(re.findall(rb"#iter = (\d+)", b"".join(printed))[0])

    tolerances = (10, 8, 6, 5, 4.5, 4, 3.5, 3, 2, 1, 0.3, 0.1)
    return _time_loosest(solve, folder, "liblinear", "-e {}", tolerances, usual=4, penalizes_bias=True)


def scikit_learn(scratch: Path, folder: Path) -> Report:
    """SAG, which on a million rows beat SAGA and Newton-CG. Its `liblinear` solver has a row of its own."""
    from sklearn.linear_model import LogisticRegression

    problem = Problem.load(folder)
    matrix = problem.matrix(np.float32)

    def solve(epochs: float) -> Solution:
        model = LogisticRegression(C=_inverse_penalty(problem), solver="sag", max_iter=epochs, tol=0)
        model.set_params(random_state=0).fit(matrix, problem.labels)
        return model.intercept_, model.coef_, int(epochs)

    return _time_loosest(solve, folder, "scikit-learn", "max_iter={}", EPOCHS, usual=10, penalizes_bias=False)


def _inverse_penalty(problem: Problem) -> float:
    return 1 / (problem.l2 * problem.rows)


def _time_loosest(
    solve: Callable[[float], Solution],
    folder: Path,
    name: str,
    setting_format: str,
    settings: Sequence[float],
    usual: float,
    penalizes_bias: bool,
) -> Report:
    problem, optimum = Problem.load(folder), Optimum.load(folder)
    least = optimum.penalized_bias if penalizes_bias else optimum.free_bias

    def attempt(setting: float) -> Attempt:
        started = time.perf_counter()
        bias, weights, passes = solve(setting)
        seconds = time.perf_counter() - started
        value, _ = objective(problem, np.append(bias, weights), penalizes_bias)
        return Attempt(seconds, value / least - 1, passes)

    setting, best = loosest(attempt, settings, usual, folder / f"{name}.json")
    return best.report(problem, setting_format.format(setting))
