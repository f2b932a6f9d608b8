"""What the loopback server can answer, and its form in each wire protocol."""

import base64
import json
import re
import struct
import zlib
from dataclasses import dataclass, field

from tests import reader

TEMPLATE_TOKENS = 7


@dataclass
class Raw:
    """A response as it goes on the wire."""

    status: int
    body: object
    headers: dict = field(default_factory=dict)


DROP = Raw(0, "")


class Endless(Raw):
    """A stream that goes on until the client hangs up. `body` is its first event, and then the one that it repeats."""


def error(status, message, headers=None, **fields):
    return Raw(status, {"error": {"message": message, **fields}}, headers or {})


@dataclass
class Say:
    """A reply, which the server puts into the protocol that it was asked in."""

    text: str | None
    read: int | None = -1
    """The token count to report. By default the honest one."""
    cached: int = 0
    capped: bool = False
    reasoning: str | None = None
    model: str | None = None
    reason: str | None = "usual"
    """The finish reason, if not the protocol's usual one."""
    written: int | None = None
    usage: dict = field(default_factory=dict)
    """Further fields of the usage."""
    calls: tuple = ()
    """The name of each tool that it calls, with the arguments as text."""


def perfect(call):
    return Say(reader.perfect(call.prompt))


def beyond_the_controls(behave):
    """A server that answers the controls well."""
    return lambda call: perfect(call) if call.is_control else behave(call)


def render(call, say):
    read = call.tokens + TEMPLATE_TOKENS if say.read == -1 else say.read
    written = say.written or (call.cap if say.capped else 5)
    document = {"id": "reply", "model": say.model or call.model}
    if "input" in call.body:
        thought = {"type": "reasoning", "summary": [{"type": "summary_text", "text": say.reasoning}]}
        message = {"type": "message", "content": [{"type": "output_text", "text": say.text}]}
        document["output"] = [thought] * (say.reasoning is not None) + [message] * (say.text is not None)
        document["output"] += [{"type": "function_call", "name": name, "arguments": text} for name, text in say.calls]
        usual = "max_output_tokens" if say.capped else "stop"
        reason = usual if say.reason == "usual" else say.reason
        document["status"] = {"stop": "completed", None: None}.get(reason, "incomplete")
        document["incomplete_details"] = {"reason": reason} if document["status"] == "incomplete" else None
        usage = {"input_tokens": read, "output_tokens": written, "input_tokens_details": {"cached_tokens": say.cached}}
    elif call.speaks_messages:
        blocks = [{"type": "thinking", "thinking": say.reasoning, "signature": ""}] * (say.reasoning is not None)
        blocks += [{"type": "text", "text": say.text}] * (say.text is not None)
        blocks += [{"type": "tool_use", "name": name, "input": json.loads(text)} for name, text in say.calls]
        usual = "max_tokens" if say.capped else "tool_use" if say.calls else "end_turn"
        document |= {
            "type": "message",
            "content": blocks,
            "stop_reason": usual if say.reason == "usual" else say.reason,
        }
        usage = {
            "input_tokens": (read or 0) - say.cached,
            "cache_read_input_tokens": say.cached,
            "output_tokens": written,
        }
    else:
        message = {"role": "assistant", "content": say.text, "reasoning_content": say.reasoning}
        if say.calls:
            message["tool_calls"] = [{"function": {"name": name, "arguments": text}} for name, text in say.calls]
        choice = {"text": say.text} if "prompt" in call.body else {"message": message}
        usual = "length" if say.capped else "tool_calls" if say.calls else "stop"
        document["choices"] = [choice | {"finish_reason": usual if say.reason == "usual" else say.reason}]
        usage = {
            "prompt_tokens": read,
            "completion_tokens": written,
            "prompt_tokens_details": {"cached_tokens": say.cached},
        }
    return document | ({} if read is None else {"usage": usage | say.usage})


def events(document):
    if "output" in document:
        texts = [item["content"][0]["text"] for item in document["output"] if item["type"] == "message"]
        chunks = [{"type": "response.created"}, {"type": "response.in_progress"}]
        chunks += [{"type": "response.output_text.delta", "delta": text} for text in texts or [""]]
        chunks.append({"type": f"response.{document['status'] or 'completed'}", "response": document})
        return [f"event: {chunk['type']}\ndata: {json.dumps(chunk)}\n\n" for chunk in chunks]
    if "choices" in document:
        choice = document["choices"][0]
        text = choice["message"]["content"] or ""
        deltas = [
            {"reasoning_content": choice["message"]["reasoning_content"]},
            {"content": text[:3]},
            {"content": text[3:]},
        ]
        for index, call in enumerate(choice["message"].get("tool_calls", [])):
            name, arguments = call["function"].values()
            pieces = [{"name": name, "arguments": ""}, {"arguments": arguments[:5]}, {"arguments": arguments[5:]}]
            deltas += [{"tool_calls": [{"index": index, "function": piece}]} for piece in pieces]
        chunks = [{"model": document["model"], "choices": [{"delta": delta}]} for delta in deltas]
        chunks.append({"choices": [{"delta": {}, "finish_reason": choice["finish_reason"]}]})
        chunks.append({"choices": [], "usage": document.get("usage")})
        return [f"data: {json.dumps(chunk)}\n\n" for chunk in chunks] + ["data: [DONE]\n\n"]
    chunks = [{"type": "message_start", "message": document | {"content": [], "stop_reason": None}}]
    for block in document["content"]:
        kind = block["type"]
        if kind == "tool_use":
            arguments = json.dumps(block["input"])
            chunks.append({"type": "content_block_start", "content_block": block | {"input": {}}})
            for part in ("", arguments[:5], arguments[5:]):
                chunks.append(
                    {"type": "content_block_delta", "delta": {"type": "input_json_delta", "partial_json": part}}
                )
            continue
        chunks.append({"type": "content_block_start", "content_block": {"type": kind, kind: ""}})
        for part in (block[kind][:3], block[kind][3:]):
            chunks.append({"type": "content_block_delta", "delta": {"type": f"{kind}_delta", kind: part}})
    usage = {"output_tokens": document.get("usage", {}).get("output_tokens")}
    chunks.append({"type": "message_delta", "delta": {"stop_reason": document["stop_reason"]}, "usage": usage})
    chunks.append({"type": "message_stop"})
    return [f"event: {chunk['type']}\ndata: {json.dumps(chunk)}\n\n" for chunk in chunks]


def stream(parts):
    return Raw(200, "".join(parts), {"content-type": "text/event-stream"})


def in_amazons_frames(raw):
    """A stream of server-sent events, as Bedrock would send it."""
    names = {":event-type": "chunk", ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        struct.pack("!B", len(name)) + name.encode() + struct.pack("!BH", 7, len(value)) + value.encode()
        for name, value in names.items()
    )
    frames = b""
    for event in re.findall(r"^data: (.*)", raw.body, re.MULTILINE):
        payload = json.dumps({"bytes": base64.b64encode(event.encode()).decode()}).encode()
        sizes = struct.pack("!II", 16 + len(headers) + len(payload), len(headers))
        frame = sizes + struct.pack("!I", zlib.crc32(sizes)) + headers + payload
        frames += frame + struct.pack("!I", zlib.crc32(frame))
    return Raw(200, frames, {"content-type": "application/vnd.amazon.eventstream"})


def endless(call):
    parts = events(render(call, Say("Once upon a time")))
    return Endless(200, (parts[0], next(part for part in parts if "upon" in part)))


def openai_row(key, raw):
    if raw is DROP:
        return {"custom_id": key, "response": None, "error": {"code": "batch_expired", "message": "Too late."}}
    return {"custom_id": key, "response": {"status_code": raw.status, "body": raw.body}, "error": None}


def anthropic_result(raw):
    if raw is DROP:
        return {"type": "expired"}
    return {"type": "succeeded", "message": raw.body} if raw.status == 200 else {"type": "errored", "error": raw.body}
