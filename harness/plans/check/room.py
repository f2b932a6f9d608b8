"""How many tokens a reply is allowed. It begins low, since a broken server writes garbage up to any cap."""

from harness.client.budget import CHARACTERS_A_TOKEN
from harness.client.knowledge import ServerKnowledge
from harness.core.record import Outcome, Record
from harness.tasks.facts.check import TOGETHER

FEWEST_REPLY_TOKENS = 48
_FIRST_CAP, _CAP_FOR_A_PREAMBLE, _CAP_FOR_THINKING, _HIGHEST_CAP = 96, 768, 4096, 65_536
_LEAST_AN_ANSWER, _USUAL_AN_ANSWER = 12, 20
_OVER_THE_LONGEST = 1.5
_SHARE_THAT_SHOWS_A_GOOD_START = 0.3


class Room:
    """The chooser of output caps. `questions` is how many are asked together, and 0 for a single one."""

    def __init__(self, given_cap: int | None, knowledge: ServerKnowledge) -> None:
        self._given_cap, self._knowledge = given_cap, knowledge
        self._cap = _FIRST_CAP
        self._only_rambles = False
        self._longest = {True: 0, False: 0}  # By whether it was asked together.

    def note(self, record: Record) -> None:
        """Take in the tokens that a reply needed. A ramble or a loop needs none."""
        if (record.score and not record.cut_off) or record.outcome is Outcome.OUTPUT_LIMIT:
            characters = len(record.whole_reply) + len(record.reasoning or "")
            written = record.output_tokens or characters // CHARACTERS_A_TOKEN
            is_together = record.condition == TOGETHER
            self._longest[is_together] = max(self._longest[is_together], written)

    def least(self, questions: int) -> int:
        """Give the room that a prompt must leave in the window."""
        longest = max(self._longest[False], self._longest[True] if questions else 0)
        return FEWEST_REPLY_TOKENS + max(_LEAST_AN_ANSWER * questions, round(_OVER_THE_LONGEST * longest))

    def wanted(self, questions: int) -> int:
        """Give the cap, where the window has room for it."""
        return self._given_cap or max(self._usual_cap + _USUAL_AN_ANSWER * questions, self.least(questions))

    @property
    def _usual_cap(self) -> int:
        return max(self._cap, _CAP_FOR_THINKING if self._knowledge.learned.thinks else 0)

    def grow_for(self, record: Record) -> None:
        """Raise the cap, if a reply ran out at it and its answer may have been still to come."""
        had_all_it_wanted = (record.output_cap or 0) >= self._usual_cap and record.cut_off != "window"
        if record.outcome is Outcome.OUTPUT_LIMIT and had_all_it_wanted:
            self._cap = min(_HIGHEST_CAP, max(_CAP_FOR_THINKING, 4 * self._usual_cap))
        elif record.outcome is Outcome.MISS and not self._only_rambles:
            began_well = record.condition != TOGETHER or (record.score or 0) >= _SHARE_THAT_SHOWS_A_GOOD_START
            self._cap = max(self._cap, _CAP_FOR_A_PREAMBLE if began_well else 0)

    def see_whether_it_helped(self, before: Record, after: Record) -> None:
        """A model that only rambles gets the low cap back, for good."""
        if before.outcome is Outcome.MISS and after.score == before.score and self._cap == _CAP_FOR_A_PREAMBLE:
            self._cap, self._only_rambles = _FIRST_CAP, True
