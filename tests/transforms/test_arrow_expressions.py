"""Whatever Arrow agrees to evaluate must be what Spark gives, in value and in type."""

import random
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_type

from clickrank.engines.spark.query_settings import sql_settings
from clickrank.transforms.arrow import NeedsSpark
from clickrank.transforms.arrow.expressions import evaluate

ZONE = "America/New_York"
START = datetime(2025, 11, 1, 22, 30, tzinfo=UTC)  # The clocks go back that night.
CELLS = {
    "i": (pa.int64(), [0, 1, -7, 4, 2**53 + 1, 2**63 - 1, -(2**63), None]),
    "j": (pa.int64(), [0, -1, 2, 3, 4, None]),
    "x": (pa.float64(), [0.0, -2.5, 0.1, 3.5, 4.0, 1e10, -1e30, None]),
    "s": (pa.string(), ["", "a", "B", "search", "é😀z", " Straße\t ", "İΟΔΟΣ", "a.b\nc", None]),
    "b": (pa.bool_(), [True, False, None]),
    "t": (pa.timestamp("us", "UTC"), [*(START + timedelta(hours=3 * n) for n in range(5)), None]),
}
GRAMMAR = {
    "N": [
        [
            "i",
            "j",
            "x",
            "X",
            "`j`",
            "0",
            "2",
            "-1",
            "3.5",
            "0.1",
            "3000000000",
            "hour(t)",
            "dayofweek(t)",
            "weekday(t)",
        ],
        "N + N;N - N;N * N;N / N;N % N;- N;(N);abs(N);least(N, N);greatest(N, N, N);coalesce(N, N);nvl(N, N);"
        "if(B, N, N);case when B then N when B then N end;case when B then N else null end;length(S);cast(B as int);"
        "cast(N as bigint);cast(N as double);minute(t) + day(t) + month(t) + year(t);floor(N);ceil(N);"
        "dayofyear(t) + quarter(t) + weekofyear(t);date_part('hour', t);date_part('dayofweek', t)".split(";"),
    ],
    "S": [
        ["s", "'a'", '"search"', "''"],
        "concat(S, S);S || S;substr(S, 2, 2);substring(S, 1, 3);coalesce(S, S);if(B, S, S);cast(N as string);"
        "lower(S);upper(S);trim(S);ltrim(S);rtrim(S)".split(";"),
    ],
    "B": [
        ["b", "true", "x >= 3.5", "j = 4"],
        "N = N;N < N;N >= N;N != N;N <> N;S = S;S < S;B = B;(B);not B;B and B;B or B;N is null;S is not null;B is null;"
        "N in (N, N);N in (2, 4, null);S not in (S, 'a');N between N and N;N not between N and N;"
        "N <=> N;S <=> S;startswith(S, 'a');endswith(S, 'c');contains(S, '.');S like '%a_%';"
        "S not like 'a.%'".split(";"),
    ],
}


def written(kind, depth, draw):
    """No parentheses are added, so that the two parsers have to agree on precedence too."""
    form = draw.choice(GRAMMAR[kind][depth > 0 and draw.random() < 0.8])
    if form in GRAMMAR[kind][0]:
        return form
    return "".join(written(one, depth - 1, draw) if one in GRAMMAR else one for one in form)


def arrow_result(expression, table):
    return evaluate(expression, dict(zip(table.column_names, table.columns, strict=True)), len(table), ZONE)


@pytest.fixture(scope="module")
def table():
    draw = random.Random(0)
    return pa.table({name: pa.array(draw.choices(cells, k=80), kind) for name, (kind, cells) in CELLS.items()})


def test_random_expressions_give_what_spark_gives(spark, table):
    draw, results = random.Random(1), {}
    while len(results) < 500:
        expression = written(draw.choice("NSB"), draw.randint(1, 3), draw)
        try:
            results[expression] = arrow_result(expression, table)
        except NeedsSpark:
            with pytest.raises(NeedsSpark):
                arrow_result(expression, table[:0])
    with sql_settings(spark, ZONE):
        frame = spark.createDataFrame(table.to_pylist(), "i long, j long, x double, s string, b boolean, t timestamp")
        frame = frame.coalesce(1).select(*(F.expr(one).alias(f"_{place}") for place, one in enumerate(results)))
        rows = frame.collect()
    for place, (expression, found) in enumerate(results.items()):
        assert found.type == to_arrow_type(frame.schema[place].dataType), expression
        assert found.to_pylist() == [row[place] for row in rows], expression


@pytest.mark.parametrize(
    "expression",
    [
        "x >= 4",
        "s = 'search'",
        "i = j",
        "hour(`t`)",
        "x - j",
        "x / 1.5",
        "j in (1, 2) and s is not null",
        "floor(x / 10)",
        "lower(trim(s))",
        "s like '%a%'",
        "i <=> j",
        "date_part('HOUR', t)",
    ],
)
def test_the_usual_labels_filters_and_columns_need_no_spark(table, expression):
    assert len(arrow_result(expression, table)) == len(table)


@pytest.mark.parametrize(
    "expression", ["log1p(x)", "j * 1.5", "s = 1", "i = j < 2", "'it''s'", r"'a\tb'", "sum(x) over ()", "x >=", "y"]
)
def test_anything_else_is_left_to_spark(table, expression):
    with pytest.raises(NeedsSpark):
        arrow_result(expression, table)
