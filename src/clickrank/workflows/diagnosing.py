"""Notes what looks wrong with a fitted model."""

from clickrank.evaluation.pointwise import Evaluation
from clickrank.workflows.intake import Intake
from clickrank.workflows.job import Job
from clickrank.workflows.learning import Learned


def diagnose(job: Job, intake: Intake, learned: Learned, test: Evaluation | None) -> None:
    encoder = learned.model.scorer.encoder
    for fit in learned.final.fits:
        if fit.solution.runaways:
            names = {
                encoder.features[number].name
                for number in encoder.starts.searchsorted(fit.solution.runaways, "right") - 1
            }
            job.note(
                "separation", f"The weights of {', '.join(sorted(names))} grow without end. Set `model.l2` above 0."
            )
