"""The prompts of `ucurve check`: two dozen facts of a haystack, asked together or singly, and one fact in filler."""

from functools import cached_property, partial

from harness.core.errors import InputError
from harness.core.trial import ITEMS_A_HAYSTACK, NEEDLE_ONLY, NO_NEEDLE, Point, Trial, Truth
from harness.inputs.tokens import Tokenizer
from harness.spec import Spec
from harness.tasks.facts.opening import Opening
from harness.tasks.facts.task import Facts
from harness.tasks.facts.text import Fact
from harness.tasks.placement import Plant, tolerance
from harness.tasks.planted import join
from harness.tasks.shared.sampling import LEAST_SPACING

FACTS_A_SWEEP = 24
DEPTHS = tuple(round(place / (FACTS_A_SWEEP - 1), 2) for place in range(FACTS_A_SWEEP))
"""A sweep asks about one fact at each of these."""

TOGETHER, LONE = "together", "lone"
"""The conditions of a request that asks a whole sweep, and of one whose text has a single fact."""

_A_LITTLE_SHORTER = 0.95
_FACTS_FOR_A_SWEEP = 34  # With so many in a text, no two depths have the same nearest one.


class CheckFacts(Facts):
    """The task `check`. It is `facts`, with the facts closer together where a text would otherwise have too few."""

    name = "check"
    max_output_tokens = 256  # For the controls. The plan sets that of each later request.

    def __init__(self, spec: Spec, tokenizer: Tokenizer) -> None:
        super().__init__(spec, tokenizer)
        self.counts_on_a_cache = False

    def check(self) -> None:
        if self.spec.plan != self.name:
            raise InputError("The task check is for `ucurve check`. In other commands, use the task facts.")

    def depths(self, length: int) -> list[float]:
        return list(DEPTHS)

    def spacing_at(self, length: int) -> int:
        return max(LEAST_SPACING, min(self.options.fact_spacing, length // _FACTS_FOR_A_SWEEP))

    def sweeps_of_a_text(self, length: int) -> int:
        """Give how many sweeps a text has different facts for."""
        return min(ITEMS_A_HAYSTACK, max(1, length // self.spacing_at(length) // _FACTS_FOR_A_SWEEP))

    @cached_property
    def control_points(self) -> list[Point]:
        """Fewer than usual, since a model may think for long about each."""
        alone = [self.point(NEEDLE_ONLY, 0, None, item) for item in range(2)]
        return alone + [self.point(NO_NEEDLE, tokens, None, item) for item, tokens in enumerate((200, 700))]

    def build(self, point: Point) -> Trial:
        if point.condition == TOGETHER:
            return self._together(point)
        return self._lone(point) if point.condition == LONE else super().build(point)

    def sweep(self, length: int, item: int) -> dict[float, Fact]:
        """Give a sweep's facts by their depths. Where two depths would share a fact, the nearer has it."""
        haystack, pick = divmod(item, ITEMS_A_HAYSTACK)
        opening = self.opening(haystack, length)
        facts = {depth: opening.nearest(depth, pick) for depth in DEPTHS}
        farthest_first = sorted(DEPTHS, key=lambda depth: -abs(opening.depth_of(facts[depth]) - depth))
        depth_of = {facts[depth]: depth for depth in farthest_first}
        return {depth: facts[depth] for depth in sorted(depth_of.values())}

    def _together(self, point: Point) -> Trial:
        """The questions come in no order of depth, so that a model which tires does not seem to lose the end."""
        haystack = point.item // ITEMS_A_HAYSTACK
        opening, facts = self.opening(haystack, point.length), self.sweep(point.length, point.item)
        depths = self.random("order", point.item).sample(list(facts), len(facts))
        asked = [facts[depth] for depth in depths]
        questions = "\n".join(f"{number}. {fact.question}" for number, fact in enumerate(asked, 1))
        tail = self.frame(f"Questions:\n{questions}\nAnswers, one on each line:").tail
        truth = Truth(
            tuple(fact.value for fact in asked),
            "\n".join(fact.statement for fact in asked),
            answer_depths=tuple(depths),
            question=questions,
            look_up_decoys=partial(_others_if_it_lists_them, opening, asked),
        )
        messages, tokens = self.messages(opening.text + tail), opening.tokens_with(tail)
        return Trial(point, messages, truth, tokens, shared_prefix=len(opening.text), haystack=haystack)

    def _lone(self, point: Point) -> Trial:
        """Plain filler may be more of the server's tokens, and so not fit. Each further pick is a little shorter."""
        assert point.depth is not None
        haystack, pick = divmod(point.item, ITEMS_A_HAYSTACK)
        length = round(point.length * _A_LITTLE_SHORTER**pick)
        fact = Fact.drawn(self._kinds[haystack % len(self._kinds)], self.draw(LONE, haystack))
        frame, needle = self.frame(self.ask(fact.question)), Plant(fact.statement, point.depth)
        layout, tokens = self.filler.fit(haystack, length, frame, [], needle, tolerance(length))
        truth = Truth((fact.value,), fact.statement, question=fact.question)
        return Trial(point, self.messages(join(frame, layout)), truth, tokens, layout.depths[0])


def _others_if_it_lists_them(opening: Opening, asked: list[Fact], reply: str) -> dict[str, float | None]:
    """A wrong answer spoils only its own question. But a reply that lists what was not asked has looked nothing up."""
    wanted = {fact.value for fact in asked}
    named = opening.decoys_in(reply, asked[0])
    others = {value: depth for value, depth in named.items() if value not in wanted}
    return others if len(named) > len(asked) + 1 else {}
