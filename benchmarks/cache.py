"""How much of the prompts a server with a prefix cache has to read. --local adds wall time on a real model."""

import argparse
import os
import tempfile
from typing import NamedTuple

import harness
from benchmarks.common import UCURVE, cost_of, print_table
from tests import reader
from tests.calls import count
from tests.replies import Say
from tests.server import Server

MODELS = {
    "openai:self-hosted": "any prefix (vLLM, llama.cpp)",
    "openai:gpt-6-sol": "marked prefixes (OpenAI)",
    "anthropic:claude-sonnet-5-6": "marked prefixes (Anthropic)",
}


class Reading(NamedTuple):
    share: float
    unread_writes: int


class PrefixCache:
    """A prefix can be read once a request that wrote it has been answered."""

    def __init__(self, automatic):
        self.automatic = automatic
        self.stored = set()
        self.reused = set()

    def __call__(self, call):
        prompt, content = call.prompt, call.body["messages"][-1]["content"]
        if self.automatic:
            offered = [prompt]
            found = [os.path.commonprefix([prompt, earlier]) for earlier in self.stored.copy()]  # noqa: RUF071
        else:
            parts = [] if isinstance(content, str) else content
            offered = [
                "".join(part["text"] for part in parts[: n + 1]) for n, part in enumerate(parts) if len(part) > 2
            ]
            found = [prefix for prefix in offered if prefix in self.stored]
        longest = max(found, key=len, default="")
        say = Say(reader.perfect(prompt), cached=count(longest))
        self.reused.add(longest)
        self.stored.update(offered)
        return say


def share_read(model, pack, length, items, out):
    prefixes = PrefixCache(automatic="self-hosted" in model)
    with Server(prefixes) as server:
        grid = {"lengths": length, "depths": range(0, 101, 10), "trials": items, "pack": pack}
        run = harness.run(harness.Spec(model=model, base_url=server.url, price="1,0,0.1", out=out, **grid))
    trials = harness.load(run).dropna(subset="depth")
    unread = 0 if prefixes.automatic else len(prefixes.stored - prefixes.reused)
    return Reading(1 - trials["cached_tokens"].sum() / trials["input_tokens"].sum(), unread)


def loopback_rows():
    for model, kind in MODELS.items():
        with tempfile.TemporaryDirectory() as folder:
            plain, packed = (share_read(model, pack, 32_000, 8, f"{folder}/{pack}").share for pack in (False, True))
        yield [kind, f"{plain:.1%}", f"{packed:.1%}"]


def local_rows():
    """With the question first and another key each time, no prefix is shared: that is the cost with no cache."""
    command = "run --model local:HuggingFaceTB/SmolLM2-135M-Instruct --task kv --kv-format short --lengths 1500"
    command += " --depths 0,10,20,30,40,50,60,70,80,90,100 --trials 1 --max-output-tokens 36 --no-report --out run"
    for name, flags in {"Nothing shared": "--pack --question-at both", "Unpacked": "", "Packed": "--pack"}.items():
        with tempfile.TemporaryDirectory() as folder:
            cost_of([*UCURVE, *command.split(), *flags.split()], folder)
            yield [name, f"{harness.load(f'{folder}/run').dropna(subset='depth')['latency'].sum():.0f} s"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--local", action="store_true")
    header = ["The server caches", "Unpacked", "Packed"]
    print_table("Share of tokens read, at 32k and 11 depths", header, loopback_rows())
    if parser.parse_args().local:
        print_table("SmolLM2-135M, 11 depths of 1,500 tokens", ["Prompts", "Wall time"], local_rows())
