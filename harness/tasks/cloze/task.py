"""A prompt is the beginning of the user's text, and one of its lines with a blank where a value was swapped."""

from dataclasses import replace
from functools import cache, cached_property, lru_cache, partial
from itertools import islice

from harness.core.errors import InputError
from harness.core.trial import Point, Trial, Truth
from harness.inputs.tokens import Tokenizer
from harness.spec import Spec
from harness.tasks.cloze.opening import Opening
from harness.tasks.cloze.text import MOST_TOKENS_OF_A_LINE, SPACING, Line, SwappedText
from harness.tasks.cloze.values import Speller, Value, values_in
from harness.tasks.filler import FillerTask, own_haystack
from harness.tasks.placement import Filler
from harness.tasks.planted import NUMBERS, Draw
from harness.tasks.shared.sampling import Sampling, nearest
from harness.tasks.shared.task import SharedHaystacks
from haystacks.documents import Files

_LEAST_TEXT = 300
_BLOCKS_TO_SPELL_BY = 200
_ENTRIES_TRIED = 20
_SHORT_LENGTH, _LINES_OF_A_GOOD_START = 1000, 5
_SAMPLED_LENGTH = 8000
_FEWEST_LINES, _MOST_TOKENS_A_LINE = 3, 4000
_HAYSTACKS_CHECKED = 20
_WHAT_IT_NEEDS = (
    "It needs sentences or lines that occur only once, and that hold a number of three digits or more, a name, an "
    "identifier or a quoted word, with ten more letters or digits beside it. Give more material or a greater length, "
    "or use it as filler with --task facts."
)


class Cloze(SharedHaystacks, FillerTask):
    """The task `cloze`."""

    class Options(FillerTask.Options, SharedHaystacks.Options):
        pass

    options: Options
    name = "cloze"
    possible_values = NUMBERS

    def __init__(self, spec: Spec, tokenizer: Tokenizer) -> None:
        super().__init__(spec, tokenizer)
        self._widest_frame = self.frame(self.ask(_question(" a" * MOST_TOKENS_OF_A_LINE)))
        self._text = lru_cache(maxsize=4)(self._new_text)
        self._opening = lru_cache(maxsize=4)(self._new_opening)
        self._entry_of = cache(self._best_entry)
        longest = self._at_most(self.lengths[-1])
        if spec.max_length and self.lengths[0] < longest:
            self.lengths = [self.lengths[0], longest]
        elif longest < self.lengths[-1] and self.may_choose_its_lengths and not spec.max_length:
            self.lengths = [*(length for length in self.lengths if length < 0.8 * longest), longest]

    def haystack(self) -> Files:
        path = own_haystack(self, "documents or code")
        if path is None:
            raise InputError("cloze makes its questions from your documents or code. Give them as --haystack PATH.")
        self._files = Files(path, self.spec.seed, self.spec.encoding)
        return self._files

    @cached_property
    def sampling(self) -> Sampling:
        length = self._at_most(_SAMPLED_LENGTH)
        self._refuse_if_too_little()
        lines = len(list(self._opening(0, length).fair_lines()))
        return Sampling(self.depths(0), max(SPACING, length // max(1, lines)))

    def another_value(self, value: str, draw: Draw) -> str:
        sort = next((found.sort for found in values_in(f"a {value}")), "literal")
        fresh = (self._speller.like(Value(value, sort, 0), draw) for _ in range(_ENTRIES_TRIED))
        return next(filter(None, fresh), None) or draw.name()

    def check(self) -> None:
        self._refuse_if_too_little()
        self.refuse_below(self._tokens_of_the_frame + _LEAST_TEXT)
        shortest, longest = self.lengths[0], self.lengths[-1]
        if (most := self._at_most(longest)) < longest:
            raise InputError(
                f"{self.options.haystack} is too short for a length of {longest:,}. A line must be unique in its "
                f"prompt, so cloze cannot repeat it. Give more material, or lengths of up to {most:,}."
            )
        for haystack in self.asked_items[:_HAYSTACKS_CHECKED]:
            self._refuse_if_too_few_lines(haystack, shortest, 1)
        self._refuse_if_too_few_lines(0, longest, max(_FEWEST_LINES, longest // _MOST_TOKENS_A_LINE))

    def remarks(self) -> list[str]:
        return self.remarks_on_depths("The material has few lines there that can be asked.")

    def alone(self, point: Point) -> Trial:
        truth = _truth_of(self._line_of_a_control(point))
        text = self.frame(self.ask(truth.question)).around(truth.evidence)
        return Trial(point, self.messages(text), truth, self.tokenizer.count(text))

    def left_out(self, point: Point) -> Trial:
        """Build it with an answer that cannot be guessed, since a hit here is taken for a leak."""
        question = _truth_of(self._line_of_a_control(point)).question
        truth = Truth((self.draw("left out", point.item).number(),), question=question)
        return self._asking(point, self._opening(point.item, point.length + self._tokens_of_the_frame), truth)

    def at_its_depth(self, point: Point, depth: float, haystack: int, pick: int) -> Trial:
        opening = self._opening(haystack, self.target_tokens(point.length))
        line = nearest(opening.depths, depth, pick, opening.is_fair)
        if line is None:
            raise self._too_few_lines(0, point.length)
        chance, decoys = 1 / opening.rivals_like(line), partial(opening.decoys_in, asked=line)
        trial = self._asking(point, opening, replace(_truth_of(line), chance=chance, look_up_decoys=decoys))
        return replace(trial, actual_depth=opening.depths[line], shared_prefix=len(opening.text), haystack=haystack)

    @cached_property
    def _speller(self) -> Speller:
        ring = self._files.ring
        return Speller("".join(ring[:: 1 + len(ring) // _BLOCKS_TO_SPELL_BY]))

    @cached_property
    def _tokens_of_the_frame(self) -> int:
        return sum(map(self.tokenizer.count, self._widest_frame))

    def _at_most(self, length: int) -> int:
        """Give the length, or the longest below it in which the material does not repeat."""
        blocks = self.filler.stretch(0, length).blocks
        if len(blocks) <= len(self._files.ring):
            return length
        return min(length, self._tokens_of_the_frame + self.tokenizer.total(blocks[: len(self._files.ring)]))

    def _refuse_if_too_little(self) -> None:
        least = self._tokens_of_the_frame + _LEAST_TEXT
        if self._at_most(least) < least:
            raise InputError(f"{self.options.haystack} has under {_LEAST_TEXT} tokens, too few lines for cloze.")

    def _refuse_if_too_few_lines(self, haystack: int, length: int, needed: int) -> None:
        lines = len(list(islice(self._opening(haystack, length).fair_lines(), needed)))
        if lines < needed:
            raise self._too_few_lines(lines, length)

    def _too_few_lines(self, lines: int, length: int) -> InputError:
        return InputError(
            f"{self.options.haystack} has too few lines for cloze: {lines:,} can be asked in a prompt of {length:,} "
            f"tokens. {_WHAT_IT_NEEDS}"
        )

    def _new_text(self, entry: int) -> tuple[SwappedText, Filler]:
        text = SwappedText(self.filler, entry, self._speller, self.random("swaps", entry))
        return text, Filler(text, self.tokenizer)

    def _opening_at(self, entry: int, length: int) -> Opening:
        return Opening(*self._text(entry), length, self._widest_frame)

    def _new_opening(self, haystack: int, length: int) -> Opening:
        return self._opening_at(self._entry_of(haystack), length)

    def _best_entry(self, haystack: int) -> int:
        """A haystack begins where even a short prompt has lines to ask, and not in a table of contents."""
        length, lines = self._at_most(_SHORT_LENGTH), {}
        for entry in range(haystack * _ENTRIES_TRIED, (haystack + 1) * _ENTRIES_TRIED):
            lines[entry] = len(list(self._opening_at(entry, length).fair_lines()))
            if lines[entry] >= _LINES_OF_A_GOOD_START:
                break
        return max(lines, key=lines.__getitem__)

    def _asking(self, point: Point, opening: Opening, truth: Truth) -> Trial:
        tail = self.frame(self.ask(truth.question)).tail
        return Trial(point, self.messages(opening.text + tail), truth, opening.tokens_with(tail))

    def _line_of_a_control(self, point: Point) -> Line:
        """One of the first haystack's, with a value that no trial has."""
        opening = self._opening(0, self._at_most(_SAMPLED_LENGTH))
        lines = list(opening.fair_lines())
        if not lines:
            raise self._too_few_lines(0, opening.length)
        draw = self.draw(point.condition, point.item)
        line = draw.choice(lines)
        return line._replace(value=line.value._replace(text=self.another_value(line.value.text, draw)))


def _question(blanked: str) -> str:
    """Small models guess from the line alone, unless they are told to find it."""
    return (
        f"This line of the text has one word or number missing:\n{blanked}\n"
        "Find the line in the text. What is the missing word or number?"
    )


def _truth_of(line: Line) -> Truth:
    return Truth((line.value.text,), line.text, question=_question(line.blanked))
