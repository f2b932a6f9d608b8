"""The verdicts of `ucurve audit`, with its usual options: the real plan, with dice for the server."""

import argparse
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial

import numpy as np
from scipy.special import ndtr

from benchmarks.common import print_table
from harness import Spec
from harness.core.record import Outcome
from harness.plans.audit import LOADED, STRAINS
from harness.plans.audit.plan import Audit, as_an_audit
from harness.plans.audit.staging import background_of
from harness.runner.experiment import Experiment
from harness.store.progress import Entry, Progress

SPEC = as_an_audit(Spec(model="sim"))
CASES = [(1, 0), (0.99, 0), (0.98, 0), (0.9, 0), (0.7, 0), (0.98, 0.1), (0.98, 0.2), (0.9, 0.2), (0.7, 0.2)]


@cache
def tasks():
    return list(Experiment(SPEC).tasks.values())


def one_audit(recall, drop, correlation, seed):
    """Its verdict, the conditions that it finds at fault, and its tokens. Only the load lowers recall.

    `correlation` is between the trials of one item under one condition, as when they share a spoiled prefix.
    """
    rng, progress, plan, tokens = np.random.default_rng(seed), Progress(), Audit(SPEC, tasks()), 0
    for families in plan.rounds(progress):
        for family in (family for family in families if not progress.is_settled(family[0])):
            tokens += sum(point.length for point in (*family, *background_of(family)))
            luck = ndtr(correlation**0.5 * rng.normal() + (1 - correlation) ** 0.5 * rng.normal(size=len(family)))
            for point, is_hit in zip(family, luck < recall - drop * (family[0].condition == LOADED), strict=True):
                progress.entries[point.id] = Entry(point, Outcome.HIT, float(is_hit))
    judgement = plan.test.judgement
    faults = [name for name, regressed in zip(STRAINS, judgement.regressed, strict=True) if regressed]
    return "fault" if faults else "pass" if judgement.cleared.all() else "inconclusive", faults, tokens


def rows(pool, runs, correlation):
    for recall, drop in CASES:
        verdicts, faults, tokens = zip(
            *pool.map(partial(one_audit, recall, drop, correlation), range(runs), chunksize=25), strict=True
        )
        counts = Counter(verdicts)
        named = sum(LOADED in found for found in faults) if drop else counts["fault"]
        rates = [f"{count / runs:.1%}" for count in (named, counts["pass"])]
        yield [f"{recall:.0%}", f"{recall - drop:.0%}", *rates, f"{np.median(tokens) / 1e6:.1f}M"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    runs = parser.parse_args().runs
    with ProcessPoolExecutor(2) as pool:
        header = ["Recall alone", "Under load", "Fault", "Pass", "Median tokens"]
        for correlation in (0, 0.3):
            print_table(
                f"{runs} simulated audits a case, correlation {correlation}", header, rows(pool, runs, correlation)
            )
