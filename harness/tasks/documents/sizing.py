"""Filling a prompt of a given length in tokens with documents."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import accumulate
from random import Random

from harness.tasks.documents.questions import Passage

# Moving the evidence changes how a few tokens join, so the documents leave this much room.
_ROOM = 3
_LABEL_TOKENS = 4
_SHORT_WORD = 12


def fill(
    passages: Iterator[Passage],
    length: int,
    tokens_with: Callable[[list[Passage]], int],
    size_of: Callable[[Passage], int],
    rng: Random,
) -> list[Passage]:
    """Take as many of the passages as fit, in a random order, and a part of one more.

    `tokens_with` counts the whole prompt that some documents would make, and `size_of` counts one passage.
    """
    aim = length - _ROOM
    documents: list[Passage] = []
    while (missing := aim - tokens_with(documents)) > 0:
        added = []
        while missing > 0:
            added.append(next(passages))
            missing -= size_of(added[-1]) + _LABEL_TOKENS
        rng.shuffle(added)
        documents += added
    while documents:
        last = documents.pop()
        if tokens_with(documents) <= aim:
            return documents + _as_much_as_fits(last, lambda part: tokens_with([*documents, part]), aim)
    return documents


def position_at(depth: float, sizes: list[int]) -> int:
    """Give the gap between documents that has nearest to this share of their tokens before it."""
    before = [0, *accumulate(sizes)]
    return min(range(len(before)), key=lambda gap: abs(before[gap] - depth * before[-1]))


def _as_much_as_fits(passage: Passage, tokens_with: Callable[[Passage], int], aim: int) -> list[Passage]:
    def start(characters: int) -> Passage:
        return passage._replace(text=passage.text[:characters].rstrip())

    characters = bisect_right(range(1, len(passage.text) + 1), aim, key=lambda count: tokens_with(start(count)))
    last_space = passage.text.rfind(" ", 0, characters + 1)
    if characters < len(passage.text) and last_space > max(0, characters - _SHORT_WORD):
        characters = last_space
    return [start(characters)] if characters and tokens_with(start(characters)) <= aim else []
