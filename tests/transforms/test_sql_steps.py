from datetime import UTC, datetime
from decimal import Decimal

import pytest
from chispa import assert_df_equality
from pyspark.sql import functions as F

from clickrank.columns.names import BAD_INPUT, FRAGMENT, ROW
from clickrank.engines.spark.query_settings import sql_settings
from clickrank.transforms.sql import steps
from clickrank.transforms.sql.view import TIME_TEXT, key_name

ITEM = key_name("item")
OURS = f"{FRAGMENT} int, {ROW} int, {BAD_INPUT} string, {ITEM} string"


@pytest.fixture
def frame(spark):
    with sql_settings(spark, "Europe/Paris"):
        yield lambda schema, *rows: spark.createDataFrame(spark.sparkContext.parallelize(rows, 1), schema)


def day(number, hour=0):
    return datetime(2026, 3, number, hour, tzinfo=UTC)


def assert_same(found, wanted):
    assert_df_equality(found, wanted, ignore_nullable=True, ignore_row_order=True, ignore_column_order=True)


def test_parse_time(frame):
    rows = [(1, " 02/03/2026 10:00 ", None), (2, "31/02/2026 10:00", None), (3, "2026-03-05T00:00Z", day(5))]
    given = frame(f"row int, {TIME_TEXT} string, `shown.at` timestamp", *rows)
    wanted = frame("row int, `shown.at` timestamp", (1, day(2, 9)), (2, None), (3, day(5)))
    found = steps.parse_time(given, "shown.at", "dd/MM/yyyy HH:mm")
    assert_same(found.toDF("row", "time"), wanted.toDF("row", "time"))


def test_derive_gives_null_where_there_is_no_answer(frame):
    given = frame("clicks int, views int", (1, 4), (1, 0), (None, 2))
    wanted = frame("clicks int, views int, rate double", (1, 4, 0.25), (1, 0, None), (None, 2, None))
    assert_same(steps.derive(given, "rate", "clicks / views", {"clicks": "clicks", "views": "views"}), wanted)


@pytest.mark.parametrize("key_rules", [1, 2])
def test_a_derived_key_is_spelled_as_any_other(frame, key_rules):
    keys = [(1.0, "1"), (-20.0, "-20"), (1.5, "1.5"), (12345678.0, "12345678"), (None, None)]
    given = frame("made double", *((made,) for made, _ in keys))
    assert_same(steps.with_key(given, "item", "made", key_rules), frame(f"made double, {ITEM} string", *keys))


def test_older_models_keep_their_derived_keys(frame):
    given = frame("made decimal(10, 2)", (Decimal("1.50"),))
    assert [steps.with_key(given, "item", "made", rules).first()[ITEM] for rules in (1, 2)] == ["1.50", "1.5"]


def test_a_join_keeps_each_row_once_and_nulls_match_nothing(frame):
    log = frame(OURS, (0, 0, None, "a"), (0, 1, None, "b"), (0, 2, None, None), (0, 3, "ours", "a"), (0, 4, None, "c"))
    side = frame(f"{OURS}, cost int", (0, 0, None, "a", 1), (0, 1, None, None, 2), (0, 2, "theirs", "c", None))
    wanted = frame(
        f"{OURS}, cost int, matched boolean",
        (0, 0, None, "a", 1, True),
        (0, 1, None, "b", None, False),
        (0, 2, None, None, None, False),
        (0, 3, "ours", "a", 1, True),
        (0, 4, "theirs", "c", None, True),
    )
    assert_same(steps.join_side(log, side, ["item"], "matched"), wanted)


def test_a_join_with_versions_never_looks_ahead(frame):
    log = frame(f"{OURS}, time timestamp", *((0, number, None, "a", day(number)) for number in range(1, 6)))
    side = frame(f"{OURS}, time timestamp, cost int", (0, 0, None, "a", day(4), 40), (0, 1, None, "a", day(2), 20))
    joined = steps.join_side(log, side, ["item"], "matched", ("time", "time"))
    wanted = frame(
        f"{FRAGMENT} int, {ROW} int, twice int", (0, 1, None), (0, 2, 40), (0, 3, 40), (0, 4, 80), (0, 5, 80)
    )
    assert_same(steps.new_columns(joined, {"twice": 2 * F.col("cost")}), wanted)
