"""A check from start to end.

1. Climb until a rung fails, or to the top of the window.
2. Confirm a failure, and narrow it down.
3. If nothing points to the server, climb on, since a weak model must not hide a fault further up.
4. Spend what is left of the allowance on narrowing further, and on more lone needles.
"""

from contextlib import suppress

from harness.plans.check import LEAST_SIZE, PAST_THE_WINDOW
from harness.plans.check.diagnosis import Diagnosis
from harness.plans.check.heights import Heights, between
from harness.plans.check.questioner import Questioner, ServerGone
from harness.plans.check.sweeping import Sweeper
from harness.plans.check.table import table_of

_NARROW_ENOUGH, _NARROW = 1.45, 1.2  # From the longest size that works to the shortest that fails.
_LEAST_GAP = 1000  # Many questions make a prompt some hundred tokens longer, which would blur a smaller one.
_CUTS_IN_SILENCE = "Ollama"
_WINDOWS_THAT_DO_NOT_FIT = 1.25


class Climb:
    """The course of one check."""

    def __init__(self, questioner: Questioner) -> None:
        self._questioner, self._state = questioner, questioner.state
        self._client = questioner.sender.client
        self._heights = Heights(questioner)
        self._diagnosis = Diagnosis(questioner, self._heights)

    async def run(self) -> None:
        await self._learn_the_window()
        with suppress(ServerGone):
            await self._questioner.get_ready()
            await self._climb(past_poor_recall=False)
            await self._narrow(_NARROW_ENOUGH)
            if self._questioner.ladder.cause == "recall":
                await self._climb(past_poor_recall=True)
                await self._narrow(_NARROW_ENOUGH)
            await self._narrow(_NARROW)
            await self._diagnosis.ask_more_lone_needles()
            await self._look_past_the_window()

    async def _learn_the_window(self) -> None:
        """A server that loads its model on demand tells of the window only now, after the controls."""
        client = self._client
        server = client.knowledge.server
        if not server.window and client.provider.is_remote:
            await client.provider.identify()
            server = await client.provider.open()
            client.knowledge.note_server(server)
        window = server.window or client.account.prices.window
        self._questioner.note(window=window, is_promised=bool(server.window), trained_window=server.trained_window)

    async def _climb(self, *, past_poor_recall: bool) -> None:
        questioner, heights = self._questioner, self._heights
        while size := heights.next_size():
            if past_poor_recall and questioner.ladder.last_success and not heights.can_spare(size):
                return
            await self._measure_against_the_clock(size)
            ladder = questioner.ladder
            rung = ladder.at(size)
            is_unanswered = not rung.trouble and not any(record.answered_at for record in rung.records)
            if ladder.fault or is_unanswered or (ladder.first_failure and not past_poor_recall):
                return
        if heights.sizes_ahead():
            questioner.note(seconds_to_the_top=heights.seconds_to_the_top())
        else:
            questioner.note(has_reached_the_top=bool(heights.highest_asked))

    async def _measure_against_the_clock(self, size: int) -> None:
        """If the time runs out in mid-rung, that rung takes longer than it was given, whatever was foreseen."""
        seconds_given = self._questioner.seconds_left
        foreseen = self._heights.seconds_to_the_top()
        slowness = max(1, seconds_given / max(1, self._heights.seconds_for(size)))
        try:
            await self._measure(size)
        finally:
            if self._questioner.seconds_left <= 0:
                self._questioner.note(seconds_to_the_top=max(slowness * foreseen, seconds_given), ran_out_at=size)

    async def _measure(self, size: int) -> None:
        questioner, heights = self._questioner, self._heights
        is_the_top, had_a_failure = size == heights.top(), questioner.ladder.first_failure is not None
        sweeper = Sweeper(questioner, size, is_short=heights.is_short(size), is_last=is_the_top)
        try:
            await sweeper.measure()
            if not had_a_failure and sweeper.rung.cause == "recall":
                await self._diagnosis.ask_for_the_shape(sweeper)
            heights.see_whether_the_window_ends(sweeper.rung, is_the_top)
        finally:
            self._show(size)
        ladder = questioner.ladder
        is_the_fault = ladder.fault is not None and ladder.fault.size == size
        if is_the_fault or (ladder.first_failure and not had_a_failure):
            await self._diagnosis.confirm(size)

    def _show(self, size: int) -> None:
        ladder, client = self._questioner.ladder, self._client
        rungs = [rung for rung in ladder.all_rungs if rung.size == size]
        self._questioner.sender.show(table_of(ladder, rungs, client.provider.spec.model, client.knowledge.server))

    async def _narrow(self, ratio: float) -> None:
        is_needed = ratio >= _NARROW_ENOUGH
        while size := self._size_in_a_gap(ratio):
            has_time = self._heights.seconds_for(size) < self._questioner.seconds_left
            if not has_time or not (is_needed or self._heights.can_spare(size)):
                return
            await self._measure(size)

    def _size_in_a_gap(self, ratio: float) -> int | None:
        """There is one above the longest size that works, and there may be another below a fault of the server."""
        ladder = self._questioner.ladder
        sizes = [rung.size for rung in ladder.rungs]
        if not ladder.first_failure:
            return None
        if ladder.first_failure.size == sizes[0] and sizes[0] > 2 * LEAST_SIZE:
            return LEAST_SIZE
        places = [sizes.index(ladder.last_success.size) + 1] if ladder.last_success else []
        places += [sizes.index(ladder.fault.size)] if ladder.fault else []
        gaps = [(sizes[place - 1], sizes[place]) for place in places if place]
        wide = [(low, high) for low, high in gaps if high > max(ratio * low, low + _LEAST_GAP)]
        return between(*wide[0]) if wide else None

    async def _look_past_the_window(self) -> None:
        """Other engines refuse a longer prompt, so their users learn of the window without us."""
        questioner, window = self._questioner, self._state.window
        if self._client.knowledge.server.engine != _CUTS_IN_SILENCE or not window:
            return
        size = round(_WINDOWS_THAT_DO_NOT_FIT * window / (questioner.ladder.ratio or 1))
        if self._state.has_reached_the_top and self._heights.has_time_to_read(size):
            await questioner.ask(questioner.new_text(size), PAST_THE_WINDOW, 0.0)
