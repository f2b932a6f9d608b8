"""The base of the tasks whose trials share haystacks. It deals a grid's trials out among them."""

from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Self

from harness.core.errors import InputError
from harness.core.headings import GRID
from harness.core.trial import ITEMS_A_HAYSTACK, NEEDLE_ONLY, NO_NEEDLE, Point, Trial
from harness.inputs.tokens import Tokenizer
from harness.scoring.text import normalise
from harness.spec import Spec, setting, values
from harness.store import Progress
from harness.tasks.base import ROOM_FOR_A_TAG, Task
from harness.tasks.planted import Draw
from harness.tasks.shared.sampling import Sampling
from harness.tasks.shared.sizes import ForTau, OfHaystacks, OfTrials, Size

_DRAWS = 100
_DEPTHS_FOR_TAU = (0, 0.05, 0.1, 0.2, 0.5, 0.8, 0.9, 0.95, 1)


class SharedHaystacks(Task):
    """A task that asks many questions of each haystack, which a server with a prefix cache reads only once."""

    class Options(Task.Options):
        haystacks: values.Size | None = setting(
            None,
            "For facts, agent and cloze: how many haystacks to read, in place of --trials",
            heading=GRID,
            metavar="N",
            ge=1,
        )

    shares_haystacks = True

    def __init__(self, spec: Spec, tokenizer: Tokenizer) -> None:
        if spec.question_at == "both":
            raise InputError(
                f"{self.name} asks many questions of one text, so none can go before it. Leave --question-at out."
            )
        super().__init__(spec, tokenizer)
        self._aims_at_tau = not (spec.is_given("depths") or spec.trials or spec.max_length)

    @cached_property
    @abstractmethod
    def sampling(self) -> Sampling:
        """How many questions a haystack has near each depth."""

    @abstractmethod
    def another_value(self, value: str, draw: Draw) -> str:
        """Draw a value that could stand in the place of this one."""

    @abstractmethod
    def at_its_depth(self, point: Point, depth: float, haystack: int, pick: int) -> Trial:
        """Build the trial that asks a haystack about the thing nearest to a depth, or for a pick of 1 the next."""

    @abstractmethod
    def alone(self, point: Point) -> Trial:
        """Build the control that has an answer and no filler."""

    @abstractmethod
    def left_out(self, point: Point) -> Trial:
        """Build the control that has filler and no answer."""

    def build(self, point: Point) -> Trial:
        if point.condition == NEEDLE_ONLY:
            return self.alone(point)
        if point.condition == NO_NEEDLE:
            return self.left_out(point)
        assert point.depth is not None
        return self.at_its_depth(point, point.depth, *divmod(point.item, ITEMS_A_HAYSTACK))

    def draw(self, *purpose: object) -> Draw:
        return Draw.seeded_by(self.random(*purpose))

    def with_fresh_values(self, point: Point) -> Trial:
        """Build an audit's trial: a question about the item's own haystack, whose answer is drawn anew."""
        if point.depth is None:
            trial = self.alone(point._replace(condition=NEEDLE_ONLY))
        else:
            trial = self.build(point._replace(length=point.length - ROOM_FOR_A_TAG, item=point.item * ITEMS_A_HAYSTACK))
        (old,), evidence = trial.truth.answers, trial.truth.evidence
        draw, text = self.draw("fresh", point.id), normalise(trial.text)
        drawn = (self.another_value(old, draw) for _ in range(_DRAWS))
        new = next((value for value in drawn if normalise(value) not in text), old)
        changed = evidence.replace(old, new)
        messages = tuple(each._replace(content=each.content.replace(evidence, changed)) for each in trial.messages)
        return replace(
            trial,
            point=point,
            messages=messages,
            truth=replace(trial.truth, answers=(new,), evidence=changed),
            prompt_tokens=trial.prompt_tokens + self.tokenizer.count(changed) - self.tokenizer.count(evidence),
            shared_prefix=trial.text.index(evidence),
            haystack=None,
        )

    def depths(self, length: int) -> list[float]:
        return list(map(float, _DEPTHS_FOR_TAU)) if self._aims_at_tau else super().depths(length)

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

    @cached_property
    def _size(self) -> Size:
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
