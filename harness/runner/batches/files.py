"""Asking through files in OpenAI's batch format, which the user takes to a cluster and brings back."""

import hashlib
import json
import re
from collections.abc import Iterable
from pathlib import Path

from harness.core.errors import InputError, MeasurementError
from harness.core.trial import Point
from harness.inputs.rows import json_objects
from harness.providers.batch_services import BatchService, Results, openai_result, read_results, whole_rows
from harness.providers.wire import Json
from harness.runner.asker import Asker
from harness.runner.batches.requests import BatchRequests
from harness.store.lines import writing_to
from haystacks.text import read_text, reading

_OUR_REQUEST = re.compile(rb'\{"custom_id": "[0-9a-f]{32}", "method": "POST"')


class BatchFiles:
    def __init__(self, asker: Asker, service: BatchService) -> None:
        if not service.has_a_file_format:
            raise InputError("Batch files are in OpenAI's format, so they need openai:, responses: or completions:.")
        self._asker = asker
        self._requests = BatchRequests(asker, service, rate=1.0)
        self.written = 0

    async def write(self, path: Path) -> None:
        """ucurve does not send these, so they reserve nothing. The caps still limit how many are written."""
        _refuse_to_overwrite(path)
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
            trial = window.with_output_cap(asker.experiment.build(point))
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
