"""`ucurve check` beside tool-eval-bench: real runs over HTTP, on stand-ins that advertise 131,072 tokens."""

import argparse
import os
import re
import subprocess
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import fmean

import harness
from benchmarks.common import print_table
from tests.deployment import NAME, Deployment, recall_above
from tests.server import Server

# Each has its settings and, if it is at fault, the cause and the length up to which it works.
CASES = {
    "Sound": ({}, None, None),
    "Sound, with 99% recall": ({"recall": recall_above(0, 0.99)}, None, None),
    "Sound, thinking for 900 tokens": ({"thinks_for": 900}, None, None),
    "Sound, with no cache": ({"has_a_cache": False}, None, None),
    "Sound, with no cache and 99% recall": ({"has_a_cache": False, "recall": recall_above(0, 0.99)}, None, None),
    "Sound, answering one question at a time": ({"most_questions": 1}, None, None),
    "Refuses above 32k": ({"refuses_above": 32_768}, "refused", 32_768),
    "Cuts at 32k": ({"cuts_at": 32_768}, "truncated", 32_768),
    "Sees only the last 24k": ({"sees_the_last": 24_000}, "sees_only_the_end", 24_000),
    "Garbage above 50k": ({"garbage_above": 50_000}, "degenerate", 50_000),
    "A cliff at 100k": ({"recall": recall_above(100_000, 0)}, "recall", 100_000),
    "60% recall above 40k": ({"recall": recall_above(40_000, 0.6)}, "recall", 40_000),
    "The same, with no cache": ({"recall": recall_above(40_000, 0.6), "has_a_cache": False}, "recall", 40_000),
    "Crashes above 50k": ({"crashes_above": 50_000}, "crash", 50_000),
    "Its cache loses half, above 20k": ({"recall_when_warm": 0.5, "cache_is_bad_above": 20_000}, "cache", 20_000),
}
# For a word of each of the rival's questions, where its answer stands.
RIVALS_NEEDLES = {
    "Helios": r"Helios relay is ([\w-]+)",
    "Warehouse": r"Warehouse 7 recorded exactly (\d+)",
    "Brightwater": r"Brightwater substation is ([\w-]+)",
    "Kestrel": r"recalibrated on the (\d+)th",
}
CHARACTERS_A_TOKEN = 4.6  # About what real tokenizers make of both tools' filler.


class ForBoth(Deployment):
    def look_up(self, prompt):
        if "</document>" not in prompt:
            return super().look_up(prompt)
        question = prompt.rpartition("</document>")[2]
        return [re.search(needle, prompt) for word, needle in RIVALS_NEEDLES.items() if word in question]


def is_near(length, truth):
    return length is not None and 2 / 3 * truth <= length <= 5 / 4 * truth


def ours(server, folder, seed, cause, truth):
    result = harness.check(server.root, out=folder, seed=seed)
    is_right = result.verdict == "pass"
    if cause:
        is_right = (result.verdict, result.cause) == ("fault", cause) and is_near(result.works_up_to, truth)
    return is_right, result.verdict


def rivals(program, server, folder, seed, cause, truth):
    """It has no verdict and no cause, so it counts as right if its effective context alone is near the truth."""
    command = [program, "--needle-only", "--base-url", server.root, "--model", NAME, "--seed", str(seed), "--no-live"]
    done = subprocess.run(command, cwd=folder, env=os.environ | {"HOME": folder}, capture_output=True, text=True)
    stated = re.search(r"Effective context: (?:none|~([\d,]+))", done.stdout)
    assert stated, done.stdout + done.stderr
    length = int(stated[1].replace(",", "")) if stated[1] else None
    return is_near(length, truth or Deployment.window), f"exit {done.returncode}"


def one_run(tool, case, seed):
    settings, cause, truth = CASES[case]
    with Server() as server, tempfile.TemporaryDirectory() as folder:
        deployment = ForBoth(seed=seed, characters_a_token=CHARACTERS_A_TOKEN, **settings).serve(server)
        return *tool(server, folder, seed, cause, truth), deployment.read / deployment.window


def figures(pool, runs, tool, case):
    right, endings, windows = zip(*pool.map(partial(one_run, tool, case), range(runs)), strict=True)
    counted = ", ".join(f"{times} {ending}" for ending, times in Counter(endings).most_common())
    return [f"{fmean(right):.0%}", counted, f"{fmean(windows):.1f} ({max(windows):.1f})"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--rival", metavar="PROGRAM", help="The path of tool-eval-bench. Without it, it is left out")
    parser.add_argument("--only", default="", help="A part of the cases' names")
    arguments = parser.parse_args()
    os.environ["no_proxy"] = "127.0.0.1"
    tools = {"ucurve": ours} | ({"tool-eval-bench": partial(rivals, arguments.rival)} if arguments.rival else {})
    columns = [f"{tool}: {name}" for tool in tools for name in ("right", "endings", "windows read, mean (most)")]
    with ProcessPoolExecutor(2) as pool:
        rows = (
            [case, *(cell for tool in tools.values() for cell in figures(pool, arguments.runs, tool, case))]
            for case in CASES
            if arguments.only in case
        )
        print_table(f"{arguments.runs} runs a case", ["The deployment", *columns], rows)
