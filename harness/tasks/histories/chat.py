"""The task `chat` on the user's transcripts. Its bookings are planted between their steps."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate

from harness.core.errors import InputError
from harness.core.messages import SEARCH, Call, Message
from harness.core.trial import NEEDLE_ONLY, NO_NEEDLE, Point, Trial, Truth, text_of
from harness.inputs.tokens import Tokenizer
from harness.spec import Spec, catalogue
from harness.tasks.base import ROOM_FOR_A_TAG, Task
from harness.tasks.filler import own_haystack
from harness.tasks.histories.maker import Histories
from harness.tasks.histories.material import NOTED, Step, Transcripts, exchange
from harness.tasks.planted import Draw
from harness.tasks.synthetic.chat import FACTS, Chat, booking_question

_LONG_NAME = "Drubrutruth Drubru"
_ANYTHING_TO_NOTE = Message("assistant", "Is there anything that I should note down?")

Booking = tuple[str, str]  # A hotel, and its number.


class ChatOnTranscripts(Task):
    """The task `chat`, where --haystack gives its history."""

    Options = Chat.Options
    name, instruction, harder, possible_values = Chat.name, Chat.instruction, "agent", Chat.possible_values
    has_endless_items = True

    @classmethod
    def make(cls, spec: Spec, tokenizer: Tokenizer) -> Task:
        """Make the built-in chat if there is no --haystack, or if that is the filler of another task of the run."""
        others = (catalogue.TASK.find(name) for name in spec.tasks if name != cls.name)
        is_anothers = any("haystack" in kind.declared_options().keys() - kind.unused_options for kind in others)
        is_set = spec.haystack != cls.declared_options()["haystack"].default
        return cls(spec, tokenizer) if is_set and not is_anothers else Chat(spec, tokenizer)

    def __init__(self, spec: Spec, tokenizer: Tokenizer) -> None:
        super().__init__(spec, tokenizer)
        path = own_haystack(self, "transcripts")
        assert path
        if self.options.turn_sentences != 1:
            raise InputError("--turn-sentences does not apply to your own transcripts, whose turns stay as they are.")
        material = Transcripts(self.random, path, spec.encoding)
        self._by_tool = self.options.history == "tools"
        lacks_the_tool = self._by_tool and all(tool.name != SEARCH.name for tool in material.tools)
        self._histories = Histories(self, material, [SEARCH] if lacks_the_tool else [], _said_by_the_user)
        self._decoys = Chat.default_decoys if self.options.decoys is None else self.options.decoys
        self._planted = (1 + self._decoys) * self._histories.size_of(self._step_of((_LONG_NAME, "100000")))
        self._question = booking_question(_LONG_NAME)
        self._histories.make_room(self._question, self._planted)
        self._steps = lru_cache(maxsize=16)(self._new_steps)

    def check(self) -> None:
        self._histories.check(self._question, self._planted)

    def remarks(self) -> list[str]:
        cause = "It can lie only between two steps, and a short history has few."
        return [*self._histories.remarks(self._question), *self.remarks_on_depths(cause)]

    def build(self, point: Point) -> Trial:
        if point.condition == NEEDLE_ONLY:
            return self._alone(point)
        if point.condition == NO_NEEDLE:
            steps = self._histories.in_miniature(point.length)
            ((hotel, number),) = self._bookings(1, steps, NO_NEEDLE, point.item)
            return self._trial(point, 0, steps, Truth((number,), question=booking_question(hotel)))
        return self._among_the_steps(point, self.target_tokens(point.length))

    def with_fresh_values(self, point: Point) -> Trial:
        if point.depth is None:
            return self._alone(point, point.id)
        return self._among_the_steps(point, self.target_tokens(point.length) - ROOM_FOR_A_TAG, point.id)

    def _new_steps(self, item: int, length: int) -> list[Step]:
        return self._histories.lay_out(item, length, self._question).steps

    def _step_of(self, booking: Booking) -> Step:
        first, second = FACTS[self.options.history].format(*booking).split("\n")
        if self._by_tool:
            return exchange(Call.of(SEARCH.name, {"query": first}), second)
        return _ANYTHING_TO_NOTE, Message("user", first)

    def _bookings(self, number: int, steps: Iterable[Step], *purpose: object) -> list[Booking]:
        """Draw bookings whose hotels and numbers the transcripts do not have."""
        text = "".join(map(text_of, steps))
        draw = Draw.seeded_by(self.random("bookings", *purpose))
        bookings: list[Booking] = []
        while len(bookings) < number:
            booking = draw.name(), draw.number()
            if not any(value in text for value in booking):
                bookings.append(booking)
        return bookings

    def _alone(self, point: Point, *version: str) -> Trial:
        ((hotel, number),) = self._bookings(1, [], NEEDLE_ONLY, point.item, *version)
        step = self._step_of((hotel, number))
        return self._trial(point, 0, [step], Truth((number,), step[-1].content, question=booking_question(hotel)))

    def _among_the_steps(self, point: Point, length: int, *version: str) -> Trial:
        assert point.depth is not None
        steps = list(self._steps(point.item, length - self._planted))
        (hotel, number), *others = self._bookings(1 + self._decoys, steps, point.item, *version)
        spread = self.random("spread", point.item)
        decoys: dict[str, float | None] = {}
        for other in others:
            place, decoys[other[1]] = self._place_at(spread.random(), steps)
            steps.insert(place, self._step_of(other))
        place, depth = self._place_at(point.depth, steps)
        steps.insert(place, self._step_of((hotel, number)))
        chance = 1 / (1 + len(decoys)) if decoys else 0.0
        truth = Truth((number,), steps[place][-1].content, decoys, chance=chance, question=booking_question(hotel))
        shared = self._histories.end_of(point.item, steps[:place], truth.question)
        return replace(self._trial(point, point.item, steps, truth), actual_depth=depth, shared_prefix=shared)

    def _place_at(self, depth: float, steps: list[Step]) -> tuple[int, float]:
        """Give the gap between two steps that is nearest to a depth, and its own depth."""
        starts = [0, *accumulate(map(self._histories.size_of, steps))]
        place = min(range(len(starts)), key=lambda index: abs(starts[index] - depth * starts[-1]))
        return place, starts[place] / max(1, starts[-1])

    def _trial(self, point: Point, number: int, steps: list[Step], truth: Truth) -> Trial:
        messages = self._histories.prompt(number, steps, truth.question)
        return Trial(point, messages, truth, self._histories.tokens_of(messages), tools=self._histories.tools)


def _said_by_the_user(text: str) -> Step:
    return NOTED, Message("user", text)
