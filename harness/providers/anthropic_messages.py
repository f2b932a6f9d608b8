"""Anthropic's Messages protocol."""

from collections.abc import AsyncIterator
from typing import Any

import anthropic

from harness.core.trial import Reply, Trial
from harness.providers.base import Failure, Kind, Server
from harness.providers.remote import TOOL_NAME, TOOL_SCHEMA, Json, Remote, count, marked_messages
from harness.spec import Spec


class AnthropicMessages(Remote):
    sdk = anthropic
    route = "/v1/messages"
    hosted_address = "https://api.anthropic.com"
    key_variable = "ANTHROPIC_API_KEY"
    address_variable = "ANTHROPIC_BASE_URL"
    vendor = "anthropic"

    def __init__(self, name: str, spec: Spec) -> None:
        super().__init__(name, spec)
        self.address = self.address.removesuffix("/v1")  # The SDK adds it.
        if self.is_hosted or name.startswith("claude"):  # Anthropic's own API no longer has a temperature.
            self.defaults.clear()

    def connect(self) -> Any:
        return anthropic.AsyncAnthropic(base_url=self.address, **self.client_options())

    async def open(self) -> Server:
        server = await super().open()
        # A self-hosted engine caches unasked, and may put a line break between the parts of a marked message.
        self.marks_cache = self.spec.cache_marks == "on" or (self.spec.cache_marks == "auto" and not server.engine)
        return server

    def probe_headers(self) -> dict[str, str]:
        return super().probe_headers() | {"anthropic-version": self.client.default_headers["anthropic-version"]}

    def prompt(self, trial: Trial) -> Json:
        fields: Json = {}
        messages: list[Json] = []
        for message, content in marked_messages(trial, {"cache_control": {"type": "ephemeral"}}):
            if message.role == "system":
                fields["system"] = content
                continue
            if message.tool and message.role == "assistant":
                call = {"id": f"call{len(messages)}", "name": TOOL_NAME, "input": {"query": message.content}}
                content = [{"type": "tool_use", **call}]
            elif message.tool:
                content = [{"type": "tool_result", "tool_use_id": f"call{len(messages) - 1}", "content": content}]
            messages.append({"role": message.role, "content": content})
        if any(message.tool for message in trial.messages):
            fields |= {"tools": [{"name": TOOL_NAME, "input_schema": TOOL_SCHEMA}], "tool_choice": {"type": "none"}}
        return fields | {"messages": messages}

    def read(self, response: Json) -> Reply:
        blocks, stop, usage = response["content"], response.get("stop_reason"), response.get("usage")
        cached, written = count(usage, "cache_read_input_tokens"), count(usage, "cache_creation_input_tokens")
        return Reply(
            "".join(block["text"] for block in blocks if block["type"] == "text"),
            stop,
            hit_output_cap=stop in ("max_tokens", "model_context_window_exceeded"),
            refused=stop == "refusal",
            thought=any("thinking" in block["type"] for block in blocks),
            input_tokens=count(usage, "input_tokens") + cached + written or None,
            cached_tokens=cached,
            cache_write_tokens=written,
            output_tokens=count(usage, "output_tokens") or None,
            served_model=response.get("model"),
        )

    async def assemble(self, events: AsyncIterator[Json]) -> Json:
        response: Json = {}
        usage: Json = {}
        blocks, texts = [], []
        async for event in events:
            match event["type"]:
                case "message_start":
                    response = event["message"]
                    usage = response.get("usage") or {}
                case "content_block_start":
                    blocks.append(event["content_block"])
                case "content_block_delta":
                    texts.append(event["delta"].get("text", ""))
                case "message_delta":
                    response |= event["delta"]
                    usage |= {name: value for name, value in (event.get("usage") or {}).items() if value}
        if not response.get("stop_reason"):
            raise Failure(Kind.PASSING, "The stream stopped before the reply was finished.")
        return response | {"usage": usage, "content": [*blocks, {"type": "text", "text": "".join(texts)}]}
