"""The base of the tasks that hide sentences in filler. Such a task only has to draw its values and write a puzzle."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from random import Random
from typing import NamedTuple

from harness.core.errors import InputError
from harness.core.headings import PROMPT
from harness.core.trial import NEEDLE_ONLY, NO_NEEDLE, AnswerKey, Point, Trial, Truth
from harness.inputs.tokens import Tokenizer
from harness.scoring.matchers import compiled
from harness.spec import Spec, option
from harness.tasks.base import ROOM_FOR_A_TAG
from harness.tasks.filler import FillerTask
from harness.tasks.giveaways import fold, gives_away
from harness.tasks.placement import Frame, Layout, Plant, tolerance

_ONSETS = ("b", "br", "d", "dr", "f", "g", "h", "k", "l", "m", "n", "p", "r", "s", "t", "tr", "v", "z")
_CODAS = ("l", "n", "r", "s", "th", "x")

NAMES = (len(_ONSETS) * len("aeiou")) ** 3 * len(_CODAS)
NUMBERS = 900_000  # How many different names and six-digit numbers there are to draw.
_REDRAWS = 20
_ITEMS_CHECKED = 1000


class Draw(Random):
    """A seeded source of randomness whose names and numbers never repeat."""

    def __init__(self, seed: float) -> None:
        super().__init__(seed)
        self._used: set[str] = set()

    @classmethod
    def seeded_by(cls, rng: Random) -> "Draw":
        return cls(rng.getrandbits(64))

    def unique(self, make: Callable[[], str]) -> str:
        """Call `make` until it gives a value that has not been drawn."""
        while (value := make()) in self._used:
            pass
        self._used.add(value)
        return value

    def name(self) -> str:
        """Draw a made-up word such as Bradovel, which no model can know anything about."""

        def make() -> str:
            syllables = "".join(self.choice(_ONSETS) + self.choice("aeiou") for _ in range(3))
            return (syllables + self.choice(_CODAS)).capitalize()

        return self.unique(make)

    def number(self, digits: int = 6) -> str:
        """Draw a number of so many digits."""
        return self.unique(lambda: str(self.randrange(10 ** (digits - 1), 10**digits)))


class Decoy(NamedTuple):
    """A look-alike fact, and the wrong answer that it suggests, if any."""

    text: str
    value: str | None = None


@dataclass(frozen=True)
class Puzzle:
    """One item of a planted task: its question, the facts to plant, and its answers."""

    question: str
    needle: str  # The text that depth moves.
    answers: Sequence[str]
    support: Sequence[str] = ()  # Further facts that the answer needs. Like the decoys, they are spread by the seed.
    decoys: Sequence[Decoy] = ()
    wants_all: bool = False  # Whether each answer earns a share. The needle has the first, and `support` the rest.

    @property
    def others(self) -> list[str]:
        return [*self.support, *(decoy.text for decoy in self.decoys)]


class PlantedTask(FillerTask):
    """A task that hides sentences in filler. A subclass needs only `puzzle`."""

    class Options(FillerTask.Options):
        decoys: int | None = option(
            None, "Look-alike needles with wrong values", heading=PROMPT, metavar="N", ge=0, le=1000
        )

    options: Options
    default_decoys = 0
    kinds_of_item = 1  # How many items it takes to see every template of the task.

    def __init__(self, spec: Spec, tokenizer: Tokenizer) -> None:
        super().__init__(spec, tokenizer)
        self.decoys = self.default_decoys if self.options.decoys is None else self.options.decoys
        self._folded = cache(fold)
        self.fair_puzzle = lru_cache(maxsize=64)(self._draw_fair_puzzle)

    @abstractmethod
    def puzzle(self, draw: Draw, item: int) -> Puzzle:
        """Write one item. All its randomness must come from `draw`."""

    def build(self, point: Point) -> Trial:
        if point.condition == NEEDLE_ONLY:
            return self._needle_only(point, self.fair_puzzle(point.item, 0))
        if point.condition == NO_NEEDLE:
            return self._no_needle(point)
        length = self.target_tokens(point.length)
        return self._in_filler(point, self.fair_puzzle(point.item, length), length)

    def with_fresh_values(self, point: Point) -> Trial:
        if point.depth is None:
            return self._needle_only(point, self._draw_fair_puzzle(point.item, 0, point.id))
        length = self.target_tokens(point.length) - ROOM_FOR_A_TAG
        return self._in_filler(point, self._draw_fair_puzzle(point.item, length, point.id), length)

    def _in_filler(self, point: Point, puzzle: Puzzle, length: int) -> Trial:
        assert point.depth is not None
        frame = self.frame(self.ask(puzzle.question))
        spread = self.random("spread", point.item)
        fixed = [Plant(text, spread.random()) for text in puzzle.others]
        moving = Plant(puzzle.needle, point.depth)
        layout, tokens = self.filler.fit(point.item, length, frame, fixed, moving, tolerance(length))
        *depths, depth = layout.depths
        truth = self.truth(puzzle, depth, depths)
        shared = len(frame.head) + layout.offsets[-1]
        return Trial(point, self.messages(join(frame, layout)), truth, tokens, depth, shared)

    def truth(self, puzzle: Puzzle, depth: float | None, other_depths: Sequence[float | None]) -> Truth:
        support_depths, decoy_depths = other_depths[: len(puzzle.support)], other_depths[len(puzzle.support) :]
        decoys = {decoy.value: at for decoy, at in zip(puzzle.decoys, decoy_depths, strict=False) if decoy.value}
        wanted = len(puzzle.answers) if puzzle.wants_all else 1
        # One value picked at random is right `wanted` times in `wanted + decoys`, for 1 / `wanted` of the credit.
        chance = 1 / (wanted + len(decoys)) if decoys else 0.0
        answer_depths = (depth, *support_depths) if puzzle.wants_all else ()
        evidence = "\n".join([puzzle.needle, *puzzle.support])
        return Truth(tuple(puzzle.answers), evidence, decoys, answer_depths, chance, puzzle.question)

    def check(self) -> None:
        frames = [self.frame(self.ask(puzzle.question)) for puzzle in self._first_puzzles]
        plants = [[puzzle.needle, *puzzle.others] for puzzle in self._first_puzzles]
        self.refuse_below(max(map(self.filler.least_length, frames, plants)))
        for item, puzzle in enumerate(self._first_puzzles):
            redrawn = self.puzzle(self._draw(item, 1), item)
            if set(puzzle.answers) & set(redrawn.answers) or not puzzle.answers:  # Drawing again would not save it.
                self.fair_puzzle(item, self.lengths[-1])

    def answer_keys(self) -> Iterable[AnswerKey]:
        return [AnswerKey(puzzle.question, puzzle.answers, puzzle.wants_all) for puzzle in self._first_puzzles]

    @cached_property
    def _first_puzzles(self) -> list[Puzzle]:
        items = min(self.items, max(_ITEMS_CHECKED, self.kinds_of_item))
        return [self.puzzle(self._draw(item, 0), item) for item in range(items)]

    def _draw(self, item: int, attempt: int, *version: str) -> Draw:
        return Draw.seeded_by(self.random("puzzle", item, attempt, *version))

    def _draw_fair_puzzle(self, item: int, length: int, *version: str) -> Puzzle:
        """A puzzle whose answer can be found only where it was planted. Each version has other values."""
        blocks = [block.text for block in self.filler.stretch(item, length).blocks]
        filler = "".join(blocks) if self.answers_are_patterns else " ".join(map(self._folded, blocks))
        for attempt in range(_REDRAWS):
            puzzle = self.puzzle(self._draw(item, attempt, *version), item)
            if not puzzle.answers or not all(map(fold, puzzle.answers)):
                raise InputError(f"The answer to {puzzle.question!r} is empty, so any reply would match it.")
            frame = "".join(self.frame(self.ask(puzzle.question)))
            given_away = [answer for answer in self.secrets(puzzle) if self._is_given_away(answer, frame, filler)]
            if not given_away:
                return puzzle
        raise InputError(
            f"The answer {given_away[0]!r} is also in the filler, the instructions or the question, so a hit would "
            "prove nothing. Choose an answer that only the needle gives."
        )

    def _is_given_away(self, answer: str, frame: str, filler: str) -> bool:
        if self.answers_are_patterns:
            return compiled(answer).search(frame + filler) is not None
        return gives_away(fold(frame), answer) or gives_away(filler, answer)

    def secrets(self, puzzle: Puzzle) -> Sequence[str]:
        """Give the values that must not turn up in the filler."""
        return puzzle.answers

    def _needle_only(self, point: Point, puzzle: Puzzle) -> Trial:
        text = self.frame(self.ask(puzzle.question)).around("\n".join([puzzle.needle, *puzzle.support]))
        truth = self.truth(puzzle, None, [None] * len(puzzle.support))
        return Trial(point, self.messages(text), truth, self.tokenizer.count(text))

    def _no_needle(self, point: Point) -> Trial:
        puzzle = self.fair_puzzle(point.item, point.length)
        frame = self.frame(self.ask(puzzle.question))
        length = point.length + sum(map(self.tokenizer.count, frame))
        layout, tokens = self.filler.fit(point.item, length, frame, [], None, tolerance(length))
        truth = Truth(tuple(puzzle.answers), question=puzzle.question)
        return Trial(point, self.messages(join(frame, layout)), truth, tokens)


def join(frame: Frame, layout: Layout) -> str:
    """Give a prompt's whole text."""
    return "".join([frame.head, *[piece.text for piece in layout.pieces], frame.tail])
