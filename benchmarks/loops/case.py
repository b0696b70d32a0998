"""A labelled text for the benchmark of loop detectors."""

from dataclasses import dataclass

HONEST_LENGTH = 2000


@dataclass(frozen=True)
class Case:
    kind: str
    group: int
    """Its file, prompt or seed. Even groups are for tuning, and odd ones are reported."""
    text: str
    start: int | None = None
    """Where the repeating begins; None for an honest text."""
    cut_off: bool = False
    """Whether the text ended at a token limit."""
