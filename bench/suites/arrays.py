"""`clickrank.sklearn.LogisticRegression` beside scikit-learn's fastest solver, to within 1e-4 of the optimum.

The large inputs have a fifth of `--rows`.
"""

from collections.abc import Iterator
from itertools import product

from bench.batch import Batch
from bench.contest import Contest, Options
from bench.fit.arrays import ArrayProblem

SMALL_ROWS = 2_000


def contests(options: Options) -> Iterator[Contest]:
    sizes = sorted({SMALL_ROWS, *(rows // 5 for rows in options.rows)})
    problems = [ArrayProblem(*fields) for fields in product(sizes, ["dense", "sparse"], options.seeds)]
    batches = [
        Batch("clickrank", "arrays:clickrank", is_peer=False, problems=problems),
        Batch("scikit-learn", "arrays:scikit_learn", is_peer=True, problems=problems),
    ]
    for problem in problems:
        yield Contest(problem.name, [batch.contender(problem.name) for batch in batches])
