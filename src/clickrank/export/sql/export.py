"""Writes `score.sql` and its lookup tables, and checks the query on a real database."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import clickrank
from clickrank.columns.names import Names
from clickrank.export.folder import QUERY, SAMPLE, Draft
from clickrank.export.inputs import Inputs
from clickrank.export.sample import Sample, take_sample
from clickrank.export.sql.columns import Columns, with_local_times
from clickrank.export.sql.dialects.duckdb import DuckDB
from clickrank.export.sql.dialects.native import NativeDialect
from clickrank.export.sql.dialects.portable import Dialect
from clickrank.export.sql.dialects.postgres import Postgres
from clickrank.export.sql.dialects.spark import Spark
from clickrank.export.sql.keys import Keys
from clickrank.export.sql.query import Query
from clickrank.export.sql.run import NUMBER, QUERY_ERRORS, run_in_duckdb, run_in_spark
from clickrank.export.sql.scores import Scores
from clickrank.export.terms import Terms
from clickrank.messages.findings import Findings
from clickrank.messages.summaries import ExportSummary
from clickrank.transforms.sql.view import INSTANT


def export_sql(terms: Terms, inputs: Inputs, dialect: Dialect, draft: Draft, findings: Findings) -> ExportSummary:
    query, defaults = _query(terms, inputs, dialect, draft)
    header = f"-- Scores the table `candidates`. Written by clickrank {clickrank.__version__} for {dialect.target}.\n"
    (draft.folder / QUERY).write_text(f"{header}{dialect.finished(query)}\n", encoding="utf-8")

    sample, engine = take_sample(inputs), "spark" if isinstance(dialect, Spark) else "duckdb"
    rows = _candidates(sample, inputs, dialect)
    if isinstance(dialect, Postgres):  # No server is at hand. DuckDB's form of the query reads the same tables.
        query = _query(terms, inputs, DuckDB("duckdb"), Draft(draft.scratch, draft.scratch))[0]
    difference = _check(query, engine, sample, rows, inputs, draft)
    pq.write_table(sample.with_scores(rows), draft.folder / SAMPLE)
    if engine != dialect.target:
        findings.add(
            "not_run",
            f"The export was checked in {engine}, not in {dialect.target}. To check it there, load {SAMPLE} as "
            "`candidates`, run the query, and compare `logit` with `expected_logit`.",
        )
    is_native = isinstance(dialect, NativeDialect)
    described = {
        field.name: f"{field.type}{', optional' if is_native and defaults.has(field.name) else ''}"
        for field in rows.schema
    }
    check = {"engine": engine, "rows": len(rows), "difference": difference}
    return {"dialect": dialect.target, "inputs": described, "check": check}


def _query(terms: Terms, inputs: Inputs, dialect: Dialect, draft: Draft) -> tuple[str, Names]:
    """Also writes the tables. Returns the columns that have defaults too."""
    query = Query(dialect)
    keys = Keys(query, draft, terms.key_rules)
    columns = Columns(inputs, query, keys, draft)
    scores = Scores(terms, columns.values, query, keys)
    logit = scores.logit()
    keys.write_spellings()
    return query.text(logit, scores.probability(logit)), Names(columns.defaults)


def _candidates(sample: Sample, inputs: Inputs, dialect: Dialect) -> pa.Table:
    rows, log = sample.rows, inputs.model.preparation.log
    for place, field in enumerate(rows.schema):
        if pa.types.is_timestamp(field.type):  # Spark reads no nanoseconds.
            rows = rows.set_column(place, field.name, rows.column(place).cast(pa.timestamp("us", field.type.tz), False))
    if isinstance(dialect, NativeDialect):
        return rows
    if sample.times is not None and (name := Names(rows.column_names).resolve(log.time or "")):
        rows = rows.set_column(rows.column_names.index(name), name, pa.array(sample.times, INSTANT))
    return with_local_times(rows, log.timezone)


def _check(query: str, engine: str, sample: Sample, rows: pa.Table, inputs: Inputs, draft: Draft) -> float:
    tables = {"candidates": draft.scratch / "candidates.parquet"} | {
        name: draft.table_file(name) for name in draft.tables
    }
    pq.write_table(rows.append_column(NUMBER, pa.array(np.arange(len(rows)))), tables["candidates"])
    try:
        if engine == "spark":
            numbers, *scores = run_in_spark(
                query, tables, inputs.model.preparation.log.timezone, inputs.pipeline.runtime
            )
        else:
            numbers, *scores = run_in_duckdb(query, tables, draft.scratch)
    except QUERY_ERRORS as error:
        raise sample.refusal(f"fails in {engine} ({str(error).strip().splitlines()[0]:.300})") from None
    if not np.array_equal(np.sort(numbers), np.arange(len(rows))):
        raise sample.refusal(f"gives {len(numbers):,} rows for {len(rows):,} candidates")
    return sample.largest_difference(*(values[numbers.argsort()] for values in scores))
