"""A stand-in for a server whose prefix cache holds only the last prompt, as a slot of llama.cpp's does."""

import os
import threading
import time

from tests import reader
from tests.calls import count
from tests.replies import TEMPLATE_TOKENS, Say


class OneSlot:
    """`read` has the tokens that it had to read for each request. `answer` takes the prompt and its cached tokens."""

    def __init__(self, server, answer=None, *, has_a_cache=True, reports_it=True, seconds_a_token=0):
        self.answer = answer or (lambda prompt, cached: reader.perfect(prompt))
        self.has_a_cache, self.reports_it, self.seconds_a_token = has_a_cache, reports_it, seconds_a_token
        self.read = []
        self._last = ""
        self._lock = threading.Lock()
        server.behave = self

    def __call__(self, call):
        with self._lock:
            shared = os.path.commonprefix([self._last, call.prompt]) if self.has_a_cache else ""  # noqa: RUF071
            self._last = call.prompt
            cached = max(0, call.tokens - count(call.prompt[len(shared) :]))
            self.read.append(call.tokens + TEMPLATE_TOKENS - cached)
            time.sleep(self.read[-1] * self.seconds_a_token)
        if self.reports_it:
            return Say(self.answer(call.prompt, cached), cached=cached)
        return Say(self.answer(call.prompt, cached), usage={"prompt_tokens_details": None})
