"""Builds an ONNX graph one operator at a time."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from clickrank.numerics.arrays import Array

ML = "ai.onnx.ml"
OPSETS = {"": 20, ML: 2}
"""Version 20 is the first with the operators on strings."""


class Graph:
    """A value is known by its name. Operators take names, or arrays and numbers, which become constants."""

    def __init__(self, numbers: Iterator[int] | None = None) -> None:
        self._numbers = numbers or count(1)
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def inner(self) -> "Graph":
        """Begins a branch or a loop's body, which can use the values of this graph."""
        return Graph(self._numbers)

    def new_name(self, stem: str) -> str:
        return f"clickrank/{stem}_{next(self._numbers)}"

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        return self.several(1, operator, *inputs, **attributes)[0]

    def several(self, outputs: int | Sequence[str], operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        """Takes the number of the operator's outputs, or their names."""
        names = [self.new_name(operator) for _ in range(outputs)] if isinstance(outputs, int) else list(outputs)
        given = [one if isinstance(one, str) else self._constant(np.asarray(one)) for one in inputs]
        self._nodes.append(helper.make_node(operator, given, names, **attributes))
        return names

    def text(self, text: str) -> str:
        return self._constant(np.array([text], object))

    def total(self, values: Sequence[str]) -> str:
        return self("Sum", *values)

    def any(self, flags: str) -> str:
        return self("Greater", self("ReduceSum", self("Cast", flags, to=TensorProto.INT64), keepdims=0), 0)

    def codes(self, values: str, keys: Sequence[Any], codes: Array) -> str:
        """Looks up strings or integers. One that is not among the keys gets 0."""
        given = {"keys_strings" if isinstance(keys[0], str) else "keys_int64s": keys}
        return self("LabelEncoder", values, domain=ML, values_int64s=codes.tolist(), default_int64=0, **given)

    def finished(
        self, inputs: Mapping[str, int], outputs: Mapping[str, int], shape: Sequence[str] | None = None
    ) -> GraphProto:
        """Takes the element type of each input and output."""
        ends = [[helper.make_tensor_value_info(*one, shape) for one in end.items()] for end in (inputs, outputs)]
        return helper.make_graph(self._nodes, self.new_name("graph"), ends[0], ends[1], self._constants)

    def _constant(self, values: Array) -> str:
        self._constants.append(numpy_helper.from_array(values, self.new_name("constant")))
        return self._constants[-1].name
