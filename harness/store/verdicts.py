"""verdicts.jsonl: what a judge said of each reply."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Verdict:
    key: str
    """A hash of the judge and of what it was shown."""
    judge: str
    question: str
    answers: list[str]
    reply: str
    text: str
    accepted: bool | None
    """None if the text cannot be read as a verdict."""
