"""One haystack: the user's text, with a value swapped in every few lines. No part depends on a later."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import count, groupby
from random import Random
from typing import NamedTuple

from harness.scoring.matchers import gives_answer
from harness.tasks.cloze.values import Speller, Value, values_in
from harness.tasks.placement import Filler, cuts_in
from haystacks.base import LINE_END, SENTENCE_END, Haystack

BLANK = "_____"
MOST_TOKENS_OF_A_LINE = 40
SPACING = 50  # In tokens. With so many swaps, picking out one that looks odd is of no use.
_LINE_OR_SENTENCE_END = re.compile(f"{SENTENCE_END.pattern}|{LINE_END.pattern}")
_REACHES = (200, 80, 50, 25, 12)  # In characters. Of a long line, only what lies near the blank is asked.
_LEAST_CONTEXT = 10  # In bytes of letters and digits, so that a letter which says more counts for more.


class Line(NamedTuple):
    """A sentence or a line with a swapped value, and where it begins."""

    before: str
    value: Value
    after: str
    block: int
    whole: str  # With what the question leaves out of a long line, which a reply may quote too.

    @property
    def offset(self) -> int:
        return self.value.start - len(self.before)

    @property
    def text(self) -> str:
        return self.before + self.value.text + self.after

    @property
    def blanked(self) -> str:
        return self.before + BLANK + self.after


class SwappedText(Haystack):
    """A haystack's blocks, and the lines in which a value has been swapped."""

    def __init__(self, filler: Filler, entry: int, speller: Speller, rng: Random) -> None:
        self.lines: list[Line] = []
        self.numbers: list[tuple[int, Value]] = []  # Every one that it has, swapped or not, with its block.
        self.plain_blocks: list[str] = []
        self._filler, self._speller, self._rng = filler, speller, rng
        self._source = filler.haystack.blocks(entry)
        self._blocks: list[str] = []
        self._tokens = 0
        self._last_stretch = -1

    def blocks(self, item: int) -> Iterator[str]:
        for index in count():
            if index == len(self._blocks):
                self.plain_blocks.append(next(self._source))
                self._blocks.append(self._swapped(self.plain_blocks[-1]))
                self.numbers += [(index, value) for value in values_in(self._blocks[-1]) if value.sort == "number"]
            yield self._blocks[index]

    def _swapped(self, plain: str) -> str:
        """Each stretch of so many tokens gets one swap, if it has a value for that."""
        tokens, text = self._filler.piece(plain).tokens, ""
        copied = 0

        def stretch_of(value: Value) -> int:
            return (self._tokens + tokens * value.start // len(plain)) // SPACING

        for stretch, values in groupby(filter(self._speller.is_worth_swapping, values_in(plain)), stretch_of):
            candidates = list(values) if stretch > self._last_stretch else []
            self._rng.shuffle(candidates)
            for value in candidates:
                before, after = _line_around(value, plain)
                # No line overlaps another, so that a reply which quotes one gives no other's value.
                line = self._line_with_another(value, before, after) if value.start - len(before) >= copied else None
                if line:
                    text += plain[copied : value.start]
                    self.lines.append(line._replace(value=line.value._replace(start=len(text))))
                    text += line.value.text + after
                    copied, self._last_stretch = value.end + len(after), stretch
                    break
        self._tokens += tokens
        return text + plain[copied:]

    def _line_with_another(self, value: Value, before: str, after: str) -> Line | None:
        asked = self._as_asked(before, after)
        fresh = asked and self._speller.like(value, self._rng)
        if not asked or not fresh:
            return None
        line = Line(asked[0], value._replace(text=fresh), asked[1], len(self._blocks), before + fresh + after)
        return line if gives_answer(line.text, fresh) and gives_answer(line.whole, fresh) else None

    def _as_asked(self, before: str, after: str) -> tuple[str, str] | None:
        """Give as much of the two sides as a question has room for, if that is enough to find the line by."""
        for reach in _REACHES:
            before, after = _within(reach, before, after)
            if self._filler.tokenizer.count(before + BLANK + after) <= MOST_TOKENS_OF_A_LINE:
                context = before + after
                has_enough = len("".join(filter(str.isalnum, context)).encode()) >= _LEAST_CONTEXT
                return (before, after) if has_enough and "___" not in context else None
        return None


def _line_around(value: Value, text: str) -> tuple[str, str]:
    """Give what comes before a value in its sentence or line, and what comes after it."""
    cuts = cuts_in(_LINE_OR_SENTENCE_END, text)
    place = bisect_right(cuts, value.start)
    return _within(_REACHES[0], text[cuts[place - 1] : value.start].lstrip(), text[value.end : cuts[place]].rstrip())


def _within(reach: int, before: str, after: str) -> tuple[str, str]:
    if len(before) > reach:
        before = _without_its_first_word(before[-reach:])
    if len(after) > reach:
        backwards = after[:reach][::-1]
        after = _without_its_first_word(backwards)[::-1]
    return before, after


def _without_its_first_word(text: str) -> str:
    """That one may have been cut. Text with no spaces is left as it is."""
    _, space, rest = text.partition(" ")
    return rest.lstrip() if space else text
