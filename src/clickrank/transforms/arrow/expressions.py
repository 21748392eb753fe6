"""Evaluates the Spark SQL expressions for which Arrow gives Spark's result to the last bit.

Logarithms and the like are left to Spark, because libraries round them differently, which could move a value over the
edge of its bin. So is any text that sqlglot might group otherwise than Spark does.
"""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import cache, reduce
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import Dialect, TokenType, exp
from sqlglot.errors import SqlglotError

from clickrank.transforms.arrow import NeedsSpark
from clickrank.transforms.arrow.functions import call
from clickrank.transforms.arrow.types import INTEGERS, NUMBERS, RESULTS, Value, alike, comparable, require, typed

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
_CASTS = {"INT": pa.int32(), "BIGINT": pa.int64(), "DOUBLE": pa.float64(), "STRING": pa.string()}
_CALL = "called_"


def evaluate(expression: str, columns: Mapping[str, Value], rows: int, timezone: str) -> Value:
    """`columns` has the inputs under their lower-case names. Whether Spark is needed depends only on their types."""
    value = typed(_Evaluator(columns, timezone).value(_tree(expression)), RESULTS)
    return pa.repeat(value, rows) if isinstance(value, pa.Scalar) else value


@cache
def _tree(expression: str) -> exp.Expression:
    require(not {"\\", "$"} & set(expression))  # Spark replaces escapes and variables by rules of its own.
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
        return typed(self.value(node), [pa.bool_()])

    def _operand(self, node: exp.Expression) -> Value:
        # sqlglot adds parentheses of its own to `a not in (b) is null`, which Spark refuses.
        require(not isinstance(node, exp.Predicate) and not isinstance(node.unnest(), exp.Not))
        return self.value(node)

    def _predicate(self, node: exp.Expression) -> Value:
        left = self._operand(node.this)
        require(not any(node.args.get(name) for name in ("negate", "symmetric", "query", "field", "unnest")))
        if compare := _COMPARISONS.get(type(node)):  # type: ignore[arg-type]
            return compare(*comparable([left, self._operand(node.expression)]))
        if isinstance(node, exp.NullSafeEQ):
            left, right = comparable([left, self._operand(node.expression)])
            return pc.coalesce(pc.equal(left, right), pc.and_(pc.is_null(left), pc.is_null(right)))
        if isinstance(node, exp.Like):
            return call("like", [left, self.value(node.expression)], self._timezone)
        if isinstance(node, exp.Is) and isinstance(node.expression, exp.Null):
            return pc.is_null(left)
        if isinstance(node, exp.In) and node.expressions:
            left, *options = comparable([left, *map(self.value, node.expressions)])
            return reduce(pc.or_kleene, (pc.equal(left, option) for option in options))
        if isinstance(node, exp.Between):
            low, high = (comparable([left, self._operand(node.args[end])]) for end in ("low", "high"))
            return pc.and_kleene(pc.greater_equal(*low), pc.less_equal(*high))
        raise NeedsSpark

    def _arithmetic(self, node: exp.Expression) -> Value:
        if isinstance(node, exp.Neg):
            value = self._operand(node.this)
            return pc.negate(value if pa.types.is_decimal(value.type) else typed(value, NUMBERS))
        if not isinstance(node, exp.Add | exp.Sub | exp.Mul | exp.Div | exp.Mod):
            raise NeedsSpark
        left, right = alike([self._operand(node.this), self._operand(node.expression)], NUMBERS)
        if operation := _ARITHMETIC.get(type(node)):
            return operation(left, right)
        right = pc.if_else(pc.equal(right, pa.scalar(0, right.type)), pa.scalar(None, right.type), right)
        if isinstance(node, exp.Div):
            return pc.divide(*(one.cast(pa.float64(), safe=False) for one in (left, right)))
        require(not any(isinstance(one, exp.Binary) for one in (node.this, node.expression)))
        divisor = pc.abs(typed(right, INTEGERS))
        return pc.subtract(left, pc.multiply(pc.divide(left, divisor), divisor))

    def _first_that_holds(self, branches: Sequence[Sequence[exp.Expression]], otherwise: exp.Expression) -> Value:
        *results, chosen = alike([*(self.value(result) for _, result in branches), self.value(otherwise)])
        for (condition, _), result in reversed([*zip(branches, results, strict=True)]):
            chosen = pc.if_else(pc.coalesce(self._truth(condition), False), result, chosen)
        return chosen

    def _call(self, name: str, arguments: Sequence[exp.Expression]) -> Value:
        if name == "if" and len(arguments) == 3:
            return self._first_that_holds([arguments[:2]], arguments[2])
        return call(name, [self.value(argument) for argument in arguments], self._timezone)


def _literal(node: exp.Literal) -> pa.Scalar:
    text = node.name
    if node.is_string:
        require(not {"'", '"'} & set(text))  # Versions of Spark differ on a doubled quote.
        return pa.scalar(text, pa.string())
    if text.isdigit():
        require(int(text) < 2**63)
        return pa.scalar(int(text), pa.int32() if int(text) < 2**31 else pa.int64())
    require(len(text) <= _EXACT_DIGITS and text.replace(".", "", 1).isdigit())
    return pa.scalar(Decimal(text))


def _cast(value: Value, kind: pa.DataType | None) -> Value:
    """Numbers are only widened, and only integers become text."""
    widens = {pa.int32(): [pa.int32()], pa.int64(): INTEGERS, pa.float64(): NUMBERS, pa.string(): INTEGERS}
    return typed(value, [pa.bool_(), *widens[kind]] if kind else []).cast(kind, safe=False)
