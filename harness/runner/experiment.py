"""A spec made concrete: its provider, tasks and plan, and what it will cost. Nothing is sent from here."""

import hashlib
import json
import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness.core.errors import InputError
from harness.core.tokens import load_tokenizer
from harness.core.trial import Point, Trial
from harness.providers import make_provider
from harness.runner.budget import Prices
from harness.runner.gauge import Gauge
from harness.runner.ledger import Ledger
from harness.runner.plans import make_plan
from harness.spec import Spec
from harness.store import Manifest, RunFolder, fingerprint
from harness.tasks import Task, make_tasks

BATCH_RATE = 0.5
TYPICAL_REPLY_TOKENS = 20
_TYPICAL_SEARCH_TRIALS = 400


@dataclass(frozen=True)
class Forecast:
    """What is still to be asked. Costs are in USD, before any saving from a cache, and None when unknown."""

    trials: int
    controls: int
    input_tokens: int
    cost: float | None
    cost_at_output_cap: float | None
    rough: bool
    """A search cannot know its trials in advance."""


class Experiment:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.provider = make_provider(spec)
        if spec.is_batched:
            from harness.providers.batch_services import batch_service

            batch_service(self.provider)  # It refuses a model that has none.
        self.prices = Prices(spec, self.provider)
        self.sized_by_server = spec.tokenizer == "server"
        self.tokenizer = load_tokenizer(
            spec.tokenizer if spec.tokenizer and not self.sized_by_server else self.provider.tokenizer
        )
        self.tasks = make_tasks(spec, self.tokenizer)
        self.plan = make_plan(spec, list(self.tasks.values()))
        self.controls = [point for task in self.tasks.values() for point in task.control_points]

    def build(self, point: Point) -> Trial:
        return self.tasks[point.task].build(point)

    def output_cap(self, task: Task) -> int:
        return self.spec.max_output_tokens or task.max_output_tokens or self.provider.max_output_tokens

    def apply_sizing(self, manifest: Manifest) -> None:
        for name, gauge in manifest.preflight.get("sizing", {}).items():
            self.tasks[name].target_tokens = Gauge(**gauge).ours_for

    @cached_property
    def manifest(self) -> Manifest:
        """Making it checks that the prompts can be built."""
        tasks = self.tasks.values()
        for task in tasks:
            task.check()
        first = next(iter(tasks))
        identity = fingerprint(
            self.spec,
            base_url=self.provider.address,
            tokenizer="server" if self.sized_by_server else self.tokenizer.digest,
            scorer=self.spec.scorer or first.scorer,
        )
        planned = [{**point._asdict(), "trials": trials} for point, trials in self.plan.cells().items()]
        return Manifest(
            self.spec.stored(),
            identity,
            digests={name: digest for task in tasks for name, digest in task.digests.items()},
            planned=[{name: value for name, value in cell.items() if name != "item"} for cell in planned],
            preflight={"output_cap": self.output_cap(first), "advertised_window": self.prices.window},
            remarks=list(dict.fromkeys(remark for task in tasks for remark in task.remarks())),
        )

    @cached_property
    def folder(self) -> RunFolder:
        """By default it is named after the experiment, so that the same command finds it again."""
        if self.spec.out:
            return RunFolder(self.spec.out.expanduser())
        # Which of Liu et al.'s files are read follows from the grid, and the grid may grow.
        inputs = {name: digest for name, digest in self.manifest.digests.items() if "/" not in name}
        identity = json.dumps([self.manifest.fingerprint, inputs, self.spec.shard], sort_keys=True)
        model = re.sub(r"[^\w.]+", "-", self.spec.model.rpartition("/")[2])[:40].strip("-")
        return RunFolder(Path("runs", f"{model}-{hashlib.sha256(identity.encode()).hexdigest()[:6]}"))

    def resume(self) -> Ledger:
        """What the folder already holds, provided that it is this experiment."""
        manifest = self.manifest
        if not self.folder.exists():
            return Ledger()
        ledger = Ledger(self.folder.lines())
        earlier = self.folder.manifest()
        if not ledger.entries and not earlier.batches:  # A first try that never got through binds nobody.
            return ledger
        differences = list(earlier.differences(manifest).values())
        if manifest.preflight["output_cap"] < earlier.preflight["output_cap"]:
            differences.append(f"--max-output-tokens (it may rise from {earlier.preflight['output_cap']}, not fall)")
        if differences:
            raise InputError(
                f"{self.folder.path} holds another experiment, which differs in {'; '.join(differences)}.\n"
                "Use the same options, or another --out."
            )
        manifest.digests = earlier.digests | manifest.digests
        manifest.preflight = earlier.preflight | manifest.preflight
        manifest.batches = earlier.batches
        self.apply_sizing(manifest)
        return ledger

    def forecast(self, ledger: Ledger) -> Forecast:
        controls = [point for point in self.controls if not ledger.is_settled(point)]
        todo = Counter(
            point._replace(depth=None, item=0)
            for point in self.plan.points(ledger)
            if not ledger.is_settled(point) and point not in controls
        )
        first = next(iter(self.tasks.values()))
        if self.spec.max_length and not ledger.entries:
            todo[first.point(None, self.spec.max_length // 2, None, 0)] = _TYPICAL_SEARCH_TRIALS
        sizes = [(self._typical_tokens(cell), count) for cell, count in todo.items()]
        sizes += [(self.build(point).prompt_tokens, 1) for point in controls]

        def cost(output: int) -> float | None:
            total = sum(self.prices.cost(tokens, output) * count for tokens, count in sizes)
            return total * (BATCH_RATE if self.spec.batch else 1) if self.prices.known else None

        cap = self.output_cap(first)
        tokens = sum(tokens * count for tokens, count in sizes)
        typical = cost(min(cap, TYPICAL_REPLY_TOKENS))
        return Forecast(todo.total(), len(controls), tokens, typical, cost(cap), bool(self.spec.max_length))

    def _typical_tokens(self, cell: Point) -> int:
        if cell.unit == "tokens":
            return cell.length
        task = self.tasks[cell.task]
        points = (point for item in range(min(task.items, 20)) for point, *_ in task.families(item))
        sample = [task.build(p).prompt_tokens for p in points if p._replace(depth=None, item=0) == cell]
        return sum(sample) // max(1, len(sample))
