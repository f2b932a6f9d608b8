"""The search for the effective length.

1. Tell the posterior every trial that it has not yet seen.
2. Stop if it is sure enough, or if the search cannot go on.
3. Ask the length that would tell the most for its tokens, at every depth, on items that have not been seen.
"""

from collections.abc import Iterable, Iterator, Sequence

from harness.core.errors import InputError
from harness.core.trial import Point
from harness.plans.base import Plan, Round
from harness.spec import Spec, setting, values
from harness.store.manifest import Conclusion, PlanTraits, SearchRange
from harness.store.progress import Entry, Progress, length_ceiling
from harness.tasks import Task

MAX_TRIALS = 5000
_MAX_BARREN_ROUNDS = 8
_TYPICAL_TRIALS = 400


class Search(Plan):
    class Options(Plan.Options):
        max_length: values.Length | None = setting(None, "The longest length to try", metavar="N")
        min_length: values.Length = setting(1000, "The shortest length, against which others are judged", metavar="N")
        precision: values.Share = setting(
            0.15, "Stop when the interval is within this share of its centre", metavar="P"
        )

    options: Options
    name = "search"

    def __init__(self, spec: Spec, tasks: Sequence[Task]) -> None:
        super().__init__(spec, tasks)
        (self._task,) = tasks
        if self._task.unit != "tokens":
            raise InputError(f"--max-length does not apply to the task {spec.task}, in {self._task.unit}.")
        shortest, longest = self.lengths(spec)
        self._range = SearchRange(shortest=shortest, longest=longest, precision=self.options.precision)

    @classmethod
    def is_called_for(cls, spec: Spec) -> bool:
        return spec.max_length is not None

    @classmethod
    def check_spec(cls, spec: Spec) -> None:
        if (spec.max_length or 0) <= spec.min_length:
            raise InputError(f"--max-length must be above --min-length, which is {spec.min_length:,}.")
        if spec.shard or spec.pack or spec.is_batched or len(spec.tasks) > 1:
            raise InputError("A search takes one task, and cannot be sharded, packed or batched.")

    @classmethod
    def lengths(cls, spec: Spec) -> Sequence[int]:
        return spec.min_length, spec.max_length

    def traits(self) -> PlanTraits:
        return PlanTraits(name=self.name, command="limit", search=self._range)

    def forecast(self, progress: Progress) -> Iterable[Point]:
        if progress.entries:
            return super().forecast(progress)
        return [self._task.point(None, self._range.longest // 2, None, 0)] * _TYPICAL_TRIALS

    def rounds(self, progress: Progress) -> Iterator[Round]:
        from harness.stats.posterior import Posterior, candidate_lengths  # A grid need not wait for numpy.

        yield ([point] for point in self.points(progress))  # On resuming, those that were not scored.
        lengths = candidate_lengths(self._range.shortest, self._range.longest, self._range.precision)
        posterior = Posterior(lengths, self.spec.threshold)
        seen: set[Point] = set()
        ceiling = None
        barren_rounds = 0
        while True:
            trials = [progress.entries[point.id] for point in self.points(progress)]
            scores = _scores(entry for entry in trials if entry.point not in seen)
            seen.update(entry.point for entry in trials)
            posterior.observe(scores)

            earlier_ceiling, ceiling = ceiling, length_ceiling(trials)
            posterior.restrict(ceiling)
            has_learned = bool(scores) or ceiling != earlier_ceiling
            barren_rounds = 0 if has_learned else barren_rounds + 1
            next_item = max((point.item + 1 for point in seen), default=0)

            if posterior.is_settled(self._range.precision):
                self.conclusion = Conclusion(reached=True, reason="The search reached its precision.")
            elif next_item >= (self.spec.trials or MAX_TRIALS):
                reason = f"The search did not reach its precision in {next_item:,} trials. Raise --trials to go on."
                self.conclusion = Conclusion(reached=False, reason=reason)
            elif barren_rounds > _MAX_BARREN_ROUNDS or ceiling == lengths[0]:
                reason = "The search stopped, because its trials are not being scored."
                self.conclusion = Conclusion(reached=False, reason=reason)
            if self.conclusion:
                return
            yield self._round(posterior.next_length(), next_item)

    def _round(self, length: int, first_item: int) -> Round:
        # Later rounds are larger, since each trial then moves the estimate less.
        depths = self._task.depths(length) * (1 + first_item // 100)
        task = self._task
        return [[task.point(task.condition, length, depth, item)] for item, depth in enumerate(depths, first_item)]


def _scores(entries: Iterable[Entry]) -> list[tuple[int, float]]:
    return [(entry.point.length, entry.score) for entry in entries if entry.score is not None]
