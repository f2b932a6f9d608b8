"""What the two wire protocols share: the key, the call, and learning which settings a server takes."""

import asyncio
import json
import os
import re
from abc import abstractmethod
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, cached_property
from itertools import pairwise
from types import ModuleType
from typing import Any, ClassVar

import httpx2
from pydantic_core import to_json

from harness.core.errors import InputError
from harness.core.trial import Message, Reply, Trial
from harness.providers.base import MAX_REPLY_BYTES, Failure, Kind, Provider, Server
from harness.providers.failures import classify, classify_embedded
from harness.providers.probe import probe
from harness.spec import Spec

Json = dict[str, Any]

TOOL_NAME = "search_records"
TOOL_SCHEMA = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}

_CONNECTIONS_A_CLIENT = 16
_trust = cache(httpx2.create_ssl_context)  # Slow enough to be worth sharing.
_NO_KEY = "unused"  # The SDKs insist on one.
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError)  # From reading a body that has the wrong shape.
_OUTPUT_CEILING = re.compile(r"(?:at most|max_tokens: \d+ >|less than or equal to|valid range .{0,30}\[1,) `?(\d+)")


class Remote(Provider):
    """Requests go through the vendor's SDK as plain JSON, so that live and batched calls share one body and parser."""

    is_remote = True
    sdk: ModuleType
    route: ClassVar[str]
    hosted_address: ClassVar[str]
    key_variable: ClassVar[str]
    address_variable: ClassVar[str]

    address: str

    def __init__(self, name: str, spec: Spec) -> None:
        super().__init__(name, spec)
        self.address = spec.base_url or _address_in(self.address_variable) or self.hosted_address
        self.is_hosted = self.address.removesuffix("/v1") == self.hosted_address.removesuffix("/v1")
        self.cap_field = "max_tokens"
        self.defaults: Json = {"temperature": 0}
        """Settings that ucurve adds of its own accord, and gives up if the server objects."""
        self._output_ceiling: int | None = None
        self._clients: deque[Any] = deque()

    @abstractmethod
    def connect(self) -> Any:
        """The SDK's client, made with `client_options()`."""

    @abstractmethod
    def prompt(self, trial: Trial) -> Json:
        """The fields of the request that carry the prompt."""

    @abstractmethod
    def read(self, response: Json) -> Reply: ...

    @abstractmethod
    async def assemble(self, events: AsyncIterator[Json]) -> Json:
        """A stream's events, as the response that they stand for."""

    @cached_property
    def key(self) -> str:
        """The vendor's key goes only to the vendor, or to the address that the vendor's own variable names."""
        variable = self.spec.api_key_env or self.usual_key_variable()
        if variable is None:
            return _NO_KEY
        if key := os.environ.get(variable, "").strip():
            return key
        if self.spec.api_key_env:
            raise InputError(f"--api-key-env names {_shown(variable)}, which is not set.")
        if self.is_hosted:
            raise InputError(f"{variable} is not set. Set it, or give a --base-url for a server that needs no key.")
        return _NO_KEY

    def usual_key_variable(self) -> str | None:
        return self.key_variable if self.is_hosted or not self.spec.base_url else None

    def client_options(self) -> Json:
        """The SDK's own retries and timeout are off, because ours take their place."""
        return {
            "api_key": self.key,
            "max_retries": 0,
            "timeout": httpx2.Timeout(None, connect=10),
            "http_client": self.sdk.DefaultAsyncHttpxClient(verify=_trust()),
        }

    @property
    def client(self) -> Any:
        """Clients take turns, because a connection pool's bookkeeping for each request grows with the pool."""
        if len(self._clients) * _CONNECTIONS_A_CLIENT < (self.spec.concurrency or 1):
            self._clients.append(self.connect())
        self._clients.rotate()
        return self._clients[0]

    def check(self) -> None:
        if not self.key.isascii() or not self.key.isprintable():
            raise InputError("The key holds characters that no key has. Copy it again.")

    async def open(self) -> Server:
        return await probe(self.address, self.name, self.probe_headers(), _trust())

    def probe_headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.key}"}

    async def close(self) -> None:
        for client in self._clients:
            await client.close()

    def settings(self, trial: Trial) -> Json:
        cap = min(trial.max_output_tokens, self._output_ceiling or trial.max_output_tokens)
        chosen = {self.cap_field: cap} | self.defaults | self.spec.param
        return {name: value for name, value in chosen.items() if value is not None}

    def body(self, trial: Trial) -> Json:
        return {"model": self.name, **self.settings(trial), **self.prompt(trial)}

    async def ask(self, trial: Trial) -> Reply:
        refused = []
        while True:
            sent, marked = self.settings(trial), self.marks_cache
            try:
                with self.failures():
                    async with asyncio.timeout(self.spec.timeout):
                        return self.reply(await self._post(self.body(trial)), sent)
            except Failure as failure:
                if failure.kind is not Kind.REJECTED:
                    raise
                refused.append((sent, marked))
                self.adapt(str(failure), sent)
                if (self.settings(trial), self.marks_cache) in refused:
                    raise

    def reply(self, response: Json, sent: Json) -> Reply:
        if response.get("error"):
            raise classify_embedded(response["error"])
        reply = self.read(response)
        return replace(reply, text=self.redact(reply.text), sent=sent)

    def adapt(self, complaint: str, sent: Json) -> None:
        """Give way on a setting of ours that the server names. The user's own settings are never dropped."""
        if "cache" in complaint:
            self.marks_cache = False
        for name in [name for name in self.defaults if name in complaint]:
            del self.defaults[name]
        if re.search("max_(completion_|output_)?tokens", complaint):
            if ceiling := _OUTPUT_CEILING.search(complaint):
                self._output_ceiling = int(ceiling[1])
            elif self.cap_field in complaint and self.cap_field in sent:
                self.cap_field = "max_completion_tokens" if self.cap_field == "max_tokens" else "max_tokens"

    def redact(self, text: str) -> str:
        # A dummy key such as "x" or "none" would blank out ordinary words.
        return text.replace(self.key, "[key]") if len(self.key) >= 8 else text

    @contextmanager
    def failures(self) -> Iterator[None]:
        """Turn whatever a call raises into a Failure that does not show the key."""
        try:
            yield
        except (Failure, self.sdk.APIError, httpx2.HTTPError, TimeoutError, *_MALFORMED) as error:
            failure = error if isinstance(error, Failure) else self._sort(error)
            failure.args = (self.redact(str(failure)),)
            raise failure from None

    def _sort(self, error: Any) -> Failure:
        if isinstance(error, self.sdk.APIStatusError) and error.status_code != 200:
            return classify(error.status_code, self.redact(error.response.text), error.response.headers)
        if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
            return Failure(Kind.UNREACHABLE, f"Cannot connect to {self.address}. Check the address and the server.")
        if isinstance(error, TimeoutError):
            return Failure(Kind.PASSING, f"No reply within the --timeout of {self.spec.timeout:g} seconds.")
        if isinstance(error, self.sdk.APIConnectionError | httpx2.HTTPError):
            return Failure(Kind.PASSING, f"The connection broke: {error.__cause__ or error!r}")
        if isinstance(error, self.sdk.APIError):
            return classify_embedded(error.body)
        return Failure(Kind.PASSING, f"The server answered 200, but not with a reply ({type(error).__name__}).")

    async def _post(self, body: Json) -> Json:
        if self.spec.stream:
            body["stream"] = True
        # to_json is several times faster than the SDKs' encoder. stream=True lets us cut off an endless reply.
        response = await self.client.post(self.route, content=to_json(body), cast_to=httpx2.Response, stream=True)
        try:
            if "event-stream" in response.headers.get("content-type", ""):
                return await self.assemble(self._events(response))
            content = bytearray()
            async for chunk in response.aiter_bytes():
                content += chunk
                if len(content) > MAX_REPLY_BYTES:
                    raise Failure.oversized()
            document: Json = json.loads(content)
            return document
        finally:
            await response.aclose()

    async def _events(self, response: httpx2.Response) -> AsyncIterator[Json]:
        async for event in self.sdk.AsyncStream(cast_to=object, response=response, client=self.client):
            # Each event wraps a few characters in much JSON, so here the limit only stops a stream that never ends.
            if response.num_bytes_downloaded > 10 * MAX_REPLY_BYTES:
                raise Failure.oversized()
            yield event


def marked_messages(trial: Trial, mark: Json) -> Iterator[tuple[Message, str | list[Json]]]:
    """Each message with its content: plain text or, where a shared prefix ends in it, parts that carry `mark`."""
    start = 0
    for message in trial.messages:
        text = message.content
        # A mark just past a message belongs to it. Services refuse a part that is only white space.
        cuts = sorted({min(at - start, len(text)) for at in trial.cache_marks if 0 < at - start <= len(text) + 1})
        parts = [text[a:b] for a, b in pairwise([0, *cuts, len(text)]) if a < b]
        if cuts and all(map(str.strip, parts)):
            yield message, [{"type": "text", "text": p} | (mark if n < len(cuts) else {}) for n, p in enumerate(parts)]
        else:
            yield message, text
        start += len(text) + 1


def count(usage: Json | None, name: str) -> int:
    return int((usage or {}).get(name) or 0)


def _address_in(variable: str) -> str | None:
    value = os.environ.get(variable)
    try:
        return Spec(model="", base_url=value).base_url if value else None
    except InputError as error:
        raise InputError(str(error).replace("--base-url", variable)) from None


def _shown(variable: str) -> str:
    """A name in mixed case may be the key itself, given by mistake."""
    return variable if variable.isupper() else "a variable"
