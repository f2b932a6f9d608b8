"""One haystack: filler with evenly spaced facts. It is written as far as it is read, and no part depends on a later."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from harness.tasks.facts.kinds import Kind
from harness.tasks.giveaways import fold
from harness.tasks.placement import Filler, cuts_in
from harness.tasks.planted import Draw
from haystacks.base import Haystack

_NAME_OR_NUMBER = re.compile(r"[a-z]{7,}|\d{6}")
_TYPICAL_NAME, _TYPICAL_NUMBER = "Bradovel", "476931"


class Fact(NamedTuple):
    """A sentence of a haystack, and where it lies."""

    kind: Kind
    subject: str
    value: str
    block: int = 0
    offset: int = 0

    @classmethod
    def drawn(cls, kind: Kind, draw: Draw) -> "Fact":
        return cls(kind, draw.name(), draw.number() if kind.sort == "number" else draw.name())

    @property
    def statement(self) -> str:
        return self.kind.statement(self.subject, self.value)

    @property
    def question(self) -> str:
        return self.kind.question(self.subject)


def words_like_a_facts(text: str) -> frozenset[str]:
    """Give the words of a text that could be a fact's subject or value, in lower case."""
    return frozenset(_NAME_OR_NUMBER.findall(fold(text)))


class FactText(Haystack):
    """A haystack's blocks, with the facts that have been written into them."""

    def __init__(self, filler: Filler, number: int, draw: Draw, spacing: int, kinds: Sequence[Kind]) -> None:
        self.facts: list[Fact] = []
        self.place_of: dict[str, int] = {}  # For each value in lower case, its fact's index.
        self.plain_blocks: list[str] = []  # Without their facts.
        self._filler, self._draw, self._spacing, self._kinds = filler, draw, spacing, kinds
        self._source = filler.haystack.blocks(number)
        self._blocks: list[str] = []
        self._kinds_to_come: list[Kind] = []
        self._tokens_to_the_next = 0.0

    def blocks(self, item: int) -> Iterator[str]:
        for index in count():
            if index == len(self._blocks):
                self.plain_blocks.append(next(self._source))
                self._blocks.append(self._with_facts(self.plain_blocks[-1]))
            yield self._blocks[index]

    def _with_facts(self, plain: str) -> str:
        """Each fact goes to the boundary nearest to where it is due, so that the errors do not add up."""
        tokens = max(1, self._filler.piece(plain).tokens)
        characters_a_token = len(plain) / tokens
        text, copied = "", 0
        while self._tokens_to_the_next < tokens:
            offset = max(copied, self._boundary(plain, self._tokens_to_the_next, characters_a_token))
            text += plain[copied:offset]
            copied = offset
            fact = Fact.drawn(self._next_kind(), self._draw)
            before = text or (self._blocks[-1] if self._blocks else "")
            planted = self._filler.set_apart(fact.statement, before, at_end=False)
            self._note(fact._replace(block=len(self._blocks), offset=len(text) + planted.index("The")))
            text += planted
            self._tokens_to_the_next += max(1, self._spacing - self._typical_tokens(fact.kind))
        self._tokens_to_the_next -= tokens
        return text + plain[copied:]

    def _boundary(self, plain: str, tokens: float, characters_a_token: float) -> int:
        """The nearest boundary of the best kind that lies within half of the spacing, or else the place itself."""
        wanted = round(tokens * characters_a_token)
        for boundary in self._filler.haystack.boundaries:
            cuts = cuts_in(boundary, plain)
            above = bisect_left(cuts, wanted)
            nearest = min(cuts[max(0, above - 1) : above + 1], key=lambda offset: abs(offset - wanted))
            if abs(nearest - wanted) <= characters_a_token * self._spacing / 2:
                return nearest
        return wanted

    def _next_kind(self) -> Kind:
        """Each comes once before any comes again, so that every stretch of the text has the same mix."""
        if not self._kinds_to_come:
            self._kinds_to_come = self._draw.sample(self._kinds, len(self._kinds))
        return self._kinds_to_come.pop()

    def _typical_tokens(self, kind: Kind) -> int:
        value = _TYPICAL_NUMBER if kind.sort == "number" else _TYPICAL_NAME
        return self._filler.tokenizer.count_again(kind.statement(_TYPICAL_NAME, value))

    def _note(self, fact: Fact) -> None:
        self.place_of[fact.value.lower()] = len(self.facts)
        self.facts.append(fact)
