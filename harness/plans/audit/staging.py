"""Sending an audit's trials, with the background requests that bring each condition about."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, count, islice

from harness.core.errors import InputError
from harness.core.record import Outcome
from harness.core.trial import COLD, NO_NEEDLE, REFERENCES, SHIFTED, TOKENS_OF_A_TAG, Point, Trial, new_tag
from harness.plans import audit
from harness.plans.audit import ALONE, CACHED, CANCELLED, CONTINUED, LOADED, REPEAT, TWO_TURNS
from harness.runner.plan import Sender
from harness.store import Progress
from harness.tasks import Task
from harness.tasks.base import ROOM_FOR_A_TAG

Family = list[Point]  # Of one item, condition and length.

_SHARES_OF_THE_LENGTH = (1 / 8, 1 / 2, 1 / 4)  # Of the other requests in a load. A longer one might not fit.
_MAKE_IT_LONG = "\nThen write a long story about it."
_LENGTHS_TRIED = 128  # A kernel may fail at one remainder of its block size, which is seldom larger.
_SLACKS = (4, 5, 3, 6, 2, 7, 1, 8)
_ROOM_FOR_A_FIRST_TURN = 40
_OUTPUT_OF_A_FIRST_TURN = 16
_LONGEST_FIRST_REPLY = 80  # In characters, for a model that takes no cap.
_USUAL_FIRST_REPLY = "OK"
_GARBAGE_LOOKED_INTO_A_ROUND = 3


def background_of(family: Family) -> list[Point]:
    """Give, for a forecast, points as large as the background requests that go with a family."""
    first = family[0]
    if first.condition == CONTINUED:
        return [point._replace(condition=audit.FIRST_TURN) for point in family]
    if first.condition == LOADED:
        lengths = (round(first.length * share) for share in _SHARES_OF_THE_LENGTH)
        return [first._replace(condition=audit.OTHER_LOAD, length=length) for length in lengths]
    return [first._replace(condition=condition) for condition in audit.BACKGROUND_OF.get(first.condition or "", ())]


class Staging:
    """The sending of a round, in the order and the company that bring each condition about."""

    def __init__(self, sender: Sender, task: Task, progress: Progress) -> None:
        self._sender = sender
        self._progress = progress
        self._dice = task.random("sizes", len(progress.entries))
        sent = (entry for entry in progress.entries.values() if entry.tag and entry.score is not None)
        self._sizes_tried = Counter(entry.prompt_tokens - TOKENS_OF_A_TAG for entry in sent if not entry.first_reply)
        self._task = task

    async def send(self, families: list[Family]) -> None:
        """Send the families. The quiet conditions take turns, so that a slow drift touches them alike."""
        sender = self._sender
        quiet = (family for family in families if family[0].condition in (ALONE, REPEAT, CACHED))
        await sender.send(chain.from_iterable(map(self._one_by_one, quiet)), at_once=1)
        await self._in_two_turns([point for family in families for point in family])
        if loaded := [point for family in families for point in family if point.condition == LOADED]:
            await sender.send(self._among_others(loaded), sender.concurrency)
        among_drops = (family for family in families if family[0].condition == CANCELLED)
        if cancelled := [self._after(audit.DROPPED_FIRST, family) for family in among_drops]:
            await sender.send((_dropped(first) for first, *_ in cancelled), sender.concurrency)
            await sender.send(chain.from_iterable(map(self._among_drops, cancelled)), sender.concurrency)

    async def look_into_garbage(self) -> None:
        """Ask prompts that got garbage again, at their very length and a little longer, until the two agree."""
        entries = self._progress.entries.values()
        looked_into = {entry.origin for entry in entries if entry.is_a_recheck}
        garbage = [e for e in entries if e.outcome is Outcome.DEGENERATE and e.point.condition not in REFERENCES]
        for entry in [entry for entry in garbage if entry.origin not in looked_into][:_GARBAGE_LOOKED_INTO_A_ROUND]:
            trial = self._sender.build(entry.origin).in_two_turns(entry.first_reply, self._task.tokenizer.count)
            for _ in range(audit.TIMES_THAT_CONFIRM_GARBAGE):
                same = await self._sender.recheck(trial.with_tag(new_tag()), COLD)
                if same.outcome is not Outcome.DEGENERATE:
                    break
                longer = await self._sender.recheck(trial.with_tag(new_tag() + "0"), SHIFTED)
                if longer.outcome is Outcome.DEGENERATE:
                    break

    def _build(self, point: Point) -> Trial:
        """Build a trial at the length that has been tried least, so that between them they try every remainder."""
        longest = point.length - ROOM_FOR_A_TAG - max(_SLACKS)
        sizes = range(longest, longest - min(_LENGTHS_TRIED, point.length // 4), -1)
        is_in_two_turns = point.condition in (CONTINUED, TWO_TURNS)
        size = min(self._dice.sample(sizes, len(sizes)), key=self._sizes_tried.__getitem__)
        if is_in_two_turns:
            size = sizes[point.item % len(sizes)] - _ROOM_FOR_A_FIRST_TURN
        try:
            trial = self._of_exactly(size, point)
        except InputError:  # The length leaves no room for less filler.
            return self._sender.build(point)
        self._sizes_tried[trial.prompt_tokens] += not is_in_two_turns
        return replace(trial, point=point, prompt_of=trial.point)

    def _of_exactly(self, tokens: int, point: Point) -> Trial:
        """A prompt falls a few tokens short of its length, so several are tried. The last will do if none is exact."""
        for slack in _SLACKS:
            trial = self._sender.build(point._replace(length=tokens + ROOM_FOR_A_TAG + slack))
            if trial.prompt_tokens == tokens:
                break
        return trial

    async def _in_two_turns(self, points: list[Point]) -> None:
        """The text goes in one request, and its question in the next. The baseline gets the same first reply."""
        sender, count_tokens = self._sender, self._task.tokenizer.count
        first_replies: dict[Point, str] = {}
        for point in (point for point in points if point.condition == CONTINUED):
            trial = self._build(point).with_tag(new_tag())
            opening = trial.in_two_turns(_USUAL_FIRST_REPLY, count_tokens)
            first = replace(opening, point=point._replace(condition=audit.FIRST_TURN), messages=opening.messages[:-2])
            first, _ = sender.sharing_a_prefix([replace(first, max_output_tokens=_OUTPUT_OF_A_FIRST_TURN), opening])
            reply = (await sender.reply_to(first))[:_LONGEST_FIRST_REPLY] or _USUAL_FIRST_REPLY
            first_replies[point._replace(condition=TWO_TURNS)] = reply
            second = replace(trial.in_two_turns(reply, count_tokens), cache_marks=first.cache_marks)
            await sender.send([second], at_once=1)

        for point in (point for point in points if point.condition == TWO_TURNS):
            reply = first_replies.get(point, _USUAL_FIRST_REPLY)
            await sender.send([self._cold(point).in_two_turns(reply, count_tokens)], at_once=1)

    def _one_by_one(self, family: Family) -> list[Trial]:
        return self._after(audit.WARMING, family) if family[0].condition == CACHED else list(map(self._cold, family))

    def _cold(self, point: Point) -> Trial:
        return replace(self._build(point).with_tag(new_tag()), stays_cold=True)

    def _after(self, background: str, family: Family) -> list[Trial]:
        """First comes a background request, with its needle at the very end, which warms the others' prefix."""
        tag = new_tag()
        first = self._sender.build(family[0]._replace(condition=background, depth=1.0)).with_tag(tag)
        others = [self._build(point).with_tag(tag) for point in family]
        return self._sender.sharing_a_prefix([replace(first, leaves_no_record=True), *others])

    def _among_others(self, points: list[Point]) -> Iterator[Trial]:
        """Others fill the slots first, so that even the first trial has company."""
        others = self._of_other_lengths(points[0])
        yield from islice(others, self._sender.concurrency - 1)
        for number, point in enumerate(points):
            yield self._cold(point)
            yield from islice(others, number % 2)

    def _of_other_lengths(self, point: Point) -> Iterator[Trial]:
        for number in count():
            length = round(point.length * _SHARES_OF_THE_LENGTH[number % len(_SHARES_OF_THE_LENGTH)])
            filler = self._task.build(Point(point.task, NO_NEEDLE, length, "tokens", None, point.item + number))
            other = filler.point._replace(condition=audit.OTHER_LOAD)
            yield replace(filler, point=other, leaves_no_record=True).with_tag(new_tag())

    def _among_drops(self, family: list[Trial]) -> Iterator[Trial]:
        """Each trial follows a dropped request. One of those shares its prefix, and the others are cheap."""
        warming, *trials = family
        for number, trial in enumerate(trials):
            point = trial.point._replace(condition=audit.DROPPED)
            if number:
                # With no depth it is the needle alone, and its length serves only to give it values of its own.
                point = point._replace(length=point.length + number, depth=None)
            yield _dropped(self._sender.build(point).with_tag(warming.tag))
            yield trial


def _dropped(trial: Trial) -> Trial:
    """A short answer could be over before it was dropped."""
    *earlier, last = trial.messages
    messages = (*earlier, last._replace(content=last.content + _MAKE_IT_LONG))
    return replace(trial, messages=messages, is_dropped=True, leaves_no_record=True)
