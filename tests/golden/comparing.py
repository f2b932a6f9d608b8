"""Whether today's JSON still holds what a release printed. It may only have gained keys."""

from copy import deepcopy

import pytest


def assert_kept(released, current, place="document", ignoring=()):
    if isinstance(released, dict):
        for key in released.keys() - set(ignoring):
            assert key in current, f"{place} has lost {key}"
            assert_kept(released[key], current[key], f"{place}.{key}", ignoring)
    elif isinstance(released, list):
        assert len(current) == len(released), place
        for index, value in enumerate(released):
            assert_kept(value, current[index], f"{place}[{index}]", ignoring)
    elif isinstance(released, float):
        # The solver's last digits depend on the processor.
        assert current == pytest.approx(released, rel=0.02, abs=0.005), place
    else:
        assert current == released, place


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
