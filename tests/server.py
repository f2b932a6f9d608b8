"""A loopback server that speaks both wire protocols and both batch APIs, and misbehaves on request."""

import json
import re
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness.core.tokens import load_tokenizer
from tests import reader

count = load_tokenizer("o200k_base").count
TEMPLATE_TOKENS = 7


@dataclass
class Raw:
    """A response as it goes on the wire."""

    status: int
    body: object
    headers: dict = field(default_factory=dict)


DROP = Raw(0, "")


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


def text_of(content):
    if isinstance(content, str):
        return content
    return "".join(p.get("text") or p.get("input", {}).get("query") or text_of(p["content"]) for p in content)


@dataclass
class Call:
    path: str
    body: dict
    headers: dict
    time: float = field(default_factory=time.monotonic)
    in_flight: int = 0

    @property
    def prompt(self):
        if "prompt" in self.body:
            return self.body["prompt"]
        texts = [text_of(self.body["system"])] if "system" in self.body else []
        for message in self.body["messages"]:
            calls = message.get("tool_calls")
            texts.append(
                json.loads(calls[0]["function"]["arguments"])["query"] if calls else text_of(message["content"])
            )
        return "\n".join(texts)

    @property
    def tokens(self):
        return count(self.prompt)

    @property
    def cap(self):
        return self.body.get("max_tokens") or self.body["max_completion_tokens"]


def perfect(call):
    return Say(reader.perfect(call.prompt))


def render(call, say):
    read = call.tokens + TEMPLATE_TOKENS if say.read == -1 else say.read
    written = call.cap if say.capped else 5
    document = {"id": "reply", "model": say.model or call.body["model"]}
    if call.path.endswith("/messages"):
        blocks = [{"type": "thinking", "thinking": say.reasoning, "signature": ""}] * (say.reasoning is not None)
        blocks += [{"type": "text", "text": say.text}] * (say.text is not None)
        document |= {"type": "message", "content": blocks, "stop_reason": "max_tokens" if say.capped else "end_turn"}
        usage = {
            "input_tokens": (read or 0) - say.cached,
            "cache_read_input_tokens": say.cached,
            "output_tokens": written,
        }
    else:
        message = {"role": "assistant", "content": say.text, "reasoning_content": say.reasoning}
        choice = {"text": say.text} if "prompt" in call.body else {"message": message}
        document["choices"] = [choice | {"finish_reason": "length" if say.capped else "stop"}]
        usage = {
            "prompt_tokens": read,
            "completion_tokens": written,
            "prompt_tokens_details": {"cached_tokens": say.cached},
        }
    return document | ({} if read is None else {"usage": usage})


def events(document):
    if "choices" in document:
        choice = document["choices"][0]
        text = choice["message"]["content"]
        chunks = [
            {"model": document["model"], "choices": [{"delta": {"content": part}}]} for part in (text[:3], text[3:])
        ]
        chunks.append({"choices": [{"delta": {}, "finish_reason": choice["finish_reason"]}]})
        chunks.append({"choices": [], "usage": document.get("usage")})
        return [f"data: {json.dumps(chunk)}\n\n" for chunk in chunks] + ["data: [DONE]\n\n"]
    text = document["content"][-1]["text"]
    chunks = [
        {"type": "message_start", "message": document | {"content": [], "stop_reason": None}},
        {"type": "content_block_start", "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "delta": {"type": "text_delta", "text": t}} for t in (text[:3], text[3:])),
        {"type": "message_delta", "delta": {"stop_reason": document["stop_reason"]}, "usage": {"output_tokens": 5}},
        {"type": "message_stop"},
    ]
    return [f"event: {chunk['type']}\ndata: {json.dumps(chunk)}\n\n" for chunk in chunks]


def stream(parts):
    return Raw(200, "".join(parts), {"content-type": "text/event-stream"})


class Server(ThreadingHTTPServer):
    """`behave` takes a Call and gives a Say or a Raw. `pages` holds what GET requests find."""

    request_queue_size = 1024

    def __init__(self, behave=perfect):
        super().__init__(("127.0.0.1", 0), Handler)
        self.behave = behave
        self.pages = {}
        self.calls = []
        self.gets = []
        self.batches = []
        self.batches_end = True
        self.in_flight = 0
        self.lock = threading.Lock()
        self.root = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.root}/v1"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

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
        if isinstance(result, Raw):
            return result
        return stream(events(render(call, result))) if call.body.get("stream") else Raw(200, render(call, result))

    def post(self, path, data, headers):
        if path == "/v1/files":
            self.upload = [json.loads(line) for line in re.findall(rb'^\{"custom_id".*\}', data, re.M)]
            return Raw(200, {"id": "upload", "object": "file"})
        if path == "/v1/batches":
            return self.start_batch(
                [(line["custom_id"], Call(line["url"], line["body"], headers)) for line in self.upload]
            )
        if path == "/v1/messages/batches":
            requests = json.loads(data)["requests"]
            return self.start_batch([(r["custom_id"], Call("/v1/messages", r["params"], headers)) for r in requests])
        return self.answer(Call(path, json.loads(data), headers))

    def start_batch(self, requests):
        """The results come in another order than the requests. A dropped request has expired."""
        self.batches.append([(key, self.answer(call)) for key, call in reversed(requests)])
        return Raw(200, {"id": f"batch-{len(self.batches) - 1}"})

    def get(self, path):
        self.gets.append(path)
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
        body = raw.body
        data = body if isinstance(body, bytes) else (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(raw.status)
        for name, value in ({"content-type": "application/json", "content-length": len(data)} | raw.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
