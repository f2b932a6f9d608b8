"""The size of a gate on shared haystacks. A pass takes many, so it asks fewer questions of each than a grid does."""

import sys
from collections import Counter

from harness.core.trial import Point
from harness.runner.plan import FactsInstead
from harness.spec import Spec
from harness.tasks.shared.sampling import HAYSTACKS_OF_A_PASS, TOKENS_OF_A_QUESTION
from harness.tasks.shared.task import SharedHaystacks

PICKS_OF_A_GATE = 8
_USUAL_CEILING = 50
_NEEDLES_CEILING = 30
_HAYSTACKS_UNDER_A_CAP = 30  # A cap on the trials lowers the picks first, so that a pass stays possible.


def ceilings_by_pick(task: SharedHaystacks, most_trials: int | None, has_a_stored_base: bool) -> Counter[Point]:
    """Give the most haystacks that each cell may have at each pick."""
    most_picks = PICKS_OF_A_GATE if task.counts_on_a_cache else 1
    caps = [task.options.haystacks] if task.options.haystacks else []
    if most_trials:
        most_picks = max(1, min(most_picks, most_trials // _HAYSTACKS_UNDER_A_CAP))
        caps.append(most_trials // most_picks)
    haystacks = min(caps, default=_ceiling_with_no_cap(task, has_a_stored_base))

    families = (task.family(0, length, min(most_picks, task.sampling.picks(length))) for length in task.lengths)
    return Counter({cell: haystacks for family in families for cell in family})


def _ceiling_with_no_cap(task: SharedHaystacks, has_a_stored_base: bool) -> int:
    if has_a_stored_base:  # Its own trials are the ceiling.
        return sys.maxsize
    return _USUAL_CEILING if task.counts_on_a_cache else _NEEDLES_CEILING


def needs_of_a_pass(spec: Spec) -> FactsInstead:
    """Give about what one model takes in a gate that it passes."""
    questions_a_length = HAYSTACKS_OF_A_PASS * PICKS_OF_A_GATE * len(spec.depths)
    read = HAYSTACKS_OF_A_PASS * spec.lengths[-1] + TOKENS_OF_A_QUESTION * questions_a_length * len(spec.lengths)
    return FactsInstead("--task facts", questions_a_length * sum(spec.lengths), read)
