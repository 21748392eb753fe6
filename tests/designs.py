"""Encoded rows whose dense form is known."""

import numpy as np

from clickrank.arrays import offsets_of
from clickrank.glm.blocks import Block
from clickrank.glm.matrices import Dense, OneHot, Sparse, packed


def random_rows(seed, rows=60, one_hots=6, classes=1):
    """A block with every kind of matrix, and the same rows as a dense design."""
    random = np.random.default_rng(seed)
    design, matrices = [np.ones((rows, 1))], []

    def width():
        return sum(part.shape[1] for part in design)

    for _ in range(one_hots):
        codes = random.integers(0, 4, rows).astype(np.uint8)
        matrices.append(OneHot(codes[None], np.array([width()])))
        design.append(np.diag([0, 1, 1, 1])[codes])
    numbers = random.normal(size=(2, rows))
    matrices.append(Dense(numbers, width() + np.arange(2)))
    design.append(numbers.T)
    for is_valued in (False, True):
        cells = (random.random((rows, 3)) < 0.4) * (random.normal(size=(rows, 3)) if is_valued else 1.0)
        slots = (np.nonzero(cells)[1] + width()).astype(np.uint32)
        values = cells[cells != 0] if is_valued else np.zeros(0)
        matrices.append(Sparse(offsets_of(np.count_nonzero(cells, axis=1)), slots, values))
        design.append(cells)
    labels = random.integers(0, max(classes, 2), (1, rows)).astype(np.uint16)
    return Block(packed(matrices), labels, random.random(rows) + 0.5), np.hstack(design)
