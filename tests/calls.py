"""A request that the loopback server has received, read alike in every wire protocol."""

import json
import re
import time
from dataclasses import dataclass, field
from functools import cached_property

from harness.inputs.tokens import load_tokenizer
from tests.tool_rules import tools_in, turns_in

count = load_tokenizer("o200k_base").count


def text_of(content):
    if isinstance(content, str):
        return content
    return "".join(p.get("text") or p.get("input", {}).get("query") or text_of(p["content"]) for p in content)


def text_of_an_item(item):
    if item.get("type") == "function_call":
        return json.loads(item["arguments"])["query"]
    return text_of(item["output"] if item.get("type") == "function_call_output" else item["content"])


@dataclass
class Call:
    path: str
    body: dict
    headers: dict
    time: float = field(default_factory=time.monotonic)
    in_flight: int = 0
    is_batched: bool = False

    @cached_property
    def prompt(self):
        if "prompt" in self.body:
            return self.body["prompt"]
        if self.has_its_own_tools:
            return "".join(json.dumps(tool) + "\n" for tool in self.tools) + "\n".join(turn.text for turn in self.turns)
        if "input" in self.body:
            return "\n".join(map(text_of_an_item, self.body["input"]))
        texts = [text_of(self.body["system"])] if "system" in self.body else []
        for message in self.body["messages"]:
            calls = message.get("tool_calls")
            texts.append(
                json.loads(calls[0]["function"]["arguments"])["query"] if calls else text_of(message["content"])
            )
        return "\n".join(texts)

    @cached_property
    def tools(self):
        return tools_in(self.body)

    @cached_property
    def turns(self):
        return turns_in(self.body)

    @property
    def has_its_own_tools(self):
        """The built-in chat has one tool, whose queries stand in its prompt as plain lines."""
        return [tool["name"] for tool in self.tools] not in ([], ["search_records"])

    @cached_property
    def tokens(self):
        return count(self.prompt)

    @property
    def is_control(self):
        """For tests whose trials have a thousand tokens or more."""
        return self.tokens < 900

    @property
    def cap(self):
        return self.body.get("max_tokens") or self.body.get("max_output_tokens") or self.body["max_completion_tokens"]

    @property
    def model(self):
        """The clouds have it in the path."""
        return self.body.get("model") or re.search(r"/models?/([^/]+?)(/invoke|:\w*[rR]awPredict)", self.path)[1]

    @property
    def speaks_messages(self):
        return self.path.endswith("/messages") or "anthropic_version" in self.body

    @property
    def is_on_bedrock(self):
        return self.path.startswith(("/model/", "/v1/model/"))

    @property
    def wants_a_stream(self):
        return self.body.get("stream") or self.path.endswith("-stream")
