"""Seeing one question through: cold or warm, with room for its reply, and again if the server failed on it."""

import asyncio
import math
from dataclasses import dataclass, replace
from itertools import count
from time import monotonic

from harness.core.record import Outcome, Record
from harness.core.trial import AGAIN, ITEMS_A_HAYSTACK, NEEDLE_ONLY, Point, Trial, new_tag
from harness.plans.check import CheckState
from harness.plans.check.answers import is_garbage, trouble_in
from harness.plans.check.ladder import Ladder
from harness.plans.check.pace import Pace
from harness.plans.check.room import FEWEST_REPLY_TOKENS, Room
from harness.runner.plan import Sender
from harness.tasks.facts.check import LONE, CheckFacts

SECONDS_FOR_A_RESTART = 30.0
_SHARE_OF_A_RESTART_TO_PAUSE = 1 / 15
_TRIES_WHEN_BUSY = 5
_TRIES_OF_A_CONTROL, _TRIES_OF_A_LONE_NEEDLE = 4, 3
_FIRST_ITEM_OF_A_CONTROL = 100  # The lower ones are left to the runner's own rechecks.


class ServerGone(Exception):
    """The end of a check whose server no longer answers even a short control."""


@dataclass
class Text:
    """A haystack at one size. Its tag is drawn when it is first sent, so that no cache has seen it."""

    haystack: int
    size: int
    tag: str | None = None
    sweeps: int = 0  # How many have been asked together.

    def item(self, sweep: int) -> int:
        return self.haystack * ITEMS_A_HAYSTACK + sweep


class Questioner:
    """The sender of a check's requests, one at a time, and the keeper of their records."""

    def __init__(self, sender: Sender, task: CheckFacts, state: CheckState) -> None:
        self.sender, self.task, self.state = sender, task, state
        self.is_billed = sender.client.account.prices.known
        self.pace = Pace(self.is_billed)
        self.room = Room(task.spec.max_output_tokens, sender.client.knowledge)
        self.usable_share = 1.0  # Of the window. It is lowered if the very top turns out not to fit.
        self._records: dict[str, Record] = {}
        self._haystacks, self._controls = count(), count(_FIRST_ITEM_OF_A_CONTROL)
        self._sound_control: Point | None = None
        self.ladder = Ladder((), state)  # It is made anew whenever the records or the state change.
        for record in sender.records():
            self._keep(record)

    @property
    def seconds_left(self) -> float:
        return self.sender.client.account.budget.deadline.seconds_left

    @property
    def usable_window(self) -> int | None:
        """The window, less what our estimate of a prompt's count may be out by."""
        window = self.state.window
        return window and int(self.usable_share * (0.997 * window - 1.5 * math.sqrt(window)))

    def note(self, **facts: object) -> None:
        """Put facts into the state, and store it."""
        for name, fact in facts.items():
            setattr(self.state, name, fact)
        self.ladder = Ladder(self._records.values(), self.state)
        self.sender.store(self.state)

    def new_text(self, size: int) -> Text:
        return Text(next(self._haystacks), size)

    async def ask(self, text: Text, condition: str | None, depth: float | None, sweep: int = 0) -> Record:
        """Ask about a text. The first request is cold, and the later ones are warm."""
        trial = self.task.build(self.task.point(condition, text.size, depth, text.item(sweep)))
        if text.tag:
            trial = replace(trial.with_tag(text.tag), presumed_cached=text.size)
        record = await self._see_through(trial)
        if record.answered_at:
            text.tag = record.tag
        return record

    async def ask_a_lone_needle(self, size: int, depth: float) -> None:
        text = self.new_text(size)
        for pick in range(_TRIES_OF_A_LONE_NEEDLE):
            record = await self.ask(replace(text), LONE, depth, pick)
            if trouble_in(record) not in ("refused", "truncated"):
                return

    async def get_ready(self) -> None:
        """Ask the controls that ran out again, with the room that the model needs."""
        for point in self.task.control_points:
            if point.condition == NEEDLE_ONLY and self._records[point.id].cut_off and not self._sound_control:
                await self._see_through(self._again(point))

    async def see_that_the_server_is_sound(self) -> None:
        """Ask a short control again. Raises ServerGone if the server no longer answers as it did."""
        point = self._sound_control or self.task.control_points[0]
        patience_ends = monotonic() + min(SECONDS_FOR_A_RESTART, self.seconds_left / 2)
        wrong_replies = 0
        while wrong_replies < _TRIES_OF_A_CONTROL:
            control = self._again(point)
            record = await self._send(control, self._cap_for(control))
            if trouble_in(record) != "crash":
                if not self._is_out_of_character(record):
                    return
                wrong_replies += 1
            elif monotonic() < patience_ends:
                await asyncio.sleep(_SHARE_OF_A_RESTART_TO_PAUSE * SECONDS_FOR_A_RESTART)
            else:
                self.note(has_crashed=True, aftermath="stopped")
                raise ServerGone
        self.note(aftermath="broken")
        raise ServerGone

    def _is_out_of_character(self, control: Record) -> bool:
        """A weak model may miss a control by chance, but it does not begin to write garbage."""
        if control.score != 0 or not self._sound_control:
            return False
        return is_garbage(control) or self.ladder.last_success is not None

    def _again(self, control: Point) -> Trial:
        point = control._replace(condition=AGAIN, item=next(self._controls))
        return replace(self.task.build(control), point=point, prompt_of=control)

    async def _see_through(self, trial: Trial) -> Record:
        record = await self._send_with_room(trial)
        if trouble_in(record) == "crash":
            await self.see_that_the_server_is_sound()
            if not self.state.has_crashed:
                record = await self._send_with_room(trial)
            if trouble_in(record) == "crash":
                self.note(has_crashed=True)
        return record

    async def _send_with_room(self, trial: Trial) -> Record:
        """A refused prompt may fit with less room for its reply, and a reply that ran out may finish with more."""
        record = await self._send(trial, self._cap_for(trial))
        least = self.room.least(len(trial.truth.answer_depths))
        if trouble_in(record) == "refused" and least < self._cap_for(trial):
            return await self._send(trial, least)
        while record.cut_off and record.outcome in (Outcome.MISS, Outcome.OUTPUT_LIMIT):
            self.room.grow_for(record)
            if self._cap_for(trial) <= (record.output_cap or 0):
                break
            before, record = record, await self._send(trial, self._cap_for(trial))
            self.room.see_whether_it_helped(before, record)
        return record

    async def _send(self, trial: Trial, cap: int) -> Record:
        for tries in range(_TRIES_WHEN_BUSY):
            record = await self.sender.ask(self._as_sent(trial, cap))
            if trouble_in(record) != "busy":
                break
            await asyncio.sleep(_SHARE_OF_A_RESTART_TO_PAUSE * SECONDS_FOR_A_RESTART * 2**tries)
        self._keep(record)
        return record

    def _keep(self, record: Record) -> None:
        self._records[record.id] = record
        self.ladder = Ladder(self._records.values(), self.state)
        self.pace.note(record)
        self.room.note(record)
        if self.pace.cache and self.pace.has_a_cache:
            self.sender.client.knowledge.note_prefix_cache(self.pace.cache)
        if record.score == 1 and record.origin.condition == NEEDLE_ONLY:
            self._sound_control = record.origin

    def _as_sent(self, trial: Trial, cap: int) -> Trial:
        if not trial.tag and trial.point.condition != AGAIN:
            trial = replace(trial.with_tag(new_tag()), stays_cold=True)
        trial, _ = self.sender.sharing_a_prefix([trial, trial])
        return replace(trial, max_output_tokens=cap, tries_the_window=True)

    def _cap_for(self, trial: Trial) -> int:
        window, wanted = self.usable_window, self.room.wanted(len(trial.truth.answer_depths))
        if window is None:
            return wanted
        room = window - round(trial.prompt_tokens * (self.ladder.ratio or 1))
        return min(wanted, max(FEWEST_REPLY_TOKENS, room))
