"""`score`: add the model's predictions to each row of an input."""

from collections.abc import Sequence

from clickrank.config import Config
from clickrank.engines.runtime import Runtime
from clickrank.messages.findings import Findings
from clickrank.messages.progress import stage
from clickrank.messages.summaries import OutputSummary
from clickrank.models.run import Run
from clickrank.pipelines.stored_run import stored_run
from clickrank.scoring.arguments import Destination, Input
from clickrank.scoring.scoring_pipeline import ScoringPipeline
from clickrank.scoring.write_scores import open_scoring


def score(
    config: Config,
    runtime: Runtime,
    findings: Findings,
    input: Input,
    output: Destination,
    keep: Sequence[str] = (),
    run: str | Run | None = None,
    as_of: str | None = None,
) -> OutputSummary:
    stored = stored_run(config, run)
    pipeline = ScoringPipeline(config, stored.model, as_of, runtime, findings)
    with open_scoring(pipeline, input, output, keep) as task, stage("score", "Scoring"):
        sums = task.write_rows(lambda scorer, scored: scorer.output_columns(scored.logits))
        return {"status": "scored", "run": stored.id, **task.publish(sums)}
