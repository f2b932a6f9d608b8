"""The batch services: many requests in one job, answered within a day at half price."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from harness.providers.base import Failure, Kind, Provider
from harness.providers.failures import classify, classify_embedded
from harness.providers.remote import Remote
from harness.providers.wire import Json
from harness.store.manifest import Submission
from haystacks import InputError

Results = dict[str, Json | Failure]  # The response or the failure for each custom id.

_CLOCK_SLACK_SECONDS = 900
_QUEUE_IS_FULL = re.compile(r"token_limit_exceeded|enqueued token limit", re.IGNORECASE)
_QUEUE_LIMIT = re.compile(r"Limit: ([\d,]{1,15})")


@dataclass
class EndedBatch:
    """The results of a batch that the service has finished with."""

    results: Results = field(default_factory=dict)
    otherwise: Failure = field(default_factory=lambda: Failure(Kind.TRANSIENT, "The batch has no result for it."))
    """The fate of a request that has no result."""


class BatchService(ABC):
    """A vendor's service for batches: how to write a request, submit many, and collect their results."""

    max_requests: int
    max_bytes: int
    has_a_file_format = False  # Whether its requests can also be written to a file, for a cluster to run.
    tags_batches = False  # Whether `candidates` gives only the very batch that is sought.

    def __init__(self, provider: Remote) -> None:
        self.provider = provider

    @abstractmethod
    def request(self, custom_id: str, body: Json) -> Json:
        """Wrap a request's body as one line of a batch."""

    async def upload(self, lines: list[bytes]) -> str | None:
        """Upload the requests, if the service takes them as a file first. It costs nothing."""
        return None

    @abstractmethod
    async def submit(self, lines: list[bytes], upload: str | None) -> str:
        """Start a batch of requests, each one encoded as JSON, and give its id."""

    @abstractmethod
    async def candidates(self, submission: Submission) -> list[str]:
        """List the batches on the service that may be this submission, whose answer was lost."""

    @abstractmethod
    async def collect(self, batch_id: str) -> EndedBatch | None:
        """Give a batch's results, or None until it has ended."""


def is_queue_full(failure: Failure) -> bool:
    """Say whether a batch was refused because the account's queue has no room for its tokens."""
    return _QUEUE_IS_FULL.search(str(failure)) is not None


def queue_limit(failure: Failure) -> int | None:
    """Give the tokens that the account's queue holds, if the refusal says."""
    limit = _QUEUE_LIMIT.search(str(failure))
    return int(limit[1].replace(",", "") or 0) if limit else None


class OpenAIBatches(BatchService):
    """OpenAI's Batch API."""

    max_requests, max_bytes = 50_000, 200_000_000
    has_a_file_format = True
    tags_batches = True

    @property
    def _endpoint(self) -> str:
        return f"/v1{self.provider.route}"

    def request(self, custom_id: str, body: Json) -> Json:
        return {"custom_id": custom_id, "method": "POST", "url": self._endpoint, "body": body}

    async def upload(self, lines: list[bytes]) -> str:
        content = b"\n".join(lines) + b"\n"
        file = await self.provider.client.files.create(file=("requests.jsonl", content), purpose="batch")
        return _identifier(file)

    async def submit(self, lines: list[bytes], upload: str | None) -> str:
        batches = self.provider.client.batches
        return _identifier(await batches.create(input_file_id=upload, endpoint=self._endpoint, completion_window="24h"))

    async def candidates(self, submission: Submission) -> list[str]:
        async for batch in self.provider.client.batches.list(limit=100):  # Newest first.
            if batch.input_file_id == submission.upload:
                return [batch.id]
            if batch.created_at and batch.created_at < submission.time - _CLOCK_SLACK_SECONDS:
                break
        return []

    async def collect(self, batch_id: str) -> EndedBatch | None:
        client = self.provider.client
        batch = await client.batches.retrieve(batch_id)
        if batch.status not in ("completed", "failed", "expired", "cancelled"):
            return None
        rows: list[Json] = []
        for file_id in filter(None, (batch.output_file_id, batch.error_file_id)):
            try:
                rows += whole_rows((await client.files.content(file_id)).content)
            except self.provider.sdk.NotFoundError:  # It has expired. The other file may still be there.
                continue
        ended = EndedBatch(read_results(rows, openai_result))
        if batch.status != "completed":
            errors = (batch.errors and batch.errors.data) or []
            causes = " ".join(f"{error.code}: {error.message}" for error in errors[:3])
            never_ran = batch.status == "failed"
            message = f"The batch ended as {batch.status}. {causes}"
            ended.otherwise = Failure(Kind.TRANSIENT, message, turned_away=never_ran)
        return ended


class AnthropicBatches(BatchService):
    """Anthropic's Message Batches."""

    max_requests, max_bytes = 100_000, 250_000_000

    def request(self, custom_id: str, body: Json) -> Json:
        return {"custom_id": custom_id, "params": body}

    async def submit(self, lines: list[bytes], upload: str | None) -> str:
        requests = list(map(json.loads, lines))
        return _identifier(await self.provider.client.messages.batches.create(requests=requests))

    async def candidates(self, submission: Submission) -> list[str]:
        """List the batches of the right age and size, since this service has nothing to tag one with."""
        found = []
        async for batch in self.provider.client.messages.batches.list(limit=100):  # Newest first.
            if batch.created_at and batch.created_at.timestamp() < submission.time - _CLOCK_SLACK_SECONDS:
                break
            if not batch.request_counts or sum(batch.request_counts.to_dict().values()) == len(submission.points):
                found.append(batch.id)
        return found

    async def collect(self, batch_id: str) -> EndedBatch | None:
        import httpx2

        client = self.provider.client
        batch = await client.messages.batches.retrieve(batch_id)
        if batch.processing_status != "ended":
            return None
        # The SDK's own reader of the results gives up at the first torn line.
        response = await client.get(batch.results_url, cast_to=httpx2.Response)
        return EndedBatch(read_results(whole_rows(response.content), _anthropic_result))


def batch_service_of(provider: Provider) -> BatchService:
    """Give the batch service that takes a provider's requests."""
    if not (isinstance(provider, Remote) and provider.batch_protocol):
        raise InputError("Batches need an openai:, responses:, completions: or anthropic: model.")
    return OpenAIBatches(provider) if provider.batch_protocol == "openai" else AnthropicBatches(provider)


def whole_rows(content: bytes) -> list[Json]:
    """Read the lines of a batch's results that are whole, so that a torn one costs only its own trial."""
    rows = []
    for line in content.splitlines():
        try:
            rows.append(json.loads(line))
        except ValueError:
            continue
    return [row for row in rows if isinstance(row, dict) and isinstance(row.get("custom_id"), str)]


def read_results(rows: Iterable[Json], read: Callable[[Json], Json | Failure]) -> Results:
    """Give the result for each custom id. Where an id comes up twice, a reply wins over an error."""
    results: Results = {}
    for row in rows:
        if not isinstance(results.get(row["custom_id"]), dict):
            results[row["custom_id"]] = read(row)
    return results


def openai_result(row: Json) -> Json | Failure:
    """Give the response or the failure in one line of OpenAI's batch results."""
    response = _fields(row.get("response"))
    status, body = response.get("status_code"), response.get("body")
    if isinstance(status, int) and status != 200:
        return classify(status, json.dumps(body or row.get("error")))
    if isinstance(body, dict) and body:
        return classify_embedded(body["error"]) if body.get("error") and not body.get("usage") else body
    failure = classify_embedded(row.get("error") or {"message": "The line holds neither a response nor an error."})
    failure.turned_away = failure.turned_away or _fields(row.get("error")).get("code") == "batch_expired"
    return failure


def _anthropic_result(row: Json) -> Json | Failure:
    result = _fields(row.get("result"))
    if result.get("type") == "succeeded":
        return _fields(result.get("message"))
    if result.get("error"):
        return classify_embedded(result["error"])
    never_ran = result.get("type") in ("expired", "canceled")
    return Failure(Kind.TRANSIENT, f"The batch's request was {result.get('type')}.", turned_away=never_ran)


def _fields(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _identifier(created: Any) -> str:
    if not isinstance(created.id, str):
        raise ValueError("the service gave no id")
    return created.id
