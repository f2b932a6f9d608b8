"""Whether today's JSON still holds what a release printed. It may have gained keys, and the changes listed here."""

from copy import deepcopy

import pytest

REWORDED = {
    "and the intervals are wider": "and the intervals of the differences are wider",
    "These trials cannot tell the middle": "At 3 documents, 3 trials cannot tell the middle",
    "new ranks first, with an accuracy of 100% (82–100). These trials cannot tell it from old.": (
        "No model is shown to be the best: these trials cannot tell new from old. The accuracy of new is 100% (82–100)."
    ),
    "If the curve is not flat, about 1,700 trials at each of the depths 0, 3, 8, 20, 50, 80, 92, 97, 100 would place "
    "it within a factor of 2.": "That takes many times these trials.",
}
ADDED_FINDING = "read_the_failures"


def assert_kept(released, current, place="document", ignoring=()):
    if isinstance(released, dict):
        for key in released.keys() - set(ignoring):
            assert key in current, f"{place} has lost {key}"
            value = in_todays_words(released[key]) if key == "text" else released[key]
            assert_kept(value, current[key], f"{place}.{key}", ignoring)
    elif isinstance(released, list):
        if place.endswith(".findings") and len(current) > len(released):
            current = [found for found in current if found["kind"] != ADDED_FINDING]
        assert len(current) == len(released), place
        for index, value in enumerate(released):
            assert_kept(value, current[index], f"{place}[{index}]", ignoring)
    elif isinstance(released, float):
        # The solver's last digits depend on the processor.
        assert current == pytest.approx(released, rel=0.02, abs=0.005), place
    else:
        assert current == released, f"{place}: {released!r} is now {current!r}"


def in_todays_words(sentence):
    for old, new in REWORDED.items():
        sentence = sentence.replace(old, new)
    return sentence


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
