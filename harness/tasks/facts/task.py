"""A prompt is a haystack's first so many tokens, and a question about a fact near the wanted depth."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from functools import cache, lru_cache, partial
from typing import Self

from harness.core.errors import InputError
from harness.core.headings import GRID
from harness.core.trial import ITEMS_A_HAYSTACK, NEEDLE_ONLY, NO_NEEDLE, AnswerKey, Point, Trial, Truth
from harness.inputs.tokens import Tokenizer
from harness.spec import Spec, option, setting, values
from harness.store import Progress
from harness.tasks.facts.kinds import KINDS
from harness.tasks.facts.opening import Opening
from harness.tasks.facts.sampling import LEAST_SPACING, USUAL_SPACING, Sampling
from harness.tasks.facts.sizes import ForTau, OfHaystacks, OfTrials, Size
from harness.tasks.facts.text import Fact, FactText, words_like_a_facts
from harness.tasks.filler import FillerTask
from harness.tasks.placement import MIN_FILLER_TOKENS, Filler, Frame
from harness.tasks.planted import NUMBERS, Draw

_DEPTHS_FOR_TAU = (0, 0.05, 0.1, 0.2, 0.5, 0.8, 0.9, 0.95, 1)
_FEWEST_FACTS, _FACTS_NEAR_EVERY_DEPTH = 2.5, 8
_LONG_NAME = "Drubrutruth"
_ROOM_FOR_A_LONGER_NAME = 2
_FOR_CONTROLS = "control"


class Facts(FillerTask):
    """The task `facts`."""

    class Options(FillerTask.Options):
        fact_spacing: values.Size = option(
            USUAL_SPACING, "For facts: the tokens from one fact to the next", metavar="N", ge=LEAST_SPACING
        )
        fact_kinds: int = option(
            len(KINDS), "For facts: how many kinds. Fewer make more look-alikes", metavar="N", ge=1, le=len(KINDS)
        )
        haystacks: values.Size | None = setting(
            None, "For facts: how many haystacks to read, in place of --trials", heading=GRID, metavar="N", ge=1
        )

    options: Options
    name = "facts"
    shares_haystacks = True
    possible_values = NUMBERS

    def __init__(self, spec: Spec, tokenizer: Tokenizer) -> None:
        super().__init__(spec, tokenizer)
        if spec.question_at == "both":
            raise InputError(
                "facts asks many questions of one text, so none can go before it. Leave --question-at out."
            )
        self._aims_at_tau = not (spec.is_given("depths") or spec.trials or spec.max_length)
        self._kinds = KINDS[: self.options.fact_kinds]
        self.sampling = Sampling(self.depths(0), self.options.fact_spacing)
        self._size = self._size_asked_for()
        self._widest_frame = self._frame_with_room()
        self._words_in = cache(words_like_a_facts)
        self._text = lru_cache(maxsize=2)(self._new_text)
        self.opening = lru_cache(maxsize=4)(self._new_opening)

    def depths(self, length: int) -> list[float]:
        return list(map(float, _DEPTHS_FOR_TAU)) if self._aims_at_tau else super().depths(length)

    def spacing_at(self, length: int) -> int:
        """Give the tokens from one fact to the next, in a trial of this length."""
        return self.options.fact_spacing

    @property
    def asked_items(self) -> Sequence[int]:
        return range(self._size.haystacks(self.counts_on_a_cache))

    def families(self, item: int) -> Iterator[list[Point]]:
        for length in self.lengths:
            if family := self.family(item, length, self._picks(item, length)):
                yield family

    def family(self, haystack: int, length: int, picks: int) -> list[Point]:
        """Give a haystack's trials at one length. The first is read cold, so each depth has its turn at that."""
        depths = self.depths(length)
        turn = haystack % len(depths)
        items = range(ITEMS_A_HAYSTACK * haystack, ITEMS_A_HAYSTACK * haystack + picks)
        in_turn = depths[turn:] + depths[:turn]
        return [self.point(self.condition, length, depth, item) for item in items for depth in in_turn]

    def cells(self) -> Counter[Point]:
        firsts = (point for length in self.lengths for point in self.family(0, length, picks=1))
        return Counter({point: self._trials_a_cell(point.length) for point in firsts})

    @property
    def size(self) -> int:
        return sum(map(self._trials_a_cell, self.lengths)) * len(self.depths(0))

    def grow(self, progress: Progress) -> bool:
        """Read twice as many haystacks if those so far disagree, unless the user has set their number."""
        larger = self._size.doubled() if self.counts_on_a_cache else None
        if larger is None or not self._disagree(progress):
            return False
        self._size = larger
        return True

    def at_its_largest(self) -> Self:
        largest = copy(self)
        while self.counts_on_a_cache and (larger := largest._size.doubled()):
            largest._size = larger
        return largest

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

    def build(self, point: Point) -> Trial:
        if point.condition == NEEDLE_ONLY:
            return self._alone(point)
        if point.condition == NO_NEEDLE:
            return self._left_out(point)
        assert point.depth is not None
        haystack, pick = divmod(point.item, ITEMS_A_HAYSTACK)
        opening = self.opening(haystack, self.target_tokens(point.length))
        fact = opening.nearest(point.depth, pick)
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

    def _size_asked_for(self) -> Size:
        if self.options.haystacks:
            return OfHaystacks(self.sampling, self.options.haystacks)
        if self._aims_at_tau:
            return ForTau.at(self.sampling, self.lengths[-1])
        return OfTrials(self.sampling, self.items, self.lengths[0])

    def _picks(self, haystack: int, length: int) -> int:
        return self._size.picks(haystack, length, self.counts_on_a_cache)

    def _trials_a_cell(self, length: int) -> int:
        return self._size.trials(length, self.counts_on_a_cache)

    def _disagree(self, progress: Progress) -> bool:
        """It goes by the haystacks that are due, and waits until each has been asked."""
        scores = defaultdict(list)
        for haystack in self.asked_items:
            entries = [progress.entries.get(point.id) for family in self.families(haystack) for point in family]
            if None in entries:
                return False
            scores[haystack] = [entry.score for entry in entries if entry and entry.score is not None]

        from harness.stats.haystacks import disagree  # Reading this task's options must not load numpy.

        return disagree(list(filter(None, scores.values())))

    def _frame_with_room(self) -> Frame:
        """The haystack is cut at one place for every question, so it leaves room for the longest."""
        frames = (self.frame(self.ask(kind.question(_LONG_NAME))) for kind in self._kinds)
        return max(frames, key=lambda frame: self.tokenizer.count(frame.tail))

    def _draw(self, *purpose: object) -> Draw:
        return Draw(self.random(*purpose).getrandbits(64))

    def _new_text(self, haystack: int, spacing: int, *purpose: str) -> tuple[FactText, Filler]:
        draw = self._draw("haystack", haystack, *purpose)
        text = FactText(self.filler, haystack, draw, spacing, self._kinds)
        return text, Filler(text, self.tokenizer)

    def _new_opening(self, haystack: int, length: int, *purpose: str) -> Opening:
        spacing = self.options.fact_spacing if purpose else self.spacing_at(length)
        text, filler = self._text(haystack, spacing, *purpose)
        return Opening(text, filler, length - _ROOM_FOR_A_LONGER_NAME, self._widest_frame, self._words_in)

    def _fact_of_a_control(self, item: int) -> Fact:
        return Fact.drawn(self._kinds[item % len(self._kinds)], self._draw(_FOR_CONTROLS, item))

    def _alone(self, point: Point) -> Trial:
        fact = self._fact_of_a_control(point.item)
        text = self.frame(self.ask(fact.question)).around(fact.statement)
        truth = Truth((fact.value,), fact.statement, question=fact.question)
        return Trial(point, self.messages(text), truth, self.tokenizer.count(text))

    def _left_out(self, point: Point) -> Trial:
        """Its text has other facts, so that the server counts it as it does a trial's."""
        fact = self._fact_of_a_control(point.item)
        length = point.length + sum(map(self.tokenizer.count, self._widest_frame))
        opening = self.opening(point.item, length, _FOR_CONTROLS)
        tail = self.frame(self.ask(fact.question)).tail
        truth = Truth((fact.value,), question=fact.question)
        return Trial(point, self.messages(opening.text + tail), truth, opening.tokens_with(tail))
