"""Recall something from earlier in a long conversation, or in an agent's history of tool results."""

import re
from itertools import groupby
from random import Random
from typing import Literal

from harness.core.messages import Message
from harness.spec import option
from harness.tasks.planted import NUMBERS, Decoy, Draw, PlantedTask, Puzzle
from haystacks.base import Generated, Haystack
from haystacks.prose import DETAILS, fill

# A conversation is written as text with one line a turn, so that it is cut and counted like any other filler.
# The line that opens an exchange ends in a question mark, and the one that closes it in a full stop.
OPENERS = {
    "talk": (
        "Is there any news about the {project} in {town}?",
        "What came up when the {team} discussed the {paper}?",
        "Could you tell me something from the {month} minutes for the {site}?",
    ),
    "tools": ("Records of the {project} in {town}?", "Minutes of the {team} for {month}?"),
}
FACTS = {
    "talk": "I have booked the hotel {0} under the number {1}, so could you note that down?\nYes, I have noted it.",
    "tools": "Hotel bookings?\nThe hotel {0} is booked under the number {1}.",
}
_MOST_TOKENS_A_SENTENCE = 40


def booking_question(hotel: str) -> str:
    """Ask for a hotel's number."""
    return f"Under what number is the hotel {hotel} booked?"


class _Exchanges(Generated):
    boundaries = (re.compile(r"\.\n"),)
    gap = "\n"

    def __init__(self, seed: int, openers: tuple[str, ...], sentences: int) -> None:
        super().__init__(seed)
        self._openers = openers
        self._sentences = sentences
        self.extra_reach = _MOST_TOKENS_A_SENTENCE * (sentences - 1)

    def write(self, rng: Random) -> str:
        return "".join(self._exchange(rng) for _ in range(8))

    def _exchange(self, rng: Random) -> str:
        opener = rng.choice(self._openers)
        reply = " ".join(rng.choice(DETAILS) for _ in range(self._sentences))
        return fill(f"{opener}\n{reply}\n", rng)


class Chat(PlantedTask):
    """The task `chat` with its built-in history, which is filler that is sent as many messages."""

    class Options(PlantedTask.Options):
        history: Literal["talk", "tools"] = option("talk", "chat: a conversation, or tool results")
        turn_sentences: int = option(
            1, "chat: sentences in each reply. More of them make fewer messages", metavar="N", ge=1, le=100
        )

    options: Options
    name = "chat"
    possible_values = NUMBERS
    harder = "paraphrase"
    instruction = "Keep track of what comes up in our conversation. When I ask for a number, give only the number."
    unused_options = ("haystack",)
    default_decoys = 2

    def haystack(self) -> Haystack:
        return _Exchanges(self.spec.seed, OPENERS[self.options.history], self.options.turn_sentences)

    def ask(self, question: str) -> str:
        return question

    def puzzle(self, draw: Draw, item: int) -> Puzzle:
        fact = FACTS[self.options.history]
        (hotel, number), *others = [(draw.name(), draw.number()) for _ in range(1 + self.decoys)]
        decoys = [Decoy(fact.format(*other), other[1]) for other in others]
        return Puzzle(booking_question(hotel), fact.format(hotel, number), [number], decoys=decoys)

    def turns(self, text: str) -> list[Message]:
        # Blank lines occur only in the frame, so the exchanges are the one paragraph that has several lines.
        paragraphs = text.split("\n\n")
        body = next(index for index, paragraph in enumerate(paragraphs) if "\n" in paragraph)
        lines = [
            Message("user", "\n\n".join(paragraphs[:body]) + "\n"),
            *self._exchanges(paragraphs[body].split("\n")),
            Message("user", "\n" + "\n\n".join(paragraphs[body + 1 :])),
        ]
        runs = groupby(lines, key=lambda line: (line.role, line.tool))
        return [Message(role, "\n".join(line.content for line in run), tool) for (role, tool), run in runs]

    def _exchanges(self, lines: list[str]) -> list[Message]:
        """Only a whole line that opens an exchange has an answer. The filler may stop in the middle of any line."""
        tools = self.options.history == "tools"
        messages = []
        for previous, line, following in zip(["", *lines], lines, [*lines[1:], None], strict=False):
            if previous.endswith("?") and not line.endswith("?"):
                messages.append(Message("user", line, tool=True) if tools else Message("assistant", line))
            elif tools:
                answered = line.endswith("?") and following is not None and not following.endswith("?")
                messages.append(Message("assistant", line, tool=answered))
            else:
                messages.append(Message("user", line))
        return messages
