"""How the server's token count relates to ours, so that a cut prompt can be told from a different tokenizer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from harness.core.messages import Call, Message, Tool
from harness.core.trial import text_of

# How far below the expected count a prompt may fall and still be taken as whole.
EXACT_TOLERANCE = 0.02
LOOSE_TOLERANCE = 0.06
MIXED_TOLERANCE = 0.25
_TEMPLATE_TOKENS = 8

TOO_FEW_FOR_A_PROMPT = 16
_LEAST_STEP = 60
_SLICES = 32
_SAMPLE_TOKENS = 900


def could_be_a_count(ours: int, theirs: int) -> bool:
    """Say whether a server's figure may be a real count. Some report a few tokens whatever the prompt."""
    return theirs > min(TOO_FEW_FOR_A_PROMPT, ours // 4)


class CountPair(NamedTuple):
    """One prompt's size in our tokens and in the server's."""

    ours: int
    theirs: int


@dataclass(frozen=True)
class CountScale:
    """The line from our count to the server's: theirs = overhead + ratio × ours. The overhead is the template."""

    ratio: float = 1.0
    overhead: float = 0.0
    exact: bool = False  # Whether every reading lay on the line, as when both sides use one tokenizer.
    learned: bool = False
    mixed: bool = False  # Whether the text has parts with very different ratios, so that a sample of it says less.

    @classmethod
    def fit(cls, readings: list[CountPair]) -> "CountScale":
        readings = [reading for reading in readings if could_be_a_count(*reading)]
        if not readings:
            return cls()
        base = min(readings)
        steps = [CountPair(ours - base.ours, theirs - base.theirs) for ours, theirs in readings]
        steps = [step for step in steps if step.ours >= _LEAST_STEP]
        # A count that stops growing means that even the controls were cut.
        counts = [step.theirs for step in steps]
        steps = [step for step in steps if step.theirs > 0 and counts.count(step.theirs) == 1]
        if not steps:
            return cls()
        steepest = max(step.theirs / step.ours for step in steps)
        steps = [step for step in steps if step.theirs / step.ours >= 0.8 * steepest]
        ratio = sum(step.theirs for step in steps) / sum(step.ours for step in steps)
        exact = len(steps) >= 3 and all(abs(step.theirs - ratio * step.ours) <= 2 for step in steps)
        return cls(ratio, base.theirs - ratio * base.ours, exact, learned=True)

    def on_sample(self, sample: CountPair) -> "CountScale":
        """Give the scale for a text of which this is a sample."""
        if self.exact and abs(sample.theirs - self.expected(sample.ours)) <= 4:
            return self
        ratio = max(0, sample.theirs - self.overhead) / sample.ours
        return CountScale(ratio, self.overhead, learned=True, mixed=self.learned and ratio < 0.9 * self.ratio)

    def through(self, bare: CountPair, sample: CountPair) -> "CountScale":
        """Give the scale for a history, by its tools and system prompt alone, and by those with a sample of it."""
        ratio = max(0, sample.theirs - bare.theirs) / max(1, sample.ours - bare.ours)
        return CountScale(ratio, bare.theirs - ratio * bare.ours, learned=True, mixed=ratio < 0.9 * self.ratio)

    def expected(self, ours: int) -> int:
        return round(self.overhead + self.ratio * ours)

    def least(self, ours: int) -> int:
        return round(self.expected(ours) * (1 - self._tolerance)) - _TEMPLATE_TOKENS

    def most(self, ours: int) -> int:
        if not self.learned:
            return round(1.5 * ours) + 100
        return round(self.expected(ours) * (1 + self._tolerance)) + _TEMPLATE_TOKENS

    def ours_for(self, theirs: int) -> int:
        """Give a size in our tokens that the server should count as just under `theirs`."""
        aim = theirs * (0.998 if self.exact else 0.985)
        return int((aim - self.overhead) / self.ratio)

    @property
    def _tolerance(self) -> float:
        if self.exact:
            return EXACT_TOLERANCE
        return MIXED_TOLERANCE if self.mixed else LOOSE_TOLERANCE


def fixed_count(readings: list[CountPair]) -> int | None:
    """Give the count that a server reports whatever the prompt, if the controls show that it does so."""
    counts = {reading.theirs for reading in readings}
    if not counts:
        return None
    if max(counts) <= TOO_FEW_FOR_A_PROMPT:
        return TOO_FEW_FOR_A_PROMPT
    # A window that cuts every control gives one count too, but not one that is far more than the shortest holds.
    shortest, longest = min(readings), max(readings)
    is_constant = len(counts) == 1 and longest.ours - shortest.ours >= _LEAST_STEP
    return shortest.theirs if is_constant and shortest.theirs >= 1.75 * shortest.ours else None


def sample_of(text: str, tokens: int) -> str:
    """Give evenly spaced slices of a text: short enough not to be cut, and as dense in tokens as the whole."""
    step = max(1, len(text) // _SLICES)
    width = max(1, round(step * min(0.5, _SAMPLE_TOKENS / tokens)))
    return "".join(text[start : start + width] for start in range(0, len(text), step))


def sample_of_a_history(history: Sequence[Message], tool: Tool, count: Callable[[str], int]) -> list[Message]:
    """Give a sample of a history's text, in its share of calls and turns. A chat template adds tokens to each."""
    whole = text_of(history)
    tokens = count(whole)
    text = sample_of(whole, tokens)
    call, turn = Message("assistant", "", calls=(Call.of(tool.name, {}),)), Message("assistant", "Yes.")
    calls = sum(message.tool for message in history)
    turns = sum(message.role == "assistant" and not message.calls for message in history)
    # The sample's own calls and turns are text too.
    share = count(text) / max(tokens / 2, tokens - calls * count(call.text) - turns * count(turn.text))
    openers = [call] * int(share * calls) + [turn] * max(1, round(share * turns))
    edges = [len(text) * part // len(openers) for part in range(len(openers) + 1)]
    messages = []
    for opener, (start, end) in zip(openers, pairwise(edges), strict=True):
        messages += [opener, Message("user", text[start:end].strip() or "Go on.", tool=opener is call)]
    return messages
