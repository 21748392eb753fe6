"""The SQL that sqlglot translates into any of its dialects."""

import re
from collections.abc import Sequence

import sqlglot
from sqlglot import exp
from sqlglot.errors import ErrorLevel, SqlglotError, UnsupportedError

from clickrank.export.sql.arithmetic import choice
from clickrank.export.terms import not_exported

NULL_KEY = " null"
"""It stands for null in the lookup tables, so that plain joins find it. No key begins with a space."""
CANDIDATE = "clickrank_candidate"
ITEM_END = "CHR(31)"
"""The character between the items of a list, whatever separator or type the list had."""
_UNNESTS = "athena bigquery dune hive presto snowflake spark2 trino".split()
_KNOWS_TIMES = _UNNESTS + "clickhouse doris exasol fabric materialize redshift risingwave starrocks tsql".split()
_UNTRANSLATED = re.compile(r"\b(STR_POSITION|TIMESTAMP_TRUNC|DAY_OF_\w+|TS_OR_DS_\w+)\(")
"""Where sqlglot knows no function of a dialect, it writes a name of its own, and does not say so."""


class Dialect:
    """Writes plain SQL in DuckDB's syntax, which sqlglot then translates. It has no patterns and no tests of types."""

    syntax = "duckdb"
    double, string, timestamp = "DOUBLE", "VARCHAR", "TIMESTAMP"
    step = "AS"
    """What stands between the name of a step and its query."""

    def __init__(self, target: str) -> None:
        self.target = target

    @property
    def unnests(self) -> bool:
        return self.target in _UNNESTS

    def finished(self, query: str) -> str:
        try:
            tree = sqlglot.parse_one(query, self.syntax)
            if tree.find(exp.AtTimeZone):
                raise UnsupportedError("sqlglot cannot turn a time of `log.timezone` into an instant there")
            if any(tree.find(kind) for kind in (exp.DateDiff, exp.Extract)) and self.target not in _KNOWS_TIMES:
                raise UnsupportedError("sqlglot cannot translate what `features.history` or `log.time` needs")
            translated = tree.sql(self.target, pretty=True, unsupported_level=ErrorLevel.RAISE)
            sqlglot.parse_one(translated, self.target)
            if lacking := _UNTRANSLATED.search(translated):
                raise UnsupportedError(f"sqlglot has no {lacking[1]} for it")
        except SqlglotError as error:
            reason = str(error).splitlines()[0]
            raise not_exported(f"this model to {self.target} ({reason})", "Choose another dialect.") from None
        return translated

    def name(self, text: str) -> str:
        return exp.to_identifier(text, quoted=True).sql(self.syntax)

    def literal(self, text: str) -> str:
        return exp.Literal.string(text).sql(self.syntax)

    def column(self, table: str, path: Sequence[str]) -> str:
        return ".".join([table, *map(self.name, path)])

    def text(self, value: str) -> str:
        return f"CAST({value} AS {self.string})"

    def spark_text(self, value: str) -> str:
        """The text that an expression's cast gives."""
        return self.text(value)

    def composed(self, text: str) -> str:
        return text

    def trimmed(self, text: str) -> str:
        return f"TRIM({text})"

    def key(self, text: str, value: str | None, rules: int, may_be_time: bool) -> str:
        """`text` is the trimmed text of `value`. The item of a list has no value."""
        return f"COALESCE(NULLIF({text}, ''), '{NULL_KEY}')"

    def number(self, value: str) -> str:
        """Gives null for what is no number."""
        return f"CAST({value} AS {self.double})"

    def feature_number(self, value: str) -> str:
        """Reads a number as `cells.numbers` does."""
        return self.number(value)

    def is_bad_number(self, number: str) -> str | None:
        return None

    def is_rounded_id(self, value: str) -> str | None:
        return None

    def integer(self, value: str) -> str:
        cases = {f"{value} = FLOOR({value})": value, f"{value} < 0": f"CEIL({value})"}
        whole = {when: f"CAST({then} AS BIGINT)" for when, then in cases.items()}
        return choice(whole, f"CAST(FLOOR({value}) AS BIGINT)")

    def rounded(self, value: str, digits: str) -> str:
        return f"ROUND({value}, {digits})"

    def remainder(self, left: str, right: str) -> str:
        return f"({left} % NULLIF({right}, 0))"

    def item_text(self, value: str, separator: str) -> str:
        if not separator:
            return f"ARRAY_TO_STRING({value}, {ITEM_END})"
        return f"REPLACE({self.text(value)}, {self.literal(separator)}, {ITEM_END})"

    def items(self, text: str) -> str:
        """A join that gives a row for each item, in the column `item`."""
        return f"CROSS JOIN UNNEST(STRING_SPLIT({text}, {ITEM_END})) AS items(item)"

    def epoch(self, instant: str) -> str:
        return f"(CAST(DATE_DIFF('second', CAST('1970-01-01 00:00:00' AS TIMESTAMP), {instant}) AS BIGINT) * 1000000)"

    def wall_micros(self, local: str) -> str:
        """The microseconds since 1970 on the clock on the wall."""
        return self.epoch(local)

    def micros_of_local(self, local: str, zone: str) -> str:
        return self.epoch(local if zone == "UTC" else f"({local} AT TIME ZONE {self.literal(zone)})")

    def local_time(self, value: str, zone: str) -> str:
        """Reads a time as a timestamp without a zone, on the clock of `zone`."""
        return f"CAST({value} AS {self.timestamp})"

    def micros(self, value: str, zone: str) -> str:
        return self.micros_of_local(self.local_time(value, zone), zone)
