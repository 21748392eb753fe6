"""What differs between databases: how to read a cell of any type as a key, a number, a list or a time.

The methods take and return SQL. A user's text gets into it only through `name` and `literal`, which quote it.
"""

from sqlglot.dialects.dialect import Dialects

from clickrank.errors import ConfigError, suggestion
from clickrank.export.sql.dialects.duckdb import DuckDB
from clickrank.export.sql.dialects.portable import Dialect
from clickrank.export.sql.dialects.postgres import Postgres
from clickrank.export.sql.dialects.spark import Spark

_NOT_SQL = {"", "dax", "prql", "solr", "tableau"}
_NATIVE: dict[str, type[Dialect]] = {"duckdb": DuckDB, "postgres": Postgres, "spark": Spark, "databricks": Spark}


def dialect_named(name: str) -> Dialect:
    name, known = name.lower().replace("postgresql", "postgres"), {one.value for one in Dialects} - _NOT_SQL
    if name not in known:
        raise ConfigError(f"--dialect: {name!r} is not a SQL dialect. {suggestion(name, sorted(known))}", "usage")
    return _NATIVE.get(name, Dialect)(name)
