"""The search for the effective length.

1. Tell the posterior every trial that it has not yet seen. Past a dip, where no falling curve holds, none counts.
2. Stop if it is sure enough and has seen the lengths that it vouches for, or if the search cannot go on.
3. Ask the length that would tell the most for its tokens, at every depth, on the items that have been seen least.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count, filterfalse, groupby, islice
from typing import TYPE_CHECKING

from harness.core.errors import InputError
from harness.core.review import Review
from harness.core.trial import ITEMS_A_HAYSTACK, Point
from harness.plans.search import SearchRange, climbs, hopeless
from harness.plans.search.room import longest_with_room_for_a_reply
from harness.runner.plan import FactsInstead, Plan, Round
from harness.spec import Spec, setting, values
from harness.store import Conclusion, Entry, Manifest, Progress, length_ceiling
from harness.tasks import Task
from harness.tasks.shared.sampling import WIDEST_CELL
from harness.tasks.shared.task import SharedHaystacks

if TYPE_CHECKING:
    from harness.results.fit.figures import Figures

MAX_TRIALS = 5000
_MAX_BARREN_ROUNDS = 8
_TYPICAL_TRIALS = 400
_TRIALS_TO_A_LARGER_ROUND = 100
_MOST_TRIALS_AN_ITEM = 10
_USUAL_PRECISION, _FEWEST_QUESTIONS = 0.15, 100


class Search(Plan):
    """The plan that finds the effective length, by asking next the length that would tell the most."""

    class Options(Plan.Options):
        max_length: values.Length | None = setting(
            None, "The longest length to try. For limit, by default the server's window", metavar="N"
        )
        min_length: values.Length = setting(1000, "The shortest length, against which others are judged", metavar="N")
        precision: values.Share = setting(
            _USUAL_PRECISION, "Stop when the interval is within this share of its centre", metavar="P"
        )

    options: Options
    name = "search"
    command = "limit"
    reading = "harness.plans.search.review:SearchReading"
    depends_on_the_threshold = True
    unused_options = ("lengths",)

    def __init__(self, spec: Spec, tasks: Sequence[Task]) -> None:
        super().__init__(spec, tasks)
        if self._task.unit != "tokens":
            raise InputError(f"--max-length does not apply to the task {spec.task}, in {self._task.unit}.")
        if self._task.published_set:
            raise InputError(f"{spec.task} has its own lengths, so it cannot be searched. Use `ucurve run`.")
        shortest, longest = self._task.lengths
        self.state = self._range = SearchRange(shortest=shortest, longest=longest, precision=self.options.precision)
        if longest < spec.max_length:
            self._range.ends_at = "material"

    @property
    def _task(self) -> Task:
        return self.tasks[0]

    @classmethod
    def is_called_for(cls, spec: Spec) -> bool:
        return spec.max_length is not None

    @classmethod
    def check_spec(cls, spec: Spec) -> None:
        if (spec.max_length or 0) <= spec.min_length:
            raise InputError(f"--max-length must be above --min-length, which is {spec.min_length:,}.")
        if spec.shard or spec.pack or spec.is_batched or len(spec.tasks) > 1:
            raise InputError("A search takes one task, and cannot be sharded, packed or batched.")
        if spec.haystacks:
            raise InputError("A search reads as many haystacks as it needs, so leave --haystacks out.")

    @classmethod
    def lengths(cls, spec: Spec) -> Sequence[int]:
        return spec.min_length, spec.max_length

    @staticmethod
    def review(fit: "Figures") -> Review:
        from harness.plans.search.review import review_search  # A grid need not wait for pandas.

        return review_search(fit)

    def doubts(self) -> Iterator[str]:
        task, precision = self._task, self._range.precision
        questions = len(task.asked_items)
        if task.repeats_items and questions < _FEWEST_QUESTIONS * (_USUAL_PRECISION / precision) ** 2:
            yield (
                f"{questions:,} questions are likely too few to place a limit within {precision:.0%}, which often "
                f"takes hundreds. Expect a wider interval, and exit 3. {task.for_more_items}"
            ).strip()

    def fit_the_server(self, manifest: Manifest, progress: Progress) -> None:
        """End where the reply still fits. A length that has been scored has shown that it does."""
        scored = (point.length for point in self.points(progress) if progress.entries[point.id].score is not None)
        longest = max([longest_with_room_for_a_reply(self._task, manifest), *scored])
        if self._range.shortest < longest < self._range.longest:
            self._range.longest, self._range.ends_at = longest, "window"

    def points(self, progress: Progress) -> Iterable[Point]:
        """Give this search's trials. An earlier one in the folder may have asked other lengths or depths."""
        depths = set(self._task.depths(self._range.shortest))
        asked = super().points(progress)
        return [point for point in asked if self._range.holds(point.length) and point.depth in depths]

    def forecast(self, progress: Progress) -> Iterable[Point]:
        baselines = [point for point in self._task.opening_points() if not progress.is_settled(point)]
        asked = list(self.points(progress))
        is_cut_down = self._task.shares_haystacks and not self.counts_on_a_cache
        if asked and not is_cut_down:
            return [*baselines, *super().forecast(progress)]
        if shared := self._read_once:
            rungs = climbs.doubling(self._candidates)
            families = (climbs.family_at(shared, number, at) for number in range(climbs.USUAL_CLIMBS) for at in rungs)
            return list(chain.from_iterable(families))[: self._most_trials]
        typical = self._task.point(None, self._range.longest // 2, None, 0)
        return baselines + [typical] * (min(_TYPICAL_TRIALS, self._most_trials) - len(asked))

    def at_most(self, progress: Progress) -> Iterable[Point]:
        task, longest = self._task, self._range.longest
        last_round = len(task.depths(longest)) * (1 + self._most_trials // _TRIALS_TO_A_LARGER_ROUND)
        trials = max(0, self._most_trials + last_round - len(list(self.points(progress))))
        baselines = (point for item in task.asked_items[:trials] for point in task.baselines(item))
        most = [task.point(None, longest, None, 0)] * trials
        if shared := self._read_once:
            families = (climbs.family_at(shared, haystack, longest) for haystack in count())
            most = list(islice(chain.from_iterable(families), trials))
        return [*filterfalse(progress.is_settled, baselines), *most]

    def with_facts(self) -> FactsInstead | None:
        read = climbs.USUAL_CLIMBS * self._range.longest
        questions = 2 * climbs.PICKS_OF_A_CLIMB * len(self.spec.depths)  # The shorter lengths are as much again.
        return FactsInstead("--task facts", questions * read, read)

    def rounds(self, progress: Progress) -> Iterator[Round]:
        # A grid need not wait for numpy.
        from harness.stats.falling import find_dip
        from harness.stats.posterior import posterior_for, worth_of_scores

        yield self._asked_before(progress)  # On resuming, those that were not scored.
        lengths, task = self._candidates, self._task
        if (shared := self._read_once) and not self.points(progress):
            yield self._within_the_most(climbs.first_climb(shared, lengths, progress), asked=0)
        posterior = posterior_for(lengths, self.spec.threshold, task.repeats_items, task.shares_haystacks)
        if shared:
            posterior.allow_for_depths_off_by(WIDEST_CELL)
        seen: set[Point] = set()
        ceiling = end_of_a_dip = None
        barren_rounds = 0
        while True:
            trials = [progress.entries[point.id] for point in self.points(progress)]
            new_scores = _scores(entry for entry in trials if entry.point not in seen)
            seen.update(entry.point for entry in trials)
            dip = find_dip(worth_of_scores(_scores(trials), task.shares_haystacks), self.spec.threshold)
            earlier_end = end_of_a_dip
            end_of_a_dip = dip.low.longest if dip and dip.fails else None
            untold = new_scores
            if end_of_a_dip != earlier_end:
                posterior.forget()
                untold = _scores(trials)
            longest = end_of_a_dip or math.inf
            posterior.observe_items((length, score, item) for length, score, item in untold if length <= longest)

            earlier_ceiling = ceiling
            ceiling = length_ceiling(trials)
            posterior.restrict(end_of_a_dip + 1 if end_of_a_dip else ceiling)
            has_learned = bool(new_scores) or ceiling != earlier_ceiling
            barren_rounds = 0 if has_learned else barren_rounds + 1

            is_settled = posterior.is_settled(self._range.precision)
            still_to_see = posterior.length_still_to_see() if is_settled else None
            if is_settled and (still_to_see is None or len(seen) >= self._most_trials):
                self.conclusion = Conclusion(reached=True, reason="The search reached its precision.")
                return
            if hopeless.is_beyond_the_model(trials, self._range.shortest, progress):
                self.conclusion = Conclusion(reached=True, reason="The model fails even with no filler.")
                return
            reason = self._too_near_the_threshold(trials)
            if reason and posterior.effective_length().low is None:
                self.conclusion = Conclusion(reached=False, reason=reason)
                return
            if barren_rounds > _MAX_BARREN_ROUNDS or ceiling == lengths[0]:
                reason = "The search stopped, because its trials are not being scored."
                self.conclusion = Conclusion(reached=False, reason=reason)
                return
            worths = [climbs.worth_of_a_reading(shared, at) if shared else 1 for at in lengths]
            length = still_to_see or posterior.next_length(self._exhausted_lengths(seen), worths)
            if shared and len(seen) < self._most_trials:
                rungs = climbs.rungs_up_to(length, posterior, [at for at in lengths if at < (ceiling or math.inf)])
                yield self._within_the_most(climbs.next_climbs(shared, self._next_haystack(seen), rungs), len(seen))
                continue
            points = self._next_points(length, seen) if len(seen) < self._most_trials else []
            if not points:
                reason = self._shortfall(len(seen), posterior.excess_width(self._range.precision))
                self.conclusion = Conclusion(reached=False, reason=reason)
                return
            baselines = dict.fromkeys(baseline for point in points for baseline in self._task.baselines(point.item))
            yield [[point] for point in (*baselines, *points)]

    @property
    def _candidates(self) -> list[int]:
        from harness.stats.posterior import candidate_lengths  # A grid need not wait for numpy.

        return candidate_lengths(self._range.shortest, self._range.longest, self._range.precision)

    @property
    def _read_once(self) -> SharedHaystacks | None:
        return self._task if isinstance(self._task, SharedHaystacks) and self.counts_on_a_cache else None

    def _asked_before(self, progress: Progress) -> Round:
        if not self.counts_on_a_cache:
            return ([point] for point in self.points(progress))

        def prompt_of(point: Point) -> tuple[int, int]:
            return point.item // ITEMS_A_HAYSTACK, point.length

        return (list(family) for _, family in groupby(sorted(self.points(progress), key=prompt_of), prompt_of))

    def _within_the_most(self, families: Round, asked: int) -> Round:
        for family in families:
            if asked >= self._most_trials:
                return
            yield family[: self._most_trials - asked]
            asked += len(family)

    @staticmethod
    def _next_haystack(seen: set[Point]) -> int:
        return max((point.item // ITEMS_A_HAYSTACK + 1 for point in seen), default=0)

    @property
    def _most_trials(self) -> int:
        if self._task.repeats_items:
            return min(MAX_TRIALS, _MOST_TRIALS_AN_ITEM * len(self._task.asked_items))
        return self.spec.trials or MAX_TRIALS

    def _too_near_the_threshold(self, trials: list[Entry]) -> str | None:
        """Someone who gives --trials, or a file of questions, has chosen how long the search may go on."""
        if not self.spec.threshold or self.spec.trials or self._task.repeats_items:
            return None
        return hopeless.too_near_the_threshold(trials, self._range.shortest, self.spec.threshold)

    def _shortfall(self, trials: int, excess_width: float) -> str:
        if not self._task.repeats_items:
            return f"The search did not reach its precision in {trials:,} trials. Raise --trials to go on."
        questions = len(self._task.asked_items)
        needed = math.ceil(questions * max(1.5, excess_width**2) / 10) * 10
        return (
            f"More questions are needed: {questions:,} cannot place the limit within {self._range.precision:.0%}, and "
            f"asking them again would tell little. About {needed:,} might. Add some, or accept a wider --precision. "
            f"{self._task.for_more_items}"
        ).strip()

    def _exhausted_lengths(self, seen: set[Point]) -> list[int]:
        """Where every item has been asked at every depth. The same prompt again would give the same reply."""
        if not self._task.repeats_items:
            return []
        asked = Counter(point.length for point in seen)
        items = len(self._task.asked_items)
        return [length for length in asked if asked[length] >= items * len(self._task.depths(length))]

    def _next_points(self, length: int, seen: set[Point]) -> list[Point]:
        task = self._task
        # Later rounds are larger, since each trial then moves the estimate less.
        depths = task.depths(length) * (1 + len(seen) // _TRIALS_TO_A_LARGER_ROUND)
        if task.shares_haystacks:  # With no cache, each trial may as well have a haystack of its own.
            numbered = enumerate(depths, self._next_haystack(seen))
            return [task.point(task.condition, length, depth, number * ITEMS_A_HAYSTACK) for number, depth in numbered]
        if not task.repeats_items:
            first_item = max((point.item + 1 for point in seen), default=0)
            return [task.point(task.condition, length, depth, item) for item, depth in enumerate(depths, first_item)]
        uses = Counter(point.item for point in seen)
        items = task.random("search", len(seen)).sample(task.asked_items, min(len(task.asked_items), MAX_TRIALS))
        points: list[Point] = []
        for depth in depths:
            items.sort(key=uses.__getitem__)
            candidates = (task.point(task.condition, length, depth, item) for item in items)
            point = next((point for point in candidates if point not in seen and point not in points), None)
            if point:
                points.append(point)
                uses[point.item] += 1
        return points


def _scores(entries: Iterable[Entry]) -> list[tuple[int, float, int]]:
    return [(entry.point.length, entry.score, entry.point.item) for entry in entries if entry.score is not None]
