"""`export`: write a model as a SQL query or an ONNX graph, once that has given the model's scores on sample rows."""

from clickrank.config import Config
from clickrank.config.inputs import inputs_of
from clickrank.engines.runtime import Runtime
from clickrank.export.folder import checked_target, open_draft, publish
from clickrank.export.inputs import open_inputs
from clickrank.export.sql.dialects import dialect_named
from clickrank.export.sql.export import export_sql
from clickrank.export.terms import Terms
from clickrank.messages.findings import Findings
from clickrank.messages.progress import stage
from clickrank.messages.summaries import ExportSummary
from clickrank.registry.run_store import RunStore


def export(
    config: Config,
    runtime: Runtime,
    findings: Findings,
    format: str,
    output: str,
    dialect: str | None = None,
    input: str | None = None,
    run: str | None = None,
    as_of: str | None = None,
) -> ExportSummary:
    sql = dialect_named(dialect or "duckdb") if format == "sql" else None
    stored = RunStore(config.output).run(run)
    terms = Terms.of(stored.model)
    read = [*(path for files in inputs_of(config) for path in files.path or []), *filter(None, [input])]
    target = checked_target(output, [*read, f"{config.output}/runs"])
    with open_draft() as draft, stage("export", "Exporting"):
        inputs = open_inputs(config, stored.model, terms, input, as_of, sql is not None, runtime)
        if sql:
            written = export_sql(terms, inputs, sql, draft, findings)
        else:
            from clickrank.export.onnx.export import export_onnx  # ONNX is slow to import.

            written = export_onnx(terms, inputs, draft)
        description: ExportSummary = {"run": stored.id, "format": format, **written, "tables": draft.tables}
        publish(draft, target, description)
    return {"status": "exported", "path": str(target), **description}
