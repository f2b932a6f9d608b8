"""What the wire protocols share: the key, the body, the call, and giving way on what a server refuses."""

import importlib
import os
import re
from abc import abstractmethod
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Literal
from urllib.parse import urlsplit

from harness.core.errors import InputError
from harness.core.trial import FIRST_TOKEN, Concessions, Reply, Trial
from harness.inputs import secrets
from harness.providers import wire
from harness.providers.base import Failure, Kind, Provider, Server, as_count
from harness.providers.bodies import BodyEncoder
from harness.providers.failures import Refusal, classify_embedded, conceding
from harness.providers.pages import as_fields
from harness.providers.probe import Probe, probe
from harness.providers.speed import Stopwatch, own_timings
from harness.providers.wire import Json
from harness.spec import Spec, option, setting, values

_CONNECTIONS_A_CLIENT = 16
_NO_KEY = "unused"  # The SDKs insist on one.
# A --param by one of these names makes a server write several replies, or a longer one than the cap.
_REPLY_COUNTS = ("n", "best_of")
_OTHER_CAPS = ("max_output_tokens", "max_new_tokens", "n_predict")


class Remote(Provider):
    """The base of the providers that speak HTTP. Live and batched calls share one JSON body and one parser."""

    class Options(Provider.Options):
        base_url: values.Address | None = option(
            None, "A compatible server. It never gets your usual key", metavar="URL"
        )
        api_key_env: values.Variable | None = setting(None, "The environment variable with the key", metavar="NAME")
        header: values.Headers = setting(
            {}, "Send a header whose value is in the environment. May be repeated", metavar="NAME=VARIABLE"
        )
        stream: bool = setting(False, "Stream replies. That measures their speed, and proxies keep long calls open")
        cache_marks: Literal["auto", "on", "off"] = setting("auto", "Mark shared prefixes")

    options: Options
    address: str
    is_remote = True

    sdk_name: ClassVar[str]
    route: ClassVar[str]
    hosted_address: ClassVar[str]
    address_variable: ClassVar[str]
    key_variables: ClassVar[tuple[str, ...]]  # The first that is set is used.
    headers_variable: ClassVar[str]
    account_variables: ClassVar[tuple[str, ...]] = ()
    cloud_hosts: ClassVar[str | None] = None  # A pattern, for a cloud whose customers have addresses of their own.
    caution_for_batch_files: ClassVar[str] = ""
    known_server: ClassVar[Server | None] = None  # Set if the service has no routes that tell of itself.
    streams_all_its_thinking: ClassVar[bool] = False  # Some protocols send only a summary of it.
    borrows_its_sdk: ClassVar[bool] = False  # Then what the environment holds for the SDK's own vendor is never sent.

    def __init__(self, name: str, spec: Spec) -> None:
        super().__init__(name, spec)
        secrets.refuse_secrets(spec.param)
        in_environment = os.environ.get(self.address_variable) or None
        usual_address = values.parse(values.Address, in_environment, self.address_variable)
        self.address = self.options.base_url or usual_address or self.hosted_address
        self.is_hosted = self.address.removesuffix("/v1") == self.hosted_address.removesuffix("/v1")
        self._is_vendors = self.is_hosted or not self.options.base_url or self.is_its_clouds(usual_address)
        """The vendor's key and headers go only to the vendor, or to the address that its own variable names."""
        if "compact" in f"{list(spec.param)} {spec.param.get('context_management')}":
            self.most_passes = 2
        self.cap_field = "max_tokens"
        self.defaults: Json = {"temperature": 0}  # ucurve's own settings, which it gives up if the server objects.
        self._clients: deque[Any] = deque()
        self._probe: Probe | None = None
        self._has_reported_its_cache = False
        self._encoder = BodyEncoder()

    def is_its_clouds(self, usual_address: str | None) -> bool:
        """Say whether --base-url is one of the cloud's own hosts, or what the cloud's SDK would use by itself."""
        if self.cloud_hosts is None:
            return False
        parts = urlsplit(self.address)
        is_own_host = parts.scheme == "https" and re.fullmatch(self.cloud_hosts, parts.hostname or "")
        return bool(is_own_host) or (usual_address is not None and wire.is_same_server(self.address, usual_address))

    @abstractmethod
    def connect(self) -> Any:
        """Make the SDK's client, with `client_options()`."""

    @abstractmethod
    def prompt(self, trial: Trial) -> Json:
        """Give the fields of the request that carry the prompt."""

    @abstractmethod
    def read(self, response: Json) -> Reply:
        """Read the reply in a response."""

    @abstractmethod
    async def assemble(self, events: AsyncIterator[Json]) -> Json:
        """Join a stream's events into the response that they stand for."""

    def carries_output(self, event: Json) -> bool:
        """Say whether a stream's event shows that the model has begun to write."""
        return str(event["type"]).endswith("delta") and event["type"] != "message_delta"

    @cached_property
    def sdk(self) -> Any:
        return importlib.import_module(self.sdk_name)

    @property
    def key_variable(self) -> str | None:
        usual = self.key_variables if self._is_vendors else ()
        return self.options.api_key_env or next((name for name in usual if os.environ.get(name, "").strip()), None)

    @cached_property
    def key(self) -> str:
        if self.key_variable:
            return secrets.from_environment(self.key_variable, "--api-key-env")
        if self.cloud_hosts and not self._is_vendors and not self.options.header:
            raise InputError(
                f"{self.address} is not one of this cloud's own https addresses, so it is not sent your credentials. "
                f"Name its key with --api-key-env or, if it should have them, put it in {self.address_variable}."
            )
        if self.is_hosted and not self.options.header:
            variable = self.key_variables[0]
            raise InputError(f"{variable} is not set. Set it, or give a --base-url for a server that needs no key.")
        return _NO_KEY

    @cached_property
    def headers(self) -> dict[str, str]:
        return {name: secrets.from_environment(source, "--header") for name, source in self.options.header.items()}

    def secrets(self) -> list[str]:
        variables = [self.key_variable or "", *self.options.header.values()]
        found = [os.environ.get(variable, "").strip() for variable in variables]
        if self._is_vendors:
            found += secrets.header_values(self.headers_variable)
        return [*found, *(value.rpartition(" ")[2] for value in found)]  # Of "Bearer KEY", the key may come back alone.

    def check(self) -> None:
        for secret in (self.key, *self.headers.values()):
            if not secret.isascii() or not secret.isprintable():
                raise InputError("The key holds characters that no key has. Copy it again.")

    def client_options(self) -> Json:
        """Give the keywords of the SDK's client. Its retries and timeout are off, since ours take their place."""
        trusted = [self.address, self.hosted_address] if self._is_vendors else [self.address]
        return {
            "api_key": self.key,
            "max_retries": 0,
            "default_headers": self.headers,
            **wire.transport(self.sdk, trusted),
        }

    @property
    def client(self) -> Any:
        """The SDK's client whose turn it is. A pool's bookkeeping for each request grows with the pool."""
        if len(self._clients) * _CONNECTIONS_A_CLIENT < (self.spec.concurrency or 1):
            is_the_sdks_vendor = self._is_vendors and not self.borrows_its_sdk
            not_theirs = () if is_the_sdks_vendor else (self.headers_variable, *self.account_variables)
            with secrets.hidden([*not_theirs, *self._keys_that_were_not_chosen]):
                self._clients.append(self.connect())
        self._clients.rotate()
        return self._clients[0]

    @property
    def _keys_that_were_not_chosen(self) -> list[str]:
        """An SDK may prefer one of these to the key that it is given."""
        return [variable for variable in self.key_variables if variable != self.key_variable]

    async def identify(self) -> dict[str, str]:
        self._probe = None  # The server may have changed since it was last asked.
        return (await self._probed()).loaded

    async def open(self) -> Server:
        return (await self._probed()).server

    async def close(self) -> None:
        while self._clients:
            await self._clients.pop().close()

    def choose_cache_marks(self, *, by_default: bool) -> None:
        self.marks_cache = by_default if self.options.cache_marks == "auto" else self.options.cache_marks == "on"

    def most_output(self, trial: Trial) -> int:
        parameters = self.spec.param
        if not parameters:
            return trial.max_output_tokens
        longest = max(trial.max_output_tokens, *(as_count(parameters.get(name)) for name in _OTHER_CAPS))
        return longest * max(1, *(as_count(parameters.get(name)) for name in _REPLY_COUNTS))

    def settings(self, trial: Trial) -> Json:
        concessions = trial.concessions
        cap = min(trial.max_output_tokens, concessions.output_ceiling or trial.max_output_tokens)
        ours = {name: value for name, value in self.defaults.items() if name not in concessions.dropped_settings}
        chosen = {concessions.cap_field or self.cap_field: cap} | ours | self.spec.param
        return {name: value for name, value in chosen.items() if value is not None}

    def body(self, trial: Trial) -> Json:
        return {"model": self.name, **self.settings(trial), **self.prompt(trial)}

    def addressed(self, body: Json) -> tuple[str, Json]:
        """Give the route that takes this request, and the body as that route wants it."""
        return self.route, body

    def request_as_sent(self, trial: Trial, sent: Json) -> tuple[str, Json]:
        """Give a request's URL and body. `sent` are the settings that its record holds, if it got a reply."""
        body = self.body(trial)
        if sent:
            today = self.settings(trial)
            body = {name: value for name, value in body.items() if name not in today} | {"model": self.name} | sent
        if self.options.stream and not self.spec.is_batched:
            body = body | {"stream": True}
        route, body = self.addressed(body)
        return self.url_of(route), body

    def url_of(self, route: str) -> str:
        return self.address.rstrip("/") + route

    def protocol_headers(self) -> dict[str, str]:
        """Give the headers that the SDK adds by itself, and that a request made without it needs too."""
        return {}

    def secret_headers(self) -> dict[str, str]:
        """Give the start of each header that ends in a secret, with the variable that holds the secret."""
        own = {f"{name}: ": variable for name, variable in self.options.header.items()}
        variable = self.key_variable or (self.key_variables[0] if self.is_hosted and self._is_vendors else None)
        return {self.start_of_key_header(): variable} | own if variable else own

    def start_of_key_header(self) -> str:
        return "Authorization: Bearer "

    async def ask(self, trial: Trial) -> Reply:
        with self.failures():
            response, stopwatch = await self._post(trial)
            reply = self.reply(response, self.settings(trial))
            return replace(reply, measures=self._speed_of(trial, reply, response, stopwatch))

    def _speed_of(self, trial: Trial, reply: Reply, response: Json, stopwatch: Stopwatch) -> dict[str, float]:
        """A server that does not say what it had cached may have read next to nothing, unless the prompt was new."""
        self._has_reported_its_cache |= _reports_its_cache(response.get("usage"))  # Some leave out a count of 0.
        is_known = trial.stays_cold or self._has_reported_its_cache
        read = reply.input_tokens - reply.cached_tokens if is_known and reply.input_tokens else None
        # Time that went to thinking which was not streamed would pass for reading, and its tokens for speed.
        has_hidden_output = reply.thought and not (reply.reasoning and self.streams_all_its_thinking)
        timed = stopwatch.measures(None, None) if has_hidden_output else stopwatch.measures(read, reply.output_tokens)
        first_token = {name: value for name, value in timed.items() if name == FIRST_TOKEN}
        measures = timed | own_timings(response, reply, read) | first_token
        return {name: float(f"{value:.5g}") for name, value in measures.items()}

    def conceding(self, failure: Failure, earlier: Concessions) -> Concessions:
        if failure.kind is not Kind.REJECTED or not failure.turned_away:
            return earlier
        ours = [name for name in self.defaults if name not in self.spec.param]
        return conceding(Refusal(str(failure), ours, earlier.cap_field or self.cap_field, earlier))

    def reply(self, response: Json, sent: Json) -> Reply:
        if response.get("error"):
            raise classify_embedded(response["error"], may_be_billed=bool(response.get("usage")))
        return replace(self.read(response), sent=sent, id=response.get("id"))

    @contextmanager
    def failures(self) -> Iterator[None]:
        """Turn whatever a call raises into a Failure."""
        try:
            yield
        except InputError:
            raise
        except wire.errors(self.sdk) as error:
            raise wire.as_failure(error, self.sdk, self.address) from None

    async def _probed(self) -> Probe:
        if self.known_server:
            return Probe(self.known_server, {})
        if self._probe is None:
            self._probe = await probe(self.address, self.name, self.headers_of_a_probe(), self.spec.timeout)
        return self._probe

    def headers_of_a_probe(self) -> dict[str, str]:
        return self.protocol_headers() | {"Authorization": f"Bearer {self.key}"} | self.headers

    async def _post(self, trial: Trial) -> tuple[Json, Stopwatch]:
        body = self.body(trial)
        if self.options.stream or trial.is_dropped:
            body["stream"] = True
        route, body = self.addressed(body)
        content = self._encoder.encode(body, trial)
        client, stopwatch = self.client, Stopwatch()  # In this order, since the first client is slow to make.

        def assemble(events: AsyncIterator[Json]) -> Awaitable[Json]:
            if trial.is_dropped:
                return self._drop(events)
            return self.assemble(stopwatch.timing(events, self.carries_output))

        # llama.cpp hangs up after a stream without saying so, and the next request could meet the closed connection.
        hangs_up = self.options.stream and self._probe is not None and self._probe.server.engine == "llama.cpp"
        return await wire.post(client, route, content, assemble, keeps_alive=not hangs_up), stopwatch

    async def _drop(self, events: AsyncIterator[Json]) -> Json:
        async for event in events:
            if self.carries_output(event):
                raise Failure.dropped()
        raise Failure(Kind.UNUSABLE, "The stream ended before the reply began, so it could not be dropped.")


def tokens_at(usage: object, *path: str) -> int:
    """Give the number of tokens at a path in a reply's usage, or 0."""
    for name in path:
        usage = usage.get(name) if isinstance(usage, dict) else None
    return as_count(usage)


def _reports_its_cache(usage: object) -> bool:
    """Say whether a reply's usage, in any of the protocols, gives the cached tokens, even if as 0."""
    fields = as_fields(usage)
    details = as_fields(fields.get("prompt_tokens_details") or fields.get("input_tokens_details"))
    return details.get("cached_tokens", fields.get("cache_read_input_tokens")) is not None
