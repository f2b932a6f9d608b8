"""The batch services: many requests in one job, answered within a day at half price."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable

from harness.core.errors import InputError
from harness.providers.base import Failure, Provider
from harness.providers.failures import classify, classify_embedded
from harness.providers.remote import Json, Remote

Results = dict[str, Json | Failure]
"""The response or the failure for each custom id."""


class BatchService(ABC):
    max_requests: int
    max_bytes: int

    def __init__(self, provider: Remote) -> None:
        self.provider = provider

    @abstractmethod
    def request(self, custom_id: str, body: Json) -> Json: ...

    @abstractmethod
    async def submit(self, lines: list[bytes]) -> str:
        """Start a batch of requests, each one encoded as JSON, and give its id."""

    @abstractmethod
    async def collect(self, batch_id: str) -> Results | None:
        """None until the batch has ended. The id "" holds the failure of a batch that failed as a whole."""


class OpenAIBatches(BatchService):
    max_requests, max_bytes = 50_000, 200_000_000

    @property
    def _endpoint(self) -> str:
        return f"/v1{self.provider.route}"

    def request(self, custom_id: str, body: Json) -> Json:
        return {"custom_id": custom_id, "method": "POST", "url": self._endpoint, "body": body}

    async def submit(self, lines: list[bytes]) -> str:
        client = self.provider.client
        file = await client.files.create(file=("requests.jsonl", b"\n".join(lines) + b"\n"), purpose="batch")
        batch = await client.batches.create(input_file_id=file.id, endpoint=self._endpoint, completion_window="24h")
        return str(batch.id)

    async def collect(self, batch_id: str) -> Results | None:
        client = self.provider.client
        batch = await client.batches.retrieve(batch_id)
        if batch.status not in ("completed", "failed", "expired", "cancelled"):
            return None
        results: Results = {}
        for file_id in filter(None, (batch.output_file_id, batch.error_file_id)):
            lines = (await client.files.content(file_id)).content.splitlines()
            results |= read_openai_results(map(json.loads, filter(bytes.strip, lines)))
        if batch.status != "completed":
            causes = [error.message for error in batch.errors.data or []] if batch.errors else []
            results[""] = classify_embedded({"message": f"The batch ended as {batch.status}", "causes": causes[:3]})
        return results


def read_openai_results(rows: Iterable[Json]) -> Results:
    results: Results = {}
    for row in rows:
        response = row.get("response") or {}
        status, body = response.get("status_code", 200), response.get("body")
        if status != 200:
            results[row["custom_id"]] = classify(status, json.dumps(body or row.get("error")))
        else:
            results[row["custom_id"]] = body or classify_embedded(row.get("error"))
    return results


class AnthropicBatches(BatchService):
    max_requests, max_bytes = 100_000, 250_000_000

    def request(self, custom_id: str, body: Json) -> Json:
        return {"custom_id": custom_id, "params": body}

    async def submit(self, lines: list[bytes]) -> str:
        return str((await self.provider.client.messages.batches.create(requests=list(map(json.loads, lines)))).id)

    async def collect(self, batch_id: str) -> Results | None:
        batches = self.provider.client.messages.batches
        if (await batches.retrieve(batch_id)).processing_status != "ended":
            return None
        results: Results = {}
        async for row in await batches.results(batch_id):
            result = row.result.to_dict(mode="json", warnings=False)
            cause = result.get("error") or {"message": f"The batch's request was {result['type']}."}
            results[row.custom_id] = result["message"] if result["type"] == "succeeded" else classify_embedded(cause)
        return results


SERVICES: dict[str, type[BatchService]] = {
    "openai": OpenAIBatches,
    "completions": OpenAIBatches,
    "anthropic": AnthropicBatches,
}


def batch_service(provider: Provider) -> BatchService:
    spec = provider.spec
    kind = SERVICES.get(spec.model.partition(":")[0])
    if kind is None or not isinstance(provider, Remote):
        raise InputError("Batches need an openai:, completions: or anthropic: model.")
    if (spec.batch_requests or spec.batch_results) and kind is not OpenAIBatches:
        raise InputError("Batch files are in OpenAI's format, so they need an openai: or completions: model.")
    return kind(provider)
