"""How many tokens a server with a prefix cache has to read for `facts` and for `needle`: real runs on a stand-in."""

import argparse
import logging
import tempfile
from bisect import bisect_left
from collections import defaultdict, deque
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from random import Random

import numpy as np

import harness
from benchmarks.common import covers, print_table
from harness.inputs.tokens import load_tokenizer
from harness.providers import Provider
from harness.stats.curves import simulator

BLOCK_TOKENS = 16
TEMPLATE_TOKENS = 10  # They follow the prompt, so they are never cached.
QUESTION_CHARACTERS = 100
STAND_IN = "python:benchmarks.facts:StandIn"
TAU, FLOOR = 0.08, 0.4
tokens_read = []  # Of every request in this process.


class StandIn(Provider):
    """A server that caches whole blocks of the prompts that it has answered. Dice decide what it recalls."""

    def __init__(self, name, spec):
        super().__init__(name, spec)
        self.dice = Random(f"{spec.seed}/{spec.label}")
        self.answered = defaultdict(partial(deque, maxlen=10))  # By how they open.

    async def ask(self, trial):
        tokens, cached = trial.prompt_tokens + TEMPLATE_TOKENS, self.cached_tokens(trial)
        tokens_read.append(tokens - cached)
        is_a_hit = trial.truth.evidence and self.dice.random() < self.recall(trial)
        text = trial.truth.answers[0] if is_a_hit else "I could not find it."
        return harness.Reply(text, "stop", input_tokens=tokens, cached_tokens=cached)

    def cached_tokens(self, trial):
        earlier = self.answered[trial.text[:160]]
        shared = 0
        for text in reversed(earlier):
            shared = max(shared, shared_characters(trial.text, text))
            if len(trial.text) - shared < QUESTION_CHARACTERS:
                break
        earlier.append(trial.text)
        rest = trial.text[shared:]
        is_short = len(rest) < 2000
        unread = (
            load_tokenizer("o200k_base").count(rest) if is_short else trial.prompt_tokens * len(rest) // len(trial.text)
        )
        return max(0, trial.prompt_tokens - unread) // BLOCK_TOKENS * BLOCK_TOKENS

    def recall(self, trial):
        settings, length, depth = self.spec.param, trial.prompt_tokens, trial.actual_depth
        if depth is None:
            return 1
        if length > settings.get("cliff", length) or (1 - depth) * length > settings.get("sees", length):
            return 0
        return simulator(depth, TAU, FLOOR) if settings.get("has_a_u") else settings.get("recall", 1)


def shared_characters(one, other):
    return bisect_left(range(1, len(one) + 1), True, key=lambda end: not other.startswith(one[:end]))


def gate(recall, wanted, **options):
    sides = [{"model": STAND_IN, "label": name, "param": {"recall": at}} for name, at in (("a", 0.99), ("b", recall))]
    return harness.gate(*sides, lengths="8k,32k", **options).verdict == wanted


def limit(settings, truth, **options):
    reach = harness.effective_length(harness.run(STAND_IN, param=settings, max_length="128k", **options))
    return covers(reach, truth) if truth else reach.high is None and reach.estimate == 128_000


def classic_map(**options):
    lengths, depths = np.linspace(1000, 128_000, 35).round().astype(int), np.linspace(0, 100, 35).round()
    return harness.run(STAND_IN, lengths=lengths.tolist(), depths=depths.tolist(), trials=1, **options).complete


def tau(**options):
    curve = harness.fit(harness.run(STAND_IN, param={"has_a_u": True}, **options)).groups[0].curves[-1]
    fitted = curve.models["simulator"]
    return "tau" not in fitted.undetermined and TAU / 2 <= fitted["tau"].estimate <= 2 * TAU


JOBS = {
    "Gate: equal, at 99%": partial(gate, 0.99, "pass"),
    "Gate: 99% against 98%": partial(gate, 0.98, "pass"),
    "Gate: a 20-point drop": partial(gate, 0.79, "regression"),
    "`limit`: sound": partial(limit, {}, None),
    "`limit`: a cliff at 100k": partial(limit, {"cliff": 100_000}, 100_000),
    "`limit`: only the last 24k are seen": partial(limit, {"sees": 24_000}, 24_000),
    "The classic map": classic_map,
    "τ at 16k": tau,
}


def one_run(job, task, seed):
    """The tokens that were read, controls and rechecks included, and whether the answer was the right one."""
    tokens_read.clear()
    with tempfile.TemporaryDirectory() as out:
        is_right = JOBS[job](task=task, seed=seed, out=out)
    return sum(tokens_read), is_right


def figures(pool, runs, job, task):
    tokens, right = np.array(list(pool.map(partial(one_run, job, task), range(runs)))).T
    return f"{np.median(tokens) / 1e6:.3g}M, {right.mean():.0%}"


if __name__ == "__main__":
    from benchmarks import facts  # The runs load the stand-in by this name, and count their tokens there.

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--tasks", nargs="+", default=["needle", "facts"])
    parser.add_argument("--only", default="", help="A part of the jobs' names")
    arguments = parser.parse_args()
    jobs = [job for job in JOBS if arguments.only in job]
    with ProcessPoolExecutor(2, initializer=logging.disable) as pool:
        rows = ([job, *(facts.figures(pool, arguments.runs, job, task) for task in arguments.tasks)] for job in jobs)
        print_table(f"Median tokens read, and right answers, in {arguments.runs} runs", ["Job", *arguments.tasks], rows)
