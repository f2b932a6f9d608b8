"""Looking into a rung that fails: is it the server, its cache or the model, and what shape has the loss?"""

from harness.plans.check import COLD_AGAIN
from harness.plans.check.answers import Answer, found, is_clearly_better, missed, share_found
from harness.plans.check.heights import Heights
from harness.plans.check.questioner import Questioner, Text
from harness.plans.check.sweeping import Sweeper
from harness.stats.shape import EDGE

_LONE_DEPTHS = (0.5, 0.25, 0.75)
_MOST_COLD_AGAIN = 20
_SWEEPS_TO_SEE_A_SAG, _SWEEPS_FOR_TAU = 3, 12
_SHARE_OF_THE_TIME_FOR_TAU = 0.25
_TOPS_KEPT_FOR_THE_REST = 2
_LEAD_OF_THE_ENDS = 0.1


class Diagnosis:
    """The asker of the questions that tell why a rung fails."""

    def __init__(self, questioner: Questioner, heights: Heights) -> None:
        self._questioner, self._heights = questioner, heights

    async def ask_for_the_shape(self, sweeper: Sweeper) -> None:
        """While the text is still in the cache, ask enough to see a sag and, if there is one, to fit it."""
        questioner, size = self._questioner, sweeper.rung.size
        seconds_kept = (1 - _SHARE_OF_THE_TIME_FOR_TAU) * questioner.seconds_left
        for sweeps in range(1, _SWEEPS_FOR_TAU):
            answers = sweeper.rung.singly
            is_worth_it = found(answers) and (sweeps < _SWEEPS_TO_SEE_A_SAG or _may_sag(answers))
            has_facts_left = sweeps < questioner.task.sweeps_of_a_text(size)
            is_allowed = has_facts_left or self._heights.can_spare(size, keeping=_TOPS_KEPT_FOR_THE_REST)
            if not is_worth_it or not is_allowed or questioner.seconds_left < seconds_kept:
                return
            if not await sweeper.sweep_singly_again():
                return

    async def confirm(self, size: int) -> None:
        """Ask a short control again, a lone needle, and some misses with no cache."""
        rung = self._questioner.ladder.at(size)
        if rung.trouble or rung.has_a_bad_cache:
            return
        await self._questioner.see_that_the_server_is_sound()
        if rung.cause != "degenerate" and not rung.lone and self._heights.has_time_to_read(size):
            await self._ask_a_lone_needle(size)
        await self._rule_out_the_cache(size)

    async def ask_more_lone_needles(self) -> None:
        """Where recall first fell short, and at the longest size, where a lone needle says the most of the server."""
        ladder = self._questioner.ladder
        short_of_the_mark = [rung for rung in ladder.rungs if rung.standing != "works" and not rung.unscored]
        if ladder.fault or not short_of_the_mark:
            return
        first = next((rung for rung in short_of_the_mark if rung.lone), short_of_the_mark[0])
        for size in dict.fromkeys([first.size, short_of_the_mark[-1].size]):
            for _ in _LONE_DEPTHS[len(ladder.at(size).lone) :]:
                if self._heights.can_spare(size):
                    await self._ask_a_lone_needle(size)

    async def _ask_a_lone_needle(self, size: int) -> None:
        rung = self._questioner.ladder.at(size)
        out_of_sight = rung.depth_out_of_sight if rung.sees_only_the_end else None
        await self._questioner.ask_a_lone_needle(size, out_of_sight or _LONE_DEPTHS[len(rung.lone)])

    async def _rule_out_the_cache(self, size: int) -> None:
        """Ask warm misses again cold, unless a cold request has failed as they did."""
        questioner = self._questioner
        rung = questioner.ladder.at(size)
        is_as_bad_cold = rung.known.answers_together and not is_clearly_better(rung.together, rung.singly)
        if (rung.together and is_as_bad_cold) or missed(rung.lone):
            return
        misses = [answer.record for answer in missed(rung.singly) if answer.record.presumed_cached]
        for record in misses[:_MOST_COLD_AGAIN]:
            if not self._heights.has_time_to_read(size):
                return
            assert record.haystack is not None
            unseen = Text(record.haystack, size)
            await questioner.ask(unseen, COLD_AGAIN, record.depth, sweep=record.item - unseen.item(0))
            rung = questioner.ladder.at(size)
            if rung.has_a_bad_cache or share_found(rung.cold_again) < questioner.state.mark:
                return


def _may_sag(answers: list[Answer]) -> bool:
    at_the_ends = [answer for answer in answers if min(answer.depth, 1 - answer.depth) < EDGE]
    return share_found(at_the_ends) > share_found(answers) + _LEAD_OF_THE_ENDS
