"""PostgreSQL's SQL. A cast that fails is an error there, so each one is guarded by a pattern."""

from collections.abc import Mapping, Sequence
from functools import reduce

from clickrank.export.sql.arithmetic import choice
from clickrank.export.sql.dialects.native import ROW, NativeDialect
from clickrank.export.sql.dialects.portable import ITEM_END

_NUMBER = "[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]{1,3})?"


class Postgres(NativeDialect):
    syntax = "postgres"
    double, string = "DOUBLE PRECISION", "TEXT"
    step = "AS MATERIALIZED"  # Otherwise it copies each step's expressions into all that use them.
    character = r"\u{:04x}"
    types = {  # noqa: RUF012
        "float": "real|double precision",
        "decimal": "numeric",
        "array": ".*]",
        "instant": "timestamp with time zone",
    }

    def column(self, table: str, path: Sequence[str]) -> str:
        return reduce(lambda outer, name: f"({outer}).{self.name(name)}", path[1:], super().column(table, path[:1]))

    def first_step(self, columns: Sequence[str], defaults: Mapping[str, str]) -> str:
        rows = super().first_step(columns, {})
        given = ", ".join(f"{default} AS {name}" for name, default in defaults.items())
        return f"SELECT r.* FROM (SELECT {given}) AS defaults CROSS JOIN LATERAL ({rows}) AS r" if given else rows

    def row_columns(self) -> str:
        return f"({ROW}).*"

    def matches(self, text: str, pattern: str) -> str:
        return f"({text} ~ {self.literal(pattern)})"

    def group(self, text: str, pattern: str, number: int) -> str:
        found = f"(REGEXP_MATCH({text}, {self.literal(f'({pattern})')}))[{number + 1}]"
        return f"COALESCE({found}, LEFT({text}, 0))"

    def type_name(self, value: str) -> str:
        return self.text(f"PG_TYPEOF({value})")

    def has_type(self, value: str, *kinds: str) -> str:
        """Comparing the types themselves spares each row a pattern."""
        if "array" in kinds:
            return super().has_type(value, *kinds)
        names = [name for kind in kinds for name in self.types[kind].split("|")]
        return f"PG_TYPEOF({value}) IN ({', '.join(f'CAST({self.literal(name)} AS REGTYPE)' for name in names)})"

    def spark_text(self, value: str) -> str:
        text = self.text(value)
        return choice(
            {f"{self.has_type(value, 'float')} AND {self.is_like(text, '-?[0-9]+')}": f"{text} || '.0'"}, text
        )

    def composed(self, text: str) -> str:
        return f"NORMALIZE({text}, NFC)"

    def number(self, value: str) -> str:
        text = self.text(value)
        cases = {
            f"{self.type_name(value)} = 'real'": f"CAST({text} AS REAL)",
            self.is_like(text, f" *({_NUMBER}|NaN|-?Infinity) *"): f"CAST({text} AS {self.double})",
            f"{self.type_name(value)} = 'boolean'": f"CAST({text} = 'true' AS INTEGER)",
        }
        return choice(cases, "NULL")

    def long_integer(self, text: str) -> str:
        return f"CASE WHEN CAST({text} AS NUMERIC) BETWEEN {-(2**63)} AND {2**63 - 1} THEN CAST({text} AS BIGINT) END"

    def _exact(self, value: str) -> str:
        return f"CAST({self.text(value)} AS NUMERIC)"

    def rounded(self, value: str, digits: str) -> str:
        return f"CAST(ROUND({self._exact(value)}, {digits}) AS {self.double})"

    def remainder(self, left: str, right: str) -> str:
        return super().remainder(self._exact(left), self._exact(right))

    def items(self, text: str) -> str:
        return f"CROSS JOIN UNNEST(STRING_TO_ARRAY({text}, {ITEM_END})) AS items(item)"

    def epoch(self, instant: str) -> str:
        return f"CAST(EXTRACT(EPOCH FROM {instant}) * 1000000 AS BIGINT)"

    def instant(self, micros: str) -> str:
        return f"(TO_TIMESTAMP(0) + {micros} * INTERVAL '1 microsecond')"

    def time_cast(self, text: str, kind: str) -> str:
        return f"CASE WHEN {self.matches(text, '^ *[0-9]{4}[-/][0-9]')} THEN CAST({text} AS {kind}) END"
