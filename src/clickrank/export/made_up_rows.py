"""Makes up rows from what a model knows, so that an export can be checked without the log."""

from typing import Any

import numpy as np
import pyarrow as pa

from clickrank.export.terms import Factor, Terms
from clickrank.features.keyed import Bins, Multi

_ROWS = 300


def made_up_rows(terms: Terms) -> pa.Table:
    """Each keyed term has its turn to fill a row with a combination that it knows, which chance would rarely give."""
    random = np.random.default_rng(0)
    rows = max(_ROWS, 3 * len(terms.keyed))
    columns: dict[str, list[Any]] = {
        name: [None] * rows if factor else random.normal(size=rows).tolist() for name, factor in terms.columns.items()
    }
    for numbers in (term.numbers for term in terms.numbers if len(term.numbers.source.columns) == 1):
        if not terms.columns[name := numbers.source.columns[0]]:
            columns[name] = random.normal(numbers.mean[0], numbers.deviation[0], rows).tolist()
    everywhere = [(term, np.arange(rows)) for term in terms.keyed]
    in_turn = [(term, np.arange(turn, rows, len(terms.keyed))) for turn, term in enumerate(terms.keyed)]
    for term, places in [*everywhere, *in_turn]:
        chosen = random.integers(len(term.weights), size=len(places))
        for factor, keys in zip(term.factors, term.keys, strict=True):
            if not (isinstance(factor, Bins) and terms.columns[factor.column]):
                column = columns[factor.column]
                for place, key in zip(places, keys.take(chosen).to_pylist(), strict=True):
                    column[place] = _cell(factor, key, column[place])
    kinds = {name: _type_of(factor) for name, factor in terms.columns.items()}
    return pa.table(columns, schema=pa.schema(kinds))


def _cell(factor: Factor, key: str | None, before: Any) -> Any:
    if isinstance(factor, Multi):
        if factor.separator:
            return f"{before}{factor.separator}{key}" if before else key
        return [*(before or []), key]
    if isinstance(factor, Bins) and key:
        lower_edges = [min(factor.edges, default=0) - 1, *factor.edges]
        return lower_edges[factor.names().index(key).as_py()]
    return key


def _type_of(factor: Factor | None) -> pa.DataType:
    if isinstance(factor, Multi) and not factor.separator:
        return pa.list_(pa.string())
    return pa.string() if factor else pa.float64()
