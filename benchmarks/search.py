"""The adaptive search against the classic 35 × 35 grid, on simulated models whose limit is known."""

import argparse
import math
from bisect import bisect_right
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import brentq, minimize
from scipy.special import expit

from benchmarks.common import covers, print_table
from harness import Spec
from harness.core.record import Outcome
from harness.core.trial import Point
from harness.plans.search.plan import Search
from harness.results.source import Source
from harness.stats.effective import KEEP, effective_length
from harness.stats.intervals import wilson
from harness.stats.likelihood import deviance
from harness.store.manifest import Manifest
from harness.store.progress import Entry, Progress

SHORTEST, LONGEST = 1000, 128_000
GRID = np.linspace(SHORTEST, LONGEST, 35).round().astype(int)
GRID_TOKENS = 35 * GRID.sum()
TOKEN_DIVISORS = {8000: 30, 32_000: 10, 80_000: 2}
"""For each true limit, the search gets the grid's tokens divided by this."""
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


class Steps:
    """Level shelves. Each of `levels` after the first holds from its place in `places` on."""

    def __init__(self, places, levels):
        self.places, self.levels = list(places), list(levels)
        failing = (place for place, level in zip(places, levels[1:], strict=True) if level < KEEP * levels[0])
        self.limit = next(failing, 10 * LONGEST)

    def __call__(self, length):
        return self.levels[bisect_right(self.places, length)]

    @classmethod
    def at_random(cls, seed):
        """One to three steps. Each but the last costs up to a fifth of the accuracy, and the last up to nine tenths."""
        rng = np.random.default_rng([7, seed])
        places = np.sort(np.exp(rng.uniform(math.log(2000), math.log(110_000), rng.integers(1, 4))))
        losses = [*rng.uniform(0.02, 0.2, len(places) - 1), rng.uniform(0.1, 0.9)]
        return cls(places, rng.uniform(0.85, 0.99) * np.cumprod([1, *(1 - loss for loss in losses)]))


class Result(NamedTuple):
    error: float
    covers: bool
    tokens: int
    names_a_dip: bool


def result_of(plan, progress, truth):
    """By the code that reads a real search."""
    trials = pd.DataFrame(entry.point._asdict() | {"score": entry.score} for entry in progress.entries.values())
    traits = {"spec": plan.spec.stored(), "plan": plan.traits(), "preflight": {"output_cap": 1}}
    source = Source("", trials.assign(outcome="hit", weight=1), Manifest(fingerprint={}, digests={}, **traits))
    found = source.reading.effective_length({}, None)
    error = math.log((found.estimate or SHORTEST) / truth.limit)
    return Result(error, covers(found, truth.limit), trials["length"].sum(), source.reading.dip(None) is not None)


def grid(truth, seed):
    """Its error by the rule that `ucurve fit` applies to a grid, and by a logistic fit, which is the true form."""
    rng = np.random.default_rng(seed)
    scores = {length: (rng.random(35) < truth(length)).astype(float) for length in GRID}
    means = {length: wilson(hits.mean(), 35) for length, hits in scores.items()}
    by_rule = math.log(effective_length(means, None).estimate / truth.limit)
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
        lengths=(SHORTEST, LONGEST),
        published_set=None,
        repeats_items=False,
        shares_haystacks=False,
        counts_on_a_cache=False,
        baselines=lambda _: [],
        condition=None,
        depths=lambda _: [0, 0.25, 0.5, 0.75, 1],
    )
    task.point = lambda condition, length, depth, item: Point("needle", condition, length, "tokens", depth, item)
    plan = Search(spec, [task])
    for [point] in (family for families in plan.rounds(progress) for family in families):
        if tokens + point.length > budget:
            break
        tokens += point.length
        progress.entries[point.id] = Entry(point, Outcome.HIT, float(rng.random() < truth(point.length)))
    return result_of(plan, progress, truth)


def root_mean_square(errors):
    return np.sqrt(np.mean(np.square(errors), axis=0))


def saving_rows(pool, runs):
    for limit, divisor in TOKEN_DIVISORS.items():
        truth = Truth(limit, slope=3)
        classic = root_mean_square(list(pool.map(partial(grid, truth), range(runs))))
        search = partial(adaptive, truth, budget=GRID_TOKENS / divisor, precision=0.07)
        ours = root_mean_square([result.error for result in pool.map(search, range(runs))])
        yield [
            f"{limit:,}",
            f"1/{divisor}",
            f"{ours:.1%}",
            *(f"{error:.1%}" for error in classic),
        ]


def on_random_steps(seed):
    return adaptive(Steps.at_random(seed), seed)


def coverage_rows(pool, runs):
    truths = {f"Logistic, limit {limit // 1000}k": Truth(limit, slope=3) for limit in TOKEN_DIVISORS} | {
        "A cliff at 20.5k": Truth(20_500, kind="cliff"),
        "A steady slide in log length, limit 20.5k": Truth(20_500, kind="slide"),
        "97%, then 88% from 4k, then 45% from 40k": Steps([4000, 40_000], [TOP, 0.88, 0.45]),
        "A dip to 60% between 12k and 24k": Steps([12_000, 24_000], [TOP, 0.6, TOP]),
    }
    cases = {name: (partial(adaptive, truth), runs) for name, truth in truths.items()}
    cases["Steps and shelves drawn at random"] = on_random_steps, 3 * runs
    for name, (search, count) in cases.items():
        _, covered, tokens, dips = zip(*pool.map(search, range(count)), strict=True)
        yield [name, f"{np.median(tokens) / 1e6:.1f}M", f"{np.mean(covered):.0%}", f"{np.mean(dips):.0%}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    runs = parser.parse_args().runs
    with ProcessPoolExecutor(2) as pool:
        header = ["True limit", "Search's share of the tokens", "Search", "Grid, by the rule", "Grid, logistic fit"]
        print_table(f"RMS error of the log limit, {runs} simulated runs a case", header, saving_rows(pool, runs))
        header = ["True curve", "Median tokens", "The interval covers the truth", "A dip is named"]
        print_table("Stopping at the default ±15%", header, coverage_rows(pool, runs))
