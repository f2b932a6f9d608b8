"""`ucurve gate` against the fixed design of examples/release-gate.toml: the real plan, with dice for the models."""

import argparse
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial

import numpy as np
from scipy.special import ndtr

from benchmarks.common import ROOT, print_table
from harness import Spec
from harness.core.record import Outcome
from harness.plans.gate.plan import Gate
from harness.results.compare.slices import Margins
from harness.runner.experiment import Experiment
from harness.store.progress import Entry

FIXED = Spec.from_toml(ROOT / "examples" / "release-gate.toml", model="sim")
MOST_TRIALS = 3 * FIXED.trials


def is_in_the_middle_of_the_longest(point):
    return point.length == FIXED.lengths[-1] and 0 < point.depth < 1


def is_in_a_slice_of_one_cell(point):
    return (point.task, point.length, point.depth) == ("needle", FIXED.lengths[-1], 0)


DROPS = {
    "20 points worse everywhere": lambda point: 0.2,
    "50 points worse in the middle of the longest length": lambda point: 0.5 * is_in_the_middle_of_the_longest(point),
    "Equal": lambda point: 0.0,
    "5 points worse everywhere, which is `--margin`": lambda point: 0.05,
    "20 points worse in a slice of one cell, which is `--slice-margin`": (
        lambda point: 0.2 * is_in_a_slice_of_one_cell(point)
    ),
    "20 points worse in a slice of three cells": (
        lambda point: 0.2 * (point.task == "needle" and is_in_the_middle_of_the_longest(point))
    ),
}


@cache
def tasks():
    return list(Experiment(FIXED.replace(trials=MOST_TRIALS)).tasks.values())


def one_gate(case, flips, correlation, seed):
    """Its verdict, and its tokens as a share of the fixed design's. Both count the two models, and no controls."""
    rng = np.random.default_rng(seed)
    difficulty = {task.name: rng.normal(size=MOST_TRIALS) for task in tasks()}
    gate = Gate(FIXED, tasks(), Margins(), stored_base=None)
    tokens = 0
    for point in (point for families in gate.rounds(gate.new) for family in families for point in family):
        luck = ndtr(correlation**0.5 * difficulty[point.task][point.item] + (1 - correlation) ** 0.5 * rng.normal())
        is_lost, is_gained = luck < flips / 2 + DROPS[case](point), luck > 1 - flips / 2
        gate.base.entries[point.id] = Entry(point, Outcome.HIT, float(not is_gained))
        gate.new.entries[point.id] = Entry(point, Outcome.HIT, float(not is_lost))
        tokens += 2 * point.length
    judgement = gate.test.judgement
    verdict = "regression" if judgement.regressed.any() else "pass" if judgement.cleared.all() else "inconclusive"
    return verdict, tokens / (2 * FIXED.trials * sum(cell.length for cell in gate.cells()))


def rows(pool, runs, correlation):
    for case in DROPS:
        for flips in (0.02, 0.1):
            results = list(pool.map(partial(one_gate, case, flips, correlation), range(runs), chunksize=25))
            verdicts = Counter(verdict for verdict, _ in results)
            rates = [f"{verdicts[verdict] / runs:.1%}" for verdict in ("regression", "pass")]
            yield [case, f"{flips:.0%}", *rates, f"{np.median([share for _, share in results]):.2f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    runs = parser.parse_args().runs
    header = ["The new model", "Flips", "Regression", "Pass", "Median tokens, as a share"]
    with ProcessPoolExecutor(2) as pool:
        for correlation in (0, 0.5):
            print_table(
                f"{runs} simulated runs a case, correlation {correlation}", header, rows(pool, runs, correlation)
            )
