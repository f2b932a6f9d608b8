"""A stand-in for a deployed model: a window, a tokenizer of its own, a cache of the last prompt, and chosen faults."""

import math
import re
import time
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

from tests.replies import Say, error

NAME = "stand-in"
TEMPLATE_TOKENS = 11
_ASKED = re.compile(r"Wh\w+ is the (.+)\?")


@dataclass
class Deployment:
    """It reads its prompts, and has no answer key. `read` counts the tokens that it could not take from its cache."""

    window: int = 131_072
    reports_its_window: bool = True
    characters_a_token: float = 4.2
    gives_counts: bool = True
    has_a_cache: bool = True
    reports_its_cache: bool = True
    seconds_a_token: float = 0
    thinks_for: int = 0
    most_questions: int = 1000  # That it answers in one reply.
    recall: Callable[[int, float], float] = lambda tokens, depth: 1
    recall_of_a_lone_needle: float | None = None
    recall_when_warm: float = 1
    cache_is_bad_above: int = 0
    refuses_above: float = math.inf
    refusal: str = "This model's maximum context length is {limit} tokens. However, you requested {tokens} tokens."
    cuts_at: float = math.inf
    sees_the_last: float = math.inf
    sees_the_first: int = 0  # As well.
    garbage_above: float = math.inf
    crashes_above: float = math.inf
    stays_broken: bool = False
    seed: int = 0

    read: int = 0
    cached_of_each: list = field(default_factory=list)
    _last: str = ""
    _is_broken: bool = False

    def serve(self, server):
        self._dice = Random(self.seed)
        listing = {"id": NAME} | ({"owned_by": "vllm", "max_model_len": self.window} if self.reports_its_window else {})
        server.pages["/v1/models"] = {"data": [listing]}
        server.behave = self
        return self

    def tokens_in(self, characters):
        return round(characters / self.characters_a_token)

    def __call__(self, call):
        prompt = call.prompt
        tokens = self.tokens_in(len(prompt)) + TEMPLATE_TOKENS
        limit = min(self.window, self.refuses_above)
        if tokens + call.cap > limit and self.cuts_at == math.inf:
            return error(400, self.refusal.format(limit=limit, tokens=tokens + call.cap))
        if tokens > self.cuts_at:
            prompt, tokens = prompt[-int(self.cuts_at * self.characters_a_token) :], self.cuts_at
        cached = self._read(prompt, tokens)
        is_too_long = tokens > min(self.crashes_above, self.garbage_above)
        self._is_broken = is_too_long or (self._is_broken and self.stays_broken)
        if self._is_broken and self.crashes_above < math.inf:
            return error(500, "CUDA error: an illegal memory access in /opt/engine/kernels.cu, on 10.0.0.7:9000")
        say = Say("!" * call.cap, capped=True) if self._is_broken else self._reply(prompt, tokens, cached, call.cap)
        say.read = tokens if self.gives_counts else None
        say.cached = cached
        say.usage = {} if self.reports_its_cache else {"prompt_tokens_details": None}
        return say

    def _read(self, prompt, tokens):
        """Give the tokens that were in the cache."""
        last, self._last = self._last, prompt if self.has_a_cache else ""
        shared = bisect_left(range(1, len(prompt) + 1), True, key=lambda end: not last.startswith(prompt[:end]))
        cached = self.tokens_in(shared) // 16 * 16
        self.read += tokens - cached
        self.cached_of_each.append(cached)
        time.sleep((tokens - cached) * self.seconds_a_token)
        return cached

    def _reply(self, prompt, tokens, cached, cap):
        answers = []
        for match in self.look_up(prompt)[: self.most_questions]:
            is_recalled = match and self._dice.random() < self._chance(prompt, match.start(), tokens, cached)
            answers.append(match[1] if is_recalled else "Not found.")
        text = "\n".join(answers)
        written = self.thinks_for + self.tokens_in(len(text)) + 1
        thoughts = " ".join(f"step{self._dice.getrandbits(20):x}" for _ in range(40)) if self.thinks_for else None
        if written > cap:
            return Say(None if self.thinks_for else text[: cap * 4], capped=True, reasoning=thoughts)
        return Say(text, reasoning=thoughts, written=written)

    def look_up(self, prompt):
        """For each question, a match whose first group is the answer, or None."""
        questions = prompt[prompt.rfind("\n\nQuestion") :]
        return [re.search(rf"The {re.escape(asked)} is (\w+)\.", prompt) for asked in _ASKED.findall(questions)]

    def _chance(self, prompt, offset, tokens, cached):
        if self.sees_the_first < self.tokens_in(offset) < self.tokens_in(len(prompt)) - self.sees_the_last:
            return 0
        if tokens < 100:
            return 1
        if self.recall_of_a_lone_needle is not None and prompt.count(" number of the ") < 3:
            return self.recall_of_a_lone_needle
        is_spoiled = cached > 100 and tokens > self.cache_is_bad_above
        return self.recall(tokens, offset / len(prompt)) * (self.recall_when_warm if is_spoiled else 1)


def recall_above(length, recall):
    return lambda tokens, depth: recall if tokens > length else 1
