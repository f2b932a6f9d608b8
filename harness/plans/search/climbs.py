"""A search on shared haystacks. Each round climbs one haystack, and asks at several lengths on the way up."""

import math
from collections.abc import Iterator, Sequence
from itertools import count
from statistics import fmean
from typing import TYPE_CHECKING

from harness.core.trial import Point
from harness.store import Progress
from harness.tasks.shared.task import SharedHaystacks

if TYPE_CHECKING:
    from harness.stats.posterior import Posterior

PICKS_OF_A_CLIMB = 12
USUAL_CLIMBS = 4
_FEWEST_TRIALS_A_ROUND = 20
_LITTLE_FURTHER = 1.4
_SHARE_THAT_ENDS_A_FIRST_CLIMB = 2 / 3


def doubling(lengths: Sequence[int]) -> list[int]:
    """Give some of the lengths, from the first to the last, of which each is at most twice the one before."""
    rungs = [lengths[-1]]
    while rungs[0] > lengths[0]:
        below = [length for length in lengths if length < rungs[0]]
        rungs.insert(0, next((length for length in below if 2 * length >= rungs[0]), below[-1]))
    return rungs


def rungs_up_to(top: int, posterior: "Posterior", lengths: Sequence[int]) -> list[int]:
    """Give a climb's lengths. Those below its top cost only their questions, and those a little above not much more."""
    reach = posterior.effective_length()
    ends = (end for end in (reach.low, reach.estimate, reach.high) if end)
    telling = {min(lengths, key=lambda length: abs(math.log(length / end))) for end in ends}
    return sorted(length for length in {lengths[0], top, *telling} if length <= _LITTLE_FURTHER * top)


def family_at(task: SharedHaystacks, haystack: int, length: int) -> list[Point]:
    """Give a climb's trials at one length."""
    return task.family(haystack, length, _picks(task, length))


def worth_of_a_reading(task: SharedHaystacks, length: int) -> float:
    """Give roughly how many times more a haystack tells at a length than where it has one pick."""
    return math.sqrt(_picks(task, length))


def next_climbs(task: SharedHaystacks, first_haystack: int, rungs: Sequence[int]) -> Iterator[list[Point]]:
    """Yield the families of one climb or, if that is only a few trials, of several."""
    trials = 0
    for haystack in count(first_haystack):
        for length in rungs:
            family = family_at(task, haystack, length)
            trials += len(family)
            yield family
        if trials >= _FEWEST_TRIALS_A_ROUND:
            return


def _picks(task: SharedHaystacks, length: int) -> int:
    return min(PICKS_OF_A_CLIMB, task.sampling.picks(length))


def first_climb(task: SharedHaystacks, lengths: Sequence[int], progress: Progress) -> Iterator[list[Point]]:
    """Yield the families of a first look at every length, until one has plainly failed."""
    best = 0.0
    for length in doubling(lengths):
        family = family_at(task, 0, length)
        yield family
        entries = (progress.entries.get(point.id) for point in family)
        accuracy = fmean([entry.score for entry in entries if entry and entry.score is not None] or [0])
        best = max(best, accuracy)
        if accuracy <= _SHARE_THAT_ENDS_A_FIRST_CLIMB * best:
            return
