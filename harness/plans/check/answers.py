"""What became of each fact that was asked, and how a set of such answers stands against the mark."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from harness.core.record import Outcome, Record
from harness.stats.intervals import Interval, minus, wilson, z_for

Standing = Literal["works", "fails", "unsure"]
Trouble = Literal["refused", "truncated", "crash", "busy"]

_LEEWAY = 0.1  # A pass rules out a recall that is this far under the mark.
_FEWEST_MISSES = 3
_Z_OF_A_CLEAR_LEAD = z_for(0.005)
_SUBJECT = re.compile(r"(\w+)\?")
_STATUS = re.compile(r"HTTP (\d+)")
_REFUSALS, _THROTTLES = ("400", "413", "422"), ("429", "529")


class Answer(NamedTuple):
    """One fact, and whether a reply gave it."""

    value: str
    depth: float  # The one that it was asked for.
    is_found: bool
    record: Record

    @property
    def place(self) -> float:
        """The depth at which it lay, as far as that is stored."""
        return self.depth if self.record.actual_depth is None else self.record.actual_depth

    @property
    def is_garbage(self) -> bool:
        return is_garbage(self.record)


def is_garbage(record: Record) -> bool:
    """Say whether a reply is no answer at all. One that runs on and never names what was asked about is none."""
    if record.outcome in (Outcome.DEGENERATE, Outcome.EMPTY):
        return True
    has_run_on = record.cut_off == "answer" and record.score == 0 and not record.echoed
    subjects = _SUBJECT.findall(record.question or "")
    return has_run_on and not any(subject in record.whole_reply for subject in subjects)


def answers_in(records: Iterable[Record]) -> list[Answer]:
    """Give an answer for each fact of the scored records."""
    answers = []
    for record in (record for record in records if record.score is not None):
        needles = record.needles or [{"depth": record.depth, "found": record.score == 1}]
        for value, needle in zip(record.answers, needles, strict=True):
            answers.append(Answer(value, needle["depth"], needle["found"], record))
    return answers


def found(answers: Iterable[Answer]) -> list[Answer]:
    """Give the hits."""
    return [answer for answer in answers if answer.is_found]


def missed(answers: Iterable[Answer]) -> list[Answer]:
    """Give the misses."""
    return [answer for answer in answers if not answer.is_found]


def share_found(answers: Sequence[Answer]) -> float:
    """Give the recall, which is 0 for no answers."""
    return len(found(answers)) / max(1, len(answers))


def recall_of(answers: Sequence[Answer]) -> Interval:
    """Give the recall of at least one answer, with its interval."""
    return wilson(share_found(answers), len(answers))


def standing_of(answers: Sequence[Answer], mark: float) -> Standing:
    """Say whether recall is shown to be at the mark, or to be under it. At 85%, 23 of 24 work and 16 of 24 fail."""
    if not answers:
        return "unsure"
    recall = recall_of(answers)
    if recall.estimate >= mark and recall.low > min(mark, 0.95) - _LEEWAY:
        return "works"
    return "fails" if recall.high < mark and len(missed(answers)) >= _FEWEST_MISSES else "unsure"


def is_clearly_better(these: Sequence[Answer], those: Sequence[Answer]) -> bool:
    """Say whether one recall is above another, beyond noise."""
    if min(len(these), len(those)) < _FEWEST_MISSES:
        return False
    first, second = (wilson(share_found(side), len(side), _Z_OF_A_CLEAR_LEAD) for side in (these, those))
    return minus(first, second).low > 0


def is_reported_as_cached(record: Record) -> bool:
    """Say whether the server reports that at least half of a warm text came from its cache."""
    return 2 * record.cached_tokens >= record.presumed_cached


def trouble_in(record: Record) -> Trouble | None:
    """Say what the server did with a request, if it did not let the model answer."""
    if record.outcome is Outcome.TRUNCATED:
        return "truncated"
    if record.outcome is Outcome.OVERFLOW:
        return "refused"
    error = record.error or ""
    is_a_reply = record.output_tokens and (record.whole_reply or record.reasoning)
    if record.outcome is not Outcome.ERROR or record.awaits_scorer or is_a_reply or "--timeout" in error:
        return None
    status = _STATUS.match(error)
    if status and status[1] in _THROTTLES:
        return "busy"
    return "refused" if status and status[1] in _REFUSALS else "crash"
