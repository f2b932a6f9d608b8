"""The adaptive search against the classic 35 × 35 grid, on simulated models whose limit is known."""

import argparse
import math
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from benchmarks.common import met, print_table
from harness import Spec
from harness.analysis.search import KEEP, Posterior, candidate_lengths
from harness.runner.ledger import Entry, Ledger
from harness.runner.plans import Search
from harness.trial import Outcome, Point

SHORTEST, LONGEST = 1000, 128_000
GRID = np.linspace(SHORTEST, LONGEST, 35).round().astype(int)
GRID_TOKENS = 35 * GRID.sum()
TARGETS = {8000: 30, 32_000: 10, 80_000: 2}
TOP = 0.97


class Truth:
    """Accuracy that falls to 85% of its value at the shortest length exactly at `limit`.

    With a slope it is a logistic in log length. The cliff and the slide are outside the family that the search fits.
    """

    def __init__(self, limit, slope=None, kind="logistic"):
        self.limit, self.slope, self.kind = limit, slope, kind
        if kind == "logistic":
            self.centre = brentq(lambda c: self._logistic(limit, c) - KEEP * self._logistic(SHORTEST, c), 5, 20)

    def _logistic(self, length, centre):
        return TOP / (1 + math.exp(self.slope * (math.log(length) - centre)))

    def __call__(self, length):
        if self.kind == "cliff":
            return TOP if length <= self.limit else 0.1
        if self.kind == "slide":
            return TOP * (1 - (1 - KEEP) * math.log(length / SHORTEST) / math.log(self.limit / SHORTEST))
        return self._logistic(length, self.centre)


class Result(NamedTuple):
    error: float
    covers: bool
    tokens: int


def result_of(posterior, truth, tokens):
    found = posterior.effective_length()
    covers = (found.low or 0) <= truth.limit <= (found.high or math.inf)
    return Result(math.log((found.estimate or SHORTEST) / truth.limit), covers, tokens)


def grid(truth, seed):
    """The grid gets the same estimator, so that only the choice of trials differs."""
    rng, posterior = np.random.default_rng(seed), Posterior([SHORTEST, LONGEST], None)
    posterior.observe((length, float(rng.random() < truth(length))) for length in np.repeat(GRID, 35))
    return result_of(posterior, truth, GRID_TOKENS)


def adaptive(truth, seed, budget=math.inf, precision=0.15):
    """The real plan, with a coin in place of prompts and a model."""
    rng, ledger, tokens = np.random.default_rng(seed), Ledger(), 0
    spec = Spec(model="sim", max_length=LONGEST, precision=precision)
    task = SimpleNamespace(condition=None, depths=lambda _: [0, 0.25, 0.5, 0.75, 1])
    task.point = lambda condition, length, depth, item: Point("needle", condition, length, "tokens", depth, item)
    for [point] in (family for families in Search(spec, task).rounds(ledger) for family in families):
        if tokens + point.length > budget:
            break
        tokens += point.length
        ledger.entries[point.id] = Entry(point, Outcome.HIT, float(rng.random() < truth(point.length)), 0, None)
    posterior = Posterior(candidate_lengths(SHORTEST, LONGEST, precision), None)
    posterior.observe((entry.point.length, entry.score) for entry in ledger.entries.values())
    return result_of(posterior, truth, tokens)


def error_of(results):
    return math.sqrt(np.mean([result.error**2 for result in results]))


def saving_rows(pool, runs):
    for limit, divisor in TARGETS.items():
        truth = Truth(limit, slope=3)
        classic = error_of(list(pool.map(partial(grid, truth), range(runs))))
        ours = error_of(
            list(pool.map(partial(adaptive, truth, budget=GRID_TOKENS / divisor, precision=0.01), range(runs)))
        )
        yield [f"{limit:,}", f"{classic:.1%}", f"1/{divisor}", f"{ours:.1%}", met(ours <= classic)]


def coverage_rows(pool, runs):
    truths = [Truth(limit, slope=3) for limit in TARGETS] + [Truth(20_500, kind="cliff"), Truth(20_500, kind="slide")]
    for truth in truths:
        results = list(pool.map(partial(adaptive, truth), range(runs)))
        covered, tokens = np.mean([r.covers for r in results]), np.median([r.tokens for r in results])
        yield [f"{truth.kind}, {truth.limit:,}", f"{tokens / 1e6:.1f}M", f"{covered:.0%}", met(covered >= 0.9)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    runs = parser.parse_args().runs
    with ProcessPoolExecutor(2) as pool:
        header = ["True limit", "Grid's error", "Search's share of the tokens", "Search's error", ""]
        print_table(f"RMS error of the log limit, {runs} simulated runs a case", header, saving_rows(pool, runs))
        header = ["True curve", "Median tokens", "Interval covers (≥ 90%)", ""]
        print_table("Stopping at the default ±15%", header, coverage_rows(pool, runs))
