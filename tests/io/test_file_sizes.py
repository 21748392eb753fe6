"""A large text file is split over tasks, and many small files are merged. Either way the rows stay the same."""

import csv
import gzip
import io
import json
import zlib

import pandas as pd
import pyarrow as pa
import pytest
from deltalake import write_deltalake
from hypothesis import given
from hypothesis import strategies as st

from clickrank.errors import DataError
from clickrank.io import small_files
from clickrank.io.formats import byte_ranges
from clickrank.io.formats.csv_dialect import Dialect
from clickrank.io.formats.text_options import ColumnHints
from tests.io.opening import rows_of, source_of
from tests.support import Project, click_log

LOG = click_log(600).astype({"time": "datetime64[us, UTC]"})


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(small_files, "FEW_FILES", 5)
    monkeypatch.setattr(byte_ranges, "RANGE_BYTES", 4000)
    monkeypatch.setattr(byte_ranges, "_WINDOW_BYTES", 1000)
    return Project(tmp_path)


def read(project, path):
    with source_of(project, path=path) as source:
        return rows_of(source)


@given(st.text('a,""\n\r', max_size=60), st.integers(0, 60))
def test_a_range_starts_only_where_a_row_does(text, offset):
    content = f'{text}\n"a","b"\n"a","b"\n'
    dialect = Dialect("utf-8", ",", True, [], 0, False, None)
    start = byte_ranges._row_start(pa.BufferReader(content.encode()), min(offset, len(text)), dialect)

    def parsed(part):
        return list(csv.reader(io.StringIO(part, newline="")))

    assert start is None or parsed(content[:start]) + parsed(content[start:]) == parsed(content)


@pytest.mark.parametrize("name", ["log.csv", "log.jsonl"])
def test_a_large_text_file_is_split_with_the_same_rows(project, name):
    notes = ["plain", 'a "quoted", cell', "two\nlines", '\n",\n"\n', "é"]
    log = LOG[["user", "tags"]].assign(note=[f"{notes[row % 5]}{'x' * (row % 7)}" for row in range(len(LOG))])
    text = log.to_csv(index=False) if name == "log.csv" else log.to_json(orient="records", lines=True)
    project.write(name, f"\ufeff{text}broken\n")
    rows, lines, fragments = read(project, name)
    assert rows == log.to_dict("records")
    assert lines == ["broken"]
    assert len(fragments) == len(f"\ufeff{text}broken\n".encode()) // 4000 > 2


def test_a_utf16_file_is_read_whole(project):
    project.write("log.csv", LOG[["user", "tags"]].to_csv(index=False).encode("utf-16"))
    assert read(project, "log.csv")[0] == LOG[["user", "tags"]].to_dict("records")


@pytest.mark.parametrize("ending", ["parquet", "csv", "jsonl"])
def test_small_files_are_merged_with_their_partitions_and_names(project, monkeypatch, ending):
    for number in range(30):
        rows = LOG[number::30].drop(columns=["tags"] * (number == 7))
        content = rows.to_json(orient="records", lines=True) if ending == "jsonl" else rows
        if number == 12 and ending != "parquet":
            content = (rows.to_csv(index=False) if ending == "csv" else content) + "broken\n"
        project.write(f"log/hh={number // 3:02}/{number:02}.{ending}", content)

    def described():
        with source_of(project, path="log") as source:
            data = source.open(ColumnHints())
            files = [file for one in data.fragments for file in one.origins().to_pylist()]
            hours = [
                hour for one in data.with_partitions_as_text().fragments for hour in one.read(["hh"])[0].to_pylist()
            ]
            rows, lines, fragments = rows_of(source)
        lacking = [file for file, names in data.origins.items() if "tags" not in names]
        return len(fragments), (sorted(rows, key=repr), lines, sorted(zip(files, hours, strict=True)), lacking)

    fragments, merged = described()
    monkeypatch.setattr(small_files, "FEW_FILES", 100)
    assert described() == (30, merged)
    assert fragments <= 3


def test_each_small_csv_file_keeps_its_own_decimal_mark(project):
    for number in range(8):
        project.write(f"log/{number}.csv", "user;price\n" + ("a;1,5\n" if number % 2 else "a;1.25\n"))
    assert [row["price"] for row in read(project, "log")[0]] == ["1.25", "1.5"] * 4


def test_a_damaged_small_file_is_named(project):
    for number in range(8):
        project.write(f"log/{number}.parquet", LOG[:5] if number != 5 else b"PAR1 cut")
    with pytest.raises(DataError, match=r"5\.parquet is damaged"):
        read(project, "log")


def test_the_small_files_of_a_table_give_the_model_of_one_file(project):
    write_deltalake(project.folder / "table", LOG, partition_by=["item"])
    project.train(LOG, "--force", model={"l2": 0.01})
    expected = project.weights
    project.train(None, "--force", log={"path": "table"}, model={"l2": 0.01})
    pd.testing.assert_frame_equal(project.weights, expected, atol=1e-5)


def hadoop_blocks(content, codec):
    """Blocks of 3,000 bytes, in chunks of 1,300."""
    framed = b""
    for block in (content[start : start + 3000] for start in range(0, len(content), 3000)):
        chunks = [pa.compress(block[start : start + 1300], codec, asbytes=True) for start in range(0, len(block), 1300)]
        framed += len(block).to_bytes(4) + b"".join(len(chunk).to_bytes(4) + chunk for chunk in chunks)
    return framed


@pytest.mark.parametrize("ending", ["gz", "deflate", "snappy", "lz4"])
def test_many_small_compressed_files_are_merged(project, ending):
    compress = {"gz": gzip.compress, "deflate": zlib.compress}.get(ending)
    for number in range(8):
        text = f"user,tags\nu{number},a\n".encode()
        content = compress(text) if compress else hadoop_blocks(text, ending.replace("lz4", "lz4_raw"))
        project.write(f"log/{number}.csv.{ending}", content)
    assert [row["user"] for row in read(project, "log")[0]] == [f"u{number}" for number in range(8)]


def test_compressed_text_gives_its_rows_or_is_refused_if_cut_short(project):
    records = LOG[["user", "tags"]].to_dict("records")
    content = "\n".join(map(json.dumps, records)).encode()
    files = {
        "a.json.snappy": hadoop_blocks(content, "snappy"),
        "a.json.lz4": hadoop_blocks(content, "lz4_raw"),
        "frame.json.lz4": pa.compress(content, "lz4", asbytes=True),
        "000000_0.deflate": zlib.compress(content),
    }
    for name, compressed in files.items():
        project.write(name, compressed)
        assert read(project, name)[0] == records
        project.write(name, compressed[:-20])
        with pytest.raises(DataError, match="cut short"):
            read(project, name)


@pytest.mark.parametrize("codec", ["snappy", "lz4", "deflate", "bzip2"])
def test_what_spark_compresses_is_read(tmp_path, spark, codec):
    project, long = Project(tmp_path), "y" * 600_000  # One write of this size makes a block of several chunks.
    frame = spark.range(3000, numPartitions=1).selectExpr(
        "string(id) as id", "if(id = 9, repeat('y', 600000), 'x') as n"
    )
    frame.write.csv(str(tmp_path / "log"), header=True, compression=codec)
    assert read(project, "log")[0] == [{"id": str(id), "n": long if id == 9 else "x"} for id in range(3000)]
