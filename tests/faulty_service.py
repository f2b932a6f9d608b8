"""A service with a perfect reader behind faults. It keeps its own books, by key."""

import hashlib
import threading
import time
from collections import Counter, defaultdict
from dataclasses import replace
from typing import NamedTuple

from hypothesis import strategies as st

from tests import reader
from tests.engine import PrefixCache
from tests.replies import DROP, Raw, Say, error, events, render, stream
from tests.server import Server

INPUT_PRICE, OUTPUT_PRICE = 1, 20
TIMEOUT = 0.5
_WINDOW = 500
_FINISHED = ("stop", "end_turn", "stop_sequence", "refusal", "eos", "complete", "completed", "finished")
_CAPPED = ("length", "max_tokens")


class Fault(NamedTuple):
    kind: str
    detail: object = None


REASONS = st.sampled_from(
    ["insufficient_system_resource", "content_filter: RECITATION", "model_length", "abort", "pause_turn", "tool_calls"]
) | st.text(min_size=1, max_size=12).filter(lambda text: text.strip().lower() not in (*_FINISHED, *_CAPPED))
STATUSES = st.sampled_from([400, 408, 413, 429, 500, 502, 503, 504, 529]) | st.integers(400, 599)
USAGES = st.sampled_from([None, 0, 2, -1e3, float("inf"), float("nan"), "many", 1e30, {"total": 5}])
FAULTS = st.one_of(
    st.just(Fault("none")),
    st.builds(Fault, st.just("status"), STATUSES),
    st.builds(Fault, st.just("status in a 200"), STATUSES),
    st.builds(Fault, st.just("reason"), REASONS),
    st.builds(Fault, st.just("usage"), USAGES),
    st.builds(Fault, st.just("stream stops"), st.integers(0, 3)),
    st.builds(Fault, st.just("garbage"), st.sampled_from(["", "null", "[]", "<html>", '{"choices": [{}]}'])),
    st.builds(Fault, st.just("thinks to the cap"), st.sampled_from(["usual", "stop"])),
    st.sampled_from(["cut", "evicted", "window fills", "no reason", "echoes the key", "dropped", "late"]).map(Fault),
    st.sampled_from(["loops", "error as text", "reasoning only"]).map(Fault),
)
BATCH_FAULTS = st.sampled_from([None, None, "502 after", "502 before", "429", "lost", "torn", "no list"])


AILMENTS = ["cache", "silent cache", "breaks into garbage", "breaks into misses", "replays"]
"""Faults that last for a whole command, and that depend on the requests before."""
_LONG_PROMPT = 1000
_OPENING = 800  # The characters by which a gateway knows a prompt.


class Habits(NamedTuple):
    """What stays the same for a whole sequence of commands."""

    ratio: float
    thinking: str


class FaultyService(Server):
    def __init__(self, habits):
        super().__init__(self._answer)
        self.habits = habits
        self.tokens = Counter()
        self.dollars = Counter()
        self.prompts = defaultdict(list)
        """The hashes of the prompts that each key has sent."""
        self._books = threading.Lock()
        self.on_submit, self.on_get = self._submit, self._get
        self.misbehave([], None)

    def misbehave(self, faults, batch_fault, after=0, ailment=None, on_request=lambda number: None):
        """The faults take turns, once so many requests have been answered well."""
        self._faults, self._batch_fault, self._after, self._on_request = faults, batch_fault, after, on_request
        self._requests = 0
        self._ailment, self._cache, self._is_broken, self._replies = ailment, PrefixCache(), False, {}

    def _answer(self, call):
        key = call.headers["authorization"].removeprefix("Bearer ")
        with self._books:
            number, self._requests = self._requests, self._requests + 1
            is_faulty = self._faults and number >= self._after
            fault = self._faults[number % len(self._faults)] if is_faulty else Fault("none")
            result, read, written = self._reply(call, fault, key)
            self.prompts[key].append(hashlib.sha256(call.prompt.encode()).hexdigest())
            self.tokens[key] += read
            self.dollars[key] += (INPUT_PRICE * read + OUTPUT_PRICE * written) / 1e6 * (0.5 if call.is_batched else 1)
        self._on_request(number)
        if fault.kind == "late" and not call.is_batched:
            time.sleep(TIMEOUT + 0.1)
        return result

    def _reply(self, call, fault, key):
        """The response, and the input and output tokens that are billed for it."""
        prompt = call.prompt
        foreign_bytes = len(prompt.encode()) - len(prompt.encode("ascii", "ignore"))
        read = round(self.habits.ratio * call.tokens + foreign_bytes / 2) + 7
        say = self._ailing(call, self._thought_out(reader.perfect(prompt), read))
        if self._ailment == "replays" and not call.is_batched:
            stored = self._replies.setdefault(prompt[:_OPENING], replace(say))
            if stored != say:
                return stored, 0, 0
        match fault:
            case Fault("loops"):
                say = Say("!" * 40, read, capped=True)
            case Fault("error as text"):
                return Say("[Proxy Error] upstream connect error", None), 0, 0
            case Fault("reasoning only") if self.habits.thinking == "field":
                say.text = None
            case Fault("status", status):
                is_turned_away = status < 500 or status in (503, 529)
                return error(status, "No"), *((0, 0) if is_turned_away else (read, call.cap))
            case Fault("status in a 200", status):
                return Raw(200, {"error": {"code": status}}), 0, 0
            case Fault("echoes the key"):
                return Raw(500, f'{{"error": "{"x" * 570} {key}"}}'.replace("/", r"\/")), read, 0
            case Fault("dropped"):
                return DROP, *((0, 0) if call.is_batched else (read, call.cap))
            case Fault("garbage", body):
                return Raw(200, body or " "), read, call.cap
            case Fault("stream stops", kept) if "prompt" not in call.body:
                return stream(events(render(call, say))[:kept]), read, call.cap
            case Fault("usage", usage):
                say.usage = dict.fromkeys(("prompt_tokens", "input_tokens"), usage)
                if usage in (0, 2):  # These pass for counts, so a cache's would be added to them.
                    say.cached = 0
                return say, 2 * (usage == 2), 5
            case Fault("reason", reason):
                say.text, say.reason = "It is 4", reason
            case Fault("no reason") if call.tokens > 900:
                say.text, say.reason = "It is 4", None
            case Fault("window fills"):
                say.text, say.capped, say.written = "It is", True, 3
            case Fault("cut") if read > _WINDOW:
                say = self._thought_out(reader.perfect("\n\n" + prompt[-len(prompt) * _WINDOW // read :]), _WINDOW)
            case Fault("evicted") if call.path.endswith("/chat/completions"):
                say.text, say.usage = "Gone.", {"prompt_tokens_details": {"evicted_tokens": 100}}
            case Fault("thinks to the cap", reason) if self.habits.thinking != "none":
                text = {"tags": "<think>Hm, 4", "template": "Hm, 4", "field": None}[self.habits.thinking]
                say = Say(text, read, capped=True, reasoning=None if text else "Hm, 4", reason=reason)
        return say, say.read, say.written or (call.cap if say.capped else 5)

    def _ailing(self, call, say):
        """The reply, as the lasting fault changes it. A batch runs on other machines."""
        if call.is_batched or not self._ailment:
            return say
        was_broken, self._is_broken = self._is_broken, self._is_broken or call.tokens > _LONG_PROMPT
        cached = self._cache.tokens_of(call)
        if self._ailment.endswith("cache") and cached:
            return replace(self._thought_out("No idea.", say.read), cached=cached * (self._ailment == "cache") // 2)
        if self._ailment == "breaks into garbage" and was_broken:
            return Say("the " * 40, say.read, capped=True)
        if self._ailment == "breaks into misses" and was_broken:
            return self._thought_out("No idea.", say.read)
        return say

    def _thought_out(self, answer, read):
        forms = {"tags": f"<think>Hm.</think>{answer}", "template": f"Hm.</think>{answer}"}
        return Say(
            forms.get(self.habits.thinking, answer), read, reasoning="Hm." if self.habits.thinking == "field" else None
        )

    def _submit(self, requests, accept):
        fault = self._batch_fault
        if fault in ("502 before", "429"):
            return error(int(fault[:3]), "No")
        accepted = accept()
        return error(502, "No") if fault in ("502 after", "no list") else accepted

    def _get(self, path, usual):
        fault = self._batch_fault
        if (fault == "lost" and "batch-" in path) or (fault == "no list" and path.endswith("/batches")):
            return error(404, "No")
        if fault == "torn" and path.endswith(("/content", "/results")):
            return Raw(200, usual.body[20:])
        return usual
