"""Spark's SQL. It means the same whether ANSI mode is on or off."""

from collections.abc import Sequence

from clickrank.export.sql.arithmetic import choice
from clickrank.export.sql.dialects.native import NativeDialect
from clickrank.export.sql.dialects.portable import CANDIDATE, ITEM_END, Dialect
from clickrank.export.terms import not_exported


class Spark(NativeDialect):
    syntax = "spark"
    string, timestamp = "STRING", "TIMESTAMP_NTZ"
    types = {"float": "float|double", "decimal": "decimal.*", "array": "array.*", "instant": "timestamp"}  # noqa: RUF012

    def literal(self, text: str) -> str:
        """Spark would put a setting's value in the place of `${name}`, even between quotes."""
        return super().literal(text).replace("${", r"\u0024{")

    def name(self, text: str) -> str:
        if "${" in text:
            raise not_exported(f"the column {text!r} to Spark, which reads it as a variable", "Rename it in the log.")
        return super().name(text)

    def whole_row(self) -> str:
        return f"STRUCT({CANDIDATE}.*)"

    def matches(self, text: str, pattern: str) -> str:
        return f"({text} RLIKE {self.literal(pattern)})"

    def replaced(self, text: str, pattern: str, replacement: str) -> str:
        return f"REGEXP_REPLACE({text}, {self.literal(pattern)}, {self.literal(replacement)})"

    def is_rounded_id(self, value: str) -> str:
        """Spark does not compile a cast of a date or of bytes to a number."""
        return f"({self.has_type(value, 'float')} AND ABS({self.number(self.text(value))}) BETWEEN {2**53} AND 1e308)"

    def item_text(self, value: str, separator: str) -> str:
        items = f"FROM_JSON(TO_JSON(ARRAY({value})), 'array<array<string>>')[0]"
        of_text = Dialect.item_text(self, value, separator or ",")
        return choice({self.has_type(value, "array"): f"ARRAY_JOIN({items}, {ITEM_END})"}, of_text)

    def items(self, text: str) -> str:
        return f"LATERAL VIEW EXPLODE(SPLIT({text}, {ITEM_END})) items AS item"

    def epoch(self, instant: str) -> str:
        return f"UNIX_MICROS({instant})"

    def instant(self, micros: str) -> str:
        return f"TIMESTAMP_MICROS({micros})"

    def wall_micros(self, local: str) -> str:
        return self.micros_of_local(local, "UTC")

    def micros_of_local(self, local: str, zone: str) -> str:
        return self.epoch(self.time_cast(f"CONCAT({self.text(local)}, {self.literal(f' {zone}')})", "TIMESTAMP"))

    def local_of_micros(self, micros: str, zone: str) -> str:
        seconds = f"MAKE_DT_INTERVAL(0, 0, {micros} DIV 60000000, {micros} % 60000000 * 0.000001)"
        return f"CONVERT_TIMEZONE('UTC', {self.literal(zone)}, TIMESTAMP_NTZ'1970-01-01 00:00:00' + {seconds})"

    def is_instant(self, value: str) -> str:
        return f"({self.has_type(value, 'instant')} OR {super().is_instant(value)})"

    def instant_micros(self, value: str) -> str:
        """As text, an instant would lose its zone. Its JSON keeps that."""
        options = "MAP('timestampFormat', \"yyyy-MM-dd HH:mm:ss.SSSSSSXXX\", 'timeZone', 'UTC')"
        return self.epoch(self.time_cast(f"GET_JSON_OBJECT(TO_JSON(ARRAY({value}), {options}), '$[0]')", "TIMESTAMP"))

    def timestamp_of(self, parts: Sequence[str]) -> str:
        return f"MAKE_TIMESTAMP_NTZ({', '.join(parts)})"
