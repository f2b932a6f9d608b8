"""A loopback server that speaks every wire protocol and both batch APIs, and misbehaves on request."""

import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.calls import Call
from tests.replies import (
    DROP,
    Endless,
    Raw,
    anthropic_result,
    error,
    events,
    in_amazons_frames,
    openai_row,
    perfect,
    render,
    stream,
)

GOOGLE_TOKEN = "ya29.made-up-0123456789"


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
        self.headers_of_gets = []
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


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.server.headers_of_gets.append({name.lower(): text for name, text in self.headers.items()})
        self.respond(self.server.get(self.path if self.path in self.server.pages else self.path.partition("?")[0]))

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
