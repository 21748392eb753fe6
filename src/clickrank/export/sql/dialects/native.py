"""What the queries for DuckDB, PostgreSQL and Spark have in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from clickrank.columns import cells
from clickrank.export.spellings import EXPONENT_OR_ZERO, WHITE_SPACE, WHOLE_WITH_ZEROS
from clickrank.export.sql.arithmetic import choice
from clickrank.export.sql.dialects.portable import CANDIDATE, ITEM_END, NULL_KEY, Dialect

ROW = "clickrank_row"
_ZONED = ".*[T ][0-9:.]+ ?(Z|UTC|[+-][0-9]{2}(:?[0-9]{2})?)"
_HOUR = 3_600_000_000
_RUN_STARTS = [point for point in map(ord, WHITE_SPACE) if chr(point - 1) not in WHITE_SPACE]
_RUN_ENDS = [point for point in map(ord, WHITE_SPACE) if chr(point + 1) not in WHITE_SPACE]


class NativeDialect(Dialect, ABC):
    """A database whose own syntax is written. Its query takes a column in any type, in any session's time zone."""

    unnests = True
    character = r"\x{{{:x}}}"
    """How a pattern names a code point."""
    types: Mapping[str, str]
    """Patterns for the names of the types `float`, `decimal`, `array` and `instant`."""

    def finished(self, query: str) -> str:
        return query

    @abstractmethod
    def matches(self, text: str, pattern: str) -> str:
        """Whether the pattern is found in the text."""

    def group(self, text: str, pattern: str, number: int) -> str:
        """Gives an empty text if the pattern is not found."""
        return f"REGEXP_EXTRACT({text}, {self.literal(pattern)}, {number})"

    def replaced(self, text: str, pattern: str, replacement: str) -> str:
        return f"REGEXP_REPLACE({text}, {self.literal(pattern)}, {self.literal(replacement)}, 'g')"

    def is_like(self, text: str, pattern: str) -> str:
        return self.matches(text, f"^({pattern})$")

    def type_name(self, value: str) -> str:
        return f"TYPEOF({value})"

    def has_type(self, value: str, *kinds: str) -> str:
        return self.is_like(self.type_name(value), "|".join(self.types[kind] for kind in kinds))

    def first_step(self, columns: Sequence[str], defaults: Mapping[str, str]) -> str:
        """A name without a table means the candidates' column if there is one, and otherwise the default."""
        given = [f"{default} AS {name}" for name, default in defaults.items()]
        return (
            f"SELECT {self.whole_row()} AS {ROW},\n    "
            + ",\n    ".join([*given, *columns])
            + f"\n  FROM candidates AS {CANDIDATE}"
        )

    def whole_row(self) -> str:
        return CANDIDATE

    def row_columns(self) -> str:
        return f"{ROW}.*"

    def trimmed(self, text: str) -> str:
        ranges = zip(_RUN_STARTS, _RUN_ENDS, strict=True)
        space = "".join("-".join(map(self.character.format, sorted({*ends}))) for ends in ranges)
        return self.replaced(text, f"^[{space}]+|[{space}]+$", "")

    def key(self, text: str, value: str | None, rules: int, may_be_time: bool) -> str:
        is_number = self.has_type(value, "float", "decimal") if value else "FALSE"
        number, shorter = f"CAST({text} AS {self.double})", self.replaced(text, "[.]?0+$", "")
        has_exponent = self.is_like(text, EXPONENT_OR_ZERO) + ("" if rules > 1 else f" AND {is_number}")
        cases = {
            f"{text} IS NULL OR {text} = ''": f"'{NULL_KEY}'",
            f"{is_number} AND LOWER({text}) IN ('nan', '-nan')": f"'{NULL_KEY}'",
            f"{is_number} AND {text} = '-0'": "'0'",
            self.is_like(text, WHOLE_WITH_ZEROS if rules > 1 else WHOLE_WITH_ZEROS.removesuffix("+")): shorter,
            has_exponent: f"CASE WHEN ABS({number}) >= 9e18 THEN {text} WHEN {number} = FLOOR({number}) "
            f"THEN {self.text(f'CAST({number} AS BIGINT)')} ELSE {text} END",
            f"{is_number} AND {self.is_like(text, '-?[0-9]+[.][0-9]*0')}": shorter,
        }
        if value and may_be_time:
            cases = {
                f"{self.has_type(value, 'instant')} AND {text} <> ''": self.text(self.local_time(value, "UTC"))
            } | cases
        return choice(cases, text)

    def number(self, value: str) -> str:
        return f"TRY_CAST({value} AS {self.double})"

    def feature_number(self, value: str) -> str:
        word = f"LOWER(TRIM({self.text(value)}))"

        def among(words: Sequence[str]) -> str:
            return f"{word} IN ({', '.join(map(self.literal, words))})"

        words = {
            f"{value} IS NULL OR {among([*cells.NO_NUMBER, '-nan'])}": "NULL",
            among(["true", "t", "yes", "y"]): "1",
            among(["false", "f", "no", "n"]): "0",
        }
        number = f"NULLIF({self.number(value)}, {self._special('NaN')})"
        return f"COALESCE({number}, {choice(words, self._special('Infinity'))})"

    def _special(self, name: str) -> str:
        return f"CAST('{name}' AS {self.double})"

    def is_bad_number(self, number: str) -> str:
        return f"ABS({number}) = {self._special('Infinity')}"

    def is_rounded_id(self, value: str) -> str:
        return f"CASE WHEN {self.has_type(value, 'float')} THEN ABS({self.number(value)}) BETWEEN {2**53} AND 1e308 END"

    def integer(self, value: str) -> str:
        """An id goes through text, as a double would lose its last digits."""
        text, number = self.text(value), self.number(value)
        cases = {
            self.is_like(text, "-?[0-9]{1,18}|-?[1-8][0-9]{18}"): f"CAST({text} AS BIGINT)",
            self.is_like(text, "-?9[0-9]{18}"): self.long_integer(text),
            f"ABS({number}) < 9e18": super().integer(number),
        }
        return choice(cases, "NULL")

    def long_integer(self, text: str) -> str:
        return f"TRY_CAST({text} AS BIGINT)"

    def item_text(self, value: str, separator: str) -> str:
        of_array = f"ARRAY_TO_STRING({self.text_array(value)}, {ITEM_END})"
        return choice({self.has_type(value, "array"): of_array}, super().item_text(value, separator or ","))

    def text_array(self, value: str) -> str:
        """It has to compile whatever type the value has."""
        return f"CAST({self.text(value)} AS {self.string}[])"

    @abstractmethod
    def instant(self, micros: str) -> str: ...

    def local_of_micros(self, micros: str, zone: str) -> str:
        return f"({self.instant(micros)} AT TIME ZONE {self.literal(zone)})"

    def is_instant(self, value: str) -> str:
        return self.is_like(self.text(value), _ZONED)

    def instant_micros(self, value: str) -> str:
        return self.epoch(self.time_cast(self.text(value), "TIMESTAMPTZ"))

    def time_cast(self, text: str, kind: str) -> str:
        return f"TRY_CAST({text} AS {kind})"

    def local_time(self, value: str, zone: str) -> str:
        zoned = self.local_of_micros(self.instant_micros(value), zone)
        return choice({self.is_instant(value): zoned}, self.time_cast(self.text(value), self.timestamp))

    def micros(self, value: str, zone: str) -> str:
        local = self.micros_of_local(self.time_cast(self.text(value), self.timestamp), zone)
        return choice({self.is_instant(value): self.instant_micros(value)}, local)

    def micros_of_local(self, local: str, zone: str) -> str:
        """In the hour that repeats when the clocks go back, the model takes the earlier instant."""
        later = super().micros_of_local(local, zone)
        if zone == "UTC":
            return later
        earlier = f"({later} - {_HOUR})"
        return choice({f"{self.local_of_micros(earlier, zone)} = {local}": earlier}, later)

    def timestamp_of(self, parts: Sequence[str]) -> str:
        """Takes the year, month, day, hour, minute and second."""
        return f"MAKE_TIMESTAMP({', '.join(parts)})"
