"""OpenAI's Responses protocol, which some models need, and which the newest need for a history of tool calls."""

from collections.abc import AsyncIterator

from harness.core.messages import Call
from harness.core.trial import Reply, Trial
from harness.providers.base import Failure
from harness.providers.chat_form import CACHE_MARK
from harness.providers.failures import classify_embedded
from harness.providers.openai_chat import OpenAIChat
from harness.providers.remote import Remote, tokens_at
from harness.providers.turns import tools_of, turns_of
from harness.providers.wire import Json
from harness.spec import Spec

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class OpenAIResponses(OpenAIChat):
    """The provider of `responses:`."""

    route = "/responses"
    caution_for_batch_files = (
        "These lines are for /v1/responses. OpenAI's batches take that route, but vLLM's run-batch does not: "
        "for vLLM, give the model as openai:NAME."
    )
    streams_all_its_thinking = False
    carries_output = Remote.carries_output

    def __init__(self, name: str, spec: Spec) -> None:
        super().__init__(name, spec)
        self.cap_field = "max_output_tokens"
        self.defaults.pop("stream_options", None)  # A stream's last event has the usage unasked.

    def prompt(self, trial: Trial) -> Json:
        items: list[Json] = []
        for message, content, calls, answers in turns_of(trial, CACHE_MARK):
            parts = content if isinstance(content, str) else [part | {"type": "input_text"} for part in content]
            if answers:
                items.append({"type": "function_call_output", "call_id": answers, "output": parts})
            elif message.role != "assistant":
                items.append({"role": message.role, "content": parts})
            elif message.content or not calls:  # It cannot carry a cache mark, and llama.cpp needs its type.
                items.append({"type": "message", "role": message.role, "content": message.content})
            items += ({"type": "function_call", "call_id": name, **call._asdict()} for name, call in calls.items())
        fields: Json = {"input": items, "store": False}
        if tools := tools_of(trial):
            fields["tools"] = [{"type": "function", **tool.declared(), "strict": False} for tool in tools]
            if not trial.truth.wanted_call:
                fields["tool_choice"] = "none"
        return fields | self.cache_options(trial.concessions)

    def read(self, response: Json) -> Reply:
        texts, refusals, thoughts, calls = [], [], [], []
        for item in response["output"]:
            parts = [*(item.get("summary") or []), *(item.get("content") or [])]
            if item["type"] == "reasoning" or item.get("phase") == "commentary":
                thoughts.append("".join(part.get("text", "") for part in parts))
            elif item["type"] == "message":
                texts += [part["text"] for part in parts if part["type"] == "output_text"]
                refusals += [part["refusal"] for part in parts if part["type"] == "refusal"]
            elif item["type"] == "function_call":
                calls.append(Call.of(item.get("name"), item.get("arguments", "")))
        usage = response.get("usage")
        return Reply(
            "".join(texts or refusals),
            _why_it_ended(response),
            refused=bool(refusals),
            thought=bool(thoughts or tokens_at(usage, "output_tokens_details", "reasoning_tokens")),
            input_tokens=tokens_at(usage, "input_tokens"),
            cached_tokens=tokens_at(usage, "input_tokens_details", "cached_tokens"),
            cache_write_tokens=tokens_at(usage, "input_tokens_details", "cache_write_tokens"),
            output_tokens=tokens_at(usage, "output_tokens"),
            served_model=response.get("model"),
            reasoning="".join(thoughts),
            calls=tuple(calls),
        )

    async def assemble(self, events: AsyncIterator[Json]) -> Json:
        """Give the whole response, which the stream's last event holds. Some servers leave its items out of that."""
        response: Json = {}
        items = []
        async for event in events:
            if event["type"] in _LAST_EVENTS:
                response = event["response"]
            elif event["type"] == "response.output_item.done":
                items.append(event["item"])
            elif event["type"] == "error":
                raise classify_embedded(event, may_be_billed=True)
        if not response:
            raise Failure.unfinished_stream()
        return response if response.get("output") or not items else response | {"output": items}


def _why_it_ended(response: Json) -> str | None:
    """Some servers call a response completed, and mark only its message as incomplete."""
    if reason := (response.get("incomplete_details") or {}).get("reason"):
        return str(reason)
    is_incomplete = any(item.get("status") == "incomplete" for item in response["output"])
    return "incomplete" if is_incomplete else response.get("status")
