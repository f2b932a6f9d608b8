"""Whether replies gave other requests' values more often than chance would have it."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from harness.core.finding import Finding, spoiler
from harness.core.trial import NO_NEEDLE
from harness.results import phrases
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
        yield _leaks(len(leaks), _by_chance(entries), first.trial, first.value, first.source)
    hit_with_no_needle = {entry.point.task for entry in entries if entry.point.condition == NO_NEEDLE and entry.score}
    for task in sorted(hit_with_no_needle.intersection(tasks_with_random_values(manifest))):
        yield _leak_in_a_control(task)


def tasks_with_random_values(manifest: Manifest | None) -> list[str]:
    return [name for name, traits in manifest.tasks.items() if traits.possible_values] if manifest else []


def _by_chance(entries: Collection[Entry]) -> float:
    return max(1e-300, math.fsum(entry.leak_chance for entry in entries))


@spoiler
def _leaks(replies: int, by_chance: float, trial: str, value: str, source: str) -> str:
    expected = f"{by_chance:.2g}" if by_chance >= 0.01 else "under 0.01"
    return (
        f"The server leaks between requests. {phrases.count(replies, 'reply', 'replies')} gave a random value that was "
        f"planted only in another request, where chance would give {expected}. For one, {trial} gave {value}, from "
        f"{source}. A leak can also lift recall, since an item has one value at every depth."
    )


@spoiler
def _leak_in_a_control(task: str) -> str:
    return (
        f"The model gave a {task} answer that was not in the prompt. That value is random and cannot be guessed, so "
        "the server has probably leaked it from another request. A leak can also lift recall."
    )
