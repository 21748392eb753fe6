"""Says what a model adds to its logit when it ranks a whole catalogue."""

from dataclasses import dataclass, replace

from clickrank.io.user_records import RecordSource
from clickrank.messages.summaries import Record
from clickrank.models.top_k.terms import ListTerms
from clickrank.scoring.scoring_pipeline import ScoringPipeline


@dataclass(frozen=True)
class CatalogueTerms:
    terms: ListTerms
    """It is broadcast."""
    summary: Record
    history: RecordSource | None = None
    """Each user's records arrive as `Users.history`."""
    is_personal: bool = False
    """Whether the terms differ from user to user."""


def list_terms(pipeline: ScoringPipeline) -> CatalogueTerms:
    weight = pipeline.config.rank.exposure
    exposure = pipeline.model.with_exposure(None if weight == "auto" else float(weight))
    if not (signals := pipeline.signals if exposure.signals else None):
        return CatalogueTerms(exposure, exposure.summary())
    from clickrank.signals.clicks import Clicks

    exposure, history = (
        replace(exposure, signals=signals),
        RecordSource(signals.clicks.fragments(), Clicks.read_records),
    )
    return CatalogueTerms(exposure, exposure.summary(), history, is_personal=True)
