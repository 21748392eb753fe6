"""Each rewritten expression against Spark running it as training does."""

from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as F

from clickrank.engines.spark.query_settings import sql_settings
from clickrank.errors import ConfigError
from clickrank.export.sql.dialects import dialect_named
from clickrank.export.sql.expressions import translated
from clickrank.export.sql.functions import Argument
from clickrank.export.sql.query import Query
from clickrank.export.sql.times import time_micros
from clickrank.transforms.plan.transform_plan import Derive
from tests.export.engines import DATABASES, numbered

ZONE = "Europe/Paris"
TIMES = [(2026, 3, 29, 0, 59), (2026, 3, 29, 1), (2026, 10, 25, 0, 30), (2026, 10, 25, 1, 30), (2026, 12, 31, 23, 5, 7)]
ROWS = numbered(
    {
        "n": [7, -7, 0, 2**62 + 1, 25, None],
        "m": [2, 3, 0, -5, 10, 1],
        "x": [2.5, -2.5, 0.0, 1.005, 12.0, None],
        "s": ["Ab-cd 12", "", "x'y", " 42 ", "1.9", None],
        "a": [["p", "q"], [], None, ["q"], [None, "r"], ["s"]],
        "d": [date(2026, 3, 1), date(1969, 12, 28), date(2024, 2, 29), date(2027, 1, 1), date(2026, 3, 7), None],
        "t": pa.array([*(datetime(*parts, tzinfo=UTC) for parts in TIMES), None], pa.timestamp("us", "UTC")),
    }
)
EXPRESSIONS = r"""
n / m ; x / m ; n % m ; pmod(n, m) ; n div m ; x % 2 ; -x * 2 + m ; abs(n) ; sign(x) ; floor(x) ; ceil(x) ; round(x)
round(x, 2) ; ln(x) ; log(x) ; log(2, x) ; log1p(x) ; log2(x) ; log10(x) ; sqrt(abs(x)) ; exp(x) ; pow(x, 2)
sin(x * pi()) ; greatest(x, m) ; least(n, m, 1) ; coalesce(x, 0) ; nvl(n, m) ; nullif(m, 0) ; if(x > 0, 'up', 'down')
case when n between 0 and 7 then 1 when m in (3, 10) then 2 end ; x is null ; isnull(s) ; not (n <=> m) and x != 0
cast(x as int) ; cast(n as bigint) ; cast(s as int) ; cast(s as double) ; cast(x > 0 as int) ; cast(n as string)
concat(s, '-', n) ; s || x ; concat_ws('_', s, m) ; lower(s) ; upper(s) ; length(s) ; trim(s) ; substring(s, 2, 3)
substr(s, 2) ; left(s, 2) ; right(s, 2) ; replace(s, '-', '') ; instr(s, 'c') ; startswith(s, 'A') ; endswith(s, '2')
contains(s, "'") ; s like '%cd%' ; s not like 'x_y' ; s rlike '\\d+$' ; regexp_extract(s, '([a-z]+) (\\d+)', 2)
regexp_replace(s, '[a-z]', '#') ; split(s, '-')[1] ; split_part(s, '-', 2) ; size(a) ; a[0] ; element_at(a, 2)
array_contains(a, 'q') ; hour(t) ; minute(t) ; dayofweek(t) ; weekday(d) ; day(t) ; month(t) ; year(t) ; quarter(d)
dayofyear(t) ; weekofyear(d) ; extract(hour from t) ; datediff(t, d) ; cast(to_date(t) as string) ; unix_timestamp(t)
cast(t as long) ; unix_millis(t) ; date_format(t, 'E yyyy-MM-dd HH:mm') ; hour(date_trunc('day', t))
hour(timestamp_seconds(m * 4000)) ; from_unixtime(m) ; x / avg(x) over (partition by m > 2) ; count(*) over ()
rank() over (order by x) ; lag(m) over (order by t desc)
"""
EXPRESSIONS = [one for line in EXPRESSIONS.strip().splitlines() for one in line.split(" ; ")]


def query_of(dialect, values_of):
    """A query that gives the text of some values, with `~` between them, in the place of `probability`."""
    query = Query(dialect_named(dialect))
    values = values_of(query)
    texts = [f"COALESCE({query.dialect.text(value)}, 'None')" for value in values]
    return query.text(query.let("none", "0"), query.let("all", f"CONCAT_WS('~', {', '.join(texts)})"))


def translate(query, expression):
    inputs = {name: Argument(query.candidate([name]), is_integer=name in "nm") for name in "nmxsad"}
    micros = time_micros(query, query.candidate(["t"]), None, ZONE)
    inputs["t"] = Argument(query.let("local", query.dialect.local_of_micros(micros, ZONE)), micros=micros)
    return query.let("value", translated(query, Derive("made", expression, {}), inputs, ZONE))


def is_same(text, value):
    if isinstance(value, float):
        return text != "None" and float(text) == pytest.approx(value, 1e-12, 1e-12)
    if isinstance(value, int) and not isinstance(value, bool):
        return text.removesuffix(".0") == str(value)
    return text == (str(value).lower() if isinstance(value, bool) else str(value))


@pytest.fixture(scope="module")
def in_training(spark, tmp_path_factory):
    pq.write_table(ROWS, file := tmp_path_factory.mktemp("rows") / "rows.parquet")
    with sql_settings(spark, ZONE):
        return sorted(spark.read.parquet(str(file)).select("row", *map(F.expr, EXPRESSIONS)).collect())


@pytest.mark.parametrize("dialect", DATABASES)
def test_expressions_mean_what_they_meant_in_training(engines, in_training, dialect):
    query = query_of(dialect, lambda query: [translate(query, expression) for expression in EXPRESSIONS])
    found = engines.run(dialect, query, ROWS)["probability"]
    wrong = [
        (expression, row[0], text, value)
        for texts, row in zip(found, in_training, strict=True)
        for expression, text, value in zip(EXPRESSIONS, texts.split("~"), row[1:], strict=True)
        if not is_same(text, value)
    ]
    assert wrong == []


@pytest.mark.parametrize(
    ("expression", "named"),
    [
        ("xxhash64(s)", "xxhash64"),
        ("substring(s, -2)", "substring"),
        (r"s rlike '\\bcd'", "regexp_like"),
        ("n in (select id from other)", "SELECT"),
        ("datediff(current_date, d)", "CURRENT_DATE"),
        ("hour(t + interval 1 hour)", "interval"),
    ],
)
def test_what_may_mean_something_else_is_refused(expression, named):
    with pytest.raises(ConfigError, match=f"'made'.*postgres.*{named}"):
        translate(Query(dialect_named("postgres")), expression)


TIME_CELLS = {
    None: ["2026-10-25 02:30:00", "2026-10-25T01:30:00Z", "2026-03-01", "2026-07-01T12:00:00.25+05:30"],
    "epoch_millis": ["1792888200000", "1792891800000", "2026-03-01", "1782887400250"],
    "d MMM yy h:mm[:ss[.SS]] a": [
        "25 Oct 26 2:30 AM",
        "2026-10-25 01:30:00+00",
        "1 Mar 26 12:00 AM",
        "1 JUL  26 8:30:00.25 am",
    ],
}


@pytest.mark.parametrize("dialect", DATABASES)
def test_times_are_read_in_the_zone_and_the_format_of_the_log(engines, dialect):
    rows = numbered({f"t{place}": cells for place, cells in enumerate(TIME_CELLS.values())})

    def times(query):
        return [time_micros(query, query.candidate([f"t{at}"]), form, ZONE) for at, form in enumerate(TIME_CELLS)]

    found = np.array([text.split("~") for text in engines.run(dialect, query_of(dialect, times), rows)["probability"]])
    in_utc = ["2026-10-25 00:30", "2026-10-25 01:30", "2026-02-28 23:00", "2026-07-01 06:30:00.25"]
    assert found.T.tolist() == [[str(pd.Timestamp(time).value // 1000) for time in in_utc]] * 3
