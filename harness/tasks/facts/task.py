"""A prompt is a haystack's first so many tokens, and a question about a fact near the wanted depth."""

import math
from collections.abc import Iterable
from functools import cache, cached_property, lru_cache, partial

from harness.core.errors import InputError
from harness.core.trial import AnswerKey, Point, Trial, Truth
from harness.inputs.tokens import Tokenizer
from harness.spec import Spec, option, values
from harness.tasks.facts.kinds import KINDS
from harness.tasks.facts.opening import Opening
from harness.tasks.facts.text import Fact, FactText, words_like_a_facts
from harness.tasks.filler import FillerTask
from harness.tasks.placement import MIN_FILLER_TOKENS, Filler, Frame
from harness.tasks.planted import NUMBERS, Draw
from harness.tasks.shared.sampling import LEAST_SPACING, USUAL_SPACING, Sampling
from harness.tasks.shared.task import SharedHaystacks

_FEWEST_FACTS, _FACTS_NEAR_EVERY_DEPTH = 2.5, 8
_LONG_NAME = "Drubrutruth"
_ROOM_FOR_A_LONGER_NAME = 2
_FOR_CONTROLS = "control"


class Facts(SharedHaystacks, FillerTask):
    """The task `facts`."""

    class Options(FillerTask.Options, SharedHaystacks.Options):
        fact_spacing: values.Size = option(
            USUAL_SPACING, "For facts: the tokens from one fact to the next", metavar="N", ge=LEAST_SPACING
        )
        fact_kinds: int = option(
            len(KINDS), "For facts: how many kinds. Fewer make more look-alikes", metavar="N", ge=1, le=len(KINDS)
        )

    options: Options
    name = "facts"
    possible_values = NUMBERS

    def __init__(self, spec: Spec, tokenizer: Tokenizer) -> None:
        super().__init__(spec, tokenizer)
        self._kinds = KINDS[: self.options.fact_kinds]
        self._widest_frame = self._frame_with_room()
        self._words_in = cache(words_like_a_facts)
        self._text = lru_cache(maxsize=2)(self._new_text)
        self.opening = lru_cache(maxsize=4)(self._new_opening)

    @cached_property
    def sampling(self) -> Sampling:
        return Sampling(self.depths(0), self.options.fact_spacing)

    def another_value(self, value: str, draw: Draw) -> str:
        return draw.number() if value.isdigit() else draw.name()

    def spacing_at(self, length: int) -> int:
        """Give the tokens from one fact to the next, in a trial of this length."""
        return self.options.fact_spacing

    def remarks(self) -> list[str]:
        facts = self.lengths[0] // self.options.fact_spacing
        if facts >= _FACTS_NEAR_EVERY_DEPTH:
            return super().remarks()
        few = f"At {self.lengths[0]:,} tokens there are only about {facts} facts, so some lie far from their depths."
        return [*super().remarks(), f"{few} A lower --fact-spacing would give more."]

    def check(self) -> None:
        longest_fact = max(self.tokenizer.count(kind.statement(_LONG_NAME, _LONG_NAME)) for kind in self._kinds)
        self.refuse_below(sum(map(self.tokenizer.count, self._widest_frame)) + longest_fact + MIN_FILLER_TOKENS)
        spacing = self.options.fact_spacing
        if self.lengths[0] < _FEWEST_FACTS * spacing:
            raise InputError(
                f"With a fact every {spacing:,} tokens, a length of {self.lengths[0]:,} has too few to tell its depths "
                f"apart. Give at least {math.ceil(_FEWEST_FACTS * spacing):,}, or lower --fact-spacing."
            )

    def answer_keys(self) -> Iterable[AnswerKey]:
        facts = map(self._fact_of_a_control, range(len(self._kinds)))
        return [AnswerKey(fact.question, (fact.value,)) for fact in facts]

    def alone(self, point: Point) -> Trial:
        fact = self._fact_of_a_control(point.item)
        text = self.frame(self.ask(fact.question)).around(fact.statement)
        truth = Truth((fact.value,), fact.statement, question=fact.question)
        return Trial(point, self.messages(text), truth, self.tokenizer.count(text))

    def left_out(self, point: Point) -> Trial:
        """Build it with other facts in its text, so that the server counts it as it does a trial's."""
        fact = self._fact_of_a_control(point.item)
        length = point.length + sum(map(self.tokenizer.count, self._widest_frame))
        opening = self.opening(point.item, length, _FOR_CONTROLS)
        tail = self.frame(self.ask(fact.question)).tail
        truth = Truth((fact.value,), question=fact.question)
        return Trial(point, self.messages(opening.text + tail), truth, opening.tokens_with(tail))

    def at_its_depth(self, point: Point, depth: float, haystack: int, pick: int) -> Trial:
        opening = self.opening(haystack, self.target_tokens(point.length))
        fact = opening.nearest(depth, pick)
        of_its_kind = opening.facts / len(self._kinds)
        truth = Truth(
            (fact.value,),
            fact.statement,
            chance=1 / of_its_kind if of_its_kind >= 2 else 0.0,
            question=fact.question,
            look_up_decoys=partial(opening.decoys_in, asked=fact),
        )
        tail = self.frame(self.ask(fact.question)).tail
        messages, tokens = self.messages(opening.text + tail), opening.tokens_with(tail)
        return Trial(point, messages, truth, tokens, opening.depth_of(fact), len(opening.text), haystack=haystack)

    def _frame_with_room(self) -> Frame:
        """The haystack is cut at one place for every question, so it leaves room for the longest."""
        frames = (self.frame(self.ask(kind.question(_LONG_NAME))) for kind in self._kinds)
        return max(frames, key=lambda frame: self.tokenizer.count(frame.tail))

    def _new_text(self, haystack: int, spacing: int, *purpose: str) -> tuple[FactText, Filler]:
        draw = self.draw("haystack", haystack, *purpose)
        text = FactText(self.filler, haystack, draw, spacing, self._kinds)
        return text, Filler(text, self.tokenizer)

    def _new_opening(self, haystack: int, length: int, *purpose: str) -> Opening:
        spacing = self.options.fact_spacing if purpose else self.spacing_at(length)
        text, filler = self._text(haystack, spacing, *purpose)
        return Opening(text, filler, length - _ROOM_FOR_A_LONGER_NAME, self._widest_frame, self._words_in)

    def _fact_of_a_control(self, item: int) -> Fact:
        return Fact.drawn(self._kinds[item % len(self._kinds)], self.draw(_FOR_CONTROLS, item))
