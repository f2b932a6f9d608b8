"""A loopback server that speaks every wire protocol and both batch APIs, and misbehaves on request."""

import base64
import json
import re
import struct
import threading
import time
import zlib
from dataclasses import dataclass, field
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness.core.tokens import load_tokenizer
from tests import reader

count = load_tokenizer("o200k_base").count
TEMPLATE_TOKENS = 7
GOOGLE_TOKEN = "ya29.made-up-0123456789"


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
        usual = "max_output_tokens" if say.capped else "stop"
        reason = usual if say.reason == "usual" else say.reason
        document["status"] = {"stop": "completed", None: None}.get(reason, "incomplete")
        document["incomplete_details"] = {"reason": reason} if document["status"] == "incomplete" else None
        usage = {"input_tokens": read, "output_tokens": written, "input_tokens_details": {"cached_tokens": say.cached}}
    elif call.speaks_messages:
        blocks = [{"type": "thinking", "thinking": say.reasoning, "signature": ""}] * (say.reasoning is not None)
        blocks += [{"type": "text", "text": say.text}] * (say.text is not None)
        usual = "max_tokens" if say.capped else "end_turn"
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
        choice = {"text": say.text} if "prompt" in call.body else {"message": message}
        usual = "length" if say.capped else "stop"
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
        chunks = [{"model": document["model"], "choices": [{"delta": delta}]} for delta in deltas]
        chunks.append({"choices": [{"delta": {}, "finish_reason": choice["finish_reason"]}]})
        chunks.append({"choices": [], "usage": document.get("usage")})
        return [f"data: {json.dumps(chunk)}\n\n" for chunk in chunks] + ["data: [DONE]\n\n"]
    chunks = [{"type": "message_start", "message": document | {"content": [], "stop_reason": None}}]
    for block in document["content"]:
        kind = block["type"]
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


class Server(ThreadingHTTPServer):
    """`behave` takes a Call and gives a Say or a Raw. `pages` holds what GET requests find.

    `on_submit` and `on_get` may put faults into the batch service.
    """

    request_queue_size = 1024

    def __init__(self, behave=perfect):
        super().__init__(("127.0.0.1", 0), Handler)
        self.behave = behave
        self.pages = {}
        self.calls = []
        self.gets = []
        self.batches = []
        self.batches_end = True
        self.uploads = {}
        self.listed = []
        self.on_submit = lambda requests, accept: accept()
        self.on_get = lambda path, usual: usual
        self.batch_lock = threading.Lock()
        self.in_flight = 0
        self.hang_ups = 0
        self.lock = threading.Lock()
        self.root = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.root}/v1"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def wait_until_idle(self):
        """A request may still be on its way from a process that has just been killed."""
        calls = -1
        while self.in_flight or self.batch_lock.locked() or calls != len(self.calls):
            calls = len(self.calls)
            time.sleep(0.03)

    def handle_error(self, request, client_address):
        """Clients are killed on purpose."""

    def answer(self, call):
        with self.lock:
            self.in_flight += 1
            call.in_flight = self.in_flight
            self.calls.append(call)
        try:
            result = self.behave(call)
        finally:
            with self.lock:
                self.in_flight -= 1
        if not isinstance(result, Raw):
            result = stream(events(render(call, result))) if call.wants_a_stream else Raw(200, render(call, result))
        is_a_stream = result.headers.get("content-type") == "text/event-stream"
        return in_amazons_frames(result) if is_a_stream and call.is_on_bedrock and call.wants_a_stream else result

    def post(self, path, data, headers):
        if path == "/token":  # Google's sign-in.
            return Raw(200, {"access_token": GOOGLE_TOKEN, "expires_in": 3600})
        if path == "/v1/files":
            name = f"upload-{len(self.uploads)}"
            self.uploads[name] = [json.loads(line) for line in re.findall(rb'^\{"custom_id".*\}', data, re.M)]
            return Raw(200, {"id": name, "object": "file"})
        body = json.loads(data)
        if path == "/v1/batches":
            lines = self.uploads[body["input_file_id"]]
            requests = [(line["custom_id"], Call(line["url"], line["body"], headers)) for line in lines]
        elif path == "/v1/messages/batches":
            requests = [(r["custom_id"], Call("/v1/messages", r["params"], headers)) for r in body["requests"]]
        else:
            return self.answer(Call(path, body, headers))
        with self.batch_lock:
            return self.on_submit(requests, lambda: self.start_batch(requests, body.get("input_file_id")))

    def start_batch(self, requests, upload):
        """The results come in another order than the requests. A dropped request has expired."""
        for _, call in requests:
            call.is_batched = True
        self.batches.append([(key, self.answer(call)) for key, call in reversed(requests)])
        name = f"batch-{len(self.batches) - 1}"
        self.listed.insert(0, {"id": name, "input_file_id": upload, "request_counts": {"processing": len(requests)}})
        return Raw(200, {"id": name})

    def get(self, path):
        self.gets.append(path)
        with self.batch_lock:
            return self.on_get(path, self.page(path))

    def page(self, path):
        if path.endswith("/batches"):
            return Raw(200, {"data": self.listed, "has_more": False})
        if not (found := re.search(r"batch-(\d+)", path)):
            return Raw(200, self.pages[path]) if path in self.pages else error(404, "no such route")
        name, results = found[0], self.batches[int(found[1])]
        if path.endswith("/content"):
            rows = [openai_row(key, raw) for key, raw in results if (raw.status == 200) == ("output" in path)]
        elif path.endswith("/results"):
            rows = [{"custom_id": key, "result": anthropic_result(raw)} for key, raw in results]
        elif "/messages/" in path:
            status = "ended" if self.batches_end else "in_progress"
            return Raw(200, {"id": name, "processing_status": status, "results_url": f"{self.root}{path}/results"})
        else:
            status = "expired" if any(raw is DROP for _, raw in results) else "completed"
            files = {"output_file_id": f"{name}-output", "error_file_id": f"{name}-errors"}
            return Raw(200, {"id": name, "status": status if self.batches_end else "in_progress", **files})
        return Raw(200, "".join(json.dumps(row) + "\n" for row in rows))


def openai_row(key, raw):
    if raw is DROP:
        return {"custom_id": key, "response": None, "error": {"code": "batch_expired", "message": "Too late."}}
    return {"custom_id": key, "response": {"status_code": raw.status, "body": raw.body}, "error": None}


def anthropic_result(raw):
    if raw is DROP:
        return {"type": "expired"}
    return {"type": "succeeded", "message": raw.body} if raw.status == 200 else {"type": "errored", "error": raw.body}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.respond(self.server.get(self.path.partition("?")[0]))

    def do_POST(self):
        data = self.rfile.read(int(self.headers["content-length"]))
        self.respond(self.server.post(self.path, data, {name.lower(): text for name, text in self.headers.items()}))

    def respond(self, raw):
        if raw is DROP:
            self.close_connection = True
            return
        if isinstance(raw, Endless):
            self.stream_until_hung_up(*raw.body)
            return
        body = raw.body
        data = body if isinstance(body, bytes) else (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(raw.status)
        for name, value in ({"content-type": "application/json", "content-length": len(data)} | raw.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def stream_until_hung_up(self, first, repeated):
        self.close_connection = True
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        try:
            self.wfile.write(first.encode())
            while True:
                self.wfile.write(repeated.encode())
                time.sleep(0.005)
        except OSError:
            with self.server.lock:
                self.server.hang_ups += 1

    def log_message(self, *_):
        pass
