"""How an audit's trials reach the server under each condition, and the background requests that bring it about."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, count, islice

from harness.core.trial import NO_NEEDLE, Point, Trial, new_tag
from harness.plans import audit
from harness.plans.audit import ALONE, CACHED, CANCELLED, LOADED, REPEAT
from harness.runner.plan import Sender
from harness.tasks import Task

Family = list[Point]
"""Of one item, condition and length."""

_SHARES_OF_THE_LENGTH = (1 / 8, 1 / 2, 1 / 4)
"""Those of the other requests in a load. None is longer, since it might not fit the window."""
_MAKE_IT_LONG = "\nThen write a long story about it."


def background_of(family: Family) -> list[Point]:
    """Give, for a forecast, points as large as the background requests that go with a family."""
    first = family[0]
    if first.condition == LOADED:
        lengths = (round(first.length * share) for share in _SHARES_OF_THE_LENGTH)
        return [first._replace(condition=audit.OTHER_LOAD, length=length) for length in lengths]
    return [first._replace(condition=condition) for condition in audit.BACKGROUND_OF.get(first.condition or "", ())]


class Staging:
    def __init__(self, sender: Sender, task: Task) -> None:
        self._sender = sender
        self._task = task

    async def send(self, families: list[Family]) -> None:
        """The quiet conditions go first, and take turns, so that a slow drift of the server touches them alike."""
        sender = self._sender
        quiet = (family for family in families if family[0].condition in (ALONE, REPEAT, CACHED))
        await sender.send(chain.from_iterable(map(self._one_by_one, quiet)), at_once=1)
        if loaded := [point for family in families for point in family if point.condition == LOADED]:
            await sender.send(self._among_others(loaded), sender.concurrency)
        if cancelled := [
            self._after(audit.DROPPED_FIRST, family) for family in families if family[0].condition == CANCELLED
        ]:
            await sender.send((_dropped(first) for first, *_ in cancelled), sender.concurrency)
            await sender.send(chain.from_iterable(map(self._among_drops, cancelled)), sender.concurrency)

    def _one_by_one(self, family: Family) -> list[Trial]:
        return self._after(audit.WARMING, family) if family[0].condition == CACHED else list(map(self._cold, family))

    def _cold(self, point: Point) -> Trial:
        return replace(self._sender.build(point).with_tag(new_tag()), stays_cold=True)

    def _after(self, background: str, family: Family) -> list[Trial]:
        """First comes a background request, with its needle at the very end, which warms the others' prefix."""
        tag = new_tag()
        points = [family[0]._replace(condition=background, depth=1.0), *family]
        first, *others = [self._sender.build(point).with_tag(tag) for point in points]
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
            yield replace(
                filler, point=filler.point._replace(condition=audit.OTHER_LOAD), leaves_no_record=True
            ).with_tag(new_tag())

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
