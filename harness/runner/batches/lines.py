"""Trials as the lines of a batch and its results as replies, and the files of them that a user takes to a cluster."""

import hashlib
import json
import re
from collections.abc import AsyncIterator, Iterable
from pathlib import Path
from typing import NamedTuple

from harness.client.client import Effort
from harness.core.errors import InputError, MeasurementError, log
from harness.core.trial import Point, Reply, Trial
from harness.inputs.rows import json_objects
from harness.providers import Failure
from harness.providers.batch_services import BatchService, Results, openai_result, read_results, whole_rows
from harness.providers.wire import Json
from harness.runner.asker import Asker
from harness.runner.schedule import cache_marks, marked
from harness.store import Charge
from harness.store.lines import writing_to
from haystacks.text import read_text, reading

_OUR_REQUEST = re.compile(rb'\{"custom_id": "[0-9a-f]{32}", "method": "POST"')


class Request(NamedTuple):
    """One trial as a line of a batch, with what it may cost."""

    point: Point
    line: bytes
    reserve: Charge  # Not yet written, and not yet named.


class BatchRequests:
    """The translator of trials into a batch's lines, and of its results into replies."""

    def __init__(self, asker: Asker, service: BatchService, rate: float) -> None:
        self._asker = asker
        self._service = service
        self._provider = service.provider
        self._rate = rate

    async def of(self, families: Iterable[list[Point]]) -> AsyncIterator[Request]:
        """Give the request of each open trial that fits the window."""
        asker, build = self._asker, self._asker.build
        for family in asker.ledger.outstanding(families):
            # A batch's requests run in no set order, so only a haystack that all of them share is worth caching.
            takes_marks = self._provider.takes_cache_marks(asker.knowledge.learned.concessions)
            is_shared = asker.experiment.spec.pack or asker.experiment.tasks[family[0].task].shares_haystacks
            marks = cache_marks(map(build, family[1:])) if takes_marks and is_shared else ()
            for point in family:
                window = asker.window_for(point)
                trial = window.with_output_cap(marked(build(point), marks))
                if failure := window.foreseen_overflow(trial):
                    await asker.conclude(trial, failure, Effort(), window.output_cap)
                    continue
                body = self._provider.body(trial.conceding(asker.knowledge.learned.concessions))
                line = json.dumps(self._service.request(self._custom_id(trial), body)).encode()
                yield Request(point, line, asker.client.account.reserve_for(trial, "", self._rate))

    def result_for(self, trial: Trial, results: Results) -> Json | Failure | None:
        result = results.get(self._custom_id(trial))
        if result is None and self._asker.ledger.manifest.from_first_release:
            return results.get(self._custom_id(trial, with_parameters=False))
        return result

    def settle(self, trial: Trial, response: Json | Failure, attempt: str) -> tuple[Reply | Failure, Effort]:
        """Read the response, and put its bill in the place of the attempt's reserve."""
        client = self._asker.client
        result = client.guard.vet(self._read(response, trial), trial)
        spending = client.account.budget.spending
        if attempt not in spending.reserves:  # It left as a file, or before reserves were written down.
            spending.write(client.account.reserve_for(trial, attempt, self._rate))
        return result, Effort(attempts=1, saved=client.account.settle(spending.reserves[attempt], trial, result))

    def _read(self, response: Json | Failure, trial: Trial) -> Reply | Failure:
        if isinstance(response, Failure):
            return response
        try:
            with self._provider.failures():
                sent = self._provider.settings(trial.conceding(self._asker.knowledge.learned.concessions))
                return self._provider.reply(response, sent)
        except Failure as failure:
            return failure

    def _custom_id(self, trial: Trial, with_parameters: bool = True) -> str:
        """It covers the prompt, the model and its settings, so that another experiment's results are not taken."""
        identity = f"{self._provider.name} {trial.point.id} {trial.sha256}"
        if with_parameters and self._provider.spec.param:
            identity += " " + json.dumps(self._provider.spec.param, sort_keys=True)
        return hashlib.sha256(identity.encode()).hexdigest()[:32]


class BatchFiles:
    """The files of requests that a user runs elsewhere, and the files of results that come back."""

    def __init__(self, asker: Asker, service: BatchService) -> None:
        if not service.has_a_file_format:
            raise InputError("Batch files are in OpenAI's format, so they need openai:, responses: or completions:.")
        self._asker = asker
        self._requests = BatchRequests(asker, service, rate=1.0)
        self._caution = service.provider.caution_for_batch_files
        self.written = 0

    async def write(self, path: Path) -> None:
        """Write the open requests. They reserve nothing, but the caps still limit how many are written."""
        _refuse_to_overwrite(path)
        if self._caution:
            log.warning("%s", self._caution)
        self._asker.calibrate()
        budget = self._asker.client.account.budget
        tokens, cost, refusal = 0, 0.0, None
        partial = path.with_name(f".{path.name}.part")
        with writing_to(path.parent), partial.open("wb") as file:
            async for request in self._requests.of(self._families()):
                tokens += request.reserve.input_tokens
                cost += request.reserve.cost or 0
                if refusal := budget.refusal(tokens, cost):
                    break
                file.write(request.line + b"\n")
                self.written += 1
        if self.written:
            partial.replace(path)
        else:
            partial.unlink()
        if refusal:
            raise MeasurementError(f"Only {self.written:,} requests were written to {path}. {refusal}")

    async def read(self, path: Path) -> None:
        results = read_results(_result_rows(path), openai_result)
        controls = [[point] for point in self._asker.experiment.controls]
        answered = await self._conclude(controls, results)
        self._asker.calibrate()
        answered += await self._conclude(self._families(), results)
        self._asker.find_ceilings()
        if not answered:
            raise InputError(f"{path} answers none of this run's open requests. Use the options that wrote them.")

    def _families(self) -> Iterable[list[Point]]:
        """Every trial of the plan but those in a batch that a service still has."""
        experiment, ledger = self._asker.experiment, self._asker.ledger
        yield from ([point] for point in experiment.controls)
        taken = {*experiment.controls, *(point for batch in ledger.manifest.submissions for point in batch.points)}
        first_round = next(experiment.plan.rounds(ledger.progress), [])
        yield from ([point for point in family if point not in taken] for family in first_round)

    async def _conclude(self, families: Iterable[list[Point]], results: Results) -> int:
        asker = self._asker
        answered = 0
        for point in (point for family in asker.ledger.outstanding(families) for point in family):
            window = asker.window_for(point)
            trial = window.with_output_cap(asker.build(point))
            response = self._requests.result_for(trial, results)
            if response is not None:
                # Named after its content, so that reading a file twice does not bill it twice.
                digest = hashlib.sha256(repr(response).encode(errors="replace")).hexdigest()[:16]
                result, effort = self._requests.settle(trial, response, f"file-{digest}/{point.id}")
                await asker.conclude(trial, result, effort, window.output_cap)
                answered += 1
        return answered


def _refuse_to_overwrite(path: Path) -> None:
    if not path.exists():
        return
    with reading(path), path.open("rb") as file:
        start = file.read(100)
    if start and not _OUR_REQUEST.match(start):
        raise InputError(
            f"{path} exists, and is not a file of requests that ucurve wrote. Give --batch-requests another name, "
            "or read results with --batch-results."
        )


def _result_rows(path: Path) -> list[Json]:
    text = read_text(path)
    if text.lstrip().startswith("["):
        text = "\n".join(map(json.dumps, json_objects(text, str(path))))
    rows = whole_rows(text.encode())
    if not rows:
        raise InputError(f"{path} is not in the format of OpenAI's batch results: no line of it has a custom_id.")
    if all("body" in row and "response" not in row for row in rows):
        raise InputError(f"{path} holds requests, and not results. Give the file that was made by running it.")
    return rows
