"""Asking through a batch service.

1. Reserve each request, and note in the folder that a batch is about to be submitted.
2. Submit it, and store its id. If the answer is lost, look the batch up on the service. Never submit it again blind.
3. Wait for it to end. Its replies then meet the same checks as live ones.
4. If a cap or the service's queue held some trials back, go round again.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TypeVar

from tenacity import AsyncRetrying, retry_if_exception, stop_after_attempt, stop_after_delay, wait_random_exponential

from harness.client import client as model_client
from harness.client.client import Effort
from harness.client.pricing import BATCH_RATE
from harness.core.errors import MeasurementError, log
from harness.core.trial import Point, Reply, Trial
from harness.providers import Failure, Kind
from harness.providers.base import CURED_BY_WAITING
from harness.providers.batch_services import BatchService, EndedBatch, is_queue_full, queue_limit
from harness.runner.asker import Asker
from harness.runner.batches.lines import BatchRequests, Request
from harness.runner.plan import Round
from harness.store.manifest import Submission

T = TypeVar("T")

_LONGEST_POLL_SECONDS = 60


class Batches:
    """The asking of a run's trials through a batch service, so that no batch is paid for twice."""

    def __init__(self, asker: Asker, service: BatchService) -> None:
        self._asker = asker
        self._service = service
        self._requests = BatchRequests(asker, service, BATCH_RATE)
        self._ledger = asker.ledger
        self._manifest = asker.ledger.manifest
        self._account = asker.client.account
        self._knowledge = asker.knowledge

    async def collect_earlier(self) -> None:
        """Collect what an earlier command submitted and paid for. What failed in it may be asked again now."""
        if unconfirmed := self._ledger.folder.unconfirmed_submission():
            is_stored = any(batch.tag == unconfirmed.tag for batch in self._manifest.submissions)
            if not is_stored and not await self._find_again(unconfirmed):
                self._waive(unconfirmed)
            self._ledger.folder.submitting.unlink(missing_ok=True)
        points = [point for batch in self._manifest.submissions for point in batch.points]
        await self._collect_all()
        self._ledger.failed -= {point.id for point in points}
        for window in self._asker.windows.values():  # The server may have been mended since.
            window.forget_overflows()

    async def ask_all(self, families: Round) -> None:
        families = list(families)
        while await self._submit_what_fits(families):
            await self._collect_all()

    async def _submit_what_fits(self, families: Round) -> bool:
        queue = self._knowledge.learned.batch_queue_tokens
        batch: list[Request] = []
        queued = size = tokens = 0
        cost = 0.0
        async for request in self._requests.of(families):
            if len(batch) == self._service.max_requests or size + len(request.line) >= self._service.max_bytes:
                await self._submit(batch)
                batch, size, tokens, cost = [], 0, 0, 0.0
            tokens += request.reserve.input_tokens
            cost += request.reserve.cost or 0
            refusal = self._account.budget.refusal(tokens, cost)
            if refusal and not queued:
                raise refusal
            if refusal or (queue and queued and queued + request.reserve.input_tokens > queue):
                break
            batch.append(request)
            size += len(request.line) + 1
            queued += request.reserve.input_tokens
        await self._submit(batch)
        return queued > 0

    async def _submit(self, requests: list[Request]) -> None:
        if not requests:
            return
        folder, budget = self._ledger.folder, self._account.budget
        budget.seek_consent(sum(request.reserve.cost or 0 for request in requests))
        lines = [request.line for request in requests]
        points = [request.point for request in requests]
        try:
            upload = await self._patiently(lambda: self._service.upload(lines))
        except Failure as failure:
            raise MeasurementError(f"The batch's requests were not accepted. {failure.explanation}") from None
        experiment = self._asker.experiment
        cap = max(map(experiment.output_cap, experiment.tasks.values()))
        submission = Submission(tag=budget.new_name(), points=points, output_cap=cap, time=time.time(), upload=upload)
        folder.announce(submission)
        for request in requests:
            budget.spending.write(replace(request.reserve, attempt=_attempt(submission, request.point)))
        self._asker.sent.update(point.id for point in points)
        try:
            # Only what was certainly turned away is tried again.
            batch_id = await self._patiently(lambda: self._service.submit(lines, upload), only_if_turned_away=True)
        except Failure as failure:
            await self._after_failed_submission(submission, failure)
        else:
            self._remember(submission, batch_id)
            size = len(points)
            log.warning(f"Submitted batch {batch_id}, of {size} requests. If you stop, the same command picks it up.")
        folder.submitting.unlink(missing_ok=True)

    async def _after_failed_submission(self, submission: Submission, failure: Failure) -> None:
        if failure.turned_away:
            can_shrink = self._shrink_queue(submission, failure)
            self._waive(submission)
            self._ledger.folder.submitting.unlink()
            if not can_shrink:
                raise MeasurementError(f"The batch was not accepted. {failure.explanation}")
        elif not await self._find_again(submission):
            raise MeasurementError(
                f"The service did not confirm the batch, and does not list it yet. {failure.explanation} "
                "The same command looks for it again, and submits it only if it is not there."
            )

    async def _find_again(self, submission: Submission) -> bool:
        known = {*self._manifest.collected_batches, *(batch.batch_id for batch in self._manifest.submissions)}
        try:
            for batch_id in await self._patiently(lambda: self._service.candidates(submission)):
                if batch_id not in known and (self._service.tags_batches or await self._answers(batch_id, submission)):
                    self._remember(submission, batch_id)
                    log.warning("Found batch %s again on the service, so it is not submitted twice.", batch_id)
                    return True
        except Failure as failure:
            raise MeasurementError(
                f"A batch of {len(submission.points):,} requests may have been submitted, and the service cannot say. "
                f"{failure.explanation} Run the same command later. If you are sure that the service has no such "
                f"batch, delete {self._ledger.folder.submitting} first."
            ) from None
        return False

    async def _answers(self, batch_id: str, submission: Submission) -> bool:
        """Whether a batch of the right age and size is this one, which shows only when it has ended."""
        results = (await self._wait_for(batch_id)).results
        trials = map(self._asker.build, submission.points)
        return any(self._requests.result_for(trial, results) is not None for trial in trials)

    def _remember(self, submission: Submission, batch_id: str) -> None:
        submission.batch_id = batch_id
        self._manifest.submissions.append(submission)
        self._ledger.save_manifest()

    async def _collect_all(self) -> None:
        for submission in list(self._manifest.submissions):
            batch_id = submission.batch_id
            assert batch_id
            try:
                ended = await self._wait_for(batch_id)
            except Failure as failure:
                if failure.status != 404:
                    raise MeasurementError(f"Cannot collect batch {batch_id}. {failure.explanation}") from None
                ended = EndedBatch(otherwise=Failure(Kind.TRANSIENT, f"The service has lost batch {batch_id}."))
            if self._shrink_queue(submission, ended.otherwise):
                self._waive(submission)
            else:
                await self._conclude(submission, ended)
            self._manifest.submissions.remove(submission)
            self._manifest.collected_batches.append(batch_id)
            self._ledger.save_manifest()
        self._asker.find_ceilings()

    async def _conclude(self, submission: Submission, ended: EndedBatch) -> None:
        provider = self._service.provider
        sent_with = self._knowledge.learned.concessions
        # Every bill is settled first, so that the reserves leave room for a second opinion on a reply.
        settled = [(point, *self._settle(point, submission, ended)) for point in submission.points]
        for point, result, effort in settled:
            concessions = provider.conceding(result, sent_with) if isinstance(result, Failure) else sent_with
            if concessions != sent_with and concessions.cap_field == sent_with.cap_field:
                self._knowledge.note_concessions(concessions)  # The trial stays open, for the next batch.
            elif not self._ledger.progress.is_settled(point):
                cap = min(submission.output_cap, self._asker.window_for(point).output_cap)
                await self._asker.conclude(self._as_submitted(point, submission), result, effort, cap)

    def _settle(self, point: Point, submission: Submission, ended: EndedBatch) -> tuple[Reply | Failure, Effort]:
        trial = self._as_submitted(point, submission)
        response = self._requests.result_for(trial, ended.results)
        attempt = _attempt(submission, point)
        return self._requests.settle(trial, ended.otherwise if response is None else response, attempt)

    def _as_submitted(self, point: Point, submission: Submission) -> Trial:
        trial = self._asker.window_for(point).with_output_cap(self._asker.build(point))
        return replace(trial, max_output_tokens=min(trial.max_output_tokens, submission.output_cap))

    def _shrink_queue(self, submission: Submission, failure: Failure) -> bool:
        """Whether the batch was too large for the account's queue, and can go again in smaller parts."""
        if not is_queue_full(failure) or len(submission.points) < 2:
            return False
        sizes = (self._knowledge.most_tokens(self._asker.build(point)) for point in submission.points)
        tokens = sum(sizes)
        stated = queue_limit(failure) or tokens
        # A batch within the stated limit was crowded out by others.
        smaller = stated if stated < tokens else tokens // 2
        self._knowledge.note_batch_queue(max(1, smaller))
        log.warning(f"The service queues too few tokens for that batch, so it goes in parts of up to {smaller:,}.")
        return True

    def _waive(self, submission: Submission) -> None:
        for point in submission.points:
            if reserve := self._account.budget.spending.reserves.get(_attempt(submission, point)):
                self._account.waive(reserve)

    async def _wait_for(self, batch_id: str) -> EndedBatch:
        pause = model_client.FIRST_PAUSE_SECONDS
        while (ended := await self._patiently(lambda: self._service.collect(batch_id))) is None:
            pause = min(_LONGEST_POLL_SECONDS, pause * 1.5)
            await asyncio.sleep(pause)
        return ended

    async def _patiently(self, call: Callable[[], Awaitable[T]], *, only_if_turned_away: bool = False) -> T:
        """A call to the service, with a deadline on each attempt, and with the key kept out of its failure."""
        spec = self._asker.experiment.spec

        async def attempt() -> T:
            try:
                async with asyncio.timeout(spec.timeout):
                    with self._service.provider.failures():
                        return await call()
            except TimeoutError:
                raise Failure(Kind.TIMEOUT, f"No answer within the --timeout of {spec.timeout:g} seconds.") from None
            except Failure as failure:
                raise self._asker.client.guard.redacted(failure) from None

        def is_worth_retrying(error: BaseException) -> bool:
            if not isinstance(error, Failure) or error.kind not in CURED_BY_WAITING:
                return False
            return not is_queue_full(error) and (error.turned_away or not only_if_turned_away)

        outage = 0 if spec.is_given("retries") else model_client.OUTAGE_SECONDS
        retrying = AsyncRetrying(
            retry=retry_if_exception(is_worth_retrying),
            stop=stop_after_attempt(spec.retries + 1) & stop_after_delay(outage),
            wait=wait_random_exponential(model_client.FIRST_PAUSE_SECONDS, _LONGEST_POLL_SECONDS),
            reraise=True,
        )
        return await retrying(attempt)


def _attempt(submission: Submission, point: Point) -> str:
    return f"{submission.tag}/{point.id}"
