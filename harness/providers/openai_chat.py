"""OpenAI's Chat Completions protocol, which most other servers speak too, and its two close relatives."""

import json
import os
import re
from collections.abc import AsyncIterator
from typing import Any

import openai

from harness.core.errors import InputError
from harness.core.trial import Reply, Trial
from harness.providers.base import Failure, Kind, Server
from harness.providers.failures import classify_embedded
from harness.providers.remote import TOOL_NAME, TOOL_SCHEMA, Json, Remote, count, marked_messages
from harness.spec import Spec

_BILLS_CACHE_WRITES = re.compile(r"gpt-(5\.[6-9]|[6-9])")
_AZURE_API_VERSION = "2024-10-21"


class OpenAIChat(Remote):
    sdk = openai
    route = "/chat/completions"
    hosted_address = "https://api.openai.com/v1"
    key_variable = "OPENAI_API_KEY"
    address_variable = "OPENAI_BASE_URL"
    vendor = "openai"

    def __init__(self, name: str, spec: Spec) -> None:
        super().__init__(name, spec)
        self.marks_cache = spec.cache_marks == "on" or (
            spec.cache_marks == "auto" and bool(_BILLS_CACHE_WRITES.match(name))
        )
        if self.is_hosted:  # Elsewhere the old name is safer: Ollama ignores the new one.
            self.cap_field = "max_completion_tokens"
        if spec.stream and not spec.is_batched:
            self.defaults["stream_options"] = {"include_usage": True}
        if "openrouter" in self.address:  # It cuts the middle out of long prompts unless told not to.
            self.vendor = "openrouter"
            self.defaults["plugins"] = [{"id": "context-compression", "enabled": False}]

    def connect(self) -> Any:
        return openai.AsyncOpenAI(base_url=self.address, **self.client_options())

    def prompt(self, trial: Trial) -> Json:
        messages: list[Json] = []
        for message, content in marked_messages(trial, {"prompt_cache_breakpoint": {"mode": "explicit"}}):
            if not message.tool:
                messages.append({"role": message.role, "content": content})
            elif message.role == "assistant":
                function = {"name": TOOL_NAME, "arguments": json.dumps({"query": message.content})}
                call = {"id": f"call{len(messages):05}", "type": "function", "function": function}
                messages.append({"role": "assistant", "tool_calls": [call]})
            else:
                messages.append({"role": "tool", "tool_call_id": f"call{len(messages) - 1:05}", "content": content})
        fields: Json = {"messages": messages}
        if any(message.tool for message in trial.messages):
            fields["tools"] = [{"type": "function", "function": {"name": TOOL_NAME, "parameters": TOOL_SCHEMA}}]
            fields["tool_choice"] = "none"
        if self.marks_cache:  # Otherwise every prompt is written to the cache, at a quarter more.
            fields["prompt_cache_options"] = {"mode": "explicit"}
        return fields

    def read(self, response: Json) -> Reply:
        choice = response["choices"][0]
        stop = choice.get("finish_reason")
        if choice.get("error") or stop in ("error", "abort"):
            raise classify_embedded(choice.get("error") or {"message": "The server gave up in mid-reply."})
        if stop == "content_filter":
            raise Failure(Kind.FILTERED, "A content filter withheld the reply.")
        message = {"content": choice["text"]} if "text" in choice else choice["message"]
        content = message.get("content") or ""
        if not isinstance(content, str):
            content = "".join(part["text"] for part in content if part["type"] == "text")
        usage = response.get("usage")
        details = (usage or {}).get("prompt_tokens_details")
        read = count(usage, "prompt_tokens")
        thinking = count((usage or {}).get("completion_tokens_details"), "reasoning_tokens")
        return Reply(
            content or message.get("refusal") or "",
            stop,
            hit_output_cap=stop == "length",
            refused=bool(message.get("refusal")),
            thought=bool(thinking or message.get("reasoning") or message.get("reasoning_content")),
            input_tokens=read or None,
            cached_tokens=count(details, "cached_tokens"),
            cache_write_tokens=count(details, "cache_write_tokens"),
            # Gemini leaves its thinking out of completion_tokens, but not out of the total.
            output_tokens=max(count(usage, "completion_tokens"), count(usage, "total_tokens") - read) or None,
            served_model=response.get("model"),
        )

    async def assemble(self, events: AsyncIterator[Json]) -> Json:
        response: Json = {}
        choice: Json = {}
        parts: dict[str, list[str]] = {"content": [], "refusal": [], "reasoning": [], "reasoning_content": []}
        async for event in events:
            response |= {name: event[name] for name in ("model", "usage") if event.get(name)}
            for update in event.get("choices") or []:
                choice |= {name: update[name] for name in ("finish_reason", "error") if update.get(name)}
                delta = update.get("delta") or {"content": update.get("text")}
                for name, texts in parts.items():
                    texts.append(delta.get(name) or "")
        if not choice:
            raise Failure(Kind.PASSING, "The stream stopped before the reply was finished.")
        return response | {"choices": [choice | {"message": {name: "".join(texts) for name, texts in parts.items()}}]}


class AzureChat(OpenAIChat):
    key_variable = "AZURE_OPENAI_API_KEY"
    address_variable = "AZURE_OPENAI_ENDPOINT"
    vendor = "azure"

    def __init__(self, name: str, spec: Spec) -> None:
        super().__init__(name, spec)
        if self.is_hosted:
            raise InputError(f"azure: needs your resource's address, in {self.address_variable} or --base-url.")
        self.is_hosted = True
        self.cap_field = "max_completion_tokens"

    def connect(self) -> Any:
        version = os.environ.get("OPENAI_API_VERSION", _AZURE_API_VERSION)
        return openai.AsyncAzureOpenAI(
            azure_endpoint=self.address,
            azure_deployment=self.name,
            api_version=version,
            **self.client_options(),
        )

    async def open(self) -> Server:
        return Server("Azure")


class Completions(OpenAIChat):
    """For base models, which continue text and do not stop by themselves."""

    route = "/completions"
    max_output_tokens = 64

    def __init__(self, name: str, spec: Spec) -> None:
        super().__init__(name, spec)
        self.cap_field = "max_tokens"
        self.marks_cache = False

    def prompt(self, trial: Trial) -> Json:
        return {"prompt": trial.text}
