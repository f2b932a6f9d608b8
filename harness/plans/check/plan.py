"""A check's plan. It is one round, in which each request is chosen by the replies before it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from importlib import metadata
from typing import TYPE_CHECKING

from harness.core.errors import InputError, ReplayError
from harness.core.review import Review
from harness.core.trial import Point
from harness.plans.check import FIRST_SIZE, USUAL_MARK, USUAL_SECONDS, CheckState
from harness.runner.plan import Plan, Round, Sender
from harness.spec import Spec
from harness.store import Conclusion, PlanTraits, Progress
from harness.tasks import Task
from harness.tasks.facts.check import TOGETHER, CheckFacts

if TYPE_CHECKING:
    from harness.results.fit.figures import Figures

USUAL_WINDOW = 128_000  # For the forecast, if none is known.


class Check(Plan):
    """The plan that climbs to the top of a server's window, and looks into whatever fails on the way."""

    state: CheckState
    name = command = "check"
    implied_options = ("plan", "task", "retries")
    reading = "harness.plans.check.reading:CheckReading"
    studies_the_server = seeks_failures = asks_controls_alone = gives_a_verdict = depends_on_the_threshold = True
    unused_options = ("lengths", "depths", "trials", "haystacks", "tokenizer", "concurrency")

    def __init__(self, spec: Spec, tasks: Sequence[Task], window: int | None = None) -> None:
        """`window` is for the forecast."""
        super().__init__(spec, tasks)
        (task,) = tasks
        assert isinstance(task, CheckFacts)
        self._task, self._window = task, window or USUAL_WINDOW
        self.state = CheckState(
            version=metadata.version("ucurve"),
            mark=spec.threshold or USUAL_MARK,
            max_seconds=spec.max_time or USUAL_SECONDS,
        )

    @classmethod
    def check_spec(cls, spec: Spec) -> None:
        if spec.task != CheckFacts.name or spec.shard or spec.is_batched or spec.max_length:
            raise InputError("A check chooses its own task and lengths, and is asked live. Use `ucurve check`.")

    @staticmethod
    def review(fit: "Figures") -> Review:
        from harness.plans.check.review import review_check  # A grid need not wait for pandas.

        return review_check(fit)

    def differences_from(self, earlier: PlanTraits) -> list[str]:
        return ["its time, since a check always measures afresh"]

    def rounds(self, progress: Progress) -> Iterator[Round]:
        yield [[self._sweep_at(FIRST_SIZE)]]
        self.conclusion = Conclusion(reached=True, reason="The check has ended.")

    async def send(self, families: Round, sender: Sender) -> None:
        from harness.plans.check.climb import Climb  # Reading this plan's options must not load numpy.
        from harness.plans.check.questioner import Questioner

        questioner = Questioner(sender, self._task, self.state)
        try:
            await Climb(questioner).run()
        except ReplayError:
            questioner.note(replays=True)
            raise

    def points(self, progress: Progress) -> Iterable[Point]:
        """Give the scored trials. The review judges what it means that others were not."""
        return [point for point in super().points(progress) if progress.entries[point.id].score is not None]

    def forecast(self, progress: Progress) -> Iterable[Point]:
        """Give the climb of a sound server. The short texts, which are sent again warm, add about a tenth."""
        from harness.plans.check.heights import usual_sizes

        sizes = usual_sizes(self._window)
        return [self._sweep_at(size) for cold in sizes for size in (cold, cold // 10)]

    def at_most(self, progress: Progress) -> Iterable[Point] | None:
        cap = self.spec.max_input_tokens
        return [self._sweep_at(self._window)] * math.ceil(cap / self._window) if cap else None

    def _sweep_at(self, size: int) -> Point:
        return self._task.point(TOGETHER, size, None, 0)
