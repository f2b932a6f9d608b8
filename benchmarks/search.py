"""The adaptive search against the classic 35 × 35 grid, on simulated models whose limit is known."""

import argparse
import math
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import expit

from benchmarks.common import covers, met, print_table
from harness import Spec
from harness.core.record import Outcome
from harness.core.trial import Point
from harness.plans.search import Search
from harness.stats.effective import KEEP, effective_length
from harness.stats.intervals import wilson
from harness.stats.likelihood import deviance
from harness.stats.posterior import Posterior
from harness.store.progress import Entry, Progress

SHORTEST, LONGEST = 1000, 128_000
GRID = np.linspace(SHORTEST, LONGEST, 35).round().astype(int)
GRID_TOKENS = 35 * GRID.sum()
TARGETS = {8000: 30, 32_000: 10, 80_000: 2}
TOP = 0.97


def logistic(length, top, slope, centre):
    return top * expit(slope * (centre - np.log(length)))


class Truth:
    """Accuracy that falls to 85% of its value at the shortest length exactly at `limit`.

    With a slope it is a logistic in log length, which is outside the family that the search fits.
    """

    def __init__(self, limit, slope=None, kind="logistic"):
        self.limit, self.slope, self.kind = limit, slope, kind
        if kind == "logistic":
            self.centre = brentq(lambda c: logistic(limit, 1, slope, c) - KEEP * logistic(SHORTEST, 1, slope, c), 5, 20)

    def __call__(self, length):
        if self.kind == "cliff":
            return TOP if length <= self.limit else 0.1
        if self.kind == "slide":
            return TOP * (1 - (1 - KEEP) * math.log(length / SHORTEST) / math.log(self.limit / SHORTEST))
        return logistic(length, TOP, self.slope, self.centre)


class Result(NamedTuple):
    error: float
    covers: bool
    tokens: int


def result_of(trials, truth):
    posterior = Posterior([SHORTEST, LONGEST], None)
    posterior.observe(trials)
    found = posterior.effective_length()
    error = math.log((found.estimate or SHORTEST) / truth.limit)
    return Result(error, covers(found, truth.limit), sum(length for length, _ in trials))


def grid(truth, seed):
    """Its error by the rule that `ucurve fit` applies to a grid, and by a logistic fit, which is the true form."""
    rng = np.random.default_rng(seed)
    scores = {length: (rng.random(35) < truth(length)).astype(float) for length in GRID}
    means = {length: wilson(hits.mean(), 35) for length, hits in scores.items()}
    by_rule = math.log(effective_length(means, means[SHORTEST], None).estimate / truth.limit)
    hits = np.array([hits.sum() for hits in scores.values()])
    fitted = minimize(
        lambda x: deviance(logistic(GRID, *x), hits, np.full(35, 35)),
        [0.9, 2, 10.5],
        method="Nelder-Mead",
        bounds=[(0.5, 1), (0.3, 30), (7, 13)],
    ).x
    limit = brentq(lambda length: logistic(length, *fitted) - KEEP * logistic(SHORTEST, *fitted), SHORTEST, 1e9)
    return by_rule, math.log(limit / truth.limit)


def adaptive(truth, seed, budget=math.inf, precision=0.15):
    """The real plan, with a coin in place of prompts and a model."""
    rng, progress, tokens = np.random.default_rng(seed), Progress(), 0
    spec = Spec(model="sim", max_length=LONGEST, precision=precision)
    task = SimpleNamespace(
        unit="tokens",
        repeats_items=False,
        baselines=lambda _: [],
        condition=None,
        depths=lambda _: [0, 0.25, 0.5, 0.75, 1],
    )
    task.point = lambda condition, length, depth, item: Point("needle", condition, length, "tokens", depth, item)
    for [point] in (family for families in Search(spec, [task]).rounds(progress) for family in families):
        if tokens + point.length > budget:
            break
        tokens += point.length
        progress.entries[point.id] = Entry(point, Outcome.HIT, float(rng.random() < truth(point.length)))
    return result_of([(entry.point.length, entry.score) for entry in progress.entries.values()], truth)


def root_mean_square(errors):
    return np.sqrt(np.mean(np.square(errors), axis=0))


def saving_rows(pool, runs):
    for limit, divisor in TARGETS.items():
        truth = Truth(limit, slope=3)
        classic = root_mean_square(list(pool.map(partial(grid, truth), range(runs))))
        search = partial(adaptive, truth, budget=GRID_TOKENS / divisor, precision=0.07)
        ours = root_mean_square([result.error for result in pool.map(search, range(runs))])
        yield [
            f"{limit:,}",
            f"1/{divisor}",
            f"{ours:.1%}",
            *(f"{error:.1%}: {met(ours <= error)}" for error in classic),
        ]


def coverage_rows(pool, runs):
    truths = [Truth(limit, slope=3) for limit in TARGETS] + [Truth(20_500, kind="cliff"), Truth(20_500, kind="slide")]
    for truth in truths:
        results = list(pool.map(partial(adaptive, truth), range(runs)))
        covered, tokens = np.mean([r.covers for r in results]), np.median([r.tokens for r in results])
        yield [f"{truth.kind}, {truth.limit:,}", f"{tokens / 1e6:.1f}M", f"{covered:.0%}", met(covered >= 0.9)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    runs = parser.parse_args().runs
    with ProcessPoolExecutor(2) as pool:
        header = ["True limit", "Search's share of the tokens", "Search", "Grid, by the rule", "Grid, logistic fit"]
        print_table(f"RMS error of the log limit, {runs} simulated runs a case", header, saving_rows(pool, runs))
        header = ["True curve", "Median tokens", "Interval covers (≥ 90%)", ""]
        print_table("Stopping at the default ±15%", header, coverage_rows(pool, runs))
