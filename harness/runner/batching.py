"""Asking through a batch service or a batch file. The replies meet the same checks and caps as live ones."""

import asyncio
import hashlib
import json
import logging
from collections.abc import AsyncIterator, Iterable, Iterator
from pathlib import Path
from typing import Protocol

from tenacity import AsyncRetrying, retry_if_exception, stop_after_attempt, wait_random_exponential

from harness.core.errors import InputError, MeasurementError
from harness.core.rows import json_objects
from harness.core.trial import Point, Record, Reply, Trial
from harness.providers.base import Failure, Kind
from harness.providers.batch_services import Results, batch_service, read_openai_results
from harness.providers.remote import Json
from harness.runner.budget import Budget, Spend
from harness.runner.caller import Bill
from harness.runner.examiner import Examiner
from harness.runner.experiment import BATCH_RATE, Experiment
from harness.runner.ledger import Ledger
from harness.runner.plans import Round
from harness.runner.schedule import cache_marks, marked
from haystacks.text import read_text

MAX_POLL_SECONDS = 60

log = logging.getLogger(__name__)


class Books(Protocol):
    """What batching needs of the session."""

    experiment: Experiment
    ledger: Ledger
    budget: Budget
    examiners: dict[str, Examiner]

    def record(self, record: Record) -> None: ...
    def outstanding(self, families: Round) -> Round: ...
    def calibrate(self) -> None: ...


async def run_batched(books: Books) -> None:
    spec, batcher = books.experiment.spec, Batcher(books)
    if spec.batch_requests:
        await batcher.write_requests(spec.batch_requests)
    elif spec.batch_results:
        await batcher.read_results(spec.batch_results)
    else:
        await batcher.collect()  # What an earlier process submitted is already paid for.
        if spec.batch:
            await batcher.submit()
            await batcher.collect()
    if batcher.refusal:
        raise batcher.refusal


class Batcher:
    def __init__(self, books: Books) -> None:
        self._books = books
        self._experiment = experiment = books.experiment
        self._service = batch_service(experiment.provider)
        self._provider = self._service.provider
        self._pending = experiment.manifest.batches
        self._rate = 1.0 if experiment.spec.batch_requests or experiment.spec.batch_results else BATCH_RATE
        self._reserved: dict[str, Spend] = {}
        self.refusal: MeasurementError | None = None

    async def submit(self) -> None:
        ids: list[str] = []
        lines: list[bytes] = []
        size = 0
        async for trial, line in self._requests():
            if lines and (len(lines) == self._service.max_requests or size + len(line) >= self._service.max_bytes):
                await self._send(ids, lines)
                ids, lines, size = [], [], 0
            ids.append(trial.point.id)
            lines.append(line)
            size += len(line) + 1
        if lines:
            await self._send(ids, lines)

    async def collect(self) -> None:
        pause = 0.25
        while self._pending:
            for batch_id, ids in list(self._pending.items()):
                results = await self._poll(batch_id)
                if results is not None:
                    missing = results.get("", Failure(Kind.PASSING, "The batch ended with no result for this trial."))
                    await self._settle(self._points(set(ids)), results, missing)
                    del self._pending[batch_id]
                    self._experiment.folder.save(self._experiment.manifest)
            if self._pending:
                await asyncio.sleep(pause := min(MAX_POLL_SECONDS, pause * 1.5))

    async def write_requests(self, path: Path) -> None:
        self._books.calibrate()
        with path.open("wb") as file:
            async for _, line in self._requests():
                file.write(line + b"\n")

    async def read_results(self, path: Path) -> None:
        try:
            results = read_openai_results(json_objects(read_text(path), str(path)))
        except (KeyError, AttributeError) as error:
            raise InputError(f"{path} is not in the format of OpenAI's batch results: {error!r}.") from None
        settled = await self._settle(self._experiment.controls, results)
        self._books.calibrate()
        if not settled + await self._settle(self._points(), results):
            raise InputError(f"{path} answers none of this run's open requests. Use the options that wrote them.")

    def _families(self) -> Iterator[list[Point]]:
        controls = self._experiment.controls
        yield from self._books.outstanding([point] for point in controls)
        for families in self._experiment.plan.rounds(self._books.ledger):
            yield from self._books.outstanding(family for family in families if family[0] not in controls)

    def _points(self, ids: set[str] | None = None) -> list[Point]:
        return [point for family in self._families() for point in family if ids is None or point.id in ids]

    async def _requests(self) -> AsyncIterator[tuple[Trial, bytes]]:
        """Each open trial that fits the window, until the budget is taken up."""
        books, build = self._books, self._experiment.build
        for family in self._families():
            # A batch's requests run in no set order, so only a haystack that all of them share is worth caching.
            marks = cache_marks(family, build) if self._provider.marks_cache and self._experiment.spec.pack else ()
            for point in family:
                examiner = books.examiners[point.task]
                trial = examiner.with_cap(marked(build(point), marks))
                if failure := examiner.foreseen_overflow(trial):
                    books.record(await examiner.conclude(trial, failure, Bill()))
                    continue
                most = self._experiment.prices.most(examiner.gauge.most(trial.prompt_tokens), trial.max_output_tokens)
                spend = Spend(most.tokens, most.cost * self._rate)
                if not books.budget.allows(spend):
                    self.refusal = books.budget.refusal(spend)
                    return
                books.budget.commit(spend)
                self._reserved[point.id] = spend
                request = self._service.request(self._custom_id(trial), self._provider.body(trial))
                yield trial, json.dumps(request).encode()

    async def _send(self, ids: list[str], lines: list[bytes]) -> None:
        # Not retried: a second try after a lost answer could start the same batch twice.
        try:
            with self._provider.failures():
                batch_id = await self._service.submit(lines)
        except Failure as failure:
            raise MeasurementError(f"The batch was not accepted. {failure}") from None
        self._pending[batch_id] = ids
        self._experiment.folder.save(self._experiment.manifest)
        log.warning(
            "Submitted batch %s, of %d requests. If you stop, the same command picks it up.", batch_id, len(ids)
        )

    async def _settle(self, points: Iterable[Point], results: Results, missing: Json | Failure | None = None) -> int:
        settled = 0
        for [point] in self._books.outstanding([point] for point in points):
            examiner = self._books.examiners[point.task]
            trial = examiner.with_cap(self._experiment.build(point))
            if (response := results.get(self._custom_id(trial), missing)) is None:
                continue
            bill, result = Bill(attempts=1), self._read(response, trial)
            if isinstance(result, Reply):
                bill.charge(self._experiment.prices, result, examiner.gauge.expected(trial.prompt_tokens), self._rate)
            self._books.budget.commit(bill.spend - self._reserved.pop(point.id, Spend()))
            self._books.record(await examiner.conclude(trial, result, bill))
            settled += 1
        return settled

    def _read(self, response: Json | Failure, trial: Trial) -> Reply | Failure:
        try:
            with self._provider.failures():
                if isinstance(response, Failure):
                    raise response
                return self._provider.reply(response, self._provider.settings(trial))
        except Failure as failure:
            return failure

    def _custom_id(self, trial: Trial) -> str:
        """It covers the prompt and the model, so that another experiment's results cannot be taken for ours."""
        return hashlib.sha256(f"{self._provider.name} {trial.point.id} {trial.sha256}".encode()).hexdigest()[:32]

    async def _poll(self, batch_id: str) -> Results | None:
        async def attempt() -> Results | None:
            with self._provider.failures():
                async with asyncio.timeout(self._experiment.spec.timeout):
                    return await self._service.collect(batch_id)

        retrying = AsyncRetrying(
            retry=retry_if_exception(lambda error: isinstance(error, Failure) and error.kind is not Kind.FATAL),
            stop=stop_after_attempt(self._experiment.spec.retries + 1),
            wait=wait_random_exponential(max=MAX_POLL_SECONDS),
            reraise=True,
        )
        try:
            return await retrying(attempt)
        except Failure as failure:
            raise MeasurementError(f"Cannot collect batch {batch_id}. {failure}") from None
