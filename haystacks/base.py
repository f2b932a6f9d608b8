"""What every kind of filler offers, and where text may be cut."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator

# Each pattern ends where the next sentence, line or word begins.
SENTENCE_END = re.compile(r"""[.!?]["'”’)\]]*\s+|[。！？।؟]+[」』”）]*\s*""")
LINE_END = re.compile(r"\n+")
WORD_END = re.compile(r"\s+")


class Haystack(ABC):
    """An endless supply of text, in blocks that items share so that each is counted only once."""

    boundaries: tuple[re.Pattern[str], ...] = (SENTENCE_END, LINE_END, WORD_END)
    """Where a needle may go, best first."""

    extra_reach = 0
    """How many tokens further than usual a needle may move to one of them, where they lie far apart."""

    gap = " "
    """What sets a needle apart from the text that follows it."""

    digest = ""
    """Identifies content that does not follow from the seed."""

    @abstractmethod
    def blocks(self, item: int) -> Iterator[str]:
        """The item's arrangement of the blocks. It never ends, and depends only on the seed and the item."""
