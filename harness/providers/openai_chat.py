"""OpenAI's Chat Completions protocol, which most other servers speak too, and the routes that differ a little."""

import re
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any, ClassVar

from harness.core.trial import Concessions, Reply, Trial
from harness.providers import openrouter
from harness.providers.base import Failure, Server
from harness.providers.chat_form import calls_in, chat_prompt, joined_calls
from harness.providers.failures import classify_embedded
from harness.providers.probe import fetch
from harness.providers.remote import Remote, tokens_at
from harness.providers.wire import END_OF_STREAM, Json
from harness.spec import Spec

_BILLS_CACHE_WRITES = re.compile(r"(?<![a-z])gpt-(5\.[6-9]|[6-9])")
_KEPT_FROM_A_STREAM = [
    "id",
    "model",
    "usage",
    "timings",
    "metrics",
    "system_fingerprint",
    "provider",
    "openrouter_metadata",
]


class OpenAIChat(Remote):
    """The provider of `openai:`, and of any server that speaks Chat Completions."""

    sdk_name = "openai"
    route = "/chat/completions"
    hosted_address = "https://api.openai.com/v1"
    address_variable = "OPENAI_BASE_URL"
    key_variables: ClassVar[tuple[str, ...]] = ("OPENAI_API_KEY",)
    headers_variable = "OPENAI_CUSTOM_HEADERS"
    account_variables = ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY")
    vendor = "openai"
    streams_all_its_thinking: ClassVar[bool] = True
    batch_protocol: str | None = "openai"

    def __init__(self, name: str, spec: Spec) -> None:
        super().__init__(name, spec)
        self.choose_cache_marks(by_default=bool(_BILLS_CACHE_WRITES.search(name)))
        if self.is_hosted:  # Elsewhere the old name is safer: Ollama ignores the new one.
            self.cap_field = "max_completion_tokens"
        if self.options.stream and not spec.is_batched:
            self.defaults["stream_options"] = {"include_usage": True}
        self._routing: openrouter.Routing | None = None
        if "openrouter" in self.address:
            self.vendor, self.states_true_costs = "openrouter", True
            self.defaults["plugins"] = openrouter.NO_COMPRESSION
            self._routing = openrouter.Routing(spec.param.get("provider"), spec.max_length or spec.lengths[-1])

    async def open(self) -> Server:
        if self._routing:
            url = f"{self.address}/models/{self.name}/endpoints"
            self._routing.choose_among(await fetch(url, self.headers_of_a_probe(), self.spec.timeout))
        return await super().open()

    def client_options(self) -> Json:
        options = super().client_options()
        return options | {"default_headers": self.headers | openrouter.NAME_THE_PROVIDER} if self._routing else options

    def settings(self, trial: Trial) -> Json:
        preferences = self._routing and self._routing.preferences(trial.concessions.only_provider)
        return super().settings(trial) | ({"provider": preferences} if preferences else {})

    def adapting(self, reply: Reply, earlier: Concessions) -> Concessions:
        if self._routing and not earlier.only_provider:
            earlier = replace(earlier, only_provider=self._routing.tag_of(reply.served_by))
        may_need_marks = self.options.cache_marks == "auto" and "cache_marks" not in self.unused_options
        # A deployment's name need not say what it runs, but its replies do.
        if may_need_marks and not self.marks_cache and _BILLS_CACHE_WRITES.search(str(reply.served_model)):
            return replace(earlier, needs_cache_marks=True)
        return earlier

    def reply(self, response: Json, sent: Json) -> Reply:
        reply = super().reply(response, sent)
        if self._routing:
            return replace(reply, served_by=openrouter.provider_in(response), cost=_stated_cost(response))
        # OpenAI's own fingerprints differ from one request to the next.
        fingerprint = str(response.get("system_fingerprint"))
        cost = None if self.spec.price else _stated_cost(response) or None
        return replace(reply, served_by=fingerprint if fingerprint.startswith("vllm-") else None, cost=cost)

    def connect(self) -> Any:
        return self.sdk.AsyncOpenAI(base_url=self.address, **self.client_options())

    def prompt(self, trial: Trial) -> Json:
        return chat_prompt(trial) | self.cache_options(trial.concessions)

    def cache_options(self, concessions: Concessions) -> Json:
        """Give the fields without which every prompt is written to the cache, at a quarter more."""
        return {"prompt_cache_options": {"mode": "explicit"}} if self.takes_cache_marks(concessions) else {}

    def read(self, response: Json) -> Reply:
        choice = response["choices"][0]
        if choice.get("error"):
            raise classify_embedded(choice["error"], may_be_billed=True)
        stop = choice.get("finish_reason")
        # A filter may leave no message at all. With no reason either, it is no reply.
        message = choice.get("message") or {"content": choice.get("text") if stop else choice["text"]}
        text, reasoning = _texts(message)
        usage = response.get("usage")
        read = tokens_at(usage, "prompt_tokens")
        cached = tokens_at(usage, "prompt_tokens_details", "cached_tokens")
        # Gemini leaves its thinking out of completion_tokens, but not out of the total.
        beyond_the_prompt = tokens_at(usage, "total_tokens") - read if read else 0
        return Reply(
            text or message.get("refusal") or "",
            stop,
            refused=bool(message.get("refusal")),
            thought=bool(tokens_at(usage, "completion_tokens_details", "reasoning_tokens")),
            input_tokens=read,
            cached_tokens=cached or tokens_at(response, "timings", "cache_n"),
            cache_write_tokens=tokens_at(usage, "prompt_tokens_details", "cache_write_tokens"),
            output_tokens=max(tokens_at(usage, "completion_tokens"), beyond_the_prompt),
            served_model=response.get("model"),
            reasoning=reasoning,
            evicted_tokens=tokens_at(usage, "prompt_tokens_details", "evicted_tokens"),
            calls=calls_in(message),
        )

    def carries_output(self, event: Json) -> bool:
        deltas = map(_delta, event.get("choices") or [])
        return any(any(_texts(delta)) or delta.get("tool_calls") for delta in deltas)

    async def assemble(self, events: AsyncIterator[Json]) -> Json:
        response: Json = {}
        ending: Json = {}
        pieces: dict[str, list[str]] = {"content": [], "reasoning": [], "refusal": []}
        pieces_of_calls: list[Json] = []
        is_closed = False
        async for event in events:
            is_closed = is_closed or event["type"] == END_OF_STREAM
            response |= {name: event[name] for name in _KEPT_FROM_A_STREAM if event.get(name)}
            for update in event.get("choices") or []:
                if update.get("index"):  # Of several replies, only the first is read.
                    continue
                ending |= {name: update[name] for name in ("finish_reason", "error") if update.get(name)}
                delta = _delta(update)
                text, reasoning = _texts(delta)
                pieces["content"].append(text)
                pieces["reasoning"].append(reasoning)
                pieces["refusal"].append(delta.get("refusal") or "")
                pieces_of_calls += delta.get("tool_calls") or []
        if not ending and not (is_closed and pieces["content"]):
            raise Failure.unfinished_stream()
        message: Json = {name: "".join(texts) for name, texts in pieces.items()}
        message["tool_calls"] = joined_calls(pieces_of_calls)
        return response | {"choices": [ending | {"message": message}]}


def _stated_cost(response: Json) -> float | None:
    """With the user's own key at OpenRouter, `cost` is only its fee."""
    usage = response.get("usage")
    if not isinstance(usage, dict) or not isinstance(usage.get("cost"), int | float):
        return None
    upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost") if usage.get("is_byok") else 0
    return float(usage["cost"] + (upstream or 0))


def _delta(update: Json) -> Json:
    return update.get("delta") or {"content": update.get("text")}


def _texts(message: Json) -> tuple[str, str]:
    """The visible text of a message or of a piece of one, and the thinking that came apart from it."""
    content = message.get("content") or ""
    reasoning = message.get("reasoning") or message.get("reasoning_content") or ""
    if isinstance(content, str):
        return content, reasoning
    thoughts = [_texts({"content": part["thinking"]})[0] for part in content if part["type"] == "thinking"]  # Mistral
    text = "".join(part["text"] for part in content if part["type"] == "text")
    return text, reasoning + "".join(thoughts)


class Completions(OpenAIChat):
    """The provider of `completions:`, which sends plain text with no chat template."""

    unused_options = ("cache_marks",)
    route = "/completions"
    max_output_tokens = 64
    takes_tools = False

    def __init__(self, name: str, spec: Spec) -> None:
        super().__init__(name, spec)
        self.cap_field = "max_tokens"
        self.marks_cache = False

    @classmethod
    def takes_plain_text(cls, spec: Spec) -> bool:
        return True

    def prompt(self, trial: Trial) -> Json:
        return {"prompt": trial.text}


class Gemini(OpenAIChat):
    """The provider of `gemini:`, through Google's route for OpenAI's clients."""

    hosted_address = "https://generativelanguage.googleapis.com/v1beta/openai"
    address_variable = "GEMINI_BASE_URL"
    key_variables = ("GEMINI_API_KEY", "GOOGLE_API_KEY")
    borrows_its_sdk = True
    vendor = "google"
    known_server = Server()
    batch_protocol = None

    def __init__(self, name: str, spec: Spec) -> None:
        super().__init__(name, spec)
        self.cap_field = "max_tokens"

    def read(self, response: Json) -> Reply:
        """Read a reply. Its thinking shows only as output that is billed and not counted as the completion's."""
        reply = super().read(response)
        has_hidden_output = (reply.output_tokens or 0) > tokens_at(response.get("usage"), "completion_tokens")
        return replace(reply, thought=reply.thought or has_hidden_output)
