"""Two checks of a reply: that the server read the whole prompt, and that it gave no other request's value."""

import asyncio
import re
from collections import defaultdict, deque
from itertools import islice

from harness.client.client import ModelClient
from harness.client.count_scale import CountPair, CountScale, sample_of, sample_of_a_history
from harness.client.window import MIN_OUTPUT_TOKENS, Window, window_advice
from harness.core.messages import Message
from harness.core.record import Record
from harness.core.trial import Reply, Trial, Truth, text_of
from harness.tasks import Task

_FEWEST_REQUESTS = 64
_MOST_DECOYS = 16
_MOST_GUESSES = 50
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")
_VALUE = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4,12}){4}|\d{6,}|[A-Za-z]{7,}")


class CutCheck:
    """The check of whether the server read less of a prompt than was sent."""

    def __init__(self, task: Task, window: Window, client: ModelClient | None) -> None:
        """With no client there is no second opinion."""
        self._task = task
        self._window = window
        self._client = client
        self._counts_of_cut_prompts: set[int] = set()
        self._sampled: dict[tuple[int, int], CountScale] = {}
        self._sampling: defaultdict[tuple[int, int], asyncio.Lock] = defaultdict(asyncio.Lock)

    async def was_cut(self, trial: Trial, reply: Reply, read: int | None) -> bool:
        """Say whether the prompt was cut. `read` is the server's count, if it is a real one."""
        if reply.evicted_tokens:
            return True
        if not read or trial.origin in self._task.control_points:
            return False
        scale, ours = self._window.scale, trial.prompt_tokens
        fills_the_window = 0 <= (self._window.knowledge.server.window or 0) - read <= 8
        if read < scale.expected(ours) - 16 and (fills_the_window or read in self._counts_of_cut_prompts):
            return True
        if read >= scale.least(ours):
            return False
        # Histories are much alike, and a sample would push this one out of a server's only slot.
        if trial.tools and any(read >= sampled.least(ours) for sampled in self._sampled.values()):
            return False
        if read >= (await self._second_opinion(trial)).least(ours):
            return False
        self._counts_of_cut_prompts.add(read)
        return True

    def explain(self, trial: Trial, reply: Reply) -> str:
        advice = window_advice(self._window.knowledge.server.engine)
        if reply.evicted_tokens:
            return f"The server says that it dropped {reply.evicted_tokens:,} tokens of the prompt. {advice}"
        expected = self._window.scale.expected(trial.prompt_tokens)
        return f"The server read {reply.input_tokens:,} tokens of about {expected:,}. {advice}"

    async def _second_opinion(self, trial: Trial) -> CountScale:
        """This text may only be cheaper in the server's tokens than the controls' was. A sample of it will tell."""
        key = (trial.point.item if trial.haystack is None else trial.haystack, trial.point.length)
        async with self._sampling[key]:
            if key not in self._sampled and (scale := await self._scale_by_a_sample(trial)):
                self._sampled[key] = scale
        return self._sampled.get(key, self._window.scale)

    async def _scale_by_a_sample(self, trial: Trial) -> CountScale | None:
        scale = self._window.scale
        if not trial.tools:
            sample = await self._counted(trial, [Message("user", sample_of(trial.text, trial.prompt_tokens))])
            return sample and scale.on_sample(sample)
        system = [message for message in trial.messages[:1] if message.role == "system"]
        opening = [*system, Message("user", "Hello.")]
        bare = await self._counted(trial, opening)
        steps = sample_of_a_history(trial.messages[len(system) :], trial.tools[0], self._task.tokenizer.count)
        sample = await self._counted(trial, opening + steps)
        return bare and sample and scale.through(bare, sample)

    async def _counted(self, trial: Trial, messages: list[Message]) -> CountPair | None:
        if self._client is None:
            return None
        tokens = self._task.tokenizer.count(text_of(messages, trial.tools))
        truth = Truth(("",), wanted_call=trial.truth.wanted_call)
        asked = Trial(
            trial.point, tuple(messages), truth, tokens, tools=trial.tools, max_output_tokens=MIN_OUTPUT_TOKENS
        )
        reply = await self._client.ask(asked)
        return CountPair(tokens, reply.input_tokens) if isinstance(reply, Reply) and reply.input_tokens else None


class LeakWatch:
    """The memory of the values that recent requests held, in which each reply's values are looked up."""

    def __init__(self, concurrency: int) -> None:
        self._most_requests = max(_FEWEST_REQUESTS, 4 * concurrency)
        self._recent: deque[tuple[str, list[str]]] = deque()
        self._planted_in: dict[str, str] = {}  # Each recent value, with the latest trial that held it.

    def note_sent(self, trial: Trial) -> None:
        truth, name = trial.truth, trial.point.id
        values = [*truth.answers, *islice(truth.decoys, _MOST_DECOYS)] if truth.evidence else []
        self._recent.append((name, values))
        self._planted_in |= dict.fromkeys(values, name)
        if len(self._recent) > self._most_requests:
            oldest, its_values = self._recent.popleft()
            for value in its_values:
                if self._planted_in.get(value) == oldest:
                    del self._planted_in[value]

    def examine(self, record: Record, trial: Trial, possible_values: float) -> None:
        """Put into the record where its reply's value came from, and how likely such a match was by chance."""
        kind = trial.truth.answers[0]
        given = dict.fromkeys(_VALUE.findall(_THOUSANDS.sub("", record.reply or "")))
        alike = (value for value in given if (value.isdigit(), value.isalpha()) == (kind.isdigit(), kind.isalpha()))
        planted_here = trial.truth.answers if trial.truth.evidence else ()
        others = (value for value in islice(alike, _MOST_GUESSES) if value not in planted_here)
        guesses = [value for value in others if value not in trial.text]
        record.leak_chance = min(1.0, len(guesses) * len(self._planted_in) / possible_values)
        record.leaked_value = next((value for value in guesses if value in self._planted_in), None)
        record.leaked_from = self._planted_in.get(record.leaked_value or "")
