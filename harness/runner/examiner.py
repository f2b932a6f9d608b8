"""From a trial to its record, with what the server has shown of its limits so far."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import replace

from harness.core.trial import Message, Record, Reply, Trial, Truth
from harness.providers.base import Failure, Kind, Server
from harness.runner import records
from harness.runner.budget import Prices
from harness.runner.caller import Bill
from harness.runner.gauge import Gauge, Reading, sample_of
from harness.tasks import Task

Call = Callable[[Trial, Gauge, Bill], Awaitable[Reply]]

MIN_OUTPUT_TOKENS = 16


class Examiner:
    """One for each task, since the ratio between two tokenizers depends on the kind of text."""

    def __init__(self, task: Task, server: Server, prices: Prices, call: Call | None, cap: int) -> None:
        self.gauge = Gauge()
        self.cap = cap
        self._task = task
        self._server = server
        self._prices = prices
        self._call = call
        self._output_needs_room = False
        self._least_overflow = math.inf
        self._most_read = 0
        self._cuts: set[int] = set()
        self._samples: dict[tuple[int, int], Gauge] = {}
        self._sampling: defaultdict[tuple[int, int], asyncio.Lock] = defaultdict(asyncio.Lock)

    async def examine(self, trial: Trial) -> Record:
        bill = Bill()
        trial = self.with_cap(trial)
        if failure := self.foreseen_overflow(trial):
            return await self.conclude(trial, failure, bill)
        result = await self._try(trial, bill)
        if isinstance(result, Failure) and result.kind is Kind.OVERFLOW:
            # Some servers want room for the whole output cap, though the prompt alone fits.
            self._server.window = result.window or self._server.window
            if MIN_OUTPUT_TOKENS <= self._room(trial) < trial.max_output_tokens:
                self._output_needs_room = True
                trial = self.with_cap(trial)
                result = await self._try(trial, bill)
        return await self.conclude(trial, result, bill)

    def with_cap(self, trial: Trial) -> Trial:
        room = max(MIN_OUTPUT_TOKENS, self._room(trial)) if self._output_needs_room else self.cap
        return replace(trial, max_output_tokens=min(self.cap, room))

    def foreseen_overflow(self, trial: Trial) -> Failure | None:
        window, tokens = self._server.window, trial.prompt_tokens
        if window and self.gauge.learned and self.gauge.least(tokens) > window:
            cause = f"about {self.gauge.expected(tokens):,} tokens do not fit the window of {window:,}"
        elif tokens >= 0.99 * self._least_overflow and tokens > self._most_read:
            cause = f"the server has refused a prompt of {self._least_overflow:,} tokens as too long"
        else:
            return None
        return Failure(Kind.OVERFLOW, f"Not sent: {cause}. {records.window_advice(self._server.engine)}")

    async def conclude(self, trial: Trial, result: Reply | Failure, bill: Bill) -> Record:
        latency, attempts = bill.latency, bill.attempts
        if isinstance(result, Failure):
            if result.kind is Kind.OVERFLOW and attempts:
                self._least_overflow = min(self._least_overflow, trial.prompt_tokens)
            record = records.failed(trial, result)
        elif await self._was_cut(trial, result, bill):
            record = records.truncated(trial, result, self.gauge.expected(trial.prompt_tokens), self._server.engine)
        else:
            self._most_read = max(self._most_read, trial.prompt_tokens)
            record = records.answered(trial, result, self._task.spec.scorer or self._task.scorer, self.cap)
        record.latency, record.attempts, record.spent_tokens = latency, attempts, bill.spend.tokens
        if self._prices.known:
            record.cost, record.saved = bill.spend.cost, bill.saved
        return record

    def _room(self, trial: Trial) -> int:
        return (self._server.window or 0) - self.gauge.most(trial.prompt_tokens)

    async def _try(self, trial: Trial, bill: Bill) -> Reply | Failure:
        assert self._call
        try:
            return await self._call(trial, self.gauge, bill)
        except Failure as failure:
            return failure

    async def _was_cut(self, trial: Trial, reply: Reply, bill: Bill) -> bool:
        read, ours = reply.input_tokens, trial.prompt_tokens
        if not read or trial.point in self._task.control_points:
            return False
        if read < self.gauge.expected(ours) - 16 and (
            read in self._cuts or 0 <= (self._server.window or 0) - read <= 8
        ):
            return True
        if read >= self.gauge.least(ours):
            return False
        if read < (await self._second_opinion(trial, bill)).least(ours):
            self._cuts.add(read)
            return True
        return False

    async def _second_opinion(self, trial: Trial, bill: Bill) -> Gauge:
        """This text may only be cheaper in the server's tokens than the controls' was. A sample of it will tell."""
        key = (trial.point.item, trial.point.length)
        async with self._sampling[key]:
            if key not in self._samples and self._call:
                text = sample_of(trial.text, trial.prompt_tokens)
                tokens = self._task.tokenizer.count(text)
                sample = Trial(trial.point, (Message("user", text),), Truth(("",)), tokens)
                reply = await self._try(replace(sample, max_output_tokens=MIN_OUTPUT_TOKENS), bill)
                if isinstance(reply, Reply) and reply.input_tokens:
                    self._samples[key] = self.gauge.on_sample(Reading(tokens, reply.input_tokens))
        return self._samples.get(key, self.gauge)
