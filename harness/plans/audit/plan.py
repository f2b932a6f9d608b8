"""An audit's asking: the same items under each condition, with the background requests that bring it about."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from harness.core.errors import InputError
from harness.core.headings import AUDIT
from harness.core.review import Review
from harness.core.trial import Point
from harness.plans.audit import ALONE, STRAINS, AuditState
from harness.runner.plan import Plan, Round, Sender
from harness.spec import Spec, setting, values
from harness.store import Conclusion, PlanTraits, Progress
from harness.tasks import Task

if TYPE_CHECKING:
    from harness.plans.audit.looks import AuditTest
    from harness.results.fit.figures import Figures
from dataclasses import replace
from itertools import chain, count, islice

from harness.core.trial import NO_NEEDLE, Trial, new_tag
from harness.plans import audit
from harness.plans.audit import CACHED, CANCELLED, LOADED, REPEAT

# No depth is near the start, where a needle would leave no prefix to be cached.
_USUAL_OPTIONS = {"lengths": 4000, "depths": "30,50,70,90", "trials": 100}
Family = list[Point]  # Of one item, condition and length.

_SHARES_OF_THE_LENGTH = (1 / 8, 1 / 2, 1 / 4)  # Of the other requests in a load. A longer one might not fit.
_MAKE_IT_LONG = "\nThen write a long story about it."


def as_an_audit(spec: Spec) -> Spec:
    """Give the spec as an audit's, with an audit's own defaults."""
    usual = {name: value for name, value in _USUAL_OPTIONS.items() if not spec.is_given(name)}
    return spec.replace(plan=Audit.name, **usual)


class Audit(Plan):
    """The plan that asks the same items under several conditions of the server, until each has its verdict."""

    class Options(Plan.Options):
        margin: float = setting(10, "The drop in recall that counts as a fault", metavar="POINTS", gt=0, lt=100)
        conditions: values.Names | None = setting(
            None, "Only these of repeat, cached, loaded and cancelled", metavar="LIST", min_length=1
        )

    options: Options
    state: AuditState
    name = command = "audit"
    reading = "harness.plans.audit.review:AuditReading"
    usual_heading = AUDIT
    studies_the_server = asks_controls_alone = draws_fresh_values = gives_a_verdict = True

    def __init__(self, spec: Spec, tasks: Sequence[Task]) -> None:
        super().__init__(spec, tasks)
        (task,) = tasks
        if task.unit != "tokens" or not task.possible_values or not task.has_depth:
            raise InputError("An audit needs lengths in tokens, and a task whose answers are random, such as needle.")
        self._task = task
        places = [(length, depth) for length in task.lengths for depth in reversed(task.depths(length))]
        self.state = AuditState(
            margin=self.options.margin / 100,
            concurrency=spec.concurrency,
            items=task.items,
            places=places,
            conditions=_chosen(self.options.conditions),
        )
        self.test = self._new_test()

    @classmethod
    def check_spec(cls, spec: Spec) -> None:
        if spec.shard or spec.pack or spec.is_batched or spec.max_length or len(spec.tasks) > 1:
            raise InputError("An audit takes one task, and cannot be sharded, packed, batched or searched.")

    @staticmethod
    def review(fit: "Figures") -> Review:
        from harness.plans.audit.review import review_audit  # A grid need not wait for pandas.

        return review_audit(fit)

    def rounds(self, progress: Progress) -> Iterator[Round]:
        test = self.test = self._new_test()
        while True:
            yield self._families(test.cells_due())
            test.look(test.differences(progress.entries.values()))
            if not test.advance():
                break
        reason = f"The audit ended at {test.items:,} items."
        self.conclusion = Conclusion(reached=True, reason=reason, is_open=test.is_open)

    async def send(self, families: Round, sender: Sender) -> None:
        await _Staging(sender, self._task).send(list(families))

    def differences_from(self, earlier: PlanTraits) -> list[str]:
        before, now = (load or "the usual" for load in (earlier.state.get("concurrency"), self.state.concurrency))
        cause = f"--concurrency ({before} against {now}), which is part of what an audit measures"
        return [] if before == now else [cause]

    def cells(self) -> Counter[Point]:
        return Counter(self.test.cells_due())

    def points(self, progress: Progress) -> Iterable[Point]:
        return (point for family in self._families(self.test.cells_due()) for point in family)

    def forecast(self, progress: Progress) -> Iterable[Point]:
        from harness.stats.projections import likely_due

        test = self.test
        differences = test.differences(progress.entries.values())
        due = likely_due(test.criteria, differences, test.ceilings, drop=0, cell_costs=test.ceilings.astype(float))
        for family in self._families(test.cells_due(due)):
            if outstanding := [point for point in family if not progress.is_settled(point)]:
                yield from [*outstanding, *background_of(outstanding)]

    def _families(self, due: dict[Point, int]) -> Iterator[list[Point]]:
        """Item by item: one for each condition and length."""
        for item in range(max(due.values())):
            families: dict[tuple[str | None, int], list[Point]] = {}
            for cell in (cell for cell, items in due.items() if item < items):
                families.setdefault((cell.condition, cell.length), []).append(cell._replace(item=item))
            yield from families.values()

    def _new_test(self) -> "AuditTest":
        """Start the sequential test, with its first look due."""
        from harness.plans.audit.looks import AuditTest

        test = AuditTest(self._task.name, self.state)
        test.advance()
        return test


def _chosen(conditions: str | None) -> tuple[str, ...]:
    names = conditions.lower().split(",") if conditions else STRAINS
    chosen = tuple(name for name in STRAINS if name in names)
    if not chosen or set(names) - {ALONE, *STRAINS}:
        raise InputError(f"--conditions takes some of {', '.join(STRAINS)}. Each is compared with {ALONE}.")
    return chosen


def background_of(family: Family) -> list[Point]:
    """Give, for a forecast, points as large as the background requests that go with a family."""
    first = family[0]
    if first.condition == LOADED:
        lengths = (round(first.length * share) for share in _SHARES_OF_THE_LENGTH)
        return [first._replace(condition=audit.OTHER_LOAD, length=length) for length in lengths]
    return [first._replace(condition=condition) for condition in audit.BACKGROUND_OF.get(first.condition or "", ())]


class _Staging:
    """The sending of a round, in the order and the company that bring each condition about."""

    def __init__(self, sender: Sender, task: Task) -> None:
        self._sender = sender
        self._task = task

    async def send(self, families: list[Family]) -> None:
        """Send the families. The quiet conditions take turns, so that a slow drift touches them alike."""
        sender = self._sender
        quiet = (family for family in families if family[0].condition in (ALONE, REPEAT, CACHED))
        await sender.send(chain.from_iterable(map(self._one_by_one, quiet)), at_once=1)
        if loaded := [point for family in families for point in family if point.condition == LOADED]:
            await sender.send(self._among_others(loaded), sender.concurrency)
        among_drops = (family for family in families if family[0].condition == CANCELLED)
        if cancelled := [self._after(audit.DROPPED_FIRST, family) for family in among_drops]:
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
