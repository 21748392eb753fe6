"""Reads the time of a candidate in a query, and writes times as text."""

import re
from collections.abc import Iterator

from clickrank.columns.times import EPOCHS
from clickrank.export.sql.arithmetic import choice, real
from clickrank.export.sql.dialects.native import NativeDialect
from clickrank.export.sql.query import Query
from clickrank.export.terms import not_exported

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()
_FIELDS = {"yyyy": "[0-9]{4}", "yy": "[0-9]{2}", "MMM": "[a-z]+", "MMMM": "[a-z]+", "a": "[ap]m"}
_FIELDS |= {letter * 2: "[0-9]{2}" for letter in "MdHhms"} | dict.fromkeys("MdHhms", "[0-9]{1,2}")
_FIELDS |= {"S" * digits: "[0-9]+" for digits in range(1, 10)}
WEEKDAYS = {"E": 3, "EE": 3, "EEE": 3, "EEEE": 9}
"""The pattern letters for a day's name, with how many letters of the name each gives."""
DAY_NAMES = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()


def pattern_parts(pattern: str) -> Iterator[tuple[str, bool]]:
    """Splits a Spark pattern into runs of one letter and other text, and says of each whether it is a field."""
    for part in re.finditer(r"([A-Za-z])\1*|'([^']*)'|.", pattern):
        yield (part[0] if part[2] is None else part[2] or "'"), bool(part[1])


def time_micros(query: Query, value: str, time_format: str | None, zone: str) -> str:
    """The cell may be a timestamp or ISO text, or be written in the log's own format."""
    dialect = query.dialect
    micros = dialect.micros(value, zone)
    if time_format and isinstance(dialect, NativeDialect):
        text = query.let(f"{value} text", f"LOWER(TRIM({dialect.replaced(dialect.text(value), ' +', ' ')}))")
        if time_format in EPOCHS:
            number = dialect.number(text)
            micros = f"COALESCE(CAST(ROUND({number} * {real(EPOCHS[time_format])}) AS BIGINT), {micros})"
        else:
            local = _parsed(query, dialect, text, time_format)
            micros = choice({f"{local} IS NULL": micros}, dialect.micros_of_local(local, zone))
    return query.let(f"{value} micros", micros)


def _parsed(query: Query, dialect: NativeDialect, text: str, pattern: str) -> str:
    """Each database has pattern letters of its own, and only Spark has optional parts. So a regex finds the fields."""
    regex, groups = "", list[str]()
    for part, is_field in pattern_parts(" ".join(pattern.split())):
        if is_field and part not in _FIELDS:
            raise not_exported(
                f"the time format {pattern!r} (`log.time_format`)", f"The query cannot read its {part!r}."
            )
        plain = {"[": "(?:", "]": ")?"}.get(part) or re.escape(part.lower())
        regex += f"({_FIELDS[part]})" if is_field else plain
        groups += [part] * is_field
    regex = f"^{regex}$"
    found = {part: f"NULLIF({dialect.group(text, regex, number)}, '')" for number, part in enumerate(groups, 1)}

    def field(letter: str, default: int) -> str:
        given = found.get(letter) or found.get(letter * 2) or found.get(letter * 4)
        return f"COALESCE(CAST({given} AS INTEGER), {default})" if given else str(default)

    year = field("y", 1970)
    if "yy" in found:
        year = f"(({year} + 31) % 100 + 1969)"
    name = found.get("MMM") or found.get("MMMM")
    months = {f"LEFT({name}, 3) = '{month}'": str(at) for at, month in enumerate(_MONTHS, 1)}
    month = choice(months, "NULL") if name else field("M", 1)
    hour = field("H", 0)
    if "a" in found:
        hour = f"({field('h', 0)} % 12 + CASE WHEN {found['a']} = 'pm' THEN 12 ELSE 0 END)"
    fraction = next((digits for part, digits in found.items() if part[0] == "S"), "'0'")
    second = f"({field('s', 0)} + CAST(CONCAT('0.', COALESCE({fraction}, '0')) AS DECIMAL(7, 6)))"
    local = dialect.timestamp_of([year, month, field("d", 1), hour, field("m", 0), second])
    return query.let(f"{text} parsed", choice({dialect.matches(text, regex): local}, "NULL"))
