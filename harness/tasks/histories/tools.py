"""The tools that the task `agent` declares: one that tells of events, and many that act on an id."""

from collections.abc import Collection
from itertools import product
from typing import NamedTuple

from harness.core.messages import Tool, WantedCall

_VERBS = ("pause", "restart", "cancel", "archive", "approve", "clone", "lock", "export", "flag", "verify", "pin")
_NOUNS = (
    "job",
    "build",
    "ticket",
    "invoice",
    "backup",
    "report",
    "order",
    "volume",
    "alert",
    "release",
    "lease",
    "node",
)


class Action(NamedTuple):
    """What a tool does, and to what."""

    verb: str
    noun: str
    call: WantedCall

    @property
    def tool(self) -> Tool:
        return Tool.of_one_string(*self.call, f"{self.verb.capitalize()} the {self.noun} that has this id.")


def feed(taken: Collection[str]) -> Tool:
    """Give the tool whose results are the events."""
    description = "Give the events that are new since the last call. No event is given twice."
    return Tool(_free("read_events", taken), {"type": "object", "properties": {}}, description)


def actions(number: int, taken: Collection[str]) -> list[Action]:
    """Give so many actions, those on jobs first."""
    pairs = list(product(_NOUNS, _VERBS))[:number]
    return [Action(verb, noun, WantedCall(_free(f"{verb}_{noun}", taken), f"{noun}_id")) for noun, verb in pairs]


def _free(name: str, taken: Collection[str]) -> str:
    """The user's transcripts may have a tool of that name."""
    return _free(f"ops_{name}", taken) if name in taken else name
