"""A stand-in for an inference engine, in which every condition of an audit comes about."""

import time

from tests import reader
from tests.calls import count
from tests.replies import Say, endless


def shared_start(one, other):
    return one[: next((at for at, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1]), len(other))]


class PrefixCache:
    """A cache of every prompt's beginning, in blocks."""

    BLOCK = 400  # Characters.

    def __init__(self):
        self.prefixes = set()

    def tokens_of(self, call):
        """How many of a prompt's tokens are in the cache. Afterwards all of them are."""
        prefixes = [call.prompt[:end] for end in range(self.BLOCK, len(call.prompt), self.BLOCK)]
        cached = max((prefix for prefix in prefixes if hash(prefix) in self.prefixes), key=len, default="")
        self.prefixes.update(map(hash, prefixes))
        return count(cached)


class Engine:
    """A server with a prefix cache, which takes a moment over each request. `fault` names what makes it miss."""

    def __init__(self, server, fault=None):
        self.server, self.fault = server, fault
        self.hang_ups_seen = 0
        server.behave = self

    def __call__(self, call):
        earlier = [other.prompt for other in self.server.calls[-60:] if other.time < call.time]
        shared = max((shared_start(call.prompt, prompt) for prompt in earlier), key=len, default="")
        call.cached = count(shared) if len(shared) > 300 else 0
        time.sleep(0.01)
        if call.prompt.endswith("story about it."):
            return endless(call)
        follows_a_hang_up = self.server.hang_ups > self.hang_ups_seen and call.in_flight > 1
        self.hang_ups_seen = self.server.hang_ups
        faults = {
            "loaded": call.in_flight > 1 and not call.cached,
            "cached": call.cached,
            "cancelled": follows_a_hang_up and call.cached,
        }
        return Say("?" if faults.get(self.fault) else reader.perfect(call.prompt), cached=call.cached)
