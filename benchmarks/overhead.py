"""What the harness itself costs, beside the bare SDK and, if NIAH names its command, needlehaystack 2.0."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from benchmarks.common import ROOT, UCURVE, cost_of, met, print_table
from harness import Spec
from harness.runner.experiment import Experiment

DEPTHS = list(range(0, 101, 10))
REPEATS = 3


@contextmanager
def server(delay):
    command = [sys.executable, ROOT / "benchmarks/instant_server.py", str(delay)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield f"http://127.0.0.1:{process.stdout.readline().strip()}/v1"


def ucurve(url, length, items, concurrency=16):
    options = f"--lengths {length} --depths {','.join(map(str, DEPTHS))} --trials {items} --concurrency {concurrency}"
    with tempfile.TemporaryDirectory() as folder:
        return cost_of([*UCURVE, *f"run --model openai:m --base-url {url} --no-report {options}".split()], folder)


def bare_sdk(url, length, items):
    task = Experiment(Spec(model="sim")).tasks["needle"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "prompt").write_text(task.build(task.point(None, length, 0.5, 0)).text)
        return cost_of([sys.executable, ROOT / "benchmarks/bare_sdk.py", url, "prompt", items * len(DEPTHS)], folder)


def needlehaystack(url, length, items):
    model = {
        "id": "m",
        "runtime": {"sdk": "openai-python", "api": "chat_completions"},
        "client": {"api_key_env": "OPENAI_API_KEY"},
        "request": {"model": "m"},
    }
    run = {
        "run_name": "r",
        "model": "model.yaml",
        "task": {"type": "uuid"},
        "haystack": {"type": "files", "path": "PaulGrahamEssays"},
        "sweep": {"context_lengths": [length], "depth_percents": DEPTHS, "seeds": list(range(items))},
        "runner": {"concurrency": 16},
        "store": {"type": "jsonl", "path": "out.jsonl"},
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.yaml").write_text(json.dumps(model))
        Path(folder, "run.yaml").write_text(json.dumps(run))
        cost = cost_of(
            [os.environ["NIAH"], "run", "run.yaml"], folder, {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "unused"}
        )
        rows = map(json.loads, Path(folder, "out.jsonl").read_text().splitlines())
        assert sum(row["status"] == "ok" for row in rows) == items * len(DEPTHS)
        return cost


def cpu_rows(url):
    tools = [ucurve, bare_sdk, *[needlehaystack] * ("NIAH" in os.environ)]
    for length, items in ((2000, 100), (128_000, 100), (1_000_000, 10)):
        # Taking turns, and keeping each one's best, evens out a noisy machine.
        rounds = [[tool(url, length, items) for tool in tools] for _ in range(REPEATS)]
        ours, bare, *rival = costs = [min(runs, key=lambda cost: cost.cpu) for runs in zip(*rounds, strict=True)]
        cells = [f"{cost.cpu / (items * 11) * 1000:.1f} ms, {cost.megabytes:.0f} MB" for cost in costs]
        if length == 128_000:
            verdict = (
                f"{ours.cpu / bare.cpu:.2f} × the SDK: {met(ours.cpu <= 1.5 * bare.cpu and ours.megabytes <= 400)}"
            )
        elif rival:
            speed = rival[0].cpu / ours.cpu
            is_met = speed >= 1 if length == 2000 else speed >= 3 and ours.megabytes < rival[0].megabytes
            verdict = f"{speed:.2f} × as fast as needlehaystack: {met(is_met)}"
        else:
            verdict = "needs NIAH"
        yield [f"{length:,} × {items * 11:,}", *cells, *["not run"] * (not rival), verdict]


def other_rows(url):
    with tempfile.TemporaryDirectory() as folder:
        start = min(cost_of([*UCURVE, "--help"], folder).wall for _ in range(7))
    yield ["`ucurve --help`", f"{start:.2f} s", "about 0.3 s", met(start <= 0.35)]
    with server(delay=1) as slow:
        share = 11_000 / 256 / ucurve(slow, 2000, 1000, concurrency=256).wall
    yield ["11,000 calls of 1 s, 256 in flight", f"{share:.0%} of the ideal rate", "≥ 80%", met(share >= 0.8)]
    small, large = ucurve(url, 2000, 200), ucurve(url, 2000, 2000)
    growth = f"{large.wall / small.wall:.1f} × the time, {small.megabytes:.0f} to {large.megabytes:.0f} MB"
    is_met = large.wall <= 10 * small.wall and large.megabytes <= 1.25 * small.megabytes
    yield ["22,000 trials against 2,200", growth, "≤ 10 ×, much the same memory", met(is_met)]


if __name__ == "__main__":
    with server(delay=0) as url:
        header = ["Tokens × trials", "ucurve", "Bare SDK", "needlehaystack 2.0", "Target"]
        print_table("CPU of the whole process for each trial, and peak memory", header, cpu_rows(url))
        print_table("Start-up, throughput and growth", ["Case", "Measured", "Target", ""], other_rows(url))
