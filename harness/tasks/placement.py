"""Cutting filler to length, planting needles in it, and measuring where they landed.

1. Take as much of the item's filler as leaves room for the frame and the needles.
2. Work out how much filler should come before each needle, and move it to the nearest end of a sentence.
3. Count the whole prompt, from counts of its blocks. If it is not within the tolerance, adjust the filler and repeat.
"""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import NamedTuple

from harness.core.errors import InputError
from harness.inputs.tokens import Piece, Tokenizer
from haystacks.base import SENTENCE_END, WORD_END, Haystack

# A needle may move 32 tokens to a boundary. The rest is left for the seams, and for the final trim.
SNAP_TOKENS = 27
MIN_FILLER_TOKENS = 16


def tolerance(length: int) -> int:
    """Give how far below its target a prompt may fall."""
    return max(8, length // 1000)


class Plant(NamedTuple):
    """A text to be planted, and the depth that it should have."""

    text: str
    depth: float


class Frame(NamedTuple):
    """The text before and after the haystack."""

    head: str
    tail: str

    def around(self, body: str) -> str:
        return self.head + body + self.tail


class Spot(NamedTuple):
    """A place in an item's filler."""

    block: int
    offset: int
    tokens_before: int


@dataclass(frozen=True)
class Layout:
    """A haystack with its plants in place. `depths` and `offsets` follow the order in which the plants were given."""

    pieces: list[Piece]
    depths: list[float]
    offsets: list[int]  # The characters of haystack before each plant, or before the white space that leads to it.


class Stretch:
    """The first blocks of one item's filler, which have at least so many tokens."""

    def __init__(self, filler: "Filler", item: int, tokens: int) -> None:
        self._count = filler.tokenizer.count_again
        self.blocks: list[Piece] = []
        self._starts: list[int] = []
        total = 0
        for block in map(filler.piece, filler.haystack.blocks(item)):
            if self.blocks:
                total += filler.tokenizer.seam(self.blocks[-1], block)
            self.blocks.append(block)
            self._starts.append(total)
            if total > tokens:
                break
            total += block.tokens
        self._ends: dict[int, Spot] = {}

    def span(self, start: int, stop: int) -> Piece:
        """Give a piece that stands in for several blocks. It has their tokens and their ends, but no text."""
        first, last = self.blocks[start], self.blocks[stop - 1]
        tokens = self._starts[stop - 1] + last.tokens - self._starts[start]
        return Piece("", tokens, first.head, last.tail)

    def tokens_before(self, block: int, offset: int) -> int:
        # A space before a word is part of that word's token.
        return self._starts[block] + self._count(self.blocks[block].text[:offset].rstrip(" "))

    def end(self, tokens: int) -> Spot:
        """Find where to stop so as to keep `tokens`, give or take two."""
        if tokens not in self._ends:
            self._ends[tokens] = self.locate(tokens, (SENTENCE_END, WORD_END), reach=2)
        return self._ends[tokens]

    def locate(self, tokens: int, boundaries: Sequence[re.Pattern[str]], reach: int) -> Spot:
        """Find the nearest boundary of the best kind that lies within reach, or else the nearest character."""
        index = max(0, bisect_right(self._starts, tokens) - 1)
        text = self.blocks[index].text

        before = partial(self.tokens_before, index)

        def nearest(offsets: Sequence[int]) -> int:
            above = bisect_left(offsets, tokens, key=before)
            return min(offsets[max(0, above - 1) : above + 1], key=lambda offset: abs(before(offset) - tokens))

        for boundary in boundaries:
            offset = nearest(cuts_in(boundary, text))
            if abs(before(offset) - tokens) <= reach:
                break
        else:
            offset = nearest(range(len(text) + 1))
        return Spot(index, offset, before(offset))


class Filler:
    """A haystack and a tokenizer. Each block is counted once, however many prompts use it."""

    def __init__(self, haystack: Haystack, tokenizer: Tokenizer) -> None:
        self.haystack = haystack
        self.tokenizer = tokenizer
        self.piece = cache(tokenizer.piece)
        self._recent_piece = lru_cache(maxsize=256)(tokenizer.piece)
        self.stretch = lru_cache(maxsize=32)(lambda item, tokens: Stretch(self, item, tokens))

    def least_length(self, frame: Frame, texts: Sequence[str]) -> int:
        return sum(map(self.tokenizer.count, (*frame, *texts))) + MIN_FILLER_TOKENS + 2 * len(texts)

    def count(self, frame: Frame, layout: Layout) -> int:
        return self._count(frame, layout.pieces)

    def _count(self, frame: Frame, pieces: list[Piece]) -> int:
        *whole, last = pieces
        piece = self._recent_piece
        return self.tokenizer.total([piece(frame.head), *whole, piece(last.text + frame.tail)])

    def fit(
        self, item: int, length: int, frame: Frame, fixed: Sequence[Plant], moving: Plant | None, slack: int
    ) -> tuple[Layout, int]:
        """Give a layout whose prompt is at most `slack` tokens short of `length`, and that prompt's count.

        The fixed plants stay where they are whatever the depth of the moving one, which comes last in the layout.
        """
        plants = [*fixed, moving] if moving else list(fixed)
        sizes = [self.tokenizer.count_again(" " + plant.text) for plant in plants]
        stretch = self.stretch(item, length)
        aim = length - min(4, slack // 2)
        budget = aim - sum(map(self.tokenizer.count_again, frame)) - sum(sizes)
        tried: set[int] = set()
        while budget > 0 and len(tried) < 32:
            tried.add(budget)
            layout, summary = self._lay_out(stretch, budget, plants, sizes, len(fixed))
            tokens = self._count(frame, summary)
            if length - slack <= tokens <= length:
                return layout, tokens
            budget += aim - tokens
            while budget in tried:
                budget -= 1
        raise InputError(f"Cannot cut this filler to {length:,} tokens. Try a greater length, or other filler.")

    def _lay_out(
        self, stretch: Stretch, budget: int, plants: list[Plant], sizes: list[int], fixed_count: int
    ) -> tuple[Layout, list[Piece]]:
        """The layout, and a summary that is quicker to count: each run of untouched blocks is one piece in it."""
        end = stretch.end(budget)
        if end.offset == 0 and end.block:
            end = Spot(end.block - 1, len(stretch.blocks[end.block - 1].text), end.tokens_before)
        last_text = stretch.blocks[end.block].text[: end.offset].rstrip()
        end = end._replace(offset=len(last_text))

        order, targets = _targets(plants, sizes, fixed_count, end.tokens_before)
        spots = {}
        for index in order:
            spot = stretch.locate(targets[index], self.haystack.boundaries, SNAP_TOKENS + self.haystack.extra_reach)
            at_end = end.tokens_before - targets[index] <= abs(spot.tokens_before - targets[index])
            spots[index] = end if at_end else min(spot, end)
        order.sort(key=spots.__getitem__)

        depths = [0.0] * len(plants)
        by_block = defaultdict(list)
        planted = 0
        for index in order:
            others = sum(sizes) - sizes[index]
            depths[index] = (spots[index].tokens_before + planted) / max(1, end.tokens_before + others)
            planted += sizes[index]
            by_block[spots[index].block].append(index)

        pieces = stretch.blocks[: end.block + 1]
        offsets = [0] * len(plants)
        summary = []
        untouched_from = 0
        for block in sorted({*by_block, end.block}):
            source = last_text if block == end.block else pieces[block].text
            preceding = sum(len(piece.text) for piece in pieces[:block]) if by_block[block] else 0
            text, copied = "", 0
            for index in by_block[block]:
                text += source[copied : spots[index].offset]
                copied = spots[index].offset
                offsets[index] = preceding + len(text)
                before = text or (pieces[block - 1].text if block else "")
                text += self.set_apart(plants[index].text, before, at_end=spots[index] == end)
            pieces[block] = self._recent_piece(text + source[copied:])
            if untouched_from < block:
                summary.append(stretch.span(untouched_from, block))
            summary.append(pieces[block])
            untouched_from = block + 1
        return Layout(pieces, depths, offsets), summary

    def set_apart(self, needle: str, before: str, at_end: bool) -> str:
        """Give the needle with white space that matches its surroundings."""
        if at_end:  # The filler may stop in mid-sentence.
            return "\n" + needle
        starts_line = before.endswith("\n") and not before.endswith("\n\n")
        lead = self.haystack.gap if before and not before[-1].isspace() else ""
        return lead + needle + ("\n" if starts_line else self.haystack.gap)


@lru_cache(maxsize=1 << 13)  # Enough for the blocks of two million tokens.
def cuts_in(boundary: re.Pattern[str], text: str) -> list[int]:
    """Give where the text may be cut, its two ends included."""
    return [0, *(match.end() for match in boundary.finditer(text)), len(text)]


def _targets(plants: list[Plant], sizes: list[int], fixed_count: int, filler: int) -> tuple[list[int], dict[int, int]]:
    """The plants from first to last, and how much filler should precede each, given that other plants take room."""
    order = sorted(range(fixed_count), key=lambda index: plants[index].depth)
    total = filler + sum(sizes[:fixed_count])
    targets = {}
    planted = previous = 0
    for index in order:
        wanted = round(plants[index].depth * (total - sizes[index])) - planted
        targets[index] = previous = min(filler, max(previous, wanted))
        planted += sizes[index]
    if fixed_count < len(plants):
        wanted = round(plants[fixed_count].depth * total)
        rank = low = 0
        while rank < fixed_count and targets[order[rank]] + sizes[order[rank]] / 2 < wanted:
            wanted -= sizes[order[rank]]
            low = targets[order[rank]]
            rank += 1
        targets[fixed_count] = max(low, min(wanted, targets[order[rank]] if rank < fixed_count else filler))
        order.insert(rank, fixed_count)
    return order, targets
