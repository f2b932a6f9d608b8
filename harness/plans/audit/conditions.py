"""How the server took each condition's requests: whether the condition came about, and whether it broke the server."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import fisher_exact

from harness.core.record import Outcome
from harness.core.trial import COLD, SHIFTED
from harness.plans.audit import (
    BACKGROUND_OF,
    CACHED,
    CANCELLED,
    CONTINUED,
    LOADED,
    TIMES_THAT_CONFIRM_GARBAGE,
    baseline_of,
)
from harness.results.source import Source, cached_share
from harness.stats.intervals import wilson, z_for
from harness.store import Attempts

_CACHED_SHARE_OF_A_WARM_PROMPT = 0.1
_TIME_OF_A_WARM_PROMPT = 0.85  # At most this share of a cold one's.
_MOST_THROTTLED = 0.25
_CHANCE_OF_A_FALSE_CACHE = 0.001
_CHANCE_OF_A_FALSE_BREAK = 0.05
_NO_CACHE = (
    "the server reported few cached tokens or none, and a warm prompt was not faster. vLLM reports them with "
    "--enable-prompt-tokens-details, and SGLang with --enable-cache-report"
)


@dataclass(frozen=True)
class Service:
    """How the server took a condition's requests."""

    cached_share: float
    in_flight: int
    latency_p50: float | None
    latency_p95: float | None


def service_under(source: Source, condition: str) -> Service:
    """Sum up how the server took one condition's trials."""
    trials = _trials_of(source, condition)
    latency = trials["latency"].dropna()
    # The simulator's own speed says nothing.
    p50, p95 = latency.quantile([0.5, 0.95]).tolist() if len(latency) and not source.simulated else (None, None)
    return Service(cached_share(trials), max(trials["in_flight"].tolist(), default=0), p50, p95)


def why_it_did_not_come_about(source: Source, condition: str) -> str | None:
    """Say why nothing shows that the server was in a condition. None if something does."""
    assert source.manifest
    service = service_under(source, condition)
    is_warm = service.cached_share >= _CACHED_SHARE_OF_A_WARM_PROMPT
    if not service.in_flight:  # Nothing was sent, which is said elsewhere.
        return None
    if condition in (CACHED, CONTINUED):
        return None if is_warm or _is_faster_when_warm(source, condition) else _NO_CACHE
    if condition == CANCELLED and not source.manifest.learned.dropped_a_reply:
        return "no reply was streamed, so none could be dropped halfway"
    if condition in (LOADED, CANCELLED) and source.manifest.preflight.slots == 1:
        return "the server has one slot, so it takes requests one at a time"
    if condition in (LOADED, CANCELLED) and service.in_flight == 1:
        return "only one request was in flight at a time"
    usual_load = _trials_of(source, condition)["in_flight"].median()
    if condition == LOADED and usual_load < max(2, (source.option("concurrency") or service.in_flight) / 2):
        return f"most of its trials went with no more than {usual_load:.0f} in flight"
    attempts = _attempts_under(source, condition)
    throttled = attempts.failed - attempts.broke
    if condition in (LOADED, CANCELLED) and throttled > _MOST_THROTTLED * attempts.overlapping:
        return f"the server throttled {throttled:,} of the {attempts.overlapping:,} requests that overlapped another"
    if condition != CANCELLED and is_warm:
        return f"the server took {service.cached_share:.0%} of the tokens from its cache, though each prompt began anew"
    return None


def attempts_that_broke(source: Source, condition: str, margin: float) -> tuple[int, int] | None:
    """Give how many of a condition's overlapping requests failed, and of how many, if that is its doing.

    ucurve backs off and asks again, so the trials' scores do not show this.
    """
    assert source.manifest
    own = _attempts_under(source, condition)
    calm = sum((each for each in source.manifest.learned.attempts.values() if not each.overlapping), Attempts())
    broke = min(own.broke, own.overlapping)
    if broke <= margin * own.overlapping:
        return None
    counts = [[broke, own.overlapping - broke], [calm.broke, calm.sent - calm.broke]]
    chance = fisher_exact(np.array(counts), alternative="greater").pvalue
    return (broke, own.overlapping) if chance < _CHANCE_OF_A_FALSE_BREAK else None


def lengths_that_give_garbage(source: Source) -> list[int]:
    """Give the exact lengths at which a prompt got garbage every time, and never once it was a little longer."""
    rechecks = defaultdict(list)
    for entry in source.entries:
        if entry.is_a_recheck and entry.score is not None:
            rechecks[entry.origin].append(entry)

    lengths = []
    for entries in rechecks.values():
        garbage = [e for e in entries if e.point.condition == COLD and e.outcome is Outcome.DEGENERATE]
        sound = [e for e in entries if e.point.condition == SHIFTED and e.outcome is not Outcome.DEGENERATE]
        if min(len(garbage), len(sound)) >= TIMES_THAT_CONFIRM_GARBAGE:
            lengths.append(garbage[0].input_tokens or garbage[0].prompt_tokens)
    return sorted(set(lengths))


def _attempts_under(source: Source, condition: str) -> Attempts:
    assert source.manifest
    names = condition, *BACKGROUND_OF.get(condition, ())
    return sum((source.manifest.learned.attempts.get(name, Attempts()) for name in names), Attempts())


def _trials_of(source: Source, condition: str) -> pd.DataFrame:
    return source.trials[source.trials["condition"] == condition]


def _is_faster_when_warm(source: Source, condition: str) -> bool:
    cold, warm = (_trials_of(source, name).dropna(subset="latency") for name in (baseline_of(condition), condition))
    pairs = cold.merge(warm, on=["length", "depth", "item"], suffixes=("_cold", "_warm"))
    is_faster = pairs["latency_warm"] <= _TIME_OF_A_WARM_PROMPT * pairs["latency_cold"]
    return bool(len(pairs)) and wilson(is_faster.mean(), len(pairs), z_for(_CHANCE_OF_A_FALSE_CACHE)).low > 0.5
