"""Whether replies gave other requests' values more often than chance would have it."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from harness.core.trial import NO_NEEDLE
from harness.findings import Finding, spoilers
from harness.store.manifest import Manifest
from harness.store.progress import Entry

_FALSE_ALARM = 1e-5


@dataclass(frozen=True)
class Leak:
    trial: str
    value: str
    source: str
    """The trial in whose prompt the value was planted."""


def leaks_in(entries: Collection[Entry]) -> list[Leak]:
    """The matches, if there are more than chance explains."""
    leaks = [Leak(e.point.id, e.leaked_value, e.leaked_from) for e in entries if e.leaked_value and e.leaked_from]
    if not leaks:
        return []
    # A model may have one favourite guess, so a value counts once.
    matches, expected = len({leak.value for leak in leaks}), _by_chance(entries)
    # Chernoff's bound on the Poisson tail.
    log_chance = matches - expected + matches * math.log(expected / matches)
    is_beyond_chance = matches > expected and log_chance < math.log(_FALSE_ALARM)
    return sorted(leaks, key=lambda leak: leak.trial) if is_beyond_chance else []


def of_leaks(manifest: Manifest, entries: Collection[Entry]) -> Iterator[Finding]:
    if leaks := leaks_in(entries):
        first = leaks[0]
        yield spoilers.leaks(len(leaks), _by_chance(entries), first.trial, first.value, first.source)
    hit_with_no_needle = {entry.point.task for entry in entries if entry.point.condition == NO_NEEDLE and entry.score}
    for task in sorted(hit_with_no_needle.intersection(tasks_with_random_values(manifest))):
        yield spoilers.leak_in_a_control(task)


def tasks_with_random_values(manifest: Manifest | None) -> list[str]:
    return [name for name, traits in manifest.tasks.items() if traits.possible_values] if manifest else []


def _by_chance(entries: Collection[Entry]) -> float:
    return max(1e-300, math.fsum(entry.leak_chance for entry in entries))
