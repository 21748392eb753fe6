"""DuckDB's SQL."""

from clickrank.export.sql.dialects.native import NativeDialect


class DuckDB(NativeDialect):
    types = {  # noqa: RUF012
        "float": "FLOAT|DOUBLE",
        "decimal": "DECIMAL.*[)]",
        "array": ".*]",
        "instant": "TIMESTAMP.* WITH TIME ZONE",
    }

    def matches(self, text: str, pattern: str) -> str:
        return f"REGEXP_MATCHES({text}, {self.literal(pattern)})"

    def composed(self, text: str) -> str:
        return f"NFC_NORMALIZE({text})"

    def rounded(self, value: str, digits: str) -> str:
        """Spark rounds the decimal digits that a double is printed with."""
        return self.number(f"ROUND(TRY_CAST({self.text(value)} AS DECIMAL(38, 18)), {digits})")

    def epoch(self, instant: str) -> str:
        return f"EPOCH_US({instant})"

    def instant(self, micros: str) -> str:
        return f"MAKE_TIMESTAMPTZ({micros})"
