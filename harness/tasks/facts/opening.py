"""The facts that a prompt of one length can be asked about."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable

from harness.core.errors import InputError
from harness.scoring.text import normalise
from harness.tasks.facts.text import Fact, FactText, words_like_a_facts
from harness.tasks.placement import Filler, Frame
from harness.tasks.shared.beginning import Beginning

_UNFAIR_FACTS_PASSED = 8  # How many near one depth may have to be left out.


class Opening(Beginning):
    """A haystack cut to a length, with room for the frame, and the facts that lie whole in it."""

    def __init__(
        self, text: FactText, filler: Filler, length: int, frame: Frame, words_in: Callable[[str], frozenset[str]]
    ) -> None:
        """`filler` has the text for its haystack. `words_in` gives a block's words that could be a fact's."""
        super().__init__(filler, length, frame)
        self._text = text
        self._depths: dict[Fact, float] = {}  # Each pick weighs the same facts again.
        self.facts = bisect_right(
            text.facts, self.end, key=lambda fact: (fact.block, fact.offset + len(fact.statement))
        )
        last_block, _ = self.end
        plain_blocks = text.plain_blocks[: last_block + 1]
        self._taken = words_like_a_facts("".join(frame)).union(*map(words_in, plain_blocks))

    def depth_of(self, fact: Fact) -> float:
        if fact not in self._depths:
            self._depths[fact] = self.depth_at(fact.block, fact.offset, fact.statement)
        return self._depths[fact]

    def nearest(self, depth: float, pick: int) -> Fact:
        """Give the fact nearest to a depth, or for a pick of 1 the next nearest, and so on."""
        facts = self._text.facts
        middle = bisect_left(facts, depth, hi=self.facts, key=self.depth_of)
        reach = pick + 1 + _UNFAIR_FACTS_PASSED
        around = facts[max(0, middle - reach) : min(self.facts, middle + reach)]
        fair = sorted(filter(self._is_fair, around), key=lambda fact: abs(self.depth_of(fact) - depth))
        if not fair:
            raise InputError(f"A length of {self.length:,} holds no fact that can be asked. Give a greater one.")
        return fair[pick % len(fair)]

    def decoys_in(self, reply: str, asked: Fact) -> dict[str, float | None]:
        """Give the other facts' values that a reply may hold, with their depths."""
        places = (self._text.place_of.get(word, self.facts) for word in words_like_a_facts(normalise(reply)))
        named = (self._text.facts[place] for place in sorted(places) if place < self.facts)
        return {fact.value: self.depth_of(fact) for fact in named if fact != asked and self._is_fair(fact)}

    def _is_fair(self, fact: Fact) -> bool:
        """A made-up name may by chance be a word of the filler, and a number one of its numbers."""
        return fact.subject.lower() not in self._taken and fact.value.lower() not in self._taken
