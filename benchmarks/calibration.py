"""Do the intervals and verdicts keep their promises? Simulated scores go through the code that real ones do."""

import argparse
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr

from benchmarks.common import covers, print_table
from harness.results.compare.comparison import compare_sources
from harness.results.source import Source
from harness.stats import curves
from harness.stats.means import item_correlation
from harness.stats.models import MODELS, ModelFits
from harness.stats.shape import profile
from harness.store.manifest import Manifest

TRUTH = {"tau": 0.295, "floor": 0.26, "middle": float(curves.simulator(0.5, 0.295, 0.26))}
UNEVEN = 0.5
"""The share of a trial's luck that belongs to its item."""


def simulate(rng, accuracy, difficulty, correlation):
    """`accuracy` has a row for each length and a column for each depth."""
    length, depth, item = np.indices((*accuracy.shape, len(difficulty))).reshape(3, -1)
    luck = correlation**0.5 * difficulty[item] + (1 - correlation) ** 0.5 * rng.normal(size=len(item))
    columns = {"length": 1000 * 2**length, "depth": depth / (accuracy.shape[1] - 1), "item": item}
    return pd.DataFrame(columns | {"score": (ndtr(luck) < accuracy[length, depth]).astype(float), "weight": 1})


def one_curve(seed, accuracy, items, correlation):
    rng = np.random.default_rng(seed)
    trials = simulate(rng, accuracy[None], rng.normal(size=items), correlation)
    cells = trials.groupby("depth")["score"].agg(["sum", "size"]).reset_index()
    return *cells.to_numpy(float).T, item_correlation(trials)


def coverage(items, correlation, runs, models=("simulator", "free_ends"), depths=11):
    accuracy = curves.simulator(np.linspace(0, 1, depths), TRUTH["tau"], TRUTH["floor"])
    covered = Counter()
    for seed in range(runs):
        counts = one_curve(seed, accuracy, items, correlation)
        for model in models:
            fit = ModelFits(*counts)[model]
            for name, truth in TRUTH.items():
                covered[model, name] += covers(fit[name], truth)
    return {key: count / runs for key, count in covered.items()}


def flat_called_u(items, correlation, runs):
    return np.mean(
        [profile(*one_curve(seed, np.full(11, 0.7), items, correlation)).shape == "u" for seed in range(runs)]
    )


@dataclass
class GateCase:
    base: np.ndarray
    drop: np.ndarray
    items: int
    verdict: str
    at_least: float = 0.0
    at_most: float = 1.0

    def allows(self, rate, slack):
        return self.at_least - slack <= rate <= self.at_most + slack


def drop_in_the_middle(lengths, points):
    drop = np.zeros((lengths, 5))
    drop[-1, 2] = points
    return drop


GATE_CASES = {
    "A model against itself (3 × 5 × 50) is a regression": GateCase(
        np.full((3, 5), 0.7), 0, 50, "regression", at_most=0.05
    ),
    "80% to 60% at one of 5 depths, 200 a depth, is caught": GateCase(
        np.full((1, 5), 0.8), drop_in_the_middle(1, 0.2), 200, "regression", at_least=0.9
    ),
    "60% to 40% at one of 5 depths, 200 a depth, is caught": GateCase(
        np.full((1, 5), 0.6), drop_in_the_middle(1, 0.2), 200, "regression", at_least=0.9
    ),
    "100% to 50% in the middle of the longest of 5 lengths, 20 a cell, passes": GateCase(
        np.full((5, 5), 1.0), drop_in_the_middle(5, 0.5), 20, "pass", at_most=0.05
    ),
    "100% to 93% everywhere, 25 trials in all, passes": GateCase(np.full((1, 5), 1.0), 0.07, 5, "pass", at_most=0.05),
}


def gate_rate(case, correlation, runs):
    """The two runs share their items' difficulty, and nothing else."""
    manifest = Manifest(spec={"model": "m"}, fingerprint={}, digests={}, preflight={"output_cap": 1})
    labels = {"model": "m", "task": "t", "condition": None, "unit": "tokens", "outcome": None}
    verdicts = []
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        difficulty = rng.normal(size=case.items)
        frames = [simulate(rng, accuracy, difficulty, correlation) for accuracy in (case.base, case.base - case.drop)]
        sources = [Source("", f.assign(id="", prompt_sha256="", expected="", **labels), manifest) for f in frames]
        verdicts.append(compare_sources(*sources).verdict)
    return verdicts.count(case.verdict) / runs


def rows(pool, runs):
    def both(function, **arguments):
        jobs = [pool.submit(function, correlation=correlation, runs=runs, **arguments) for correlation in (0, UNEVEN)]
        return [job.result() for job in jobs]

    def row(name, rates):
        return [name, *(f"{rate:.1%}" for rate in rates)]

    for items in (20, 200):
        results = both(coverage, items=items)
        for model, name in results[0]:
            label = f"{MODELS[model].title}: {name} is covered, {items} a depth"
            yield row(label, [result[model, name] for result in results])
        yield row(f"A flat curve is called a U, {items} a depth", both(flat_called_u, items=items))
    for name, case in GATE_CASES.items():
        yield row(name, both(gate_rate, case=case))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    runs = parser.parse_args().runs
    with ProcessPoolExecutor(2) as pool:
        print_table(
            f"Calibration, {runs} simulated runs a case",
            ["Case", "Even items", "Uneven items"],
            rows(pool, runs),
        )
