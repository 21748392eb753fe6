"""Spark's functions in other databases, with Spark's results for nulls, zeros and negative numbers."""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from clickrank.columns.times import DAY_MICROS
from clickrank.export.sql.arithmetic import choice
from clickrank.export.sql.dialects.native import NativeDialect
from clickrank.export.sql.dialects.portable import Dialect
from clickrank.export.sql.dialects.spark import Spark
from clickrank.export.sql.times import DAY_NAMES, WEEKDAYS, pattern_parts

_Table: TypeAlias = dict[str, Callable[..., str | None]]
_AS_THEY_ARE = "abs coalesce nullif sign pi sum min max count row_number rank dense_rank lag lead".split()
_OF_A_DOUBLE = "exp sin cos tan atan avg".split()
_CALENDAR = {name: name.upper() for name in ("year", "quarter", "month", "day", "hour", "minute")}
_CALENDAR |= {"dayofmonth": "DAY", "dayofyear": "DOY", "weekofyear": "WEEK"}
_PATTERN_FIELDS = {"y": "year", "M": "month", "d": "day", "H": "hour", "m": "minute"}
_UNITS = {"seconds": 1_000_000, "millis": 1000, "micros": 1}
_SIMPLE_REGEX = re.compile(r"([^\\?]|(?<![(*+?}])\?|\\[ds]|\\\W)*")
"""Java, RE2 and PostgreSQL read these patterns alike."""


@dataclass(frozen=True)
class Argument:
    sql: str
    literal: str | None = None
    """Its text, if it is a constant."""
    is_integer: bool = False
    """Whether it is a column that held integers in training. A table with nulls may hold them as floats."""
    micros: str | None = None
    """For a time, the microseconds since 1970. `sql` is then the local time."""

    def __str__(self) -> str:
        return self.sql


@dataclass(frozen=True)
class Functions:
    dialect: Dialect
    zone: str

    def call(self, name: str, arguments: Sequence[Argument]) -> str | None:
        """Returns None for a call that has no rewriting."""
        dialect, table = self.dialect, self._everywhere()
        if isinstance(dialect, Spark):
            table |= self._in_spark()
        else:
            table |= self._numbers() | self._texts() | self._calendar()
            table |= self._patterns_and_arrays(dialect) if isinstance(dialect, NativeDialect) else {}
        try:
            inspect.signature(table[name]).bind(*arguments)
        except (KeyError, TypeError):
            return None
        return table[name](*arguments)

    def _everywhere(self) -> _Table:
        """These depend on ANSI mode or on the session's time zone, so even Spark needs them rewritten."""
        dialect = self.dialect
        table: _Table = {
            "mod": lambda left, right: dialect.remainder(left.sql, right.sql),
            "pmod": self._positive_remainder,
            "int": lambda value: f"CAST({self._integer(value)} AS INTEGER)",
            "bigint": self._integer,
            "double": lambda value: f"({value.micros} / 1e6)" if value.micros else dialect.number(value.sql),
            "string": self._text,
            "concat": lambda *values: f"({' || '.join(map(self._text, values))})",
            "concat_ws": lambda *values: f"CONCAT_WS({', '.join(map(self._text, values))})",
            "unix_timestamp": partial(self._epoch, _UNITS["seconds"]),
            "to_unix_timestamp": partial(self._epoch, _UNITS["seconds"]),
            **{f"unix_{unit}": partial(self._epoch, size) for unit, size in _UNITS.items()},
        }
        if isinstance(dialect, Spark):
            del table["concat"], table["concat_ws"]  # They take arrays too.
        if isinstance(dialect, NativeDialect):
            local = dialect.local_of_micros

            def of_epoch(size: int, value: Argument) -> str:
                return local(f"({self._integer(value)} * {size})", self.zone)

            table |= {f"timestamp_{unit}": partial(of_epoch, size) for unit, size in _UNITS.items()}
            table["from_unixtime"] = lambda value: dialect.text(of_epoch(_UNITS["seconds"], value))
            table["to_timestamp"] = table["cast to timestamp"] = self._local
        return table

    def _in_spark(self) -> _Table:
        def joined(name: str, *values: Argument) -> str:
            return f"{name}({', '.join(self._text(one) if one.is_integer else one.sql for one in values)})"

        return {
            "/": lambda left, right: f"TRY_DIVIDE({left}, {right})",
            "concat": partial(joined, "CONCAT"),
            "concat_ws": partial(joined, "CONCAT_WS"),
            "get": lambda array, place: f"GET({array}, {place})" if (place.literal or "").isdigit() else None,
            "element_at": lambda values, place: f"TRY_ELEMENT_AT({values}, {place})",
            "size": lambda values: f"COALESCE(SIZE({values}), -1)",
            "date": lambda value: f"CAST({self._local(value)} AS DATE)",
            "to_date": lambda value: f"CAST({self._local(value)} AS DATE)",
        }

    def _numbers(self) -> _Table:
        dialect = self.dialect

        def double(value: Argument | str) -> str:
            return f"CAST({value} AS {dialect.double})"

        def log(value: Argument | str) -> str:
            return f"LN(CASE WHEN {value} > 0 THEN {double(value)} END)"

        def as_it_is(name: str, *values: Argument | str) -> str:
            return f"{name.upper()}({', '.join(map(str, values))})"

        def extreme(name: str, *values: Argument) -> str:
            return as_it_is(
                name, *(as_it_is("coalesce", one, *(own for own in values if own != one), "NULL") for one in values)
            )

        def whole(name: str, value: Argument) -> str:
            return f"CAST({name}(CASE WHEN ABS({value}) < 9e18 THEN {value} END) AS BIGINT)"

        table: _Table = {name: partial(as_it_is, name) for name in _AS_THEY_ARE}
        table |= {name: partial(lambda name, value: as_it_is(name, double(value)), name) for name in _OF_A_DOUBLE}
        table |= dict.fromkeys(["nvl", "ifnull"], table["coalesce"])
        table |= dict.fromkeys(["pow", "power"], lambda base, power: f"POWER({double(base)}, {double(power)})")
        table |= dict.fromkeys(["ceil", "ceiling"], partial(whole, "CEIL"))
        return table | {
            "/": lambda left, right: f"({double(left)} / NULLIF({double(right)}, 0))",
            "try_divide": lambda left, right: f"({double(left)} / NULLIF({double(right)}, 0))",
            "ln": log,
            "log": lambda first, value=None: f"({log(value)} / {log(first)})" if value else log(first),
            "log1p": lambda value: log(f"(1 + {double(value)})"),
            "log2": lambda value: f"({log(value)} / {log('2')})",
            "log10": lambda value: f"LOG10(CASE WHEN {value} > 0 THEN {double(value)} END)",
            "sqrt": lambda value: f"SQRT(CASE WHEN {value} >= 0 THEN {double(value)} END)",
            "floor": partial(whole, "FLOOR"),
            "round": lambda value, digits="0": dialect.rounded(value.sql, str(digits)),
            "greatest": partial(extreme, "greatest"),
            "least": partial(extreme, "least"),
            "isnull": lambda value: f"({value} IS NULL)",
            "isnotnull": lambda value: f"({value} IS NOT NULL)",
            "cast to float": lambda value: f"CAST({dialect.number(value.sql)} AS REAL)",
        }

    def _texts(self) -> _Table:
        text = self._text

        def of_texts(form: str) -> Callable[..., str | None]:
            return lambda *values: (
                form.format(*map(text, values)) if len(values) == len({*re.findall("{.}", form)}) else None
            )

        def substring(value: Argument, start: Argument, length: Argument | None = None) -> str | None:
            if not all(re.fullmatch("[1-9][0-9]*", one.literal or "") for one in (start, length or start)):
                return None
            return f"SUBSTRING({text(value)}, {start}{f', {length}' if length else ''})"

        def end(name: str, value: Argument, length: Argument) -> str | None:
            return f"{name}({text(value)}, {length})" if (length.literal or "").isdigit() else None

        forms = {name: name.upper() + "({0})" for name in ("lower", "upper", "length", "trim", "ltrim", "rtrim")}
        forms |= {"lcase": "LOWER({0})", "ucase": "UPPER({0})", "char_length": "LENGTH({0})"}
        forms |= {
            "replace": "REPLACE({0}, {1}, {2})",
            "instr": "STRPOS({0}, {1})",
            "contains": "(STRPOS({0}, {1}) > 0)",
        }
        forms |= {"startswith": "(STRPOS({0}, {1}) = 1)", "endswith": "(RIGHT({0}, LENGTH({1})) = {1})"}
        return {
            **{name: of_texts(form) for name, form in forms.items()},
            **dict.fromkeys(["substring", "substr"], substring),
            **{name: partial(end, name.upper()) for name in ("left", "right")},
            "split_part": lambda value, separator, place: f"SPLIT_PART({text(value)}, {separator}, {place})",
        }

    def _calendar(self) -> _Table:
        dialect = self.dialect

        def part(name: str, value: Argument) -> str:
            return f"CAST(EXTRACT({_CALENDAR[name]} FROM {self._local(value)}) AS INTEGER)"

        def day(value: Argument) -> str:
            return f"CAST(FLOOR({dialect.wall_micros(self._local(value))} / {DAY_MICROS}e0) AS BIGINT)"

        def weekday(value: Argument, first: int = 0) -> str:
            return f"CAST((({day(value)} + {3 + first}) % 7 + 7) % 7 + {first} AS INTEGER)"

        def formatted(value: Argument, pattern: Argument) -> str | None:
            pieces = []
            for run, is_field in pattern_parts(pattern.literal or "?G"):
                if not is_field:
                    pieces.append(dialect.literal(run))
                elif run in WEEKDAYS:
                    names = " ".join(f"WHEN {at} THEN '{name[: WEEKDAYS[run]]}'" for at, name in enumerate(DAY_NAMES))
                    pieces.append(f"CASE {weekday(value)} {names} END")
                elif run in ("yyyy", "MM", "M", "dd", "d", "HH", "H", "mm"):
                    digits = dialect.text(part(_PATTERN_FIELDS[run[0]], value))
                    pieces.append(f"LPAD({digits}, 2, '0')" if len(run) == 2 else digits)
                else:
                    return None
            return f"({' || '.join(pieces)})"

        def truncated(unit: Argument, value: Argument) -> str | None:
            is_known = (name := (unit.literal or "").lower()) in ("year", "quarter", "month", "week", "day", "hour")
            return f"CAST(DATE_TRUNC('{name}', {self._local(value)}) AS TIMESTAMP)" if is_known else None

        return {
            **{name: partial(part, name) for name in _CALENDAR},
            **dict.fromkeys(["date", "to_date"], lambda value: f"CAST({self._local(value)} AS DATE)"),
            "weekday": lambda value: weekday(value),
            "dayofweek": lambda value: weekday(value, 1),
            "datediff": lambda later, earlier: f"({day(later)} - {day(earlier)})",
            "date_format": formatted,
            "date_trunc": truncated,
        }

    def _patterns_and_arrays(self, dialect: NativeDialect) -> _Table:
        text = self._text

        def simple(pattern: Argument) -> bool:
            return bool(pattern.literal and _SIMPLE_REGEX.fullmatch(pattern.literal))

        def extracted(value: Argument, pattern: Argument, group: Argument = Argument("1", "1")) -> str | None:
            is_known = simple(pattern) and (group.literal or "").isdigit()
            return dialect.group(text(value), str(pattern.literal), int(group.sql)) if is_known else None

        def replaced(value: Argument, pattern: Argument, new: Argument) -> str | None:
            is_known = simple(pattern) and new.literal is not None and not {*new.literal} & {*"$\\"}
            return dialect.replaced(text(value), str(pattern.literal), str(new.literal)) if is_known else None

        def item(first: int, array: Argument, place: Argument) -> str | None:
            return f"({array})[{int(place.sql) + 1 - first}]" if (place.literal or "").isdigit() else None

        return {
            "regexp_like": lambda value, pattern: (
                dialect.matches(text(value), pattern.literal) if simple(pattern) else None
            ),
            "regexp_extract": extracted,
            "regexp_replace": replaced,
            "split": lambda value, pattern: (
                f"REGEXP_SPLIT_TO_ARRAY({text(value)}, {pattern})" if simple(pattern) else None
            ),
            "get": partial(item, 0),
            "element_at": partial(item, 1),
            "size": lambda array: choice({f"{array} IS NULL": "-1"}, f"COALESCE(ARRAY_LENGTH({array}, 1), 0)"),
            "array_contains": lambda array, value: f"CASE WHEN {array} IS NOT NULL THEN {value} = ANY({array}) END",
        }

    def _text(self, value: Argument) -> str:
        if value.literal is not None:
            return self.dialect.literal(value.literal)
        return self.dialect.text(self._integer(value)) if value.is_integer else self.dialect.spark_text(value.sql)

    def _integer(self, value: Argument) -> str:
        return self._epoch(_UNITS["seconds"], value) if value.micros else self.dialect.integer(value.sql)

    def _local(self, value: Argument) -> str:
        return value.sql if value.micros else self.dialect.local_time(value.sql, self.zone)

    def _epoch(self, size: int, value: Argument) -> str:
        micros = value.micros or self.dialect.micros(value.sql, self.zone)
        return micros if size == 1 else f"CAST(FLOOR({micros} / {size}e0) AS BIGINT)"

    def _positive_remainder(self, left: Argument, right: Argument) -> str:
        remainder = self.dialect.remainder(left.sql, right.sql)
        return choice({f"{remainder} < 0": self.dialect.remainder(f"({remainder} + {right})", right.sql)}, remainder)
