"""Turns strings into canonical keys within a graph. ONNX can match and split strings, but it cannot replace a part."""

from collections.abc import Sequence

from onnx import TensorProto

from clickrank.export.onnx.graph import Graph
from clickrank.export.spellings import EXPONENT_OR_ZERO, WHITE_SPACE, WHOLE_WITH_ZEROS

_SPACE = "[" + "".join(rf"\x{{{ord(character):x}}}" for character in WHITE_SPACE) + "]"
_PADDED = f"(?s:{_SPACE}.*|.*{_SPACE})"
_END = "\ufffe\uffff"  # Unicode keeps these two out of text.
_STRINGS = TensorProto.STRING


def canonical(graph: Graph, columns: Sequence[str], rules: int) -> list[str]:
    """Takes vectors of strings. They share one test, and only the few strings that fail it go through the rules."""
    texts = graph("Concat", *columns, axis=0)
    pattern = f"{_PADDED}|{WHOLE_WITH_ZEROS}|{EXPONENT_OR_ZERO}" if rules > 1 else WHOLE_WITH_ZEROS.removesuffix("+")
    is_irregular = graph("RegexFullMatch", texts, pattern=pattern)
    sizes = graph("Concat", *(graph("Shape", column) for column in columns), axis=0)
    repair, keep = graph.inner(), graph.inner()
    places = repair("Squeeze", repair("NonZero", is_irregular), [0])
    some = repair("Gather", texts, places)
    some = _without_zeros(repair, _without_exponent(repair, _trimmed(repair, some)) if rules > 1 else some)
    repaired = repair.several(len(columns), "Split", repair("ScatterElements", texts, places, some), sizes)
    kept = [keep("Identity", column) for column in columns]
    return graph.several(
        len(columns),
        "If",
        graph.any(is_irregular),
        then_branch=repair.finished({}, dict.fromkeys(repaired, _STRINGS)),
        else_branch=keep.finished({}, dict.fromkeys(kept, _STRINGS)),
    )


def _trimmed(graph: Graph, texts: str) -> str:
    """Splitting at white space trims plain spaces. A loop takes any other kind off, one character at a time."""
    # If no string had a word, the result would have no column to take.
    words = graph.several(2, "StringSplit", graph("Concat", texts, graph.text("word"), axis=0), maxsplit=0)[0]
    texts = graph("Slice", graph("Gather", words, 0, axis=1), [0], [-1])
    body = graph.inner()
    turn, goes_on, before = (body.new_name(name) for name in ("turn", "goes_on", "texts"))
    after, end = before, body.text(_END)
    for space in WHITE_SPACE:
        after = _piece(body, after, body("StringConcat", end, after), _END + space, -1)
        after = _piece(body, after, body("StringConcat", after, end), space + _END, 0)
    is_changed = body("Not", body("Equal", before, after))
    inputs = {turn: TensorProto.INT64, goes_on: TensorProto.BOOL, before: _STRINGS}
    loop = body.finished(inputs, {body.any(is_changed): TensorProto.BOOL, after: _STRINGS})
    for value in loop.input[:2]:
        value.type.tensor_type.shape.SetInParent()
    return graph("Loop", "", graph.any(graph("RegexFullMatch", texts, pattern=_PADDED)), texts, body=loop)


def _piece(graph: Graph, texts: str, marked: str, delimiter: str, place: int) -> str:
    """Returns one side of the delimiter where `marked` holds it, and otherwise the text."""
    pieces, counts = graph.several(2, "StringSplit", marked, delimiter=delimiter, maxsplit=1)
    return graph("Where", graph("Equal", counts, 2), graph("Gather", pieces, place, axis=1), texts)


def _without_zeros(graph: Graph, texts: str) -> str:
    digits = _piece(graph, texts, graph("StringConcat", texts, graph.text(".")), ".", 0)
    return graph("Where", graph("RegexFullMatch", texts, pattern=WHOLE_WITH_ZEROS), digits, texts)


def _without_exponent(graph: Graph, texts: str) -> str:
    is_number = graph("RegexFullMatch", texts, pattern=EXPONENT_OR_ZERO)
    numbers = graph("Cast", graph("Where", is_number, texts, graph.text("0.5")), to=TensorProto.DOUBLE)
    wholes = graph("Cast", graph("Clip", numbers, -(2.0**53), 2.0**53), to=TensorProto.INT64)
    is_whole = graph("Equal", graph("Cast", wholes, to=TensorProto.DOUBLE), numbers)
    return graph("Where", is_whole, graph("Cast", wholes, to=_STRINGS), texts)
