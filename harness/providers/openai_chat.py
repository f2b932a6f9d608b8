"""OpenAI's Chat Completions protocol, which most other servers speak too, and the routes that differ a little."""

import json
import os
import re
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any, ClassVar

from harness.core.errors import InputError
from harness.core.trial import Concessions, Reply, Trial
from harness.providers.base import Failure, Server
from harness.providers.failures import classify_embedded
from harness.providers.remote import TOOL_NAME, TOOL_SCHEMA, Remote, marked_messages, tokens_at
from harness.providers.wire import END_OF_STREAM, Json
from harness.spec import Spec

CACHE_MARK = {"prompt_cache_breakpoint": {"mode": "explicit"}}

_BILLS_CACHE_WRITES = re.compile(r"gpt-(5\.[6-9]|[6-9])")
_TURN_AFTER_TOOL = {"role": "assistant", "content": "Noted."}
_API_VERSION = "2024-10-21"
_TOKEN_VARIABLE = "AZURE_OPENAI_AD_TOKEN"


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
    batch_protocol: str | None = "openai"

    def __init__(self, name: str, spec: Spec) -> None:
        super().__init__(name, spec)
        self.choose_cache_marks(by_default=bool(_BILLS_CACHE_WRITES.match(name)))
        if self.is_hosted:  # Elsewhere the old name is safer: Ollama ignores the new one.
            self.cap_field = "max_completion_tokens"
        if self.options.stream and not spec.is_batched:
            self.defaults["stream_options"] = {"include_usage": True}
        if "openrouter" in self.address:  # It cuts the middle out of long prompts unless told not to.
            self.vendor = "openrouter"
            self.defaults["plugins"] = [{"id": "context-compression", "enabled": False}]

    def connect(self) -> Any:
        return self.sdk.AsyncOpenAI(base_url=self.address, **self.client_options())

    def prompt(self, trial: Trial) -> Json:
        messages: list[Json] = []
        for message, content in marked_messages(trial, CACHE_MARK):
            if message.tool and message.role == "assistant":
                function = {"name": TOOL_NAME, "arguments": json.dumps({"query": message.content})}
                call = {"id": f"call{len(messages):05}", "type": "function", "function": function}
                messages.append({"role": "assistant", "tool_calls": [call]})
            elif message.tool:
                messages.append({"role": "tool", "tool_call_id": f"call{len(messages) - 1:05}", "content": content})
            else:
                follows_tool = message.role == "user" and bool(messages) and messages[-1]["role"] == "tool"
                if follows_tool and trial.concessions.turn_after_tool:
                    messages.append(_TURN_AFTER_TOOL)
                messages.append({"role": message.role, "content": content})
        fields: Json = {"messages": messages}
        if any(message.tool for message in trial.messages):
            fields["tools"] = [{"type": "function", "function": {"name": TOOL_NAME, "parameters": TOOL_SCHEMA}}]
            fields["tool_choice"] = "none"
        return fields | self.cache_options(trial.concessions)

    def cache_options(self, concessions: Concessions) -> Json:
        """Give the fields without which every prompt is written to the cache, at a quarter more."""
        is_marked = self.marks_cache and not concessions.no_cache_marks
        return {"prompt_cache_options": {"mode": "explicit"}} if is_marked else {}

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
        # Gemini leaves its thinking out of completion_tokens, but not out of the total.
        beyond_the_prompt = tokens_at(usage, "total_tokens") - read if read else 0
        return Reply(
            text or message.get("refusal") or "",
            stop,
            refused=bool(message.get("refusal")),
            thought=bool(tokens_at(usage, "completion_tokens_details", "reasoning_tokens")),
            input_tokens=read,
            cached_tokens=tokens_at(usage, "prompt_tokens_details", "cached_tokens"),
            cache_write_tokens=tokens_at(usage, "prompt_tokens_details", "cache_write_tokens"),
            output_tokens=max(tokens_at(usage, "completion_tokens"), beyond_the_prompt),
            served_model=response.get("model"),
            reasoning=reasoning,
            evicted_tokens=tokens_at(usage, "prompt_tokens_details", "evicted_tokens"),
        )

    def carries_output(self, event: Json) -> bool:
        return any(any(_texts(_delta(update))) for update in event.get("choices") or [])

    async def assemble(self, events: AsyncIterator[Json]) -> Json:
        response: Json = {}
        ending: Json = {}
        pieces: dict[str, list[str]] = {"content": [], "reasoning": [], "refusal": []}
        is_closed = False
        async for event in events:
            is_closed = is_closed or event["type"] == END_OF_STREAM
            response |= {name: event[name] for name in ("id", "model", "usage") if event.get(name)}
            for update in event.get("choices") or []:
                if update.get("index"):  # Of several replies, only the first is read.
                    continue
                ending |= {name: update[name] for name in ("finish_reason", "error") if update.get(name)}
                delta = _delta(update)
                text, reasoning = _texts(delta)
                pieces["content"].append(text)
                pieces["reasoning"].append(reasoning)
                pieces["refusal"].append(delta.get("refusal") or "")
        if not ending and not (is_closed and pieces["content"]):
            raise Failure.unfinished_stream()
        message = {name: "".join(texts) for name, texts in pieces.items()}
        return response | {"choices": [ending | {"message": message}]}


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


class AzureChat(OpenAIChat):
    """The provider of `azure:`, whose name is that of a deployment."""

    address_variable = "AZURE_OPENAI_ENDPOINT"
    key_variables = ("AZURE_OPENAI_API_KEY", _TOKEN_VARIABLE)
    vendor = "azure"
    known_server = Server("Azure")
    batch_protocol = None

    def __init__(self, name: str, spec: Spec) -> None:
        super().__init__(name, spec)
        if self.is_hosted:
            raise InputError(f"azure: needs your resource's address, in {self.address_variable} or --base-url.")
        self.is_hosted = True
        self.cap_field = "max_completion_tokens"
        self._speaks_plainly = self.address.rstrip("/").endswith("/openai/v1")
        """Such an address takes OpenAI's own requests, with no deployment or version in the path."""

    def connect(self) -> Any:
        if self._speaks_plainly:
            return super().connect()
        options = self.client_options()
        if self.key_variable == _TOKEN_VARIABLE:
            options["azure_ad_token"] = options.pop("api_key")
        options |= {"azure_endpoint": self.address, "azure_deployment": self.name, "api_version": _version()}
        return self.sdk.AsyncAzureOpenAI(**options)

    def url_of(self, route: str) -> str:
        of_the_deployment = f"/openai/deployments/{self.name}{route}?api-version={_version()}"
        return super().url_of(route if self._speaks_plainly else of_the_deployment)

    def start_of_key_header(self) -> str:
        is_a_bearer = self._speaks_plainly or self.key_variable == _TOKEN_VARIABLE
        return super().start_of_key_header() if is_a_bearer else "api-key: "


def _version() -> str:
    return os.environ.get("OPENAI_API_VERSION", _API_VERSION)
