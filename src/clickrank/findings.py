"""Something that a run noticed and the user should know."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    code: str
    message: str
    """The evidence, then what to try."""
