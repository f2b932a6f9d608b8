"""The lines that a prompt of one length can be asked about."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import islice

from harness.scoring.text import holds, normalise
from harness.tasks.cloze.text import Line, SwappedText
from harness.tasks.cloze.values import Value
from harness.tasks.placement import Filler, Frame
from harness.tasks.shared.beginning import Beginning

_WIDEST_BLANK = 70  # In characters.
_MOST_DECOYS = 20


class Opening(Beginning):
    """A haystack cut to a length, and the swapped lines that lie whole in it."""

    def __init__(self, text: SwappedText, filler: Filler, length: int, frame: Frame) -> None:
        """`filler` has the text for its haystack."""
        super().__init__(filler, length, frame)
        lines = [line for line in text.lines if (line.block, line.offset + len(line.text)) <= self.end]
        numbers = [(block, number) for block, number in text.numbers if (block, number.end) <= self.end]
        self._rivals = sorted({*numbers, *((line.block, line.value) for line in lines)}, key=_place)
        """The values that a reader might give by mistake, or blindly."""
        self._of_each_look = defaultdict(list)
        for block, value in self._rivals:
            self._of_each_look[value.look].append((block, value))

        # The first and the last are never asked, since a reader could give them without reading the question.
        outermost = {rival for alike in self._of_each_look.values() for rival in (alike[0], alike[-1])}
        inner = (line for line in lines[1:-1] if (line.block, line.value) not in outermost)
        self.depths = {line: self.depth_at(line.block, line.offset, line.text) for line in inner}

        last_block, _ = self.end
        self._plain = " ".join("".join(text.plain_blocks[: last_block + 1]).split())
        self._normalised = normalise(self.text + frame.tail)
        self.is_fair = cache(self._is_fair)

    def fair_lines(self) -> Iterator[Line]:
        return filter(self.is_fair, self.depths)

    def decoys_in(self, reply: str, asked: Line) -> dict[str, float | None]:
        """Give the rivals that a reply holds, with their depths. It may quote the whole line."""
        said, quoted = normalise(reply), normalise(asked.whole)
        named = ((block, value) for block, value in self._rivals if holds(said, value.text))
        others = ((block, value) for block, value in named if not holds(quoted, value.text))
        return {value.text: self.depth_at(block, value.start, "") for block, value in islice(others, _MOST_DECOYS)}

    def rivals_like(self, line: Line) -> int:
        """Count the values of its look, its own included."""
        return len(self._of_each_look[line.value.look])

    def _is_fair(self, line: Line) -> bool:
        """Its value is nowhere else in the prompt, and no other line would fit the question."""
        return self._normalised.count(normalise(line.value.text)) == 1 and self._lines_like(line) == 1

    def _lines_like(self, line: Line) -> int:
        """It goes by the text as the user wrote it, in which no swap makes two copies of a line differ."""
        before, after = " ".join(line.before.split()), " ".join(line.after.split())
        text, found = self._plain, 0
        if len(before) >= len(after):
            for start in _places_of(before, text):
                found += after in text[start + len(before) : start + len(before) + _WIDEST_BLANK + len(after)]
        else:
            for start in _places_of(after, text):
                found += before in text[max(0, start - _WIDEST_BLANK - len(before)) : start]
        return found


def _place(rival: tuple[int, Value]) -> tuple[int, int, str]:
    block, value = rival
    return block, value.start, value.text


def _places_of(part: str, text: str) -> Iterator[int]:
    start = -1
    while (start := text.find(part, start + 1)) >= 0:
        yield start
