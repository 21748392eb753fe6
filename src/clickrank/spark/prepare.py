"""The DataFrame steps that add columns to a log. Each gives exactly one row for each that it takes."""

from collections.abc import Mapping, Sequence

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.types import DoubleType, FloatType

from clickrank.log.names import BAD_INPUT, INTERNAL, PIECE, ROW
from clickrank.log.recipe import quoted
from clickrank.log.views import TIME_TEXT, key_name

_SIDE = f"{INTERNAL}side_"
_FROM, _UNTIL = f"{_SIDE}from", f"{_SIDE}until"


def column(name: str) -> Column:
    return F.col(quoted(name))


def parse_time(frame: DataFrame, name: str, pattern: str) -> DataFrame:
    """A text that does not fit the pattern keeps the time that it had, if it was typed or ISO 8601."""
    parsed = F.try_to_timestamp(F.trim(column(TIME_TEXT)), F.lit(pattern))
    return frame.withColumn(name, F.coalesce(parsed, column(name))).drop(TIME_TEXT)


def derive(frame: DataFrame, name: str, expression: str) -> DataFrame:
    return frame.withColumn(name, F.expr(expression))


def with_key(frame: DataFrame, name: str, source: str) -> DataFrame:
    """Makes the derived column `source` the join key `name`."""
    key = column(source)
    if frame.schema[source].dataType in (FloatType(), DoubleType()):  # As text, a large one would have an exponent.
        key = F.when(key == F.floor(key), F.floor(key).cast("string")).otherwise(key.cast("string"))
    return frame.withColumn(key_name(name), F.regexp_replace(key.cast("string"), r"^(0|-?[1-9]\d*)\.0+$", "$1"))


def join_side(
    frame: DataFrame, side: DataFrame, on: Sequence[str], matched: str, times: tuple[str, str] | None = None
) -> DataFrame:
    """A left join, which adds the flag `matched`.

    With `times` (the log's column, then the side's), a row gets the latest version that began by its time.
    """
    keys = [key_name(name) for name in on]
    side = side.drop(PIECE, ROW).withColumn(matched, F.lit(True))
    conditions = [column(key) == column(_SIDE + key) for key in keys]
    if times:
        versions = Window.partitionBy(*map(column, keys)).orderBy(_FROM)
        side = side.withColumnRenamed(times[1], _FROM).where(column(_FROM).isNotNull())
        side = side.withColumn(_UNTIL, F.lead(_FROM).over(versions))
        time = column(times[0]).cast("timestamp")
        conditions += [time >= column(_FROM), column(_UNTIL).isNull() | (time < column(_UNTIL))]
    side = side.toDF(*(_SIDE + name if name in (*keys, BAD_INPUT) else name for name in side.columns))
    joined = frame.join(side, conditions, "left")
    joined = joined.withColumn(BAD_INPUT, F.coalesce(column(BAD_INPUT), column(_SIDE + BAD_INPUT)))
    joined = joined.withColumn(matched, column(matched).isNotNull())
    return joined.select(*(column(name) for name in joined.columns if not name.startswith(_SIDE)))


def new_columns(frame: DataFrame, columns: Mapping[str, Column]) -> DataFrame:
    return frame.select(PIECE, ROW, *(value.alias(name) for name, value in columns.items()))
