"""When a search gives up early, since thousands more trials would not place a limit either."""

import math
from collections.abc import Iterable
from statistics import fmean

from harness.core.trial import NEEDLE_ONLY
from harness.stats.effective import controls_fail
from harness.stats.intervals import wilson, z_for
from harness.store import Entry, Progress

_TRIALS_TO_GIVE_UP = 30
_CHANCE_OF_A_WRONG_STOP = 0.001  # At each round.
_TRIALS_AT_THE_SHORTEST = 100
_TRIALS_WITHIN_REACH = 1000
_STANDARD_ERRORS = 2


def is_beyond_the_model(trials: list[Entry], shortest: int, progress: Progress) -> bool:
    """Say whether the controls are sure to leave no effective length, however long the search goes on."""
    controls = _scores(entry for entry in progress.entries.values() if entry.point.condition == NEEDLE_ONLY)
    scores = _scores_at(shortest, trials)
    if not controls or not scores or len(_scores(trials)) < _TRIALS_TO_GIVE_UP:
        return False
    at_best = wilson(fmean(scores), len(scores), z_for(_CHANCE_OF_A_WRONG_STOP)).high
    return controls_fail(fmean(controls), at_the_shortest=at_best)


def too_near_the_threshold(trials: list[Entry], shortest: int, threshold: float) -> str | None:
    """Give the reason to stop, if it would take too long to learn whether even the shortest length holds."""
    scores = _scores_at(shortest, trials)
    if len(scores) < _TRIALS_AT_THE_SHORTEST:
        return None
    accuracy = fmean(scores)
    if abs(accuracy - threshold) >= _noise(threshold, _TRIALS_WITHIN_REACH):
        return None
    well_under = max(accuracy / 2, accuracy - 2 * _noise(accuracy, _TRIALS_AT_THE_SHORTEST))
    return (
        f"The search cannot place a limit. Even at {shortest:,} tokens accuracy is {accuracy:.0%} over "
        f"{len(scores):,} trials, which is too near the threshold to tell them apart. Give a lower --threshold, "
        f"such as {well_under:.2g}, or give --trials to go on."
    )


def _noise(accuracy: float, trials: int) -> float:
    return _STANDARD_ERRORS * math.sqrt(accuracy * (1 - accuracy) / trials)


def _scores_at(length: int, trials: list[Entry]) -> list[float]:
    return _scores(entry for entry in trials if entry.point.length == length)


def _scores(entries: Iterable[Entry]) -> list[float]:
    return [entry.score for entry in entries if entry.score is not None]
