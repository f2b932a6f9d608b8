"""What a history is made of: an endless supply of steps.

A step is one message of the assistant, with all that answers it: the results of its calls, and the user's next words.
So whatever is put between two steps, or left out, parts no call from its result.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, cycle
from pathlib import Path
from random import Random

from harness.core.messages import SEARCH, Call, Message, Tool
from harness.inputs.transcripts.collection import read_transcripts
from harness.tasks.synthetic.chat import OPENERS
from haystacks.prose import DETAILS, fill

Step = tuple[Message, ...]

NOTED = Message("assistant", "Noted.")
GO_ON = Message("user", "Please go on.")
_SHARE_OF_TALK = 0.2


def exchange(call: Call, result: str) -> Step:
    """Make the step of one call."""
    return Message("assistant", "", calls=(call,)), Message("user", result, tool=True)


def bland_sentences(rng: Random, number: int) -> str:
    """Write sentences that hold nothing to be asked about."""
    return fill(" ".join(rng.choices(DETAILS, k=number)), rng)


class Material(ABC):
    """The steps, the system prompt and the tools of a task's histories."""

    tools: list[Tool]

    def __init__(self, random: Callable[..., Random]) -> None:
        """`random` gives a source of randomness for a purpose."""
        self._random = random

    @abstractmethod
    def system(self, number: int) -> str:
        """Give the system prompt of a history, which may be empty."""

    @abstractmethod
    def steps(self, number: int) -> Iterator[Step]:
        """Give the steps of a history. They never end."""

    def longest_system(self) -> str:
        return self.system(0)


class BuiltIn(Material):
    """The work of an assistant that searches a company's records."""

    def __init__(self, random: Callable[..., Random]) -> None:
        super().__init__(random)
        self.tools = [SEARCH._replace(description="Search the company's records.")]

    def system(self, number: int) -> str:
        return "You are an operations assistant. Use the tools to do what the user asks."

    def steps(self, number: int) -> Iterator[Step]:
        rng = self._random("history", number)
        while True:
            if rng.random() < _SHARE_OF_TALK:
                request = fill(rng.choice(OPENERS["talk"]), rng)
                yield Message("assistant", bland_sentences(rng, 1)), Message("user", request)
            query = fill(rng.choice(OPENERS["tools"]), rng)
            yield exchange(Call.of(SEARCH.name, {"query": query}), bland_sentences(rng, rng.randint(3, 12)))


class Transcripts(Material):
    """The user's transcripts, one after another. Each history begins with another, and shuffles the rest."""

    def __init__(self, random: Callable[..., Random], path: Path, encoding: str | None) -> None:
        super().__init__(random)
        self.collection = read_transcripts(path, encoding)
        self.tools = self.collection.tools
        transcripts = self.collection.transcripts
        self._in_order = random("transcripts").sample(transcripts, len(transcripts))

    def system(self, number: int) -> str:
        return self._in_order[number % len(self._in_order)].system

    def longest_system(self) -> str:
        return max((transcript.system for transcript in self._in_order), key=len)

    def steps(self, number: int) -> Iterator[Step]:
        lap, place = divmod(number, len(self._in_order))
        rng = self._random("history", number)
        others = self._in_order.copy()
        first = others.pop(place)
        rng.shuffle(others)
        # Once every transcript has begun a history, the next ones begin at a later request of the user's.
        start = rng.choice(first.requests) if lap and first.requests else 0
        following = (transcript.messages() for transcript in cycle([*others, first]))
        return _in_steps(chain([first.messages(start)], following))


def _in_steps(conversations: Iterable[Iterator[Message]]) -> Iterator[Step]:
    """Where two conversations meet with one role, a short turn of the other goes between them."""
    step: list[Message] = []
    for messages in conversations:
        first = next(messages)
        awaits_an_answer = len(step) == 1
        opening = [first] if first.role == "assistant" or awaits_an_answer else [NOTED, first]
        for message in chain(opening, messages):
            if message.role == "assistant" and step:
                is_answered = step[-1].role == "user"
                yield tuple(step) if is_answered else (*step, GO_ON)
                step = []
            step.append(message)
