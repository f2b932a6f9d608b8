"""The first so many tokens of a haystack, which all the prompts of one length have in common."""

from harness.core.errors import InputError
from harness.tasks.placement import Filler, Frame

_SLACK, _SLACK_FOR_LONG_WORDS = 4, 16


class Beginning:
    """A haystack cut to a length, with room for the frame."""

    def __init__(self, filler: Filler, length: int, frame: Frame) -> None:
        self.length = length
        self._tokenizer, self._frame = filler.tokenizer, frame
        try:
            layout, self._tokens_in_the_frame = filler.fit(0, length, frame, [], None, _SLACK)
        except InputError:  # In code, the ends of two words may lie further apart than that.
            layout, self._tokens_in_the_frame = filler.fit(0, length, frame, [], None, _SLACK_FOR_LONG_WORDS)
        self._stretch = filler.stretch(0, length)
        self.text = frame.head + "".join(piece.text for piece in layout.pieces)
        self._last_text = layout.pieces[-1].text
        self.end = len(layout.pieces) - 1, len(self._last_text)  # As a block, and an offset in it.
        self._haystack_tokens = self._stretch.tokens_before(*self.end)

    def tokens_with(self, tail: str) -> int:
        """Count the prompt that has this after the haystack."""
        count = self._tokenizer.count_again
        return self._tokens_in_the_frame - count(self._last_text + self._frame.tail) + count(self._last_text + tail)

    def depth_at(self, block: int, offset: int, text: str) -> float:
        """Give the depth of the text that begins there."""
        others = self._haystack_tokens - self._tokenizer.count_again(text)
        return min(1.0, self._stretch.tokens_before(block, offset) / max(1, others))
