"""How often a run blames a sound server, and how often it names a faulty cache: real runs, with dice for the server."""

import argparse
import logging
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from random import Random

import numpy as np

import harness
from benchmarks.common import print_table
from harness.core.trial import RECHECKS
from harness.providers import Provider
from harness.store import RunFolder

GRIDS = {
    "1 length, 50 trials": {"lengths": "1k", "trials": 10},
    "1 length, 200 trials": {"lengths": "1k", "trials": 40},
    "The default grid": {},
    "A search": {"max_length": "4k", "trials": 200},
}
SERVERS = {
    "Sound, with a U": {"ends": 0.95, "middle": 0.4},
    "Sound, 60% everywhere": {"ends": 0.6, "middle": 0.6},
    "Loses half, on a perfect reader": {"ends": 1, "middle": 1, "lost": 0.5},
    "Loses half, on a reader of 90%": {"ends": 0.9, "middle": 0.9, "lost": 0.5},
    "Loses half, with the U": {"ends": 0.95, "middle": 0.4, "lost": 0.5},
}


class DiceServer(Provider):
    """A server with a prefix cache. Each reply is drawn anew, even for the same prompt, and so are the controls'."""

    def __init__(self, name, spec):
        super().__init__(name, spec)
        self.dice = Random(spec.seed)
        self.openings = set()

    async def ask(self, trial):
        settings, depth = self.spec.param, trial.origin.depth
        opening = trial.text[:400], trial.origin.length
        is_warm = opening in self.openings and depth is not None
        self.openings.add(opening)
        recall = settings["ends"]
        if depth is not None:
            recall -= (settings["ends"] - settings["middle"]) * 4 * depth * (1 - depth)
        if is_warm:
            recall *= 1 - settings.get("lost", 0)
        is_a_hit = trial.truth.evidence and self.dice.random() < recall
        cached = trial.prompt_tokens * trial.shared_prefix // len(trial.text) if is_warm else 0
        text = trial.truth.answers[0] if is_a_hit else "I could not find it."
        return harness.Reply(text, "stop", input_tokens=trial.prompt_tokens, cached_tokens=cached)


def one_run(grid, server, seed):
    """Whether it blames the cache, whether it blames the server at all, and its rechecks' share of its tokens."""
    with tempfile.TemporaryDirectory() as out:
        spec = harness.Spec(model="python:benchmarks.rechecks:DiceServer", param=server, seed=seed, out=out, **grid)
        run = harness.run(spec)
        records = RunFolder(out).records().values()
    rechecks = sum(record.spent_tokens for record in records if record.condition in RECHECKS)
    said = " ".join([run.stopped or "", *run.warnings])
    blames_the_cache = "cache loses needles" in said
    blames_the_server = blames_the_cache or "server broke" in said or "point to the server" in said
    return blames_the_cache, blames_the_server, rechecks / (run.input_tokens - rechecks)


def cell(pool, runs, grid, server):
    if "lost" in server and "max_length" in grid:  # A search asks each item once, so it leaves the cache unused.
        return ""
    cache, at_all, shares = np.array(list(pool.map(partial(one_run, grid, server), range(runs), chunksize=10))).T
    if "lost" in server:
        return f"{cache.mean():.1%}"
    return f"{at_all.mean():.1%}, {np.median(shares):.1%}, {(shares > 0.1).mean():.1%}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    runs = parser.parse_args().runs
    with ProcessPoolExecutor(2, initializer=logging.disable) as pool:
        rows = (
            [name, *(cell(pool, runs, grid, server) for grid in GRIDS.values())] for name, server in SERVERS.items()
        )
        print_table(f"{runs} simulated runs a case", ["The server", *GRIDS], rows)
