"""Rewrites an expression of `log.derive` so that it means in a database what it meant in training.

Training ran it in Spark, with ANSI mode off and in the log's time zone. A function of the same name often means
something else in another database, so only what is known to agree is exported, and the rest is refused.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from sqlglot import Dialect as Syntax
from sqlglot import TokenType, exp
from sqlglot.errors import SqlglotError

from clickrank.errors import ConfigError
from clickrank.export.sql.dialects.native import NativeDialect
from clickrank.export.sql.dialects.spark import Spark
from clickrank.export.sql.functions import Argument, Functions
from clickrank.export.sql.query import Query
from clickrank.export.terms import not_exported
from clickrank.transforms.plan.expressions import parse
from clickrank.transforms.plan.transform_plan import Derive

_CALL = "CLICKRANK_CALL_"
_HAS_SYNTAX = {"CAST", "TRY_CAST", "EXTRACT", "IF"}
_KEYWORD_CALLS = {"DATE", "LEFT", "RIGHT", "REPLACE", "ISNULL", "DOUBLE", "INT", "BIGINT", "STRING"}
_SAME_EVERYWHERE = (
    *(exp.Column, exp.Identifier, exp.Literal, exp.Null, exp.Boolean, exp.Paren, exp.Var, exp.DataType, exp.Case),
    *(exp.If, exp.Add, exp.Sub, exp.Mul, exp.Neg, exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.NullSafeEQ),
    *(exp.NullSafeNEQ, exp.Is, exp.Not, exp.And, exp.Or, exp.Between, exp.In, exp.DataTypeParam),
    *(exp.Window, exp.Order, exp.Ordered, exp.WindowSpec),
)
_CASTS = {"int": "int", "bigint": "bigint", "smallint": "int", "double": "double", "string": "string", "date": "date"}
_EXTRACTS = {"dow": "dayofweek", "doy": "dayofyear", "week": "weekofyear"}


@dataclass(frozen=True)
class _Translator:
    functions: Functions
    step: Derive
    columns: Mapping[str, Argument]

    def sql(self, tree: Any) -> str:
        if outside := tree.find(exp.Select, exp.CurrentDate, exp.CurrentTimestamp):
            raise self.refusal(f"`{outside.sql('spark').replace(_CALL, '')}`")
        for node in reversed(list(tree.bfs())):
            if (sql := self._rewritten(node)) is not None:
                node.replace(exp.Var(this=sql))
        return self._text(tree)

    def refusal(self, what: str) -> ConfigError:
        return not_exported(
            f"the expression of {self.step.name!r} (`log.derive`) to {self.functions.dialect.target}",
            f"It uses {what}, which is not known to mean there what it meant in training. Write it another way, put "
            "the column in the log, or export to ONNX, which takes it as an input.",
        )

    def _text(self, node: Any) -> str:
        return node.sql(self.functions.dialect.syntax, comments=False)

    def _argument(self, node: Any) -> Argument:
        if isinstance(node, exp.Column) and node.name in self.columns:
            return self.columns[node.name]
        return Argument(self._text(node), node.name if isinstance(node, exp.Literal) else None)

    def _rewritten(self, node: Any) -> str | None:
        """Returns None for a node that sqlglot may write as it is."""
        dialect, is_spark = self.functions.dialect, isinstance(self.functions.dialect, Spark)
        if isinstance(node, exp.Column) and isinstance(node.parent, exp.Ordered) and self.functions.zone != "UTC":
            return self._argument(node).micros  # Local times are out of order when the clocks go back.
        if isinstance(node, exp.Interval) and self.functions.zone != "UTC":
            raise self.refusal("an interval in a time zone whose clocks may change")
        if is_spark and isinstance(node, exp.Literal) and "${" in node.name:
            raise self.refusal(f"the text {node.name!r}")
        name, parts = self._as_call(node)
        if name and (sql := self.functions.call(name, [*map(self._argument, parts)])):
            return sql
        if isinstance(node, exp.Anonymous) and is_spark:
            return f"{name}({', '.join(map(self._text, parts))})"
        if isinstance(node, exp.IntDiv):
            return f"({self._text(exp.IntDiv(this=node.this, expression=exp.func('NULLIF', node.expression, 0)))})"
        is_plain_like = isinstance(node, exp.Like | exp.ILike) and node.right.is_string and "\\" not in node.right.name
        is_count = isinstance(node, exp.Star) and isinstance(node.parent, exp.Anonymous)
        is_span = isinstance(node, exp.Interval) and isinstance(dialect, NativeDialect)
        if is_spark or is_plain_like or is_count or is_span or isinstance(node, _SAME_EVERYWHERE):
            return None
        raise self.refusal(f"`{name}` with these arguments" if name else f"`{node.key.upper()}`")

    def _as_call(self, node: Any) -> tuple[str | None, list[Any]]:
        """Names the function that an operator stands for."""
        operators = {exp.Div: "/", exp.Mod: "mod", exp.DPipe: "concat", exp.RegexpLike: "regexp_like"}
        if isinstance(node, exp.Anonymous):
            return node.name.removeprefix(_CALL).lower(), node.expressions
        if type(node) in operators:
            return operators[type(node)], [node.this, node.expression]
        if isinstance(node, exp.Cast):
            kind = node.to.sql("spark").lower()
            return _CASTS.get(kind, f"cast to {kind}"), [node.this]
        if isinstance(node, exp.Extract):
            return _EXTRACTS.get(node.name.lower(), node.name.lower()), [node.expression]
        if isinstance(node, exp.Bracket) and len(node.expressions) == 1:
            return "get", [node.this, *node.expressions]
        return None, []


def translated(query: Query, step: Derive, inputs: Mapping[str, Argument], zone: str) -> str:
    """`inputs` has the value of each name in the expression."""
    translator = _Translator(Functions(query.dialect, zone), step, {one.sql: one for one in inputs.values()})
    sql = step.sql
    for reference in reversed(parse(sql).references):
        if word := next((word for word in reversed(reference.ends) if word.lower() in inputs), None):
            sql = sql[: reference.start] + inputs[word.lower()].sql + sql[reference.ends[word] :]
    try:
        return translator.sql(_parsed(f"({sql}\n)"))
    except SqlglotError:
        raise translator.refusal("syntax that sqlglot cannot read") from None


def _parsed(sql: str) -> Any:
    """Leaves each call as a name with arguments, where sqlglot would put in its own idea of the function."""
    syntax = Syntax.get_or_raise("spark")
    tokens = syntax.tokenize(sql)
    for token, following in pairwise(tokens):
        name = token.text.upper()
        is_name = token.token_type == TokenType.VAR or (name in _KEYWORD_CALLS and token.token_type != TokenType.STRING)
        if is_name and following.token_type == TokenType.L_PAREN and name not in _HAS_SYNTAX and re.match(r"\w", name):
            token.text, token.token_type = _CALL + name, TokenType.VAR
    return syntax.parser().parse(tokens, sql)[0]
