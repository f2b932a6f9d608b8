"""Laying steps end to end until a prompt has its length. No message of the user's is ever cut.

1. Take the material's steps in order. Pass over one that does not fit, or that would span too many depths.
2. Put a planted step in whenever enough filler has gone by.
3. Fill what is left with bland steps, of which the last is cut to size.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import islice
from random import Random
from statistics import quantiles

from harness.core.errors import InputError
from harness.core.messages import Message, Tool, declarations
from harness.core.trial import text_of
from harness.inputs.transcripts import in_a_line
from harness.tasks.base import Task
from harness.tasks.histories.history import History, Planting
from harness.tasks.histories.material import NOTED, Material, Step, Transcripts, bland_sentences

MOST_TOOLS = 128  # That OpenAI takes in a request.
_LARGEST_SHARE_OF_A_STEP = 0.2
_STEPS_LOOKED_AHEAD = 50
_STEPS_SAMPLED = 200
_MOST_CHARACTERS_A_TOKEN = 10
_ROOM_FOR_JOINS = 8
_LONG_HISTORY = 100_000
_MESSAGES_OF_A_STEP = 2
_USUAL_ROOM = 1000


class Histories:
    """The maker of a task's histories. Each opens with the task's instruction, and ends with its question."""

    def __init__(self, task: Task, material: Material, own_tools: list[Tool], bland: Callable[[str], Step]) -> None:
        """`bland` makes a step of filler from a text."""
        self._task, self._material, self._bland = task, material, bland
        self._count = task.tokenizer.count
        self._size_of_text = lru_cache(maxsize=1 << 12)(self._count)
        self.tools = (*material.tools[: MOST_TOOLS - len(own_tools)], *own_tools)
        task.tool_tokens = self._count(declarations(self.tools))
        self._tokens_a_message: float | None = None
        self._declared = {tool.name for tool in self.tools}
        self._transcripts = material.collection if isinstance(material, Transcripts) else None
        if self._transcripts:
            task.digests["haystack (transcripts)"] = self._transcripts.digest
            task.inventories["haystack"] = self._transcripts.inventory
            task.lengths_share_a_text = False

    def size_of(self, step: Step) -> int:
        return self._size_of_text(text_of(step) + "\n")

    def prompt(self, number: int, steps: Iterable[Step], question: str) -> tuple[Message, ...]:
        """Give a whole prompt. It ends in a new turn, so that no service wants the thinking of an earlier one."""
        task = self._task
        last = f"{task.instruction}\n{question}" if task.spec.repeat_instruction else question
        return (*self._opening(number, steps, question), NOTED, Message("user", last))

    def end_of(self, number: int, steps: Iterable[Step], question: str = "") -> int:
        """Give where these first steps end in a prompt's text."""
        return len(text_of(self._opening(number, steps, question), self.tools))

    def tokens_of(self, messages: tuple[Message, ...]) -> int:
        return self._count(text_of(messages, self.tools))

    def tokens_around(self, number: int, question: str) -> int:
        """Count a prompt that has no steps."""
        return self.tokens_of(self.prompt(number, [], question))

    def lay_out(self, number: int, length: int, question: str, planting: Planting | None = None) -> History:
        """Give the history that, with this question, makes a prompt just short of a length."""
        room = length - self.tokens_around(number, question) - _ROOM_FOR_JOINS - length // 2000
        history = History(room, self.size_of, planting)
        self._take_steps(history, self._material.steps(number))
        history.shared = len(history.steps)
        rng = self._task.random("bland", number)
        while self._transcripts and history.add(self._bland(bland_sentences(rng, 4))):
            pass
        last = [planting.last] if planting else []
        missing = length - self.tokens_of(self.prompt(number, history.steps + last, question))
        history.steps += self._bland_steps(1, missing, rng) + last
        if self._transcripts:
            history.shared = len(history.steps)
        return history

    def in_miniature(self, tokens: int, planting: Planting | None = None) -> list[Step]:
        """Give steps for a control, with as many messages for their tokens as a long history has.

        The controls show how the server counts, and a chat template adds tokens to every message.
        """
        if self._tokens_a_message is None:
            long = self.lay_out(0, self.tokens_around(0, "") + _LONG_HISTORY, "", planting)
            self._tokens_a_message = long.starts()[-1] / sum(map(len, long.steps))
        messages = tokens / self._tokens_a_message - _MESSAGES_OF_A_STEP
        steps = []
        for step in islice(self._material.steps(0), _STEPS_LOOKED_AHEAD):
            is_typical = len(step) <= messages and self._is_declared(step) and self._fits(step, tokens)
            if is_typical and self.size_of(step) >= len(step) * self._tokens_a_message / 2:
                steps.append(step)
                tokens -= self.size_of(step)
                messages -= len(step)
        rng = self._task.random("miniature", tokens)
        return steps + self._bland_steps(1 + max(0, round(messages / _MESSAGES_OF_A_STEP)), tokens, rng)

    def make_room(self, question: str, planted: int) -> None:
        """Lengthen the usual lengths, if the tools and the system prompt would leave too little of the shortest."""
        task = self._task
        room = max(_USUAL_ROOM, 3 * self._usual_step)
        least = 1000 * math.ceil((self._most_around(question) + room + planted) / 1000)
        if least <= task.lengths[0] or not task.may_choose_its_lengths:
            return
        if not task.spec.max_length:
            task.lengths = [least, *([length for length in task.lengths if length >= 2 * least] or [4 * least])]
        elif least < task.spec.max_length:
            task.lengths = [least, task.spec.max_length]

    def check(self, question: str, planted: int) -> None:
        """Refuse a length that has no room for so many tokens of planted steps, or for any step of the material."""
        task = self._task
        around, shortest = self._most_around(question), task.lengths[0]
        least = around + planted + 2 * _ROOM_FOR_JOINS
        if shortest < least:
            flag = "--min-length" if task.spec.max_length else "--lengths"
            raise InputError(
                f"A length of {shortest:,} leaves {task.name} no room for a history, since the tools, the system "
                f"prompt and the question take {around:,} tokens. The least length that works is {least}. Raise {flag}."
            )
        if self._transcripts and not self.lay_out(0, shortest - planted, question).taken:
            raise InputError(
                f"No step of the transcripts fits in a length of {shortest:,}. A call is never cut or parted from its "
                f"result, and many take {self._usual_step:,} tokens. Give at least {least + 2 * self._usual_step:,}."
            )

    def remarks(self, question: str) -> list[str]:
        """Say how the prompts differ from the user's transcripts."""
        if not self._transcripts:
            return []
        inventory, longest = self._transcripts.inventory, self._task.lengths[-1]
        remarks = [f"Left out of the transcripts: {in_a_line(inventory.left_out)}."] if inventory.left_out else []
        if undeclared := len({tool.name for tool in self._material.tools} - self._declared):
            remarks.append(f"A request takes {MOST_TOOLS} tools, so the {undeclared:,} least used are left out.")
        history = self.lay_out(0, longest, question)
        if history.passed_over:
            remarks.append(
                f"A step is never cut, so at {longest:,} tokens the first history has {history.taken:,} of "
                f"them, and passes over {history.passed_over:,} for their size."
            )
        in_the_prompt = sum(len(message.text) + 1 for step in history.steps for message in step)
        times = in_the_prompt / sum(file.characters for file in inventory.files)
        if times > 1.2:
            roughly = round(times) if times >= 10 else round(times, 1)
            remarks.append(
                f"The transcripts are short, so they repeat up to {roughly:,g} times at a length of {longest:,}. "
                "Repeated text is easier to search than varied text."
            )
        return remarks

    def _opening(self, number: int, steps: Iterable[Step], question: str) -> list[Message]:
        spec, instruction = self._task.spec, self._task.instruction
        system = "\n\n".join(filter(None, [spec.system, self._material.system(number)]))
        opening = [Message("system", system)] if system else []
        opening.append(Message("user", f"{instruction}\n{question}" if spec.question_at == "both" else instruction))
        return opening + [message for step in steps for message in step]

    def _most_around(self, question: str) -> int:
        longest, first = map(self._count, (self._material.longest_system(), self._material.system(0)))
        return self.tokens_around(0, question) + max(0, longest - first)

    @cached_property
    def _usual_step(self) -> int:
        """Three steps in four have at most so many tokens."""
        sizes = [self.size_of(step) for step in islice(self._material.steps(0), _STEPS_SAMPLED)]
        return round(quantiles(sizes)[-1])

    def _take_steps(self, history: History, steps: Iterator[Step]) -> None:
        largest = max(_LARGEST_SHARE_OF_A_STEP * history.room, self._usual_step if self._transcripts else history.room)
        in_a_row = 0
        while in_a_row <= self._patience(is_nearly_full=history.room <= largest):
            step = next(steps)
            is_too_large = not self._fits(step, largest)
            if self._is_declared(step) and not is_too_large and history.add(step):
                history.taken += 1
                in_a_row = 0
            else:
                history.passed_over += is_too_large and history.room > largest
                in_a_row += 1

    def _patience(self, is_nearly_full: bool) -> int:
        """How many steps in a row may be passed over. With none, a short history begins every longer one."""
        if not self._transcripts:
            return 0
        return _STEPS_LOOKED_AHEAD if is_nearly_full else 10 * _STEPS_LOOKED_AHEAD

    def _is_declared(self, step: Step) -> bool:
        return all(call.name in self._declared for call in step[0].calls)

    def _fits(self, step: Step, tokens: float) -> bool:
        """A huge one is not even counted."""
        return len(text_of(step)) <= _MOST_CHARACTERS_A_TOKEN * tokens and self.size_of(step) <= tokens

    def _bland_steps(self, number: int, tokens: int, rng: Random) -> list[Step]:
        """Give so many steps that have just under so many tokens together, or none if there is no room."""
        each = tokens // number
        steps = []
        for _ in range(number):
            words = bland_sentences(rng, 2 + each // 10).split()
            candidates = [self._bland(" ".join(words[:kept])) for kept in range(1, min(each, len(words)))]
            fitting = bisect_left(candidates, each, key=self.size_of)
            steps += candidates[:fitting][-1:]
        return steps
