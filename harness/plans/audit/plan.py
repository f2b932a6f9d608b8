"""An audit's plan: the same items under each condition, for as long as a condition is in doubt."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from harness.core.errors import InputError
from harness.core.headings import AUDIT
from harness.core.review import Review
from harness.core.trial import Point
from harness.plans.audit import ALONE, STRAINS, AuditState
from harness.plans.audit.staging import Staging, background_of
from harness.runner.plan import Plan, Round, Sender
from harness.spec import Spec, setting, values
from harness.store import Conclusion, PlanTraits, Progress
from harness.tasks import Task

if TYPE_CHECKING:
    from harness.plans.audit.looks import AuditTest
    from harness.results.fit.figures import Figures

# No depth is near the start, where a needle would leave no prefix to be cached.
_USUAL_OPTIONS = {"lengths": 4000, "depths": "30,50,70,90", "trials": 100}


def as_an_audit(spec: Spec) -> Spec:
    """Give the spec as an audit's, with an audit's own defaults."""
    usual = {name: value for name, value in _USUAL_OPTIONS.items() if not spec.is_given(name)}
    return spec.replace(plan=Audit.name, **usual)


class Audit(Plan):
    """The plan that asks the same items under several conditions of the server, until each has its verdict."""

    class Options(Plan.Options):
        margin: float = setting(10, "The drop in recall that counts as a fault", metavar="POINTS", gt=0, lt=100)
        conditions: values.Names | None = setting(
            None, "Only these of repeat, cached, loaded, cancelled and continued", metavar="LIST", min_length=1
        )

    options: Options
    state: AuditState
    name = command = "audit"
    implied_options = ("plan",)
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
        self._progress = progress
        test = self.test = self._new_test()
        while True:
            yield self._families(test.cells_due())
            test.look(test.differences(progress.entries.values()))
            if not test.advance():
                break
        reason = f"The audit ended at {test.items:,} items."
        self.conclusion = Conclusion(reached=True, reason=reason, is_open=test.is_open)

    async def send(self, families: Round, sender: Sender) -> None:
        staging = Staging(sender, self._task, self._progress)
        await staging.send(list(families))
        await staging.look_into_garbage()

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
        return self._with_their_background(test.cells_due(due), progress)

    def at_most(self, progress: Progress) -> Iterable[Point]:
        return self._with_their_background(self.test.cells_due(self.test.ceilings), progress)

    def _with_their_background(self, due: dict[Point, int], progress: Progress) -> Iterator[Point]:
        for family in self._families(due):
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
