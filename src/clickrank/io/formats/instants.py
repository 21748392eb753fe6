"""Spark stores instants in Parquet's INT96 and in ORC's timestamp, and pyarrow gives neither a zone."""

import io
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import orc

from clickrank.columns.types import without_views
from clickrank.errors import DataError

_INSTANT = pa.timestamp("us", "UTC")
# These are field numbers from ORC's specification.
_STRIPES, _STRIPE_EXTENT, _WRITER_ZONE = 3, (1, 2, 3, 4), 3


def parquet_schema(source: pa.NativeFile, metadata: pq.FileMetaData) -> pa.Schema:
    """The file's schema, with INT96 as UTC timestamps in microseconds, since nanoseconds end in the year 2262."""
    # No other Parquet type is read as seconds, so that unit shows where INT96 lies, at any depth.
    schema = pq.ParquetFile(source, metadata=metadata, coerce_int96_timestamp_unit="s").schema_arrow

    def as_instant(leaf: pa.Array, _: pa.Field) -> pa.Array:
        return leaf.cast(_INSTANT) if pa.types.is_timestamp(leaf.type) and leaf.type.unit == "s" else leaf

    for place, kind in enumerate(schema.types):
        if "_view" in str(kind):
            schema = schema.set(place, without_views(schema.field(place)))
        if "timestamp[s" in str(kind):
            field = schema.field(place)
            schema = schema.set(place, field.with_type(_with_leaves(pa.nulls(0, field.type), field, as_instant).type))
    return schema


def orc_stripes(source: pa.NativeFile) -> Iterator[pa.Table]:
    """ORC's timestamp is a local time, unless Spark wrote it: then it is an instant on the writer's clock."""
    file = orc.ORCFile(source)
    is_from_spark = b"org.apache.spark.version" in file.metadata
    zone = _writer_zone(source, file) if is_from_spark and file.nstripes else None
    for number in range(file.nstripes):
        try:
            stripe = file.read_stripe(number)
        except pa.ArrowException as error:
            if "out of range for nanosecond" in str(error) or "Time zone file" in str(error):
                raise DataError(f"pyarrow cannot read a time in an ORC file: {error}", "orc_time") from None
            raise
        columns = stripe.columns
        if zone:
            columns = [_with_leaves(*one, partial(_spark_time, zone)) for one in zip(columns, file.schema, strict=True)]
        yield pa.table(columns, stripe.schema.names)


def _spark_time(zone: str, leaf: pa.Array, field: pa.Field) -> pa.Array:
    if (field.metadata or {}).get(b"spark.sql.catalyst.type") == b"timestamp_ntz":
        return leaf.cast(pa.timestamp("us"))
    if pa.types.is_timestamp(leaf.type) and leaf.type.tz is None:
        return pc.assume_timezone(leaf, zone, ambiguous="earliest", nonexistent="latest").cast(_INSTANT, safe=False)
    return leaf


def _with_leaves(column: pa.Array, field: pa.Field, change: Callable[[pa.Array, pa.Field], pa.Array]) -> pa.Array:
    kind = column.type
    if pa.types.is_struct(kind):
        children = [_with_leaves(column.field(place), child, change) for place, child in enumerate(kind)]
        return pa.StructArray.from_arrays(children, kind.names, mask=column.is_null())
    if pa.types.is_map(kind):
        entries = _with_leaves(column.keys, kind.key_field, change), _with_leaves(column.items, kind.item_field, change)
        return pa.MapArray.from_arrays(column.offsets, *entries, mask=column.is_null())
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        elements = _with_leaves(column.values, kind.value_field, change)
        return type(column).from_arrays(column.offsets, elements, mask=column.is_null())
    return change(column, field)


def _writer_zone(source: pa.NativeFile, file: orc.ORCFile) -> str:
    """The writer's time zone is in a stripe's footer, which pyarrow does not expose."""
    footer_start = source.size() - 1 - file.file_postscript_length - file.file_footer_length
    stripe = _field(_decompressed(source.read_at(file.file_footer_length, footer_start), file), _STRIPES)
    offset, index_length, data_length, length = (_field(stripe, number) for number in _STRIPE_EXTENT)
    footer = _decompressed(source.read_at(length, offset + index_length + data_length), file)
    return _field(footer, _WRITER_ZONE).decode()


def _decompressed(raw: bytes, file: orc.ORCFile) -> bytes:
    """Decompresses a section of an ORC file. With Snappy and LZ4, the result has spare bytes at its end."""
    if file.compression == "UNCOMPRESSED":
        return raw
    whole = b""
    while raw:
        length, is_plain = divmod(int.from_bytes(raw[:3], "little"), 2)
        chunk, raw = raw[3 : 3 + length], raw[3 + length :]
        if is_plain:
            whole += chunk
        elif file.compression == "ZLIB":
            whole += zlib.decompress(chunk, -zlib.MAX_WBITS)
        elif file.compression == "ZSTD":
            whole += pa.input_stream(pa.py_buffer(chunk), "zstd").read()
        else:
            codec = "lz4_raw" if file.compression == "LZ4" else file.compression
            whole += pa.decompress(chunk, file.compression_size, codec, asbytes=True)
    return whole


def _field(message: bytes, wanted: int) -> Any:
    """The first value of a field of a Protocol Buffers message that holds only integers and bytes."""
    stream = io.BytesIO(message)

    def integer() -> int:
        byte = stream.read(1)[0]
        return byte if byte < 128 else byte - 128 + 128 * integer()

    while True:
        number, kind = divmod(integer(), 8)
        value = stream.read(integer()) if kind else integer()
        if number == wanted:
            return value
