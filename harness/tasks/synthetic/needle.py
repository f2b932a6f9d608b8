"""One fact in filler: the classic test, with ucurve's needle or the user's."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from harness.core.errors import InputError
from harness.core.headings import PROMPT
from harness.core.trial import Point, Trial, Truth
from harness.inputs.tokens import Tokenizer
from harness.scoring.matchers import compiled
from harness.spec import Role, Spec, option, values
from harness.tasks.base import Packing
from harness.tasks.documents.questions import read_needles
from harness.tasks.giveaways import fold
from harness.tasks.placement import Frame, Layout, Plant, tolerance
from harness.tasks.planted import NUMBERS, Decoy, Draw, PlantedTask, Puzzle, join
from haystacks.documents import Files

NEEDLE = "The berth number of the vessel {key} is {value}."
QUESTION = "What is the berth number of the vessel {key}?"

# Packing fits the longest question this tightly, which leaves the rest of the tolerance to the shorter ones.
_PACKED_SLACK = 3


def fill(template: str, key: str, value: str = "") -> str:
    """Put the key and the value into a template. Other braces are plain text."""
    return template.replace("{key}", key).replace("{value}", value)


class Needle(PlantedTask):
    """The task `needle`, which is the default."""

    class Options(PlantedTask.Options, Packing):
        needle: values.Text | None = option(
            None, "Your own needle, with {key} and {value}", role=Role.WORDING, metavar="TEXT"
        )
        question: values.Text | None = option(None, "Your own question, with {key}", role=Role.WORDING, metavar="TEXT")
        answer: values.Text | None = option(None, "The answer to a needle that has no {value}", metavar="TEXT")
        needles: values.Location | None = option(
            None, "JSONL or CSV with needle, question and answers", role=Role.FILE, metavar="FILE"
        )

    options: Options
    name = "needle"
    usual_heading = PROMPT
    harder = "paraphrase"

    def __init__(self, spec: Spec, tokenizer: Tokenizer) -> None:
        super().__init__(spec, tokenizer)
        options = self.options
        if options.needles and (options.needle or options.question or options.answer):
            raise InputError("Give either --needles, or --needle with --question, and not both.")
        if options.needle and not options.question:
            raise InputError("--needle needs a --question that asks about it.")
        if options.needles:
            self._templates = read_needles(options.needles, spec.encoding)
            self.items = spec.trials or len(self._templates)
            self.kinds_of_item = len(self._templates)
            self.digests["needles"] = hashlib.sha256(repr(self._templates).encode()).hexdigest()
        else:
            self._templates = [(options.needle or NEEDLE, options.question or QUESTION, [options.answer or "{value}"])]
        if options.pack:
            if self.decoys:
                raise InputError("With --pack the other needles are the decoys, so leave --decoys out.")
            self.decoys = len(spec.depths) - 1
        for template in self._templates:
            self._check_template(*template)
        if all(list(answers) == ["{value}"] for _, _, answers in self._templates):
            self.possible_values = NUMBERS
        self._packed_layout = lru_cache(maxsize=32)(self._pack)

    @property
    def variants(self) -> dict[str, bool]:
        return {"packed": self.options.pack, **super().variants}

    def puzzle(self, draw: Draw, item: int) -> Puzzle:
        needle, question, answers = self._templates[item % len(self._templates)]
        (key, value), *others = [(draw.name(), draw.number()) for _ in range(1 + self.decoys)]
        return _KeyedPuzzle(
            question=fill(question, key),
            needle=fill(needle, key, value),
            answers=[fill(answer, key, value) for answer in answers],
            decoys=[Decoy(fill(needle, *other), fill(answers[0], *other)) for other in others],
            questions=[fill(question, name) for name, _ in [(key, value), *others]],
        )

    def secrets(self, puzzle: Puzzle) -> Sequence[str]:
        return _values(puzzle) if self.options.pack else puzzle.answers

    def build(self, point: Point) -> Trial:
        if point.depth is None or not self.options.pack:
            return super().build(point)
        length = self.target_tokens(point.length)
        puzzle, frames, plants, layout = self._packed_layout(point.item, length)
        asked = [plant.depth for plant in plants].index(point.depth)
        frame = frames[asked]
        tokens = self.filler.count(frame, layout)
        if not 0 <= length - tokens <= tolerance(length):
            layout, tokens = self.filler.fit(point.item, length, frame, plants, None, tolerance(length))
        decoys: dict[str, float | None] = dict(zip(_values(puzzle), layout.depths, strict=True))
        answer = _values(puzzle)[asked]
        depth = decoys.pop(answer)
        chance = 1 / len(plants) if decoys else 0.0
        truth = Truth((answer,), plants[asked].text, decoys, chance=chance, question=puzzle.questions[asked])
        text = join(frame, layout)
        shared = 0 if self.spec.question_at == "both" else len(text) - len(frame.tail)
        return Trial(point, self.messages(text), truth, tokens, depth, shared)

    def _pack(self, item: int, length: int) -> tuple["_KeyedPuzzle", list[Frame], list[Plant], Layout]:
        puzzle = self.fair_puzzle(item, length)
        assert isinstance(puzzle, _KeyedPuzzle)
        frames = [self.frame(self.ask(question)) for question in puzzle.questions]
        plants = list(map(Plant, [puzzle.needle, *puzzle.others], self.depths(length)))
        longest = max(frames, key=lambda frame: sum(map(self.tokenizer.count, frame)))
        return puzzle, frames, plants, self.filler.fit(item, length, longest, plants, None, _PACKED_SLACK)[0]

    def _check_template(self, needle: str, question: str, answers: list[str]) -> None:
        is_fresh = "{value}" in needle
        if not is_fresh and any("{value}" in answer for answer in answers):
            raise InputError(f"The needle {needle!r} has no {{value}}, so it needs an --answer.")
        if "{key}" in question and "{key}" not in needle:
            raise InputError(f"The question {question!r} has a {{key}}, but its needle has none.")
        if "{value}" in question:
            raise InputError(f"The question {question!r} would give its answer away. Take {{value}} out of it.")
        if self.decoys and not (is_fresh and "{key}" in question and "{value}" in answers[0]):
            raise InputError("--decoys and --pack need {key} and {value} in the needle, and {key} in the question.")
        if is_fresh and not any(self._is_in_needle(answer, needle) for answer in answers):
            raise InputError(
                f"The needle {needle!r} does not hold the answer {answers[0]!r}, so no model could give it. "
                "With {value} in the needle, leave the answer out."
            )
        haystack = self.filler.haystack
        never_varies = not is_fresh and "{key}" not in needle and len(self._templates) == 1
        if never_varies and isinstance(haystack, Files) and self.items > len(haystack.ring):
            raise InputError(
                f"With a fixed needle, this filler makes only {len(haystack.ring)} different prompts a cell. "
                "Lower --trials, add filler, or put {value} in the needle."
            )

    def _is_in_needle(self, answer: str, needle: str) -> bool:
        if "{value}" in answer or "{key}" in answer:
            return True
        if self.answers_are_patterns:
            return compiled(answer).search(fill(needle, "Solibar", "476931")) is not None
        return fold(answer) in fold(needle)


@dataclass(frozen=True)
class _KeyedPuzzle(Puzzle):
    questions: Sequence[str] = ()  # The question for the needle, and then one for each decoy.


def _values(puzzle: Puzzle) -> list[str]:
    return [puzzle.answers[0], *(decoy.value for decoy in puzzle.decoys if decoy.value)]
