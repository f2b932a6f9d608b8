"""A check's one next step: the `limit` or `audit` command that goes deeper."""

import math
import shlex

from harness.core.finding import Finding, next_step
from harness.plans.check import FIRST_SIZE, LEAST_SIZE
from harness.plans.check.ladder import Ladder
from harness.results import phrases
from harness.results.commands import flags_of
from harness.store import Manifest

_OF_THE_MODEL = ("model", "base_url", "api_key_env", "header", "param", "price", "max_output_tokens")
_LEAST_FOR_AN_AUDIT = 5000
_SHARE_THAT_A_SEARCH_CAN_FILL = 0.88  # Of the window. It leaves more room for the reply than a check does.
_LEAST_FOR_A_SEARCH = LEAST_SIZE + 50


def step_that_goes_deeper(ladder: Ladder, manifest: Manifest) -> Finding:
    """Give the next step."""
    if ladder.cause == "cache":
        size = max(FIRST_SIZE, ladder.fault.size if ladder.fault else 0)
        command = _command(manifest, "audit", "--conditions", "cached,continued", "--lengths", phrases.cap(size))
        return next_step("audit_the_cache", "To see when the cache does that", command)

    answered = [rung for rung in ladder.rungs if rung.counted and not rung.trouble]
    longest = ladder.length_of(answered[-1]) if answered else 0
    is_sound = ladder.state.has_reached_the_top and all(rung.standing == "works" for rung in ladder.rungs)
    takes_load = manifest.spec.get("base_url") and manifest.preflight.slots != 1
    if is_sound and takes_load and longest > _LEAST_FOR_AN_AUDIT:
        return next_step("audit_the_server", "To check it under load too", _command(manifest, "audit"))
    return _to_find_the_limit(ladder, manifest, longest)


def _to_find_the_limit(ladder: Ladder, manifest: Manifest, longest: int) -> Finding:
    task, advice = "facts", "For the limit of its recall, with an interval"
    if ladder.fault and not ladder.last_success:
        advice = "Once that is mended, for the limit of its recall"
    elif ladder.first_failure and not ladder.last_success:
        task, advice = "needle", "To see how far a lone needle is found"
    room = _SHARE_THAT_A_SEARCH_CAN_FILL * (ladder.state.window or math.inf)
    flags: list[object] = ["--task", task, "--max-length", phrases.cap(max(_LEAST_FOR_A_SEARCH, min(longest, room)))]
    if longest < 2 * FIRST_SIZE:
        flags += ["--min-length", LEAST_SIZE]
    if ladder.ratio not in (None, 1):
        flags += ["--tokenizer", "server"]
    return next_step("find_the_limit", advice, _command(manifest, "limit", *flags))


def _command(manifest: Manifest, name: str, *flags: object) -> str:
    return shlex.join(["ucurve", name, *flags_of(manifest, _OF_THE_MODEL), *map(str, flags)])
