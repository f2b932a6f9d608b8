"""Which sizes a check can ask, by the window, the time and its allowance of reading. Sizes are in our tokens."""

import math
from bisect import bisect_left

from harness.plans.check import FIRST_SIZE, LEAST_SIZE
from harness.plans.check.questioner import Questioner
from harness.plans.check.rung import Rung
from harness.plans.check.sweeping import asks_together
from harness.tasks.facts.check import FACTS_A_SWEEP

_HIGHEST = 1_024_000  # Where no window is known.
_DOUBLES_FROM = 64_000
_TOKENS_A_QUESTION = 18
_WINDOW_FOUND_WITHIN = 1.2
_AS_GOOD_AS_THE_TOP = 0.9
_WORTH_A_RUNG = 1.3
_SHARE_OF_THE_TIME_FOR_THE_CLIMB = 0.8
_SINGLES_OF_A_RUNG = 12
_TOPS_TO_READ, _LEAST_TOP_OF_AN_ALLOWANCE = 3.3, 14_000  # Nothing that can be done without goes beyond their product.
_SHORT_SHARE, _SHORT_SIZE = 1 / 7, 4000
_SHORTEST_STEP_BACK, _LONGEST_STEP_BACK, _TOKENS_BACK = 0.02, 0.15, 400
_SHARES_WITH_NO_COUNTS = (0.87, 0.72)


def usual_sizes(top: int) -> list[int]:
    """Give the sizes of a climb: the top, half of it, and then a quarter each time. They add up to 1.7 tops."""
    sizes, size = [top], top // 2
    while size >= 2 * FIRST_SIZE:
        sizes.insert(0, size)
        size //= 4
    return [FIRST_SIZE, *sizes] if top >= _WORTH_A_RUNG * FIRST_SIZE else sizes


def between(low: int, high: int) -> int:
    """Give the size that is as many times above one as it is below the other."""
    return round(math.sqrt(low * high))


class Heights:
    """The chooser of the climb's sizes."""

    def __init__(self, questioner: Questioner) -> None:
        self._questioner = questioner

    @property
    def highest_asked(self) -> int:
        return max((rung.size for rung in self._questioner.ladder.rungs), default=0)

    def top(self) -> int | None:
        """Give the greatest size that leaves room for the questions and the reply. None if no window is known."""
        questioner = self._questioner
        window = questioner.usable_window
        if window is None:
            return None
        questions = FACTS_A_SWEEP if asks_together(questioner) else 0
        prompt = window - questioner.room.least(questions)
        top = int(prompt / (questioner.ladder.ratio or 1)) - _TOKENS_A_QUESTION * questions
        too_long = questioner.state.too_long
        return min(top, int(too_long * (1 - _SHORTEST_STEP_BACK))) if too_long else top

    def see_whether_the_window_ends(self, rung: Rung, is_the_top: bool) -> None:
        """A refusal is no fault where no window was promised, or where our count of the top may be the wrong one."""
        questioner, state = self._questioner, self._questioner.state
        stated = questioner.sender.client.knowledge.server.window  # A refusal may have named it.
        is_refused = rung.cause == "refused"
        has_no_room = rung.ran_out_of_room and rung.standing == "unsure"
        may_be_our_count = has_no_room or (is_refused and stated == state.window)
        if is_refused and not state.is_promised and rung.size > LEAST_SIZE:
            refused = rung.typical_request
            asked_for = questioner.ladder.tokens_of(refused) + (refused.output_cap or 0)
            explains_it = stated and stated != state.window and stated < asked_for
            questioner.note(too_long=rung.size, window=stated if explains_it else None)
        elif is_the_top and may_be_our_count:
            lower = [share for share in self._shares_to_step_back_to() if share < questioner.usable_share]
            questioner.usable_share = max(lower, default=1)
            questioner.note(too_long=rung.size if lower else None)

    def _shares_to_step_back_to(self) -> tuple[float, ...]:
        """In a small window, our count was learned on short prompts, and is rough."""
        window = self._questioner.state.window
        if self._questioner.ladder.ratio is None or not window:
            return _SHARES_WITH_NO_COUNTS
        return (1 - min(_LONGEST_STEP_BACK, _SHORTEST_STEP_BACK + _TOKENS_BACK / window),)

    def sizes_ahead(self) -> list[int]:
        """Give the sizes that are still to be climbed. There are none at the top."""
        last, top = self.highest_asked, self.top()
        if top is None:
            return self._in_search_of_the_window(last)
        if last >= _AS_GOOD_AS_THE_TOP * top or top < LEAST_SIZE:
            return []
        return [size for size in usual_sizes(top) if size >= 2 * last or size == top]

    def _in_search_of_the_window(self, last: int) -> list[int]:
        too_long = self._questioner.state.too_long
        if too_long is None:
            further = last * (2 if last >= _DOUBLES_FROM else 4) or FIRST_SIZE
            return [further] if further <= _HIGHEST else []
        if not last:
            return [LEAST_SIZE] if too_long > LEAST_SIZE else []
        return [between(last, too_long)] if too_long > _WINDOW_FOUND_WITHIN * last else []

    def next_size(self) -> int | None:
        """Give the next size that there is time for. If time is short, the longest that fits tells the most."""
        ahead, last = self.sizes_ahead(), self.highest_asked
        if not ahead or not last:
            return ahead[0] if ahead else None
        seconds = _SHARE_OF_THE_TIME_FOR_THE_CLIMB * self._questioner.seconds_left
        goal = bisect_left(range(1, ahead[-1] + 1), seconds, key=self.seconds_for)
        if goal < min(ahead[-1], _WORTH_A_RUNG * last):
            return None
        both_fit = self.seconds_for(ahead[0]) + self.seconds_for(goal) <= seconds
        return ahead[0] if ahead[0] <= goal and (both_fit or 3 * ahead[0] <= goal) else goal

    def seconds_for(self, size: int) -> float:
        """Give about what a rung takes, if it goes as the earlier ones did."""
        questioner = self._questioner
        seconds = questioner.pace.seconds_for(size, is_cold=True, is_together=asks_together(questioner))
        if not any(rung.works_together for rung in questioner.ladder.rungs):
            seconds += _SINGLES_OF_A_RUNG * questioner.pace.seconds_for(size, is_cold=False)
        return seconds

    def seconds_to_the_top(self) -> float:
        return sum(map(self.seconds_for, self.sizes_ahead()))

    def has_time_to_read(self, size: int) -> bool:
        seconds = self._questioner.pace.seconds_for(size, is_cold=True)
        return seconds < _SHARE_OF_THE_TIME_FOR_THE_CLIMB * self._questioner.seconds_left

    def can_spare(self, size: int, keeping: float = 0) -> bool:
        """Say whether one more reading would leave so many tops of the allowance."""
        top = max(self.top() or self.highest_asked, _LEAST_TOP_OF_AN_ALLOWANCE)
        is_allowed = self._questioner.pace.tokens_read + size <= (_TOPS_TO_READ - keeping) * top
        return is_allowed and self.has_time_to_read(size)

    def is_short(self, size: int) -> bool:
        """Say whether a size costs so little that it may be read again just to try a cache."""
        top = self.top()
        return size <= (max(FIRST_SIZE, _SHORT_SHARE * top) if top else _SHORT_SIZE)
