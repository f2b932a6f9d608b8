"""What the harness itself costs, beside the bare SDK and, if NIAH names its command, needlehaystack 2.0."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks.common import ROOT, UCURVE, cost_of, print_table
from harness import Spec
from harness.runner.experiment import Experiment

DEPTHS = list(range(0, 101, 10))
REPEATS = 3


@contextmanager
def server(delay, has_a_cache=False):
    command = [sys.executable, ROOT / "benchmarks/instant_server.py", str(delay), *["cached"] * has_a_cache]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield f"http://127.0.0.1:{process.stdout.readline().strip()}/v1"


def ucurve(url, length, items, concurrency=16, task="needle"):
    options = f"--lengths {length} --depths {','.join(map(str, DEPTHS))} --trials {items} --concurrency {concurrency}"
    options += f" --task {task}"
    with tempfile.TemporaryDirectory() as folder:
        return cost_of([*UCURVE, *f"run --model openai:m --base-url {url} --no-report {options}".split()], folder)


def bare_sdk(url, length, items, concurrency=16):
    task = Experiment(Spec(model="sim")).tasks["needle"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "prompt").write_text(task.build(task.point(None, length, 0.5, 0)).text)
        arguments = [url, "prompt", items * len(DEPTHS), concurrency]
        return cost_of([sys.executable, ROOT / "benchmarks/bare_sdk.py", *arguments], folder)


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
        costs = [min(runs, key=lambda cost: cost.cpu) for runs in zip(*rounds, strict=True)]
        trials = items * len(DEPTHS)
        cells = [f"{cost.cpu / trials * 1000:.1f} ms, {cost.megabytes:.0f} MB" for cost in costs]
        yield [f"{length:,} × {trials:,}", *cells, *["not run"] * ("NIAH" not in os.environ)]


def cpu_of_one_more(tool, url, sizes=(10, 50)):
    """The difference between two runs leaves out what is done once, such as writing and counting the filler."""
    few, many = (min(tool(url, 1_000_000, items).cpu for _ in range(REPEATS)) for items in sizes)
    return (many - few) / ((sizes[1] - sizes[0]) * len(DEPTHS))


def facts_row():
    """Each 24 more trials a cell take another haystack, so the writing of those is part of the figure."""
    with server(delay=0, has_a_cache=True) as url:
        tools = partial(ucurve, task="facts"), bare_sdk
        ours, bare = (cpu_of_one_more(tool, url, sizes=(72, 144)) * 1000 for tool in tools)
    return ["CPU for one more `facts` trial of 1M tokens", f"{ours:.1f} ms; the bare SDK, {bare:.1f} ms"]


def other_rows(url):
    with tempfile.TemporaryDirectory() as folder:
        start = min(cost_of([*UCURVE, "--help"], folder).wall for _ in range(7))
    yield ["`ucurve --help`", f"{start:.2f} s"]
    with server(delay=1) as slow:
        ours, bare = (11_000 / 256 / tool(slow, 2000, 1000, concurrency=256).wall for tool in (ucurve, bare_sdk))
    yield ["11,000 calls of 1 s, 256 in flight", f"{ours:.0%} of the ideal rate; the bare SDK, {bare:.0%}"]
    ours, bare = (cpu_of_one_more(tool, url) * 1000 for tool in (ucurve, bare_sdk))
    yield ["CPU for one more trial of 1M tokens", f"{ours:.1f} ms; the bare SDK, {bare:.1f} ms"]
    yield facts_row()
    small, large = ucurve(url, 2000, 200), ucurve(url, 2000, 2000)
    growth = f"{large.wall / small.wall:.1f} × the time, {small.megabytes:.0f} to {large.megabytes:.0f} MB"
    yield ["22,000 trials against 2,200", growth]


if __name__ == "__main__":
    with server(delay=0) as url:
        header = ["Tokens × trials", "ucurve", "Bare SDK", "needlehaystack 2.0"]
        print_table("CPU of the whole process for each trial, and peak memory", header, cpu_rows(url))
        print_table("Start-up, throughput and growth", ["Case", "Measured"], other_rows(url))
