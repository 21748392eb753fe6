"""The fit alone, on identical features, to within 1e-4 of the optimum of the objective that each solves."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench import ours
from bench.click_log import day_file
from bench.contest import Contest, Options
from bench.fit.optimum import Optimum, solve
from bench.fit.problem import Problem, encode
from bench.logs.cache import cached
from bench.logs.generated import TRAINING_DAYS, generated_logs
from bench.logs.variants import all_categorical
from bench.peers import peer
from bench.task import Task


def contests(options: Options) -> Iterator[Contest]:
    for log in generated_logs(options):
        task = all_categorical(log)
        folder = cached(log.folder / "problem", partial(_write_problem, task))
        settings = {"features.min_count": Problem.load(folder).min_count, "model.engine": "spark"}
        contenders = [
            ours.fit(task, settings, Optimum.load(folder).free_bias),
            peer("Snap ML", "solvers:snap_ml", folder=folder),
            peer("MLlib", "mllib_fit:fit", folder=folder),
            peer("LIBLINEAR", "solvers:liblinear", folder=folder),
            peer("scikit-learn", "solvers:scikit_learn", folder=folder),
        ]
        yield Contest(log.name, contenders)


def _write_problem(task: Task, folder: Path) -> None:
    files = [day_file(task.path, day) for day in range(TRAINING_DAYS)]
    problem = encode(files, task.categorical, task.label, task.l2)
    problem.save(folder)
    solve(problem).save(folder)
