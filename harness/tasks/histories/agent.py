"""An agent's history. One result gives a service's current job, and the last message asks to act on it."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property, lru_cache, partial
from typing import NamedTuple

from harness.core.errors import InputError
from harness.core.messages import Call
from harness.core.trial import NO_NEEDLE, Point, Trial, Truth, text_of
from harness.inputs.tokens import Tokenizer
from harness.spec import Spec, option
from harness.tasks.filler import FillerTask, own_haystack
from harness.tasks.histories import tools
from harness.tasks.histories.events import JOBS, Events, Service, event, new_job
from harness.tasks.histories.history import Planting
from harness.tasks.histories.maker import MOST_TOOLS, Histories
from harness.tasks.histories.material import BuiltIn, Step, Transcripts, exchange
from harness.tasks.planted import Draw
from harness.tasks.shared.sampling import Sampling, nearest
from harness.tasks.shared.task import SharedHaystacks

_FILLER_BETWEEN_BATCHES = {BuiltIn: 200, Transcripts: 300}  # In tokens. The user's own steps are to be most of it.
_LONGEST_QUESTION = "Restart the job that the service Drubrutruth Drubru runs as now."
_BATCHES_SAMPLED = range(2, 22)
_HAYSTACKS_SAMPLED = 50
_FOR_CONTROLS = "control"


class _Opening(NamedTuple):
    """A history at one length, which all of that length's prompts have in common."""

    steps: list[Step]
    events: Events
    depths: list[float]  # Of each batch.
    shared_prefix: int
    tokens: int  # Without those of the question.
    is_fair: Callable[[int], bool]  # Whether a batch can be asked about.


class Agent(SharedHaystacks):
    """The task `agent`."""

    class Options(FillerTask.Options, SharedHaystacks.Options):
        tools: int = option(
            8, "agent: the tools to declare, beside those of your transcripts", metavar="N", ge=3, le=MOST_TOOLS
        )
        stale_values: int = option(2, "agent: the values that come before the current one", metavar="N", ge=0, le=20)

    options: Options
    name = "agent"
    instruction = (
        "As you work, events will tell you which job each service runs as. A later event replaces an earlier one. "
        "When I ask you to act on a job, call the right tool at once, with the latest id."
    )
    scorer = "exact"
    wants_calls = has_endless_items = True
    possible_values = JOBS

    def __init__(self, spec: Spec, tokenizer: Tokenizer) -> None:
        super().__init__(spec, tokenizer)
        path = own_haystack(self, "transcripts")
        material = Transcripts(self.random, path, spec.encoding) if path else BuiltIn(self.random)
        taken = [tool.name for tool in material.tools]
        self._feed = tools.feed(taken)
        actions = tools.actions(self.options.tools - (1 if path else 2), taken)
        self._asked_actions = [action for action in actions if action.noun == "job"]
        own_tools = [self._feed, *(action.tool for action in actions)]
        self._histories = Histories(self, material, own_tools, self._from_the_feed)
        self._filler = _FILLER_BETWEEN_BATCHES[type(material)]
        self._events = lru_cache(maxsize=4)(self._new_events)
        self._opening = lru_cache(maxsize=4)(self._new_opening)
        self._histories.make_room(_LONGEST_QUESTION, self._least_planted)

    @cached_property
    def sampling(self) -> Sampling:
        steps = map(self._planting(self._events(0)).step, _BATCHES_SAMPLED)
        batches = sum(map(self._histories.size_of, steps)) // len(_BATCHES_SAMPLED)
        return Sampling(self.depths(0), self._filler + batches, self._histories.tokens_around(0, ""))

    def another_value(self, value: str, draw: Draw) -> str:
        return new_job(draw)

    def check(self) -> None:
        self._histories.check(_LONGEST_QUESTION, self._least_planted)

    def remarks(self) -> list[str]:
        cause = "An event can lie only between two steps, and a short history has few."
        return [*self._histories.remarks(_LONGEST_QUESTION), *self.remarks_on_depths(cause)]

    def alone(self, point: Point) -> Trial:
        events = self._events(_FOR_CONTROLS, point.item)
        return self._control(point, self._first_batches(events), self._truth(events.services[1], None))

    def left_out(self, point: Point) -> Trial:
        events, draw = self._events(NO_NEEDLE, point.item), self.draw("left out", point.item)
        truth = replace(self._truth(Service(draw.name(), new_job(draw), {}), None), evidence="")
        filler = self._histories.in_miniature(point.length, self._planting(self._events(0)))
        return self._control(point, self._first_batches(events) + filler, truth)

    def at_its_depth(self, point: Point, depth: float, haystack: int, pick: int) -> Trial:
        opening = self._opening(haystack, self.target_tokens(point.length))
        services, depths = opening.events.services, opening.depths
        batch = nearest(dict(enumerate(depths)), depth, pick, opening.is_fair)
        if batch is None:
            raise InputError(
                f"A length of {point.length:,} holds no event that can be asked about. Give a greater one."
            )
        truth = self._truth(services[batch], depths)
        messages = self._histories.prompt(haystack, opening.steps, truth.question)
        tokens = opening.tokens + self.tokenizer.count_again(messages[-1].content)
        trial = Trial(point, messages, truth, tokens, depths[batch], opening.shared_prefix)
        return replace(trial, haystack=haystack, tools=self._histories.tools)

    @cached_property
    def _least_planted(self) -> int:
        """The tokens of the first two batches and the last, which vary from one history to another."""
        sampled = [self._new_events(haystack) for haystack in range(_HAYSTACKS_SAMPLED)]
        fewest = ([*self._first_batches(events), self._planting(events).last] for events in sampled)
        return max(sum(map(self._histories.size_of, steps)) for steps in fewest)

    def _truth(self, service: Service, depths: list[float] | None) -> Truth:
        action = self.random("action", service.name).choice(self._asked_actions)
        question = f"{action.verb.capitalize()} the job that the service {service.name} runs as now."
        stale = {job: depths[batch] if depths else None for job, batch in service.stale.items()}
        chance = 1 / (1 + len(stale)) if stale else 0.0
        evidence = event(service.name, service.job)
        return Truth((service.job,), evidence, stale, chance=chance, question=question, wanted_call=action.call)

    def _from_the_feed(self, result: str) -> Step:
        return exchange(Call.of(self._feed.name, {}), result)

    def _new_events(self, *purpose: object) -> Events:
        return Events(self.draw("events", *purpose), self.options.stale_values)

    def _planting(self, events: Events) -> Planting:
        last = self._from_the_feed(events.last_batch)
        return Planting(lambda number: self._from_the_feed(events.batch(number)), self._filler, last)

    def _new_opening(self, haystack: int, length: int) -> _Opening:
        histories, events = self._histories, self._events(haystack)
        history = histories.lay_out(haystack, length, _LONGEST_QUESTION, self._planting(events))
        starts = history.starts()
        depths = [starts[at] / max(1, starts[-1] - (starts[at + 1] - starts[at])) for at in history.planted]
        text = text_of(histories.prompt(haystack, history.steps, "")[:-1], histories.tools) + "\n"
        shared_prefix = histories.end_of(haystack, history.steps[: history.shared])
        is_fair = cache(partial(_is_fair, events, text))
        return _Opening(history.steps, events, depths, shared_prefix, self.tokenizer.count(text), is_fair)

    def _control(self, point: Point, steps: list[Step], truth: Truth) -> Trial:
        """All have the first history's system prompt, so that they show how the server counts the rest."""
        messages = self._histories.prompt(0, steps, truth.question)
        return Trial(point, messages, truth, self._histories.tokens_of(messages), tools=self._histories.tools)

    def _first_batches(self, events: Events) -> list[Step]:
        """They are the least with which a current job follows its stale ones."""
        return [self._from_the_feed(events.batch(number)) for number in range(2)]


def _is_fair(events: Events, text: str, batch: int) -> bool:
    """A made-up name or id may by chance be in the user's transcripts too."""
    service = events.services.get(batch)
    return service is not None and (text.count(service.job), text.count(service.name)) == (1, 1 + len(service.stale))
