"""What a finding is, and how a kind of finding is declared."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import wraps
from inspect import signature
from typing import Any, ParamSpec

from pydantic_core import to_jsonable_python

Evidence = ParamSpec("Evidence")


class Stage(StrEnum):
    """The part that a finding plays in a review. They are shown in this order."""

    SPOILER = "spoiler"  # It spoils the measurement.
    ANSWER = "answer"
    NOTE = "note"
    NEXT_STEP = "next_step"


@dataclass(frozen=True)
class Finding:
    """A sentence about a run, with the evidence that it was made from."""

    kind: str
    stage: Stage
    text: str
    evidence: dict[str, Any]
    about: str | None = None  # The model and task, where the finding is of one among several.

    @property
    def lead(self) -> str:
        """The text without the command that a next step ends in."""
        return self.text.removesuffix(self.evidence.get("command", "")).strip()

    def of(self, subject: str) -> "Finding":
        return replace(self, about=subject)

    def to_dict(self) -> dict[str, Any]:
        return dict(to_jsonable_python(self))


def finding(stage: Stage) -> Callable[[Callable[Evidence, str]], Callable[Evidence, Finding]]:
    """Turn a function that words its arguments into one that gives a Finding, with those arguments as evidence."""

    def declare(word: Callable[Evidence, str]) -> Callable[Evidence, Finding]:
        @wraps(word)
        def find(*values: Evidence.args, **named: Evidence.kwargs) -> Finding:
            evidence = signature(word).bind(*values, **named).arguments
            return Finding(word.__name__.lstrip("_"), stage, word(*values, **named), evidence)

        return find

    return declare


spoiler, answer, note = map(finding, (Stage.SPOILER, Stage.ANSWER, Stage.NOTE))


def next_step(kind: str, advice: str, command: str) -> Finding:
    """Make the finding that advises a command."""
    return Finding(kind, Stage.NEXT_STEP, f"{advice}: {command}", {"command": command})


def in_order(findings: Iterable[Finding]) -> list[Finding]:
    """Sort findings by their stage, and keep only the first of the next steps."""
    given = list(findings)
    by_stage = {stage: [found for found in given if found.stage is stage] for stage in Stage}
    del by_stage[Stage.NEXT_STEP][1:]
    return [found for staged in by_stage.values() for found in staged]
