"""Look up one key in a JSON object of random pairs: a haystack made only of needles."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Literal, NamedTuple
from uuid import UUID

from harness.core.errors import InputError
from harness.core.trial import NEEDLE_ONLY, NO_NEEDLE, Point, Span, Trial, Truth
from harness.inputs.tokens import Piece, Tokenizer
from harness.spec import Spec, option
from harness.spec.common import DEFAULT_LENGTHS
from harness.tasks.base import ROOM_FOR_A_TAG, InPairs, Packing, Task
from harness.tasks.placement import Frame
from harness.tasks.planted import NUMBERS, Draw

_PAIRS_A_PIECE = 16
_PAIR = re.compile(r'"[^"\n]+": "[^"\n]*"')


class _Pair(NamedTuple):
    key: str
    value: str

    @property
    def line(self) -> str:
        return f'"{self.key}": "{self.value}"'

    @property
    def question(self) -> str:
        return f'What is the value for the key "{self.key}"?'


class KeyValue(Task):
    """The task `kv`, whose length is in tokens or in pairs."""

    class Options(InPairs, Packing):
        kv_format: Literal["uuid", "short"] = option("uuid", "kv: UUIDs, or 8 hex digits to 7 digits")

    options: Options
    name = "kv"
    has_endless_items = True
    instruction = "Here is a JSON object."
    harder = "paraphrase"
    part = "pair"

    def __init__(self, spec: Spec, tokenizer: Tokenizer) -> None:
        super().__init__(spec, tokenizer)
        if self.options.pairs:
            if self.lengths != DEFAULT_LENGTHS:
                raise InputError("Give the length either in tokens or in --pairs, and not both.")
            self.unit, self.lengths = "pairs", self.options.pairs
        elif self.options.positions:
            raise InputError("--positions needs --pairs. With --lengths, use --depths.")
        self.possible_values = 10 * NUMBERS if self.options.kv_format == "short" else 2.0**122
        self._piece = lru_cache(maxsize=1 << 13)(tokenizer.piece)
        self._object = lru_cache(maxsize=32)(self._draw_object)

    def check(self) -> None:
        if self.unit == "tokens":
            firsts = (list(islice(self._pairs(item), 2)) for item in range(min(self.items, 1000)))
            self.refuse_below(max(self._size(pairs) for pairs in firsts))

    def build(self, point: Point) -> Trial:
        if point.condition in (NEEDLE_ONLY, NO_NEEDLE):
            return self._control(point)
        length = point.length if self.unit == "pairs" else self.target_tokens(point.length)
        return self._among(point, self._object(point.item, length, self.unit))

    def parts_of(self, trial: Trial) -> list[Span]:
        return pairs_in(trial)

    def with_fresh_values(self, point: Point) -> Trial:
        asked = next(self._pairs(point.id))
        if point.depth is None:
            return self._among(point._replace(depth=0), [asked])
        # A fresh pair may be some tokens longer than the one whose place it takes.
        _, *others = self._object(point.item, self.target_tokens(point.length) - 2 * ROOM_FOR_A_TAG, "tokens")
        return self._among(point, [asked, *others])

    def _among(self, point: Point, pairs: list[_Pair]) -> Trial:
        assert point.depth is not None
        position = round(point.depth * (len(pairs) - 1))
        asked = pairs[position if self.options.pack else 0]
        frame = self._frame(asked)
        if self.options.pack:
            pieces = self._pieces(pairs, frame)
        else:
            pieces = self._pieces(pairs[1:], frame, (position, asked))
            pairs = [*pairs[1 : position + 1], asked, *pairs[position + 1 :]]
        text = "".join(piece.text for piece in pieces)
        last = max(1, len(pairs) - 1)
        decoys = {pair.value: index / last for index, pair in enumerate(pairs) if pair is not asked}
        truth = Truth((asked.value,), asked.line, decoys, chance=1 / len(pairs), question=asked.question)
        if self.options.pack:
            shared = 0 if self.spec.question_at == "both" else len(text) - len(frame.tail)
        else:
            shared = text.index(asked.line)
        return Trial(point, self.messages(text), truth, self.tokenizer.total(pieces), position / last, shared)

    def _control(self, point: Point) -> Trial:
        if point.condition == NEEDLE_ONLY:
            asked = next(self._pairs(point.item))
            pairs = [asked]
        else:
            overhead = self.tokenizer.count(self.preamble)
            asked, *pairs = self._object(point.item, point.length + overhead, "tokens")
        pieces = self._pieces(pairs, self._frame(asked))
        evidence = asked.line if point.condition == NEEDLE_ONLY else ""
        truth = Truth((asked.value,), evidence, question=asked.question)
        return Trial(point, self.messages("".join(p.text for p in pieces)), truth, self.tokenizer.total(pieces))

    def _frame(self, asked: _Pair) -> Frame:
        return self.frame(f"{asked.question} Give only the value.")

    def _pairs(self, item: int | str) -> Iterator[_Pair]:
        draw = Draw.seeded_by(self.random("pairs", item))
        while True:
            if self.options.kv_format == "short":
                yield _Pair(draw.unique(lambda: f"{draw.getrandbits(32):08x}"), draw.number(7))
            else:
                yield _Pair(*(str(UUID(int=draw.getrandbits(128), version=4)) for _ in range(2)))

    def _draw_object(self, item: int, length: int, unit: str) -> list[_Pair]:
        """The item's first pairs: so many of them, or as many as fit."""
        source = self._pairs(item)
        if unit == "pairs":
            return list(islice(source, length))
        pairs = [next(source)]
        tokens = self._size(pairs)
        while tokens <= length:
            pairs.append(next(source))
            tokens += self.tokenizer.count(f" {pairs[-1].line},\n")
        # The lines were counted apart, so settle the last few on the joined text.
        while self._size(pairs) <= length:
            pairs.append(next(source))
        while len(pairs) > 2 and self._size(pairs) > length:
            pairs.pop()
        return pairs

    def _size(self, pairs: list[_Pair]) -> int:
        """The most tokens that a prompt on these pairs has, wherever the asked pair lies and whichever it is."""
        if self.options.pack:
            frames = [self._frame(pairs[round(depth / 100 * (len(pairs) - 1))]) for depth in self.spec.depths]
            return max(self.tokenizer.total(self._pieces(pairs, frame)) for frame in frames)
        frame = self._frame(pairs[0])
        return max(self.tokenizer.total(self._pieces(pairs[1:], frame, (at, pairs[0]))) for at in (0, len(pairs) - 1))

    def _pieces(self, pairs: list[_Pair], frame: Frame, moved: tuple[int, _Pair] | None = None) -> list[Piece]:
        """The prompt in pieces, of which only the one with the moved pair is new at each depth."""
        groups = [pairs[start : start + _PAIRS_A_PIECE] for start in range(0, len(pairs), _PAIRS_A_PIECE)] or [[]]
        if moved:
            position, asked = moved
            group = min(position // _PAIRS_A_PIECE, len(groups) - 1)
            groups[group].insert(position - group * _PAIRS_A_PIECE, asked)
        texts = ["".join(f" {pair.line},\n" for pair in group) for group in groups]
        texts[-1] = texts[-1].removesuffix(",\n") + "\n}"
        return [self._piece(text) for text in (frame.head + "{\n", *texts, frame.tail)]


def pairs_in(trial: Trial) -> list[Span]:
    """Find where each key-value pair lies in a trial's text."""
    start = len(trial.text) - len(trial.messages[-1].content)  # A system message may hold pairs of its own.
    return [Span(*pair.span()) for pair in _PAIR.finditer(trial.text, start)]
