"""One saved message or tool, in the form of Chat Completions, Responses or Anthropic's Messages."""

import json
import re
import zlib
from collections import Counter
from typing import Any, NamedTuple

from harness.core.messages import Call, Message, Tool
from harness.inputs.transcripts import NoTranscriptError
from harness.inputs.transcripts.blocks import (
    IMAGES,
    THINKING,
    Json,
    blocks_of,
    name_of,
    text_in,
    text_of_a_result,
    text_or_a_stand_in,
)
from harness.inputs.transcripts.schemas import as_services_take_it
from haystacks.text import well_formed

_FIELDS_THAT_SAY_SOMETHING = {"content", "tool_calls", "function_call", "refusal"}
_ITEMS_OF_RESPONSES = re.compile(r"reasoning|compaction|\w+_call(_output)?")
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")
_LONGEST_NAME = 64


class Saved(NamedTuple):
    """A message whose calls and results still go by their ids."""

    message: Message
    ids: tuple[str, ...] = ()  # Of each call, or of the one that it answers. An id may be empty.
    of_tool: str | None = None  # The tool whose result it says that it is.


def is_a_message(value: Json) -> bool:
    """Say whether an object is a message, or another item of a Responses history."""
    return "role" in value or _ITEMS_OF_RESPONSES.fullmatch(str(value.get("type"))) is not None


def read_message(item: Json, left_out: Counter[str]) -> list[Saved]:
    """Read a message. One of Anthropic's may hold several results, which become a message each."""
    left_out[IMAGES] += len(item.get("images") or ())
    match item.get("role"), item.get("type"):
        case None, "function_call" | "custom_tool_call":
            return [Saved(Message("assistant", "", calls=(_call(item, left_out),)), _id(item, "call_id"))]
        case None, "function_call_output" | "custom_tool_call_output":
            return [_result(item, "output", "call_id", left_out)]
        case None, kind:
            left_out[name_of(str(kind))] += 1
            return []
        case role, _ if not item.keys() & _FIELDS_THAT_SAY_SOMETHING:
            raise NoTranscriptError(f"a message of the role {role!r:.30} has no content")
        case "system" | "developer", _:
            return _said("system", text_in(item["content"], left_out), left_out)
        case "user", _:
            return _of_the_user(item["content"], left_out)
        case "assistant", _:
            return _of_the_assistant(item, left_out)
        case "tool" | "function", _:
            return [_result(item, "content", "tool_call_id", left_out)]
    raise NoTranscriptError(f"the role {item['role']!r:.30} is neither OpenAI's nor Anthropic's")


def read_tool(declared: Json, left_out: Counter[str]) -> list[Tool]:
    """Read a tool's declaration. One that only its vendor can run has no schema, and is left out."""
    fields = json.loads(well_formed(json.dumps(declared.get("function", declared), ensure_ascii=False)))
    schema = fields.get("parameters") or fields.get("input_schema") or fields.get("inputSchema")
    if not schema and declared.get("type", "function") != "function":
        left_out["declarations of a vendor's own tools"] += 1
        return []
    parameters = as_services_take_it(schema or {}, left_out)
    return [Tool(_plain_name(fields["name"]), parameters, fields.get("description") or "")]


def _id(item: Json, field: str) -> tuple[str]:
    return (str(item.get(field) or ""),)


def _said(role: Any, text: str, left_out: Counter[str]) -> list[Saved]:
    if text.strip():
        return [Saved(Message(role, text))]
    left_out["empty messages"] += 1
    return []


def _of_the_user(content: Any, left_out: Counter[str]) -> list[Saved]:
    results, others = [], []
    for block in blocks_of(content):
        if block.get("type") == "tool_result":
            results.append(_result(block, "content", "tool_use_id", left_out))
        else:
            others.append(block)
    if results and not others:
        return results
    return results + _said("user", text_or_a_stand_in(others, left_out), left_out)


def _result(item: Json, content: str, id_field: str, left_out: Counter[str]) -> Saved:
    """A result with no id may name its tool."""
    text = text_of_a_result(item.get(content), left_out)
    tool = item.get("tool_name") or item.get("name")
    message = Message("user", text, tool=True, failed=bool(item.get("is_error")))
    return Saved(message, _id(item, id_field), _plain_name(tool) if tool else None)


def _of_the_assistant(item: Json, left_out: Counter[str]) -> list[Saved]:
    blocks = blocks_of(item.get("content") or item.get("refusal"))
    uses = [block for block in blocks if block.get("type") == "tool_use"]
    text = text_in([block for block in blocks if block.get("type") != "tool_use"], left_out)
    if item.get("reasoning_content") or item.get("reasoning") or item.get("thinking"):
        left_out[THINKING] += 1
    made = item.get("tool_calls") or ([item["function_call"]] if item.get("function_call") else [])
    calls = [_call(use, left_out) for use in uses]
    calls += [_call(call.get("function") or call.get("custom") or call, left_out) for call in made]
    if not calls and not text.strip():
        left_out["empty messages"] += not blocks
        return []
    ids = tuple(str(call.get("id") or "") for call in (*uses, *made))
    return [Saved(Message("assistant", text if text.strip() else "", calls=tuple(calls)), ids)]


def _call(fields: Json, left_out: Counter[str]) -> Call:
    name = _plain_name(fields["name"])
    if name != fields["name"]:
        left_out["characters that no service takes in a tool's name"] += 1
    call = Call.of(name, fields.get("arguments") or fields.get("input") or fields.get("args") or {})
    if isinstance(fields.get("input"), str) and call.parsed() is None:  # A tool that takes free text.
        call = Call.of(name, {"input": fields["input"]})
    if "\\ud" in call.arguments.lower() and (parsed := call.parsed()):  # It may spell half of a surrogate pair.
        plain = Call.of(name, parsed)
        call = call if well_formed(plain.arguments) == plain.arguments else plain
    return call._replace(arguments=well_formed(call.arguments))


def _plain_name(name: str) -> str:
    """A name that loses more than its punctuation gets a checksum, so that two tools stay two."""
    plain = _NOT_IN_A_NAME.sub("_", name)
    if name.isascii() and 0 < len(name) <= _LONGEST_NAME:
        return plain
    checksum = f"_{zlib.crc32(ascii(name).encode()):08x}"
    return plain[: _LONGEST_NAME - len(checksum)] + checksum
