"""What the records of one length show.

Questions that are asked together are harder than single ones. So their hits are trusted, and their misses count only
once single questions have confirmed them. The two are not pooled, since that would give each fact two chances.
"""

from dataclasses import dataclass, field
from functools import cached_property
from statistics import median_low

from harness.core.record import Outcome, Record
from harness.core.trial import is_covered
from harness.plans.check import AT_THE_START, COLD_AGAIN, Cause, CheckState
from harness.plans.check.answers import (
    Answer,
    Standing,
    answers_in,
    found,
    is_clearly_better,
    is_reported_as_cached,
    missed,
    share_found,
    standing_of,
    trouble_in,
)
from harness.tasks.facts.check import LONE, TOGETHER

ENOUGH_SINGLES = 20  # With so many, what was asked together no longer counts.
UNSEEN_FACTS = 6  # So many misses in a row from the start show that it is not seen.
_HITS_THAT_CLEAR = 8
_MISSES_THAT_CONFIRM = 2
_FACTS_A_LONE_NEEDLE_IS_WORTH = 4
_SHARE_KEPT_ANYWAY, _TOKENS_KEPT_ANYWAY = 0.02, 300
_RECALL_THAT_IS_ABLE = 0.5
_FEWEST_IN_SIGHT, _RECALL_IN_SIGHT = 3, 0.75


@dataclass(frozen=True)
class Known:
    """What other rungs have shown, and so need not be shown again."""

    answers_together: bool = False  # Whether the model has answered a whole sweep in one request.
    misses_are_real: bool = False  # Whether its misses in such a request have been confirmed.
    garbage_is_real: bool = False  # Whether single questions have got garbage too.
    cache_is_bad: bool = False


@dataclass(frozen=True)
class Rung:
    """One length of the climb. `size` is in our tokens."""

    size: int
    records: list[Record]
    state: CheckState
    known: Known = field(default_factory=Known)

    def asked(self, condition: str | None) -> list[Record]:
        return [record for record in self.records if record.condition == condition]

    @cached_property
    def together(self) -> list[Answer]:
        """The answers of whole sweeps on texts that the server had not seen."""
        return answers_in(record for record in self.asked(TOGETHER) if not record.presumed_cached)

    @cached_property
    def warm(self) -> list[Answer]:
        """The answers of whole sweeps on texts that it had just read. If it reports any as cached, only of those."""
        sweeps = [record for record in self.asked(TOGETHER) if record.presumed_cached]
        return answers_in([record for record in sweeps if is_reported_as_cached(record)] or sweeps)

    @cached_property
    def singly(self) -> list[Answer]:
        """Neighbouring sweeps may share a fact, which counts once."""
        return list({answer.value: answer for answer in answers_in(self.asked(None))}.values())

    @cached_property
    def cold_again(self) -> list[Answer]:
        return answers_in(self.asked(COLD_AGAIN))

    @cached_property
    def lone(self) -> list[Answer]:
        return answers_in(self.asked(LONE))

    @cached_property
    def at_the_start(self) -> list[Answer]:
        return answers_in(self.asked(AT_THE_START))

    def standing_of(self, answers: list[Answer]) -> Standing:
        return standing_of(answers, self.state.mark)

    @property
    def works_together(self) -> bool:
        return self.standing_of(self.together) == "works"

    @property
    def fails_together(self) -> bool:
        return self.standing_of(self.together) == "fails"

    @property
    def has_confirmed_misses(self) -> bool:
        """A lone needle is the easiest question of all, so one that is missed is enough."""
        singles = missed([*self.singly, *self.at_the_start])
        return len(singles) >= _MISSES_THAT_CONFIRM or bool(missed(self.lone))

    @cached_property
    def counted(self) -> list[Answer]:
        """The answers that the rung's recall is of."""
        if len(self.singly) >= ENOUGH_SINGLES:
            return self.singly
        if self.works_together:
            return self.warm if self._loses_warm_sweeps else self.together
        if self.singly and not missed(self.singly):
            return found(self.together) + self.singly
        is_fair_together = self.known.answers_together or not self.fails_together
        return self.together if self.together and (is_fair_together or not self.singly) else self.singly

    @cached_property
    def trouble(self) -> tuple[Cause, Record] | None:
        """The first request that the server refused, cut or crashed on. Two texts of a size may lie astride a limit."""
        has_fitted = any(record.score is not None for record in self.records)
        for record in self.records:
            trouble = trouble_in(record)
            if trouble in ("refused", "truncated") and not has_fitted:
                return trouble, record
            if trouble == "crash" and self.state.has_crashed:
                return trouble, record
        return None

    @property
    def unscored(self) -> list[Record]:
        return [record for record in self.records if record.score is None]

    @property
    def ran_out_of_room(self) -> bool:
        return any(record.outcome is Outcome.OUTPUT_LIMIT for record in self.records)

    @cached_property
    def standing(self) -> Standing:
        if self.trouble or self.has_a_bad_cache or self.sees_only_the_end:
            return "fails"
        standing = self._by_recall()
        singles = self.asked(None)
        is_partly_unknown = not is_covered(len(answers_in(singles)), len(singles))
        return "unsure" if standing == "works" and is_partly_unknown else standing

    def _by_recall(self) -> Standing:
        if len(self.singly) >= ENOUGH_SINGLES:
            return self.standing_of(self.singly)
        if self.works_together:
            return "works" if not self.warm or share_found(self.warm) >= self.state.mark else "unsure"
        hits_needed = min(_HITS_THAT_CLEAR, len(missed(self.together)) or _HITS_THAT_CLEAR)
        if len(self.singly) >= hits_needed and not missed(self.singly):
            return "works"
        if self.fails_together and self.known.answers_together:
            is_confirmed = self.has_confirmed_misses or self.known.misses_are_real
            return "fails" if is_confirmed else "unsure"
        could_fail = self.fails_together or not self.together  # Else the singles were of the hardest facts.
        return "fails" if could_fail and self.standing_of(self.singly) == "fails" else "unsure"

    @property
    def cause(self) -> Cause | None:
        """Why it fails, going by its own records."""
        if self.standing != "fails":
            return None
        if self.trouble:
            return self.trouble[0]
        if self.has_a_bad_cache:
            return "cache"
        if self.writes_garbage:
            return "degenerate"
        return "sees_only_the_end" if self.sees_only_the_end else "recall"

    @property
    def has_a_bad_cache(self) -> bool:
        if self._loses_warm_sweeps:
            return True
        is_able_together = share_found(self.together) >= max(share_found(self.singly), _RECALL_THAT_IS_ABLE)
        cold = self.cold_again + (self.together if is_able_together else [])
        is_sound_cold = len(self.cold_again) > 1 and share_found(cold) >= self.state.mark
        return is_sound_cold and is_clearly_better(cold, self.singly)

    @property
    def _loses_warm_sweeps(self) -> bool:
        """One spoiled request may be chance, so it takes two texts."""
        texts = {answer.record.haystack for answer in missed(self.warm)}
        is_repeated = len(texts) > 1 or self.known.cache_is_bad
        is_lost = self.standing_of(self.warm) == "fails" and is_clearly_better(self.together, self.warm)
        return self.works_together and is_lost and is_repeated

    @property
    def telling_misses(self) -> list[Answer]:
        """The misses of single questions. The same words for each of many questions look like a loop."""
        singles = missed([*self.singly, *self.lone])
        return singles or missed(self.together if self.known.garbage_is_real else [])

    @property
    def writes_garbage(self) -> bool:
        misses = self.telling_misses
        return 2 * sum(answer.is_garbage for answer in misses) > len(misses)

    @cached_property
    def first_place_seen(self) -> float:
        """The depth of the earliest fact that was found. A sliding window may keep the first few tokens too."""
        every_answer = [*self.together, *self.warm, *self.singly, *self.at_the_start, *self.cold_again, *self.lone]
        kept_anyway = min(_SHARE_KEPT_ANYWAY, _TOKENS_KEPT_ANYWAY / self.size)
        return min((answer.place for answer in found(every_answer) if answer.place > kept_anyway), default=1.0)

    @cached_property
    def unseen(self) -> set[str]:
        """The facts that lie before it."""
        hits = {answer.value for answer in found([*self.together, *self.singly, *self.at_the_start])}
        asked = [*self.counted, *self.at_the_start]
        return {answer.value for answer in asked if answer.place < self.first_place_seen} - hits

    @cached_property
    def sees_only_the_end(self) -> bool:
        in_sight = [answer for answer in self.counted if answer.value not in self.unseen]
        sees_the_end = len(in_sight) >= _FEWEST_IN_SIGHT and share_found(in_sight) >= _RECALL_IN_SIGHT
        is_confirmed = self.has_confirmed_misses or (self.known.misses_are_real and not self.singly)
        lone_misses = sum(answer.place < self.first_place_seen for answer in missed(self.lone))
        misses = len(self.unseen) + _FACTS_A_LONE_NEEDLE_IS_WORTH * lone_misses
        return misses >= UNSEEN_FACTS and sees_the_end and is_confirmed

    @property
    def depth_out_of_sight(self) -> float | None:
        """The middle of the run of misses that the text begins with, if it has one."""
        is_a_run = len(self.unseen) + _FACTS_A_LONE_NEEDLE_IS_WORTH >= UNSEEN_FACTS
        return round(self.first_place_seen / 2, 3) if is_a_run else None

    @property
    def typical_request(self) -> Record:
        """The request whose length stands for the rung's."""
        if self.trouble:
            return self.trouble[1]
        records = [answer.record for answer in self.counted] or self.records
        middle = median_low(record.prompt_tokens for record in records)
        return next(record for record in records if record.prompt_tokens == middle)
