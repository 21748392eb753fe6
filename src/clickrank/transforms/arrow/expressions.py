"""Evaluates the Spark SQL expressions for which Arrow gives Spark's result to the last bit.

Logarithms and the like are left to Spark, because libraries round them differently, which could move a value over the
edge of its bin. So is any text that sqlglot might group otherwise than Spark does.
"""

from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from functools import cache, partial, reduce
from itertools import pairwise
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import Dialect, TokenType, exp
from sqlglot.errors import SqlglotError

from clickrank.transforms.arrow import NeedsSpark

Value: TypeAlias = pa.Array | pa.ChunkedArray | pa.Scalar

_INTEGERS = (pa.int32(), pa.int64())
_NUMBERS = (*_INTEGERS, pa.float64())
_RESULTS = (*_NUMBERS, pa.string(), pa.bool_())
_EXACT_DIGITS = 15
_COMPARISONS = {
    exp.EQ: pc.equal,
    exp.NEQ: pc.not_equal,
    exp.LT: pc.less,
    exp.LTE: pc.less_equal,
    exp.GT: pc.greater,
    exp.GTE: pc.greater_equal,
}
_LOGIC = {exp.And: pc.and_kleene, exp.Or: pc.or_kleene}
_ARITHMETIC = {exp.Add: pc.add, exp.Sub: pc.subtract, exp.Mul: pc.multiply}  # Integers wrap around, as in Spark.
_TIME_PARTS = {
    "minute": pc.minute,
    "hour": pc.hour,
    "day": pc.day,
    "dayofmonth": pc.day,
    "dayofweek": partial(pc.day_of_week, count_from_zero=False, week_start=7),
    "weekday": pc.day_of_week,
    "month": pc.month,
    "year": pc.year,
}
_CASTS = {"INT": pa.int32(), "BIGINT": pa.int64(), "DOUBLE": pa.float64(), "STRING": pa.string()}
_CALL = "called_"


def evaluate(expression: str, columns: Mapping[str, Value], rows: int, timezone: str) -> Value:
    """`columns` has the inputs under their lower-case names. Whether Spark is needed depends only on their types."""
    value = _typed(_Evaluator(columns, timezone).value(_tree(expression)), _RESULTS)
    return pa.repeat(value, rows) if isinstance(value, pa.Scalar) else value


@cache
def _tree(expression: str) -> exp.Expression:
    _require(not {"\\", "$"} & set(expression))  # Spark replaces escapes and variables by rules of its own.
    dialect, text = Dialect.get_or_raise("spark"), f"({expression}\n)"
    try:
        tokens = dialect.tokenize(text)
        for token, following in pairwise(tokens):
            is_call = token.token_type == TokenType.VAR and following.token_type == TokenType.L_PAREN
            if is_call and token.text.lower() != "cast":  # sqlglot would rewrite the functions that it knows.
                token.text = _CALL + token.text.lower()
        [tree] = dialect.parser().parse(tokens, text)
    except (SqlglotError, RecursionError, ValueError):
        raise NeedsSpark from None
    if not isinstance(tree, exp.Paren) or any(node.depth > 100 for node in tree.walk()):
        raise NeedsSpark
    return tree


class _Evaluator:
    def __init__(self, columns: Mapping[str, Value], timezone: str) -> None:
        self._columns, self._timezone = columns, timezone

    def value(self, node: exp.Expression) -> Value:
        match node:
            case exp.Paren():
                return self.value(node.this)
            case exp.Column(table="") if node.name.lower() in self._columns:
                return self._columns[node.name.lower()]
            case exp.Literal():
                return _literal(node)
            case exp.Boolean():
                return pa.scalar(node.this)
            case exp.Null():
                return pa.scalar(None)
            case exp.Not():
                return pc.invert(self._truth(node.this))
            case exp.And() | exp.Or():
                return _LOGIC[type(node)](self._truth(node.this), self._truth(node.expression))
            case exp.Predicate():
                return self._predicate(node)
            case exp.Case() if not node.this:
                branches = [(one.this, one.args["true"]) for one in node.args["ifs"]]
                return self._first_that_holds(branches, node.args.get("default") or exp.Null())
            case exp.Cast() if type(node) is exp.Cast and not node.args.get("format"):
                return _cast(self.value(node.this), _CASTS.get(node.to.sql("spark")))
            case exp.Anonymous() if node.name.startswith(_CALL) and node.expressions:
                return self._call(node.name.removeprefix(_CALL), node.expressions)
            case exp.DPipe():
                return self._call("concat", [node.this, node.expression])
        return self._arithmetic(node)

    def _truth(self, node: exp.Expression) -> Value:
        return _typed(self.value(node), [pa.bool_()])

    def _operand(self, node: exp.Expression) -> Value:
        _require(not isinstance(node, exp.Predicate | exp.Not))
        return self.value(node)

    def _predicate(self, node: exp.Expression) -> Value:
        left = self._operand(node.this)
        _require(not any(node.args.get(name) for name in ("negate", "symmetric", "query", "field", "unnest")))
        if compare := _COMPARISONS.get(type(node)):  # type: ignore[arg-type]
            return compare(*_comparable([left, self._operand(node.expression)]))
        if isinstance(node, exp.Is) and isinstance(node.expression, exp.Null):
            return pc.is_null(left)
        if isinstance(node, exp.In) and node.expressions:
            left, *options = _comparable([left, *map(self.value, node.expressions)])
            return reduce(pc.or_kleene, (pc.equal(left, option) for option in options))
        if isinstance(node, exp.Between):
            low, high = (_comparable([left, self._operand(node.args[end])]) for end in ("low", "high"))
            return pc.and_kleene(pc.greater_equal(*low), pc.less_equal(*high))
        raise NeedsSpark

    def _arithmetic(self, node: exp.Expression) -> Value:
        if isinstance(node, exp.Neg):
            value = self._operand(node.this)
            return pc.negate(value if pa.types.is_decimal(value.type) else _typed(value, _NUMBERS))
        if not isinstance(node, exp.Add | exp.Sub | exp.Mul | exp.Div | exp.Mod):
            raise NeedsSpark
        left, right = _alike([self._operand(node.this), self._operand(node.expression)], _NUMBERS)
        if operation := _ARITHMETIC.get(type(node)):
            return operation(left, right)
        right = pc.if_else(pc.equal(right, pa.scalar(0, right.type)), pa.scalar(None, right.type), right)
        if isinstance(node, exp.Div):
            return pc.divide(*(one.cast(pa.float64(), safe=False) for one in (left, right)))
        _require(not any(isinstance(one, exp.Binary) for one in (node.this, node.expression)))
        divisor = pc.abs(_typed(right, _INTEGERS))
        return pc.subtract(left, pc.multiply(pc.divide(left, divisor), divisor))

    def _first_that_holds(self, branches: Sequence[Sequence[exp.Expression]], otherwise: exp.Expression) -> Value:
        *results, chosen = _alike([*(self.value(result) for _, result in branches), self.value(otherwise)])
        for (condition, _), result in reversed([*zip(branches, results, strict=True)]):
            chosen = pc.if_else(pc.coalesce(self._truth(condition), False), result, chosen)
        return chosen

    def _call(self, name: str, arguments: Sequence[exp.Expression]) -> Value:
        if name == "if" and len(arguments) == 3:
            return self._first_that_holds([arguments[:2]], arguments[2])
        values = [self.value(argument) for argument in arguments]
        match name, values:
            case ("coalesce", _) | ("nvl" | "ifnull", [_, _]):
                return pc.coalesce(*_alike(values))
            case "least" | "greatest", [_, _, *_]:
                choose = pc.min_element_wise if name == "least" else pc.max_element_wise
                return choose(*_alike(values, _NUMBERS))
            case "abs", [number]:
                return pc.abs(_typed(number, _NUMBERS))
            case "length", [text]:
                return pc.utf8_length(_typed(text, [pa.string()]))
            case "concat", _:
                return pc.binary_join_element_wise(*(_typed(text, [pa.string()]) for text in values), "")
            case "substr" | "substring", [text, pa.Int32Scalar() as first, pa.Int32Scalar() as length]:
                _require((first.as_py() or 0) > 0 and (length.as_py() or 0) > 0)
                start = first.as_py() - 1
                return pc.utf8_slice_codeunits(_typed(text, [pa.string()]), start, start + length.as_py())
            case _, [time] if name in _TIME_PARTS and pa.types.is_timestamp(time.type):
                part: Callable[[Value], Value] = _TIME_PARTS[name]
                return part(time.cast(pa.timestamp("us", self._timezone))).cast(pa.int32())
        raise NeedsSpark


def _literal(node: exp.Literal) -> pa.Scalar:
    text = node.name
    if node.is_string:
        _require(not {"'", '"'} & set(text))  # Versions of Spark differ on a doubled quote.
        return pa.scalar(text, pa.string())
    if text.isdigit():
        _require(int(text) < 2**63)
        return pa.scalar(int(text), pa.int32() if int(text) < 2**31 else pa.int64())
    _require(len(text) <= _EXACT_DIGITS and text.replace(".", "", 1).isdigit())
    return pa.scalar(Decimal(text))


def _cast(value: Value, kind: pa.DataType | None) -> Value:
    """Numbers are only widened, and only integers become text."""
    widens = {pa.int32(): [pa.int32()], pa.int64(): _INTEGERS, pa.float64(): _NUMBERS, pa.string(): _INTEGERS}
    return _typed(value, [pa.bool_(), *widens[kind]] if kind else []).cast(kind, safe=False)


def _comparable(values: Sequence[Value]) -> list[Value]:
    """A decimal of a few digits compares with any integer as the nearest double does."""
    return _alike(list(map(_as_double, values)) if len(values) == 2 else values)


def _alike(values: Sequence[Value], allowed: Sequence[pa.DataType] = _RESULTS) -> list[Value]:
    """Casts the values to the type that Spark would give them all. Arithmetic on decimals is left to Spark."""
    if any(value.type == pa.float64() for value in values):
        values = list(map(_as_double, values))
    kinds = {value.type for value in values} - {pa.null()}
    _require(kinds <= set(allowed) and (len(kinds) == 1 or (len(kinds) > 1 and kinds <= set(_NUMBERS))))
    widest = max(kinds, key=_RESULTS.index)
    return [value.cast(widest, safe=False) for value in values]


def _as_double(value: Value) -> Value:
    is_decimal = isinstance(value, pa.Decimal128Scalar) and value.is_valid
    return pa.scalar(float(value.as_py()) + 0.0) if is_decimal else value


def _typed(value: Value, allowed: Sequence[pa.DataType]) -> Value:
    _require(value.type in allowed)
    return value


def _require(condition: bool) -> None:
    if not condition:
        raise NeedsSpark
