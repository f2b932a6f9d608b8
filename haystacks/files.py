"""The user's own files as filler."""

import hashlib
import math
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from random import Random

from haystacks.base import Haystack
from haystacks.documents import read_collection

BLOCK_CHARACTERS = 1200


class Files(Haystack):
    """Filler of the user's documents in order, as a ring. Each item enters the ring at a different block."""

    def __init__(self, path: Path, seed: int, encoding: str | None = None) -> None:
        documents, self.inventory = read_collection(path, encoding)
        text = "".join(document + "\n\n" for document in documents)
        self.digest = hashlib.sha256(text.encode()).hexdigest()
        self.ring = list(_split(text))
        size = len(self.ring)
        self._first = Random(f"{seed}/entry").randrange(size)
        # A stride near the golden section spreads the items; being coprime, it visits every block before it repeats.
        self._stride = next(stride for stride in count(round(size * 0.618)) if math.gcd(stride, size) == 1)

    def blocks(self, item: int) -> Iterator[str]:
        return (self.ring[index % len(self.ring)] for index in count(self._first + item * self._stride))


def _split(text: str) -> Iterator[str]:
    # A short text gets short blocks, so that items still have many places to start from.
    size = min(BLOCK_CHARACTERS, max(60, len(text) // 200))
    start = 0
    while start < len(text):
        reach = min(len(text), start + size + BLOCK_CHARACTERS)
        found = (boundary.search(text, start + size, reach) for boundary in Haystack.boundaries)
        end = next((match.end() for match in found if match), None)
        # Tokens in an unbroken run depend on where the run began, so a line break has to end it.
        block = text[start : end or reach]
        if end is None and reach < len(text):
            block += "\n"
        if block.strip():
            yield block
        start = end or reach
