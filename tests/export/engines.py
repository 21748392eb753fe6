"""Runs an export as its user would, on the real engine and with nothing of clickrank's."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import duckdb
import numpy as np
import onnxruntime
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from psycopg import sql

DATABASES = ["duckdb", "postgres", "spark"]
SESSION_ZONE = "America/St_Johns"
_POSTGRES_TYPES = {
    "null": "text",
    "string": "text",
    "large_string": "text",
    "double": "float8",
    "float": "float4",
    "int64": "bigint",
    "int32": "integer",
    "uint64": "numeric",
    "bool": "boolean",
    "date32[day]": "date",
}


@dataclass
class Engines:
    request: pytest.FixtureRequest
    folder: Path

    def score(self, dialect, export, candidates):
        """The query's result, in the order of the candidates' column `row`."""
        tables = {file.stem: file for file in (export / "tables").glob("*.parquet")}
        return self.run(dialect, (export / "score.sql").read_text(), candidates, tables)

    def run(self, dialect, query, candidates, tables=()):
        tables = dict(tables, candidates=self.folder / "candidates.parquet")
        pq.write_table(candidates, tables["candidates"], coerce_timestamps="us")
        return getattr(self, f"_{dialect}")(query, tables).sort_values("row", ignore_index=True)

    def _duckdb(self, query, tables):
        with duckdb.connect() as database:
            database.execute(f"SET TimeZone = '{SESSION_ZONE}'")
            for name, file in tables.items():
                database.read_parquet(str(file)).create_view(name)
            return database.sql(query).to_arrow_table().to_pandas(integer_object_nulls=True)

    def _spark(self, query, tables):
        session = self.request.getfixturevalue("spark").newSession()
        session.conf.set("spark.sql.session.timeZone", SESSION_ZONE)
        session.conf.set("spark.sql.ansi.enabled", "true")
        session.conf.set("spark.sql.shuffle.partitions", "2")
        for name, file in tables.items():
            session.read.parquet(str(file)).createTempView(name)
        result = session.sql(query)
        return pd.DataFrame(result.collect(), columns=result.columns, dtype=object)

    def _postgres(self, query, tables):
        connection = self.request.getfixturevalue("postgres")
        with connection.transaction(force_rollback=True), connection.cursor() as cursor:
            cursor.execute(f"SET LOCAL TimeZone = '{SESSION_ZONE}'")
            for name, file in tables.items():
                table = pq.read_table(file)
                columns = [sql.Identifier(one.name) + sql.SQL(f" {_postgres_type(one.type)}") for one in table.schema]
                cursor.execute(
                    sql.SQL("CREATE TABLE {} ({})").format(sql.Identifier(name), sql.SQL(", ").join(columns))
                )
                with cursor.copy(f"COPY {name} FROM STDIN") as copy:
                    for row in zip(*table.to_pydict().values(), strict=True):
                        copy.write_row(row)
                cursor.execute(f"ANALYZE {name}")
            cursor.execute(query)
            return pd.DataFrame(cursor.fetchall(), columns=[one.name for one in cursor.description], dtype=object)

    def _sqlite(self, query, tables):
        with closing(sqlite3.connect(":memory:")) as database:
            for name, file in tables.items():
                pd.read_parquet(file).to_sql(name, database, index=False)
            return pd.read_sql(query, database)


def _postgres_type(kind):
    if pa.types.is_list(kind):
        return f"{_postgres_type(kind.value_type)}[]"
    if pa.types.is_timestamp(kind):
        return "timestamptz" if kind.tz else "timestamp"
    return "numeric" if pa.types.is_decimal(kind) else _POSTGRES_TYPES[str(kind)]


def serve(export, columns):
    """Calls ONNX Runtime as a server would: a key is its `str`, and a null is an empty string or NaN."""
    session = onnxruntime.InferenceSession(export / "model.onnx", providers=["CPUExecutionProvider"])
    feed = {
        one.name: np.array(["" if cell is None else str(cell) for cell in columns[one.name]], object)
        if one.type == "tensor(string)"
        else np.array(columns[one.name], float)
        for one in session.get_inputs()
    }
    return pd.DataFrame(dict(zip(["logit", "probability"], session.run(["logit", "probability"], feed), strict=True)))


def export(project, target, *arguments, expect=0):
    """`target` is "onnx" or a dialect. Returns the command's result and the folder."""
    folder = project.folder / f"exported-{target}"
    kind = ["--format", "onnx"] if target == "onnx" else ["--format", "sql", "--dialect", target]
    return project.run("export", *kind, "--output", folder, *arguments, expect=expect), folder


def numbered(columns):
    table = pa.table(columns)
    return table.append_column("row", pa.array(range(len(table))))


def assert_scores(found, expected):
    for name in ("logit", "probability"):
        np.testing.assert_allclose(found[name].astype(float), expected[name], rtol=0, atol=1e-9)
