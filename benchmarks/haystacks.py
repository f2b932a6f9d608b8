"""Whether the statistics of `facts` hold when its trials share haystacks: the real plans, with dice for the models.

Set RECORDED to a folder of real outcomes for the last table. It has a CSV file for each model, with the
columns needles, haystack, place and hit.
"""

import argparse
import os
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import betaincinv

import harness
from benchmarks.common import covers, print_table
from harness.core.record import Outcome
from harness.core.trial import ITEMS_A_HAYSTACK
from harness.plans.gate.plan import Gate
from harness.results.compare.slices import Margins
from harness.runner.experiment import Experiment
from harness.stats.curves import simulator
from harness.stats.haystacks import design_effect
from harness.stats.intervals import wilson
from harness.stats.means import Paired
from harness.stats.posterior import candidate_lengths, posterior_for
from harness.store.progress import Entry, Progress
from harness.tasks.shared.sampling import WIDEST_CELL

CORRELATIONS = (0, 0.1, 0.3)
HAYSTACKS = (1, 3, 5, 12, 30)
TAU, FLOOR = 0.08, 0.4
GATES = {
    "Equal, at 99%": (0.99, 0.99, 0),
    "Equal, at 70%": (0.7, 0.7, 0),
    "100% against 95%, which is `--margin`": (1, 0.95, 0),
    "75% against 70%": (0.75, 0.7, 0),
    "99% against 79%": (0.99, 0.79, 0),
    "One haystack in five is spoiled": (0.99, 0.99, 0.2),
}
SEARCHES = {
    "A cliff at 40k": (lambda length: 0.98 if length <= 40_000 else 0.1, 40_000),
    "A shelf, from 99% to 80% at 70k": (lambda length: 0.99 if length <= 70_000 else 0.8, 70_000),
    "A slide, through the limit at 20k": (
        lambda length: 0.95 * 0.85 ** ((np.log(length / 1000) / np.log(20)) ** 3),
        20_000,
    ),
}


class Dice:
    """A model whose haystacks each have a recall of their own, such that two trials of one have the correlation."""

    def __init__(self, correlation, rng):
        self.correlation, self.rng = correlation, rng
        self.luck_of = cache(lambda haystack: rng.random())
        self.recall_in = cache(self._recall_in)

    def _recall_in(self, haystack, mean):
        if not self.correlation or mean in (0, 1):
            return mean
        scale = 1 / self.correlation - 1
        return betaincinv(mean * scale, (1 - mean) * scale, self.luck_of(haystack))

    def scores(self, haystacks, trials, mean):
        """A row a trial, and a column a haystack."""
        recalls = [self.recall_in(haystack, mean) for haystack in range(haystacks)]
        return (self.rng.random((trials, haystacks)) < recalls).astype(float)

    def entry(self, point, mean):
        is_a_hit = self.rng.random() < self.recall_in(point.item // ITEMS_A_HAYSTACK, mean)
        return Entry(point, Outcome.HIT, float(is_a_hit))


def accuracy_of(scores):
    hits, trials = scores.sum(axis=0), np.full(scores.shape[1], float(len(scores)))
    return wilson(scores.mean(), trials.sum() / design_effect(hits, trials))


def difference_of(differences):
    return Paired.of_haystacks(differences, np.full(len(differences), 1 / differences.size)).interval()


def one_interval(haystacks, correlation, seed):
    """Whether each of three accuracies is covered, and each of two differences. A haystack has 24 trials."""
    rng = np.random.default_rng(seed)
    means = (0.5, 0.8, 0.95)
    low, middle, high = tables = [Dice(correlation, rng).scores(haystacks, 24, mean) for mean in means]
    of_accuracies = [covers(accuracy_of(table), mean) for table, mean in zip(tables, means, strict=True)]
    return [*of_accuracies, covers(difference_of(low - middle), -0.3), covers(difference_of(high - 1), -0.05)]


@cache
def task_of(**options):
    return list(Experiment(harness.Spec(model="sim", task="facts", **options)).tasks.values())


def default_run_fitted(lengths, correlation, seed):
    """The fit of a default run where τ is 0.08 and the floor 40%, on trials as `harness.load` gives them."""
    (task,), dice = task_of(lengths=lengths), Dice(correlation, np.random.default_rng(seed))
    points = [point for haystack in task.asked_items for family in task.families(haystack) for point in family]
    frame = pd.DataFrame(points).assign(model="m", outcome="hit", weight=1, expected=range(len(points)))
    frame = frame.assign(haystack=frame["item"] // ITEMS_A_HAYSTACK, actual_depth=frame["depth"])
    scores = [dice.entry(point, float(simulator(point.depth, TAU, FLOOR))).score for point in points]
    return harness.fit(frame.assign(score=scores)).groups[0]


def one_tau(correlation, seed):
    fitted = default_run_fitted("16k", correlation, seed).curves[0].models["simulator"]
    return covers(fitted["tau"], TAU), covers(fitted["floor"], FLOOR)


def one_shared_tau(correlation, seed):
    shared = default_run_fitted("4k,8k,16k", correlation, seed).shared_tau
    return covers(shared.tau, TAU), covers(shared.floor, FLOOR)


def one_search(case, correlation, seed):
    recall, limit = SEARCHES[case]
    experiment = Experiment(harness.Spec(model="sim", task="facts", max_length="128k"))
    dice, progress = Dice(correlation, np.random.default_rng(seed)), Progress()
    for point in (point for families in experiment.plan.rounds(progress) for family in families for point in family):
        progress.entries[point.id] = dice.entry(point, recall(point.length))
    posterior = posterior_for(candidate_lengths(1000, 128_000, 0.15), None, False, shares_haystacks=True)
    posterior.observe_items((entry.point.length, entry.score, entry.point.item) for entry in progress.entries.values())
    posterior.allow_for_depths_off_by(WIDEST_CELL)
    haystacks = len({entry.point.item // ITEMS_A_HAYSTACK for entry in progress.entries.values()})
    return covers(posterior.effective_length(), limit), haystacks


def gate_on(tasks, pair_at):
    """Give a gate's verdict and its haystacks. `pair_at` gives a point's entries for the base and the new model."""
    gate = Gate(tasks[0].spec, tasks, Margins(), stored_base=None)
    for point in (point for families in gate.rounds(gate.new) for family in families for point in family):
        gate.base.entries[point.id], gate.new.entries[point.id] = pair_at(point)
    judgement = gate.test.judgement
    verdict = "regression" if judgement.regressed.any() else "pass" if judgement.cleared.all() else "inconclusive"
    return verdict, gate.test.items


def one_gate(case, correlation, seed):
    """The two models have their good and bad haystacks apart, which is the hard case."""
    before, after, spoiled = GATES[case]
    rng = np.random.default_rng(seed)
    base, new, is_spoiled = Dice(correlation, rng), Dice(correlation, rng), cache(lambda _: rng.random() < spoiled)

    def pair_at(point):
        return base.entry(point, before), new.entry(point, 0 if is_spoiled(point.item // ITEMS_A_HAYSTACK) else after)

    return gate_on(task_of(lengths="8k,32k", depths="0,25,50,75,100"), pair_at)


@cache
def recorded(name, kinds):
    """A row a place, and a column a haystack."""
    rows = pd.read_csv(Path(os.environ["RECORDED"], f"{name}.csv"))
    return rows[rows["needles"] == kinds].pivot_table("hit", "place", "haystack").to_numpy(float)


def one_recorded_interval(base, new, kinds, haystacks, seed):
    """Haystacks are drawn from those recorded, whose own mean is the truth."""
    scores, differences = recorded(base, kinds), recorded(new, kinds) - recorded(base, kinds)
    drawn = np.random.default_rng(seed).integers(scores.shape[1], size=haystacks)
    of_the_accuracy = covers(accuracy_of(scores[:, drawn]), scores.mean())
    return of_the_accuracy, covers(difference_of(differences[:, drawn]), differences.mean())


def one_recorded_gate(base, new, kinds, are_swapped, seed):
    """Swapping the two models in a random half of the haystacks makes them equal."""
    rng, sides = np.random.default_rng(seed), [recorded(base, kinds), recorded(new, kinds)]
    drawn = cache(lambda _: (rng.integers(sides[0].shape[1]), are_swapped and rng.random() < 0.5))

    def pair_at(point):
        haystack, pick = divmod(point.item, ITEMS_A_HAYSTACK)
        (column, is_swapped), place = drawn(haystack), round(16 * point.depth) + pick
        return [Entry(point, Outcome.HIT, side[place, column]) for side in (sides[::-1] if is_swapped else sides)]

    return gate_on(task_of(lengths="16k", depths="0,50,100"), pair_at)


def shares(results):
    return ", ".join(f"{share:.1%}" for share in np.mean(results, axis=0))


def verdicts(results):
    counts = Counter(verdict for verdict, _ in results)
    rates = (f"{counts[verdict] / len(results):.1%}" for verdict in ("regression", "pass"))
    return f"{', '.join(rates)}, {np.median([haystacks for _, haystacks in results]):g}"


def interval_rows(each):
    for haystacks in HAYSTACKS:
        results = (np.mean(each(one_interval, haystacks, at, times=50), axis=0) for at in CORRELATIONS)
        yield [haystacks, *(f"{covered[:3].min():.1%}, {covered[3:].min():.1%}" for covered in results)]


def fit_rows(each):
    yield ["τ, and the floor", *(shares(each(one_tau, at, times=2)) for at in CORRELATIONS)]
    yield ["A shared τ, and the floor", *(shares(each(one_shared_tau, at, times=2)) for at in CORRELATIONS)]


def search_rows(each):
    for case in SEARCHES:
        results = (np.array(each(one_search, case, at, times=0.5)) for at in CORRELATIONS)
        yield [case, *(f"{result[:, 0].mean():.1%}, {np.median(result[:, 1]):g}" for result in results)]


def gate_rows(each):
    return ([case, *(verdicts(each(one_gate, case, at)) for at in CORRELATIONS)] for case in GATES)


def recorded_rows(each):
    for base, new in (("135M", "135M-w4"), ("135M", "135M-kv4"), ("360M", "360M-w4")):
        for kinds in sorted(set(pd.read_csv(Path(os.environ["RECORDED"], f"{base}.csv"))["needles"])):
            change = f"{100 * (recorded(new, kinds) - recorded(base, kinds)).mean():+.0f}"
            covered = [each(one_recorded_interval, base, new, kinds, number, times=15) for number in HAYSTACKS]
            lowest = ", ".join(f"{share:.1%}" for share in np.mean(covered, axis=1).min(axis=0))
            gate = verdicts(each(one_recorded_gate, base, new, kinds, False, times=0.5))
            made_equal = verdicts(each(one_recorded_gate, base, new, kinds, True, times=7.5))
            yield [f"{new}, {kinds}", change, lowest, gate, made_equal]


if __name__ == "__main__":
    by_correlation = [f"Correlation {correlation}" for correlation in CORRELATIONS]
    tables = {
        "intervals": (
            "Lowest coverage of an accuracy, and of a difference",
            ["Haystacks", *by_correlation],
            interval_rows,
        ),
        "fits": ("Coverage", ["", *by_correlation], fit_rows),
        "searches": ("Coverage, and median haystacks", ["", *by_correlation], search_rows),
        "gates": ("Regression, pass, and median haystacks", ["The models", *by_correlation], gate_rows),
    }
    if "RECORDED" in os.environ:
        header = ["Recorded", "Change", "Lowest coverage", "Gate", "Gate, made equal"]
        tables["recorded"] = ("Real outcomes", header, recorded_rows)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--only", choices=list(tables), nargs="+", default=list(tables))
    arguments = parser.parse_args()
    with ProcessPoolExecutor(2) as pool:

        def each(simulate, *case, times=1):
            return list(pool.map(partial(simulate, *case), range(round(times * arguments.runs)), chunksize=5))

        for title, header, rows in map(tables.get, arguments.only):
            print_table(title, header, rows(each))
