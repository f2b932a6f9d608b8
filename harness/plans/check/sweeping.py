"""Measuring one rung.

1. Ask a whole sweep in one request, on a text that the server has not seen.
2. If that works, ask further sweeps on the warm text, where that is cheap, to try the cache.
3. If not, ask singly: every fact where that is cheap, and else only as many as it takes to tell.
4. While it is too near the mark to call, do so again.
5. If the very first fact was missed, see whether those after it are seen.
"""

from collections.abc import Iterator

from harness.core.record import Record
from harness.plans.check import AT_THE_START, FIRST_SIZE, FOR_ITS_COUNT, TINY_SIZE
from harness.plans.check.answers import missed, share_found
from harness.plans.check.cuts import may_be_cut
from harness.plans.check.questioner import Questioner
from harness.plans.check.rung import ENOUGH_SINGLES, UNSEEN_FACTS, Rung
from harness.tasks.facts.check import DEPTHS, FACTS_A_SWEEP, TOGETHER

_MOST_FACTS, _MOST_TEXTS = 90, 12  # For one rung.
_WARM_SWEEPS = 3
_MOST_DEAR_SINGLES = 12
_GARBAGE_THAT_IS_ENOUGH = 4
_SHARE_OF_THE_TIME_FOR_SINGLES, _SHARE_OF_THE_TIME_FOR_THE_CACHE = 0.2, 0.04
_SHARE_OF_THE_TIME_FOR_A_READING = 0.35
_MOST_UNSCORED = 2
_MIDDLE = 0.5
_LEAST_WINDOW = 3000  # In a smaller one, the questions and their answers would take up too much.
_STRIDE = 7  # It shares no factor with the number of depths, so any few in a row lie far apart.


class Sweeper:
    """The measurer of one rung."""

    def __init__(self, questioner: Questioner, size: int, *, is_short: bool, is_last: bool) -> None:
        """A short rung may be read again just to try a cache, and the last may take the time that is left."""
        self._questioner, self._size = questioner, size
        self._is_short, self._is_last = is_short, is_last
        self._task, self._pace = questioner.task, questioner.pace
        self._text = questioner.new_text(size)
        self._sweeps_asked_singly = 0  # Of the text.

    @property
    def rung(self) -> Rung:
        return self._questioner.ladder.at(self._size)

    @property
    def _is_long(self) -> bool:
        """Whether an earlier text was long enough to foretell its count."""
        return any(TINY_SIZE < rung.size < self._size for rung in self._questioner.ladder.rungs)

    @property
    def _tries_for_a_cache(self) -> int:
        """How often the text may be sent again, to see if it is cached."""
        if not self._is_short:
            return 0
        return 2 if self._size < TINY_SIZE else 1

    async def measure(self) -> None:
        failure = self._questioner.ladder.first_failure
        is_beyond_a_failure = failure is not None and failure.size < self._size
        await self._sweep()
        for _ in range(0 if is_beyond_a_failure else _MOST_TEXTS):
            if not self._is_another_sweep_due() or not await self._sweep_again():
                break
        if self.rung.standing == "unsure" and not self.rung.works_together and not self.rung.singly:
            await self._ask_singly()
        await self._look_at_the_start()

    def _is_another_sweep_due(self) -> bool:
        """A very short text has too few facts for a whole one."""
        rung = self.rung
        is_thin = 0 < len(rung.singly) < ENOUGH_SINGLES and self._singles_are_cheap() and not rung.writes_garbage
        has_asked_enough = max(len(rung.together), len(rung.singly)) >= _MOST_FACTS
        return (rung.standing == "unsure" or is_thin) and not (rung.unscored or has_asked_enough)

    async def sweep_singly_again(self) -> bool:
        """Ask one more sweep singly, if that can be afforded. Say whether it could."""
        is_used_up = self._sweeps_asked_singly >= self._task.sweeps_of_a_text(self._size)
        may_take_the_time = self._is_last and self._warm_costs_only_time and self.rung.standing == "unsure"
        if not (may_take_the_time or self._singles_are_cheap()) or (is_used_up and not self._turn_to_a_new_text()):
            return False
        await self._ask_singly()
        return True

    async def _sweep(self) -> None:
        if asks_together(self._questioner):
            ratio = self._questioner.ladder.ratio
            record = await self._ask_together()
            if may_be_cut(record, ratio):
                await self._questioner.ask(self._text, FOR_ITS_COUNT, 1.0)
            if self.rung.trouble:
                return
            if self.rung.works_together:
                await self._try_the_cache()
                return
            is_near_the_mark = bool(self.rung.together) and not self.rung.fails_together
            if is_near_the_mark and not (self._is_short or self._singles_are_cheap()):
                await self._ask_a_lone_needle_if_due()
                return  # One more reading tells more than its cost in single questions would.
        await self._ask_singly()

    async def _sweep_again(self) -> bool:
        if len(self.rung.singly) >= ENOUGH_SINGLES or not asks_together(self._questioner):
            return await self.sweep_singly_again()
        if not self._turn_to_a_new_text():
            return False
        await self._sweep()
        return True

    def _turn_to_a_new_text(self) -> bool:
        is_together = asks_together(self._questioner)
        if not self._has_time(is_cold=True, is_together=is_together, share=_SHARE_OF_THE_TIME_FOR_A_READING):
            return False
        self._text, self._sweeps_asked_singly = self._questioner.new_text(self._size), 0
        return True

    async def _ask_together(self) -> Record:
        record = await self._questioner.ask(self._text, TOGETHER, None, self._text.sweeps)
        self._text.sweeps += 1
        return record

    async def _try_the_cache(self) -> None:
        """The first rung's is tried whatever the time, so that no pass goes without."""
        is_due = not any(rung.warm for rung in self._questioner.ladder.rungs) and self._size <= FIRST_SIZE
        is_due |= bool(missed(self.rung.warm))
        for number in range(1 if self._questioner.is_billed else _WARM_SWEEPS):
            is_cheap = self._warm_costs_only_time or number < self._tries_for_a_cache
            has_time = self._has_time(is_cold=False, is_together=True, share=_SHARE_OF_THE_TIME_FOR_THE_CACHE)
            if self.rung.trouble or not ((is_cheap and has_time) or (is_due and number == 0)):
                return
            await self._ask_together()

    async def _ask_singly(self) -> None:
        if self._text.tag:
            await self._ask_a_lone_needle_if_due()
        ratio = self._questioner.ladder.ratio
        sweep = self._sweeps_asked_singly
        self._sweeps_asked_singly += 1
        for number, depth in enumerate(self._depths_in_turn(sweep)):
            if self._text.tag and not self._is_another_single_due(number):
                return
            record = await self._questioner.ask(self._text, None, depth, sweep)
            if not record.answered_at:
                return
            if number == 0 and not self._text.sweeps and may_be_cut(record, ratio) and self._is_long:
                await self._ask_together()  # For its count.

    async def _ask_a_lone_needle_if_due(self) -> None:
        """Where each single question is a whole reading, one that is due anyway may confirm the misses."""
        rung = self.rung
        is_suspect = rung.fails_together or rung.depth_out_of_sight is not None
        is_unconfirmed = is_suspect and rung.known.answers_together and rung.standing == "unsure"
        is_dear = not (self._is_short or self._pace.has_a_cache)
        if is_unconfirmed and is_dear and not rung.lone and self._has_time(is_cold=True):
            await self._questioner.ask_a_lone_needle(self._size, rung.depth_out_of_sight or _MIDDLE)

    def _depths_in_turn(self, sweep: int) -> Iterator[float]:
        """The facts that were missed together come first."""
        facts = self._task.sweep(self._size, self._text.item(sweep))
        in_doubt = {answer.value for answer in missed(self.rung.together)} if self._text.tag else set()
        spread = (DEPTHS[number * _STRIDE % FACTS_A_SWEEP] for number in range(FACTS_A_SWEEP))
        depths = [depth for depth in spread if depth in facts]
        return iter(sorted(depths, key=lambda depth: facts[depth].value not in in_doubt))

    def _is_another_single_due(self, asked: int) -> bool:
        rung = self.rung
        garbage = sum(answer.is_garbage for answer in rung.singly)
        has_its_answer = garbage >= _GARBAGE_THAT_IS_ENOUGH and 2 * garbage > len(rung.singly)
        if rung.trouble or len(rung.unscored) > _MOST_UNSCORED or has_its_answer or not self._has_time(is_cold=False):
            return False
        if self._singles_are_cheap(FACTS_A_SWEEP - asked) or asked < self._tries_for_a_cache:
            return True
        leaves_time = self._has_time(is_cold=True, share=_SHARE_OF_THE_TIME_FOR_A_READING)
        can_settle_it = rung.fails_together or not rung.together or not missed(rung.singly)
        are_few = can_settle_it and len(rung.singly) < _MOST_DEAR_SINGLES
        may_go_on = are_few or (self._warm_costs_only_time and leaves_time)
        return rung.standing == "unsure" and may_go_on

    @property
    def _warm_costs_only_time(self) -> bool:
        """A service bills a tenth even for what it has cached."""
        return self._pace.has_a_cache and (self._is_short or not self._questioner.is_billed)

    def _singles_are_cheap(self, singles: int = FACTS_A_SWEEP) -> bool:
        share = _SHARE_OF_THE_TIME_FOR_SINGLES / singles
        return self._warm_costs_only_time and self._has_time(is_cold=False, share=share)

    async def _look_at_the_start(self) -> None:
        """Two dozen depths would hardly notice that the first few per cent are not seen."""
        for pick in range(1, UNSEEN_FACTS + 1):
            rung = self.rung
            is_open = rung.standing != "fails" and rung.unseen and all(not each.is_found for each in rung.at_the_start)
            if not is_open or rung.unscored or not self._has_time(is_cold=False):
                return
            await self._questioner.ask(self._text, AT_THE_START, 0.0, self._sweeps_asked_singly + pick)

    def _has_time(self, *, is_cold: bool, is_together: bool = False, share: float = 1.0) -> bool:
        seconds = self._pace.seconds_for(self._size, is_cold=is_cold, is_together=is_together)
        return seconds < share * self._questioner.seconds_left


def asks_together(questioner: Questioner) -> bool:
    """Say whether to ask sweeps in one request. Not in a tiny window, nor of a model that has only failed at that."""
    if (questioner.state.window or _LEAST_WINDOW) < _LEAST_WINDOW:
        return False
    rungs = [rung for rung in questioner.ladder.rungs if rung.asked(TOGETHER)]
    has_done_far_worse = any(2 * share_found(rung.together) < share_found(rung.singly) for rung in rungs)
    return not has_done_far_worse or any(rung.works_together for rung in rungs)
