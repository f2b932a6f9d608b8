"""Anthropic's Messages protocol."""

from collections import defaultdict
from collections.abc import AsyncIterator
from functools import cached_property
from typing import Any, ClassVar

from harness.core.messages import Call
from harness.core.trial import Reply, Trial, Usage
from harness.providers.base import Failure, Server, as_count
from harness.providers.pages import as_entries, as_fields
from harness.providers.remote import Remote, tokens_at
from harness.providers.turns import Turn, tools_of, turns_of
from harness.providers.wire import Json
from harness.spec import Spec

_CACHE_MARK = {"cache_control": {"type": "ephemeral"}}


class AnthropicMessages(Remote):
    """The provider of `anthropic:`, and of any server that speaks the Messages protocol."""

    sdk_name = "anthropic"
    route = "/v1/messages"
    hosted_address = "https://api.anthropic.com"
    address_variable = "ANTHROPIC_BASE_URL"
    # The SDK sends either as a bearer token.
    key_variables: ClassVar[tuple[str, ...]] = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    headers_variable = "ANTHROPIC_CUSTOM_HEADERS"
    account_variables = ("ANTHROPIC_WORKSPACE_ID", "ANTHROPIC_ORGANIZATION_ID")
    vendor = "anthropic"
    batch_protocol: str | None = "anthropic"

    def __init__(self, name: str, spec: Spec) -> None:
        super().__init__(name, spec)
        self.address = self.address.removesuffix("/v1")  # The SDK adds it.
        if self.is_hosted or name.startswith("claude"):  # Anthropic's own API no longer has a temperature.
            self.defaults.clear()

    def connect(self) -> Any:
        return self.sdk.AsyncAnthropic(base_url=self.address, **self.client_options())

    async def open(self) -> Server:
        server = await super().open()
        # A self-hosted engine caches unasked, and may put a line break between the parts of a marked message.
        self.choose_cache_marks(by_default=not server.engine)
        return server

    def protocol_headers(self) -> dict[str, str]:
        return {"anthropic-version": self.protocol_version}

    @cached_property
    def protocol_version(self) -> str:
        """The version of the protocol that the SDK speaks."""
        with self.sdk.Anthropic(base_url=self.address, api_key="unused") as client:
            return str(client.default_headers["anthropic-version"])

    def prompt(self, trial: Trial) -> Json:
        fields: Json = {}
        messages: list[Json] = []
        previous: Turn | None = None
        for turn in turns_of(trial, _CACHE_MARK):
            role = "assistant" if turn.message.role == "assistant" else "user"  # A later system message too.
            if turn.message.role == "system" and previous is None:
                fields["system"] = turn.content
            elif turn.answers and previous and previous.answers:  # The results of one message's calls go in one.
                messages[-1]["content"] += _content_of(turn)
            else:
                messages.append({"role": role, "content": _content_of(turn)})
            previous = turn
        if tools := tools_of(trial):
            fields["tools"] = [tool.declared("input_schema") for tool in tools]
            if not trial.truth.wanted_call:
                fields["tool_choice"] = {"type": "none"}
        return fields | {"messages": messages}

    def read(self, response: Json) -> Reply:
        blocks, stop = response["content"], response.get("stop_reason")
        usage, other_passes = _passes_in(response.get("usage"))
        return Reply(
            "".join(block["text"] for block in blocks if block["type"] == "text"),
            stop,
            refused=stop == "refusal",
            thought=any("thinking" in block["type"] for block in blocks),
            input_tokens=usage.input_tokens,
            cached_tokens=usage.cached_tokens,
            cache_write_tokens=usage.cache_write_tokens,
            output_tokens=usage.output_tokens,
            other_passes=other_passes,
            served_model=response.get("model"),
            reasoning="".join(block.get("thinking") or "" for block in blocks),
            calls=tuple(Call.of(use.get("name"), use.get("input")) for use in blocks if use["type"] == "tool_use"),
        )

    async def assemble(self, events: AsyncIterator[Json]) -> Json:
        response: Json = {}
        usage: Json = {}
        blocks, texts, thoughts = [], [], []
        arguments: dict[int, str] = defaultdict(str)  # By the place of their block.
        is_closed = False
        async for event in events:
            match event["type"]:
                case "message_start":
                    response = event["message"]
                    usage = response.get("usage") or {}
                case "content_block_start":
                    blocks.append(event["content_block"])
                    texts.append(event["content_block"].pop("text", ""))
                case "content_block_delta":
                    texts.append(event["delta"].get("text", ""))
                    thoughts.append(event["delta"].get("thinking", ""))
                    arguments[event.get("index", len(blocks) - 1)] += event["delta"].get("partial_json", "")
                case "message_delta":
                    response |= event["delta"]
                    usage |= {name: value for name, value in (event.get("usage") or {}).items() if value}
                case "message_stop":
                    is_closed = bool(response)
        if not (is_closed or response.get("stop_reason")):
            raise Failure.unfinished_stream()
        for place, block in enumerate(blocks):
            if arguments[place]:
                block["input"] = arguments[place]
        others = [block for block in blocks if block["type"] != "text"]
        whole = {"type": "text", "text": "".join(texts), "thinking": "".join(thoughts)}
        return response | {"usage": usage, "content": [*others, whole]}


def _content_of(turn: Turn) -> str | list[Json]:
    message = turn.message
    if turn.answers:
        result: Json = {"type": "tool_result", "tool_use_id": turn.answers, "content": message.content}
        if message.failed and message.content.strip():  # The service refuses an error that says nothing.
            result["is_error"] = True
        # It takes a mark on such a block, and not inside it.
        return [result if isinstance(turn.content, str) else result | _CACHE_MARK]
    if not turn.calls:
        return turn.content
    blocks: list[Json] = [{"type": "text", "text": message.content}] if message.content else []
    for name, call in turn.calls.items():
        blocks.append({"type": "tool_use", "id": name, "name": call.name, "input": call.parsed()})
    return blocks


def _passes_in(usage: object) -> tuple[Usage, tuple[Usage, ...]]:
    """The pass that wrote the reply, and the others. The counts at the top leave a compaction out."""
    passes = as_entries(as_fields(usage).get("iterations"))
    last = next((each for each in reversed(passes) if each.get("type") == "message"), usage)
    return _usage_of(last), tuple(_usage_of(each) for each in passes if each is not last)


def _usage_of(counts: object) -> Usage:
    """A prompt's count comes in three parts. If one cannot be read, the rest would pass for a shorter prompt."""
    fields = as_fields(counts)
    fresh = fields.get("input_tokens")
    cached = fields.get("cache_read_input_tokens") or 0
    written = fields.get("cache_creation_input_tokens") or 0
    parts = fresh, cached, written
    is_whole = all(part in (0, "0") or as_count(part) for part in parts)
    read = sum(map(as_count, parts)) if is_whole else 0
    return Usage(read, tokens_at(counts, "output_tokens"), as_count(cached), as_count(written))
