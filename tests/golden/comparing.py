"""Whether today's JSON still holds what a release printed. It may have gained keys, and a next step.

A finding's sentence may have been reworded. Its kind and its evidence say that it is the same.
"""

from copy import deepcopy

import pytest

REWORDED = (
    "looked_as_it_went",
    "middle_against_closed_book",
    "first_by_accuracy",
    "first_by_length",
    "shape_at",
    "tau_undetermined",
    "relative_effective_length",
    "shape_over_all_lengths",
)


def assert_kept(released, current, place="document", ignoring=()):
    if isinstance(released, dict):
        is_reworded = released.get("kind") in REWORDED
        for key in released.keys() - set(ignoring) - ({"text"} if is_reworded else set()):
            assert key in current, f"{place} has lost {key}"
            assert_kept(released[key], current[key], f"{place}.{key}", ignoring)
    elif isinstance(released, list):
        if place.endswith(".findings") and len(current) > len(released):
            current = [found for found in current if found["stage"] != "next_step"]
        assert len(current) == len(released), place
        for index, value in enumerate(released):
            assert_kept(value, current[index], f"{place}[{index}]", ignoring)
    elif isinstance(released, float):
        # The solver's last digits depend on the processor.
        assert current == pytest.approx(released, rel=0.02, abs=0.005), place
    else:
        assert current == released, f"{place}: {released!r} is now {current!r}"


def without_what_the_changelog_removes(released):
    """A copy of a release's document."""
    kept = deepcopy(released)
    if "slices" in kept:
        for key in ("more_trials", "largest_drop_not_ruled_out", "warnings"):
            del kept[key]
    if not kept.get("audit"):
        kept.pop("audit", None)
    for run in kept.get("runs", [kept]):
        run.pop("model_confirmed", None)
    if kept.get("retrieval"):
        kept["retrieval"] = {key: value for key, value in kept["retrieval"].items() if key != "recommendation"}
    return kept
