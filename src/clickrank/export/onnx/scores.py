"""Builds the graph that gives each row its logit and probability.

Every keyed value becomes a matrix of codes, with a row for each candidate and a column for each item of a list. Code
0 stands for a value that has no weight.
"""

from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from onnx import GraphProto, TensorProto

from clickrank.export.onnx.graph import Graph
from clickrank.export.onnx.keys import canonical
from clickrank.export.spellings import other_spellings
from clickrank.export.terms import Factor, KeyedTerm, NumberTerm, Terms, line_segments
from clickrank.features.keyed import Bins, Multi
from clickrank.features.numeric import History, Scaled
from clickrank.numerics.arrays import Array

OUTPUTS = ("logit", "probability")


def score_graph(terms: Terms, separators: Mapping[str, str]) -> GraphProto:
    """`separators` has the text between the items of each list."""
    scores = _Scores(terms, separators)
    graph, logit = scores.graph, scores.logit()
    for name, value in zip(OUTPUTS, (logit, scores.probability(logit)), strict=True):
        graph.several([name], "Identity", value)
    inputs = {name: TensorProto.STRING if keyed else TensorProto.DOUBLE for name, keyed in terms.columns.items()}
    return graph.finished(inputs, dict.fromkeys(OUTPUTS, TensorProto.DOUBLE), ["rows"])


class _Scores:
    def __init__(self, terms: Terms, separators: Mapping[str, str]) -> None:
        self.graph, self._terms = Graph(), terms
        factors = dict.fromkeys(factor for term in terms.keyed for factor in term.factors)
        self._keys = {one: one.names() if isinstance(one, Bins) else terms.known_keys(one) for one in factors}
        self._codes: dict[Factor, str] = {one: self._bin_codes(one) for one in factors if isinstance(one, Bins)}
        if texts := [factor for factor in factors if not isinstance(factor, Bins)]:
            self._codes |= self._text_codes(texts, separators)

    def logit(self) -> str:
        graph, terms = self.graph, self._terms
        parts = [graph("Expand", terms.bias, graph("Shape", next(iter(terms.columns))))]
        parts += [part for term in terms.numbers for part in self._number_parts(term)]
        vectors = []
        for term in terms.keyed:
            codes, places = self._term_codes(term)
            part = self._summed(term.weights, codes, places)
            parts.append(graph("Mul", part, self._standardized(term.numbers)[0][0]) if term.numbers else part)
            if term.vectors is not None:
                vector = self._summed(term.vectors, codes, places)
                own = self._summed(-(term.vectors**2).sum(axis=1) / 2, codes, places)
                if term.has_lists:
                    known = graph("Max", self._summed(np.ones(len(places)), codes, places), 1.0)
                    vector = graph("Div", vector, graph("Unsqueeze", graph("Sqrt", known), [1]))
                    own = graph("Div", own, known)
                vectors.append(vector)
                parts.append(own)
        if vectors:
            parts.append(graph("Mul", graph("ReduceSumSquare", graph.total(vectors), [1], keepdims=0), 0.5))
        return graph.total(parts)

    def probability(self, logit: str) -> str:
        graph, calibration = self.graph, self._terms.calibration
        if calibration and calibration.method == "isotonic":
            starts, rates, slopes = line_segments(calibration)
            logit = graph("Max", logit, starts[0])
            piece = graph("Sub", self._edges_reached(logit, starts), 1)
            start, rate, slope = (graph("Gather", values, piece) for values in (starts, rates, slopes))
            return graph("Add", rate, graph("Mul", slope, graph("Sub", logit, start)))
        if calibration:
            logit = graph("Add", graph("Mul", logit, calibration.slope), calibration.intercept)
        # ONNX Runtime's Sigmoid would round small probabilities, and with them the order of a list.
        return graph("Reciprocal", graph("Add", graph("Exp", graph("Neg", logit)), 1.0))

    def _number(self, column: str) -> str:
        if not self._terms.columns[column]:
            return column
        graph = self.graph
        is_null = graph("Equal", column, graph.text(""))
        return graph("Cast", graph("Where", is_null, graph.text("NaN"), column), to=TensorProto.DOUBLE)

    def _filled(self, numbers: str, filler: float) -> str:
        return self.graph("Where", self.graph("IsNaN", numbers), filler, numbers)

    def _standardized(self, scaled: Scaled) -> tuple[list[str], str]:
        """Returns each dimension's values, and the first one as it was before nulls were filled."""
        graph, source = self.graph, scaled.source
        numbers = [self._number(column) for column in source.columns]
        if isinstance(source, History):
            clicks, shown = (self._filled(counts, 0.0) for counts in numbers)
            hits = graph("Add", clicks, source.smoothing * source.prior)
            misses = graph("Sub", graph("Add", shown, source.smoothing), hits)
            numbers = [graph("Log", graph("Div", hits, misses)), graph("Log", graph("Add", shown, 1.0))]
        else:
            numbers = [reduce(lambda left, right: graph("Mul", left, right), numbers)]
        statistics = zip(numbers, scaled.mean, scaled.center, scaled.scale, strict=True)
        return [
            graph("Div", graph("Sub", self._filled(values, mean), center), scale)
            for values, mean, center, scale in statistics
        ], numbers[0]

    def _number_parts(self, term: NumberTerm) -> list[str]:
        values, unfilled = self._standardized(term.numbers)
        if term.numbers.had_nulls:
            values.append(self.graph("Cast", self.graph("IsNaN", unfilled), to=TensorProto.DOUBLE))
        return [self.graph("Mul", own, weight) for own, weight in zip(values, term.weights, strict=True)]

    def _edges_reached(self, numbers: str, edges: Array) -> str:
        graph = self.graph
        is_reached = graph("GreaterOrEqual", graph("Unsqueeze", numbers, [1]), edges)
        return graph("ReduceSum", graph("Cast", is_reached, to=TensorProto.INT64), [1], keepdims=0)

    def _bin_codes(self, bins: Bins) -> str:
        graph, numbers = self.graph, self._number(bins.column)
        codes = self._edges_reached(numbers, np.array([-np.inf, *bins.edges]))
        return graph("Unsqueeze", graph("Where", graph("IsNaN", numbers), len(bins.edges) + 2, codes), [1])

    def _text_codes(self, factors: Sequence[Factor], separators: Mapping[str, str]) -> dict[Factor, str]:
        graph, rules = self.graph, self._terms.key_rules
        lists = {one: self._items(one.column, separators[one.column]) for one in factors if isinstance(one, Multi)}
        cells = [graph("Reshape", lists[one], [-1]) if one in lists else one.column for one in factors]
        found: dict[Factor, str] = {}
        for factor, texts in zip(factors, canonical(graph, cells, rules), strict=True):
            keys = self._keys[factor].fill_null("")
            others = other_spellings(keys, rules)
            meant = pa.concat_arrays([keys, others["canonical"].combine_chunks()])
            codes = graph.codes(texts, keys.to_pylist() + others["spelling"].to_pylist(), _codes_in(meant, keys))
            if isinstance(factor, Multi):
                found[factor] = self._each_once(graph("Reshape", codes, graph("Shape", lists[factor]), allowzero=1))
            else:
                found[factor] = graph("Unsqueeze", codes, [1])
        return found

    def _items(self, column: str, separator: str) -> str:
        """One more list, of one item, gives the matrix a column even if there are no rows or no items."""
        graph = self.graph
        pieces = graph.several(2, "StringSplit", graph("Concat", column, graph.text("_"), axis=0), delimiter=separator)
        return graph("Slice", pieces[0], [0], [-1])

    def _each_once(self, codes: str) -> str:
        graph = self.graph
        ordered = graph.several(2, "TopK", codes, graph("Shape", codes, start=1))[0]
        is_repeat = graph("Equal", ordered, graph("Pad", graph("Slice", ordered, [0], [-1], [1]), [0, 1, 0, 0]))
        return graph("Where", is_repeat, 0, ordered)

    def _term_codes(self, term: KeyedTerm) -> tuple[str, Array]:
        """Returns the rows' codes, and the code of each weight. A cross numbers its known pairs after each factor."""
        graph, first = self.graph, term.factors[0]
        codes, places = self._codes[first], _codes_in(term.keys[0], self._keys[first])
        for factor, keys in zip(term.factors[1:], term.keys[1:], strict=True):
            size = len(self._keys[factor]) + 1
            left, right = (
                graph("Unsqueeze", graph("Mul", codes, size), [2]),
                graph("Unsqueeze", self._codes[factor], [1]),
            )
            known, places = np.unique(places * size + _codes_in(keys, self._keys[factor]), return_inverse=True)
            pairs = graph("Flatten", graph("Add", left, right))
            codes, places = graph.codes(pairs, known.tolist(), np.arange(len(known)) + 1), places + 1
        return codes, places

    def _summed(self, values: Array, codes: str, places: Array) -> str:
        """Sums, for each row, the values that lie at the places of its codes."""
        most = next((len(self._keys[factor]) for factor, own in self._codes.items() if own == codes), len(places))
        by_code = np.zeros((most + 1, *values.shape[1:]))
        by_code[places] = values
        return self.graph("ReduceSum", self.graph("Gather", by_code, codes), [1], keepdims=0)


def _codes_in(values: pa.Array, keys: pa.Array) -> Array:
    return pc.index_in(values, keys).to_numpy().astype(np.int64) + 1
